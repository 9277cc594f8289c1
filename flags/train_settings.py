"""Checks train.py's flags together, and builds the settings and the flag file of a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rnn7.data.settings import DataSettings
from rnn7.devices.settings import Request
from rnn7.flags import device
from rnn7.flags.files import flag_file
from rnn7.flags.kinds import Given, Values
from rnn7.flags.parsing import build
from rnn7.flags.train_options import DEVICE, LEARNING, SCRIPT
from rnn7.models.settings import Architecture, Regularization
from rnn7.system.errors import BadInput
from rnn7.tasks.auto import Budget
from rnn7.tasks.registry import TASKS
from rnn7.tasks.settings import TaskSettings
from rnn7.tasks.text import TextTask
from rnn7.training.settings import LIMITS, LearningRate, Optimization, Training

NOT_SAVED = (
    "runDir resume recipe dryRun saveData coordinator numProcesses processId peerTimeout "
    "saturateAims plugin"
).split()
NOT_RESUMED = {flag.name for flag in DEVICE} - {"precision", "deterministic"}
NOT_RESUMED.add("plugin")  # A run folder may come from a stranger, so it never names code to run.


@dataclass(frozen=True)
class Sources:
    """The flags that a run was given, by where they came from."""

    typed: Given
    in_files: Given
    resumed: Given  # those of the run that is continued, if it has a checkpoint
    origin: Given  # those that the weights were made with
    chosen: Given  # all of them, with a named recipe's, each over those that it overrides
    automatic: Sequence[str] = ()  # the names of those that --recipe auto chose for a resumed run


@dataclass(frozen=True)
class TrainSettings:
    device: Request
    task: TaskSettings
    training: Training
    dry_run: bool
    flag_file: str  # repeats the run
    unfitted: tuple[Sources, Budget] | None = None  # --recipe auto has yet to see the data


def check_together(values: Values) -> None:
    if (values["lrDecay"] == "schedule") != bool(values["schedule"]):
        raise BadInput("--lrDecay schedule: also give --schedule, such as 5:0.5,6:0.25")
    rates = [values["learningRate"], *(rate for _, rate in values["schedule"] or ())]
    if values["lrDecay"] != "none" and values["minLR"] > min(rates):
        raise BadInput(
            f"--minLR {values['minLR']:g}: is above the rate {min(rates):g}, which --learningRate "
            "or --schedule sets; lower it"
        )
    if values["selectBy"] not in (choices := ("loss", *TASKS[values["task"]].metrics)):
        raise BadInput(
            f"--selectBy {values['selectBy']}: --task {values['task']} has {', '.join(choices)}"
        )
    if values["bidirectional"] and values["hiddenSize"] % 2:
        raise BadInput(f"--hiddenSize {values['hiddenSize']}: must be even with --bidirectional")
    if 0 < values["maxVocabSize"] < 3:
        raise BadInput("--maxVocabSize: must be 0 or at least 3, for 2 tokens are special")
    if values["coordinator"] and not values["runDir"]:
        raise BadInput("--coordinator: also give --runDir, a folder that all the processes see")
    if values["placeOn"] and (values["tieEmbeddings"] or values["denseEmbeddings"]):
        raise BadInput(
            "--placeOn: --tieEmbeddings and --denseEmbeddings need the whole table on the device; "
            "keep one or the other"
        )


def settings_of(
    values: Values, repeat: str, fraction_given: bool, select_by_given: bool, resumed: Given
) -> TrainSettings:
    run_dir = Path(values["runDir"]) if values["runDir"] else None
    init_from = Path(values["initFrom"]) if values["initFrom"] else None
    if init_from and run_dir and resumed:  # the checkpoint has the vocabulary, and outlives it
        init_from = run_dir / "last.safetensors"
    data = build(
        DataSettings,
        values,
        valid_fraction=values["validFraction"] or 0.0,
        valid_fraction_given=fraction_given,
        max_length=values["maxLength"] or TextTask.max_length,
        options={flag.name: values[flag.name] for flag in TASKS[values["task"]].own_flags},
    )
    task = build(
        TaskSettings,
        values,
        data=data,
        architecture=build(
            Architecture, values, embedding_size=values["embeddingSize"] or values["hiddenSize"]
        ),
        regularization=build(Regularization, values),
        init_from=init_from,
        plugin=Path(values["plugin"]) if values["plugin"] else None,
    )
    training = build(
        Training,
        values,
        rate=build(
            LearningRate,
            values,
            schedule=values["schedule"] or (),
            saturate_time=values["saturateTime"] or 0.0,
            saturate_aims=values["saturateAims"] or (),
        ),
        optimization=build(Optimization, values),
        run_dir=run_dir,
        select_by_given=select_by_given,
        lower_is_better=values["selectBy"] in TASKS[values["task"]].lower_is_better,
        max_time=values["maxTime"] or 0.0,
        learning_flags=_learning_flags(values),
        saved_learning_flags=_learning_flags(SCRIPT.values(resumed)) if resumed else {},
    )
    return TrainSettings(device.request(values), task, training, values["dryRun"], repeat)


def _learning_flags(values: Values) -> dict[str, str]:
    """Those that a resume may change, and that change what the run learns."""

    def text(value: object) -> str:
        if isinstance(value, tuple):
            return ",".join(f"{epoch}:{rate}" for epoch, rate in value)
        return str(value).lower()

    noise = "dropout", "wordDropout", "labelSmoothing", "softmaxSamples"
    names = [
        *(flag.name for flag in LEARNING if flag.name not in NOT_SAVED),
        *noise,
        "precision",
        *LIMITS,
    ]
    return {name: text(values[name]) for name in names if SCRIPT.applies(name, values)}


def repeating_flags(values: Values, given: Given) -> str:
    """Spells out the defaults too, so that the file means the same to a later release."""
    spelled: Given = {}
    for name, flag in SCRIPT.flags.items():
        text = given.get(name, None if name in NOT_RESUMED else flag.default)
        unset = text is None or text is False
        if not (unset or name in NOT_SAVED) and SCRIPT.applies(name, values):
            spelled[name] = text if text is True else str(text)
    return flag_file(spelled)

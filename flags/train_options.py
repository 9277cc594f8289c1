"""The flags of train.py, and the validators that check them together."""

from dataclasses import replace
from pathlib import Path

from rnn7.data import tokenizers
from rnn7.flags import device, kinds, predecessors
from rnn7.flags.inputs import PLUGIN, READING
from rnn7.flags.kinds import (
    BELOW_ONE,
    MAX_STEPS,
    NOT_NEGATIVE,
    POSITIVE,
    Condition,
    Flag,
    Values,
    boolean,
    input_path,
    integer,
    one_of,
    path,
    when,
)
from rnn7.flags.parsing import FLAGFILE, Script
from rnn7.system.errors import BadInput
from rnn7.tasks.base import Task
from rnn7.tasks.registry import TASKS

RECIPES = {file.stem: file for file in sorted(Path(__file__).with_name("recipes").glob("*.flags"))}
METRICS = list(dict.fromkeys(name for task in TASKS.values() for name in task.metrics))
MAX_WIDTH = 2**20
MAX_LAYERS = 64
TORCH7_SATURATE_EPOCH = 20
TEXT_FLAGS = ("tokenizer", "maxVocabSize", "embeddingSize", "wordDropout", "labelSmoothing")

DECAYING = when("lrDecay", "linear", "epoch")
DECAYING_BY_EPOCH = Condition(
    f"{DECAYING.text}, and no --saturateStep",
    lambda values: DECAYING.holds(values) and not values["saturateStep"],
)
DECAYING_BY_TIME = Condition(
    "--saturateTime", lambda values: values["saturateTime"] and values["lrDecay"] == "linear"
)
NEW_WEIGHTS = Condition("new weights, not --initFrom", lambda values: not values["initFrom"])
NO_VALID_DATA = Condition("no --validData", lambda values: not values["validData"])


def _has_untied_embedding(values: Values) -> bool:
    """--tieEmbeddings ties only a decoder's embedding, and only in the tasks that take it."""
    task = TASKS[values["task"]]
    is_tied = values["tieEmbeddings"] and "tieEmbeddings" in task.flags
    return not is_tied or task.has_encoder


UNTIED = Condition("an embedding that is not tied to the output layer", _has_untied_embedding)


def takes(task: Task, flag: Flag) -> bool:
    """A flag that no task declares is for every task."""
    if flag.name in TEXT_FLAGS:
        return task.tokenizer is not None
    return flag.name in task.flags or all(flag.name not in other.flags for other in TASKS.values())


def _restrict_to_tasks(flag: Flag) -> Flag:
    """If only some tasks take a flag, makes it need one of those tasks."""
    names = [task.name for task in TASKS.values() if takes(task, flag)]
    return replace(flag, needs=when("task", *names)) if len(names) < len(TASKS) else flag


def _defaults_by_task(attribute: str) -> str:
    """Describes, for --help, a default that each task sets in this attribute."""
    tasks_by_default: dict[object, list[str]] = {}
    for task in TASKS.values():
        if getattr(task, attribute):
            tasks_by_default.setdefault(getattr(task, attribute), []).append(task.name)
    parts = [f"{default} for {', '.join(names)}" for default, names in tasks_by_default.items()]
    return f"(default: {'; '.join(parts)})"


DATA = [
    Flag(
        "task",
        next(iter(TASKS)),
        one_of(*TASKS),
        ", ".join(f"{task.name} ({task.summary})" for task in TASKS.values()),
    ),
    input_path(
        "data",
        "A file, folder or archive, or one of "
        f"{', '.join(name for task in TASKS.values() for name in task.corpora)} "
        "(default: data/cornell_movie_dialogs if it exists, else demo)",
    ),
    input_path(
        "validData",
        "Validation files. In a --data folder, *train*, *valid* and *test* are found by name",
    ),
    input_path("testData", "Test files, scored once at the end with the best model"),
    Flag(
        "validFraction",
        None,
        BELOW_ONE,
        "The fraction held out for validation: whole conversations or examples, or the end of a "
        "text (default: 0.05; 0 for demo. Auto takes up to 0.15 of series, or of few examples)",
        NO_VALID_DATA,
    ),
    *READING,
    Flag(
        "tokenizer",
        None,
        one_of(*tokenizers.NAMES),
        f"cased, word, char, whitespace or bpe {_defaults_by_task('tokenizer')}",
    ),
    Flag(
        "maxVocabSize",
        0,
        integer(0),
        "Keep the most frequent tokens, the 2 special ones included; 0 is all, or 8000 for bpe. "
        "Auto limits it only if --tokenizer gives words",
    ),
    Flag(
        "maxLength",
        None,
        integer(1, MAX_STEPS),
        f"Truncate texts to N tokens {_defaults_by_task('max_length')}",
    ),
    Flag(
        "saveData",
        None,
        path,
        "Write the examples as they were read into this folder, as JSON Lines",
    ),
    boolean("dryRun", "Read the data, print its counts and some examples, and stop"),
]
MODEL = [
    Flag("cell", "lstm", kinds.layer_name, "lstm, gru, rnn, or the name of a layer in --plugin"),
    PLUGIN,
    Flag("numLayers", 1, integer(1, MAX_LAYERS), "The number of recurrent layers"),
    Flag("hiddenSize", 300, integer(1, MAX_WIDTH), "The size of each layer's hidden state"),
    Flag(
        "embeddingSize",
        None,
        integer(1, MAX_WIDTH),
        "The size of an embedding (default: --hiddenSize)",
    ),
    boolean(
        "tieEmbeddings",
        "Tie the output layer to the decoder's embedding. Auto cannot with --placeOn",
    ),
    boolean(
        "bidirectional",
        "Use a bidirectional encoder, with half of --hiddenSize each way. Auto cannot if it is odd",
    ),
    Flag("dropout", 0, BELOW_ONE, "The dropout rate after the embedding and each layer"),
    Flag(
        "dropConnect",
        0,
        BELOW_ONE,
        "DropConnect: the fraction of the recurrent weights that each update drops",
        when("cell", "lstm", "gru", "rnn"),
    ),
    Flag("wordDropout", 0, BELOW_ONE, "The fraction of training tokens that are read as unknown"),
    Flag("labelSmoothing", 0, BELOW_ONE, "The probability that is spread evenly over all classes"),
    Flag("softmaxSamples", 0, integer(0), "Use a sampled softmax over N tokens; 0 is all"),
    Flag(
        "uniform",
        0,
        NOT_NEGATIVE,
        "Initialise the weights uniformly within this bound; 0 scales them by layer",
        NEW_WEIGHTS,
    ),
    input_path(
        "initFrom",
        "Start from the weights and vocabulary of a run folder, model file or model.t7",
    ),
]
LEARNING = [
    Flag("batchSize", 10, integer(1), "Examples per update, over all devices together"),
    Flag(
        "learningRate",
        0.001,
        POSITIVE,
        "The initial learning rate. Auto's is 0.3 with --optimizer sgd, and is multiplied by 0.3 "
        "with --initFrom",
    ),
    Flag(
        "lrDecay",
        "linear",
        one_of("linear", "epoch", "schedule", "none"),
        "The learning rate's decay: linear (at every update), epoch (as Torch7), schedule or none",
    ),
    Flag(
        "minLR",
        "0.00001",
        NOT_NEGATIVE,
        "The minimum learning rate. If you give it, auto adds no warm-up. Auto lowers it to 0 for "
        "a learning rate that is no higher",
        when("lrDecay", "linear", "epoch", "schedule"),
    ),
    Flag(
        "saturateEpoch",
        None,
        integer(1),
        "The learning rate reaches --minLR when this epoch ends. If you give it, auto adds no "
        f"warm-up (default: the run's last with auto, else {TORCH7_SATURATE_EPOCH})",
        DECAYING_BY_EPOCH,
    ),
    Flag(
        "saturateStep",
        None,
        integer(1),
        "The learning rate reaches --minLR at this update",
        when("lrDecay", "linear"),
    ),
    Flag(
        "saturateTime",
        None,
        kinds.positive_duration,
        "The learning rate reaches --minLR after this time, such as 10m, or at any "
        "--saturateEpoch or --saturateStep that comes first",
        when("lrDecay", "linear"),
    ),
    Flag(
        "saturateAims",
        None,
        kinds.decay_ends,
        "Replay the decay that a run's flags.txt recorded, instead of following the clock",
        DECAYING_BY_TIME,
    ),
    Flag(
        "schedule",
        None,
        kinds.schedule,
        "EPOCH:RATE,...: the learning rate after each of these epochs",
        when("lrDecay", "schedule"),
    ),
    Flag("warmupSteps", 0, integer(0), "Warm the learning rate up from 0 over N updates"),
    Flag(
        "optimizer", "adam", one_of("adam", "sgd", "rmsprop", "muon"), "adam, sgd, rmsprop or muon"
    ),
    Flag(
        "momentum",
        0.9,
        BELOW_ONE,
        "Momentum, or Adam's first beta",
        when("optimizer", "adam", "sgd", "muon"),
    ),
    Flag("gradientClipping", 5, NOT_NEGATIVE, "Clip each element of the gradient; 0 is off"),
    Flag("cutoffNorm", 0, NOT_NEGATIVE, "Clip the gradient's global norm; 0 is off"),
    Flag(
        "weightDecay",
        0,
        NOT_NEGATIVE,
        "Decoupled weight decay, applied to the matrices. Auto uses none with --optimizer sgd",
    ),
    boolean(
        "denseEmbeddings", "Update every embedding row at each step, not only the batch's", UNTIED
    ),
]
RUN = [
    Flag(
        "maxEpoch",
        50,
        integer(1),
        "The total number of epochs, also on a resumed run. Auto takes as many as suit the data",
    ),
    Flag("maxSteps", 0, integer(0), "Finish after N updates; 0 is no limit"),
    Flag(
        "maxTries",
        0,
        integer(0),
        "Early stopping: stop after N epochs with no better model; 0 is off",
    ),
    Flag(
        "maxTime",
        None,
        kinds.duration,
        "Finish once this command has run so long, such as 90s, 45m or 12h; 0 is no limit",
    ),
    Flag("validEvery", 0, integer(0), "Also validate every N updates, besides each epoch"),
    Flag(
        "selectBy",
        None,
        one_of("loss", *METRICS),
        f"The validation metric that picks the best model: loss, {', '.join(METRICS)} "
        + _defaults_by_task("select_by")
        + ". Tags that mark no spans have accuracy in place of f1",
    ),
    Flag("keep", 0, integer(0), "Also keep the models of the last N validations"),
    Flag("seed", 1, integer(0), "The seed of the initial weights, the batch order and dropout"),
    Flag("runDir", None, path, "The run's folder (default: a new one under runs/)"),
    boolean(
        "resume", "Continue the run in --runDir with its own flags, or start it if there is none"
    ),
    Flag(
        "checkpointEvery",
        0,
        integer(0),
        "Also save every N updates, besides each epoch and every 5 minutes",
    ),
    boolean("tensorboard", "Write TensorBoard events into the run's folder"),
    Flag(
        "recipe",
        None,
        str,
        "auto chooses the model and the schedule from the data, --maxEpoch, --maxSteps and "
        "--maxTime. Any other flag replaces its own choice alone. torch7 and none keep the "
        "defaults given here, which are neuralconvo's. Or a named set of flags: "
        f"{', '.join(RECIPES)} (default: auto)",
    ),
    FLAGFILE,
]
TASK_FLAGS = list({flag.name: flag for task in TASKS.values() for flag in task.own_flags}.values())
DEVICE = device.ONE_DEVICE + device.SEVERAL_DEVICES
GROUPS = {
    "Device": DEVICE,
    "Data": DATA,
    "Model": MODEL,
    "Task-specific": TASK_FLAGS,
    "Learning": LEARNING,
    "Run": RUN,
}
USE_OF_DEFAULTS = (
    "--recipe auto chooses the model and the schedule for your data; --dryRun shows its choices.\n"
    "The defaults below hold where it makes none. A flag that you give changes only itself."
)

# A run folder may come from a stranger, so --plugin, which runs code, is never saved or resumed.
NOT_SAVED = {
    *("runDir", "resume", "recipe", "dryRun", "saveData", "saturateAims", "plugin"),
    *("coordinator", "numProcesses", "processId", "peerTimeout"),
}
NOT_RESUMED = {"plugin", *(flag.name for flag in DEVICE)} - {"precision", "deterministic"}
NO_EFFECT_ON_RESULTS = {"checkpointEvery", "tensorboard", "keep", *NOT_RESUMED}
MODEL_SHAPE = [
    *"task tokenizer cell numLayers hiddenSize embeddingSize tieEmbeddings bidirectional".split(),
    *(flag.name for flag in TASK_FLAGS if flag.fixed),
]
FIXED_FOR_A_RUN = [
    *MODEL_SHAPE,
    *"batchSize seqLength optimizer seed uniform initFrom selectBy".split(),
    *"maxVocabSize maxLength context".split(),
]


def _validate_learning_rate(values: Values) -> None:
    if values["lrDecay"] == "schedule" and not values["schedule"]:
        raise BadInput("--lrDecay schedule: also give --schedule, such as 5:0.5,6:0.25")
    lowest_rate = min([values["learningRate"], *(rate for _, rate in values["schedule"] or ())])
    if values["lrDecay"] != "none" and values["minLR"] > lowest_rate:
        raise BadInput(
            f"--minLR {values['minLR']:g}: is above the learning rate {lowest_rate:g}, which "
            "--learningRate or --schedule sets; lower it"
        )


def _validate_model(values: Values) -> None:
    if values["bidirectional"] and values["hiddenSize"] % 2:
        raise BadInput(f"--hiddenSize {values['hiddenSize']}: must be even with --bidirectional")
    if values["maxVocabSize"] in (1, 2):
        raise BadInput("--maxVocabSize: must be 0 or at least 3, because 2 tokens are special")
    if values["placeOn"] and (values["tieEmbeddings"] or values["denseEmbeddings"]):
        raise BadInput(
            "--placeOn: --tieEmbeddings and --denseEmbeddings need the whole table on the device; "
            "keep one or the other"
        )


def _validate_task(values: Values) -> None:
    task = TASKS[values["task"]]
    metrics = ("loss", *task.metrics)
    if values["selectBy"] not in metrics:
        raise BadInput(
            f"--selectBy {values['selectBy']}: --task {task.name} has {', '.join(metrics)}"
        )
    if values["data"] is None:
        examples = " or ".join(["a text file", *task.corpora[:1]])
        raise BadInput(f"--task {task.name}: also give --data, such as {examples}")


SCRIPT = Script(
    "train.py",
    "Usage: python train.py [flags]\n"
    "Trains a recurrent network. `--task X --help` shows only that task's flags, with examples.\n"
    f"\n{USE_OF_DEFAULTS}",
    {title: list(map(_restrict_to_tasks, group)) for title, group in GROUPS.items()},
    predecessors.TRAIN,
    validators=[
        _validate_learning_rate,
        _validate_model,
        _validate_task,
        device.validate_device,
        device.validate_processes,
    ],
)

"""Settles train.py's flags: layers their sources, and fits them to the data."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rnn7.data.corpus import Dataset
from rnn7.data.sources import DOWNLOADS, IN_MEMORY
from rnn7.devices import host
from rnn7.devices.speed import expected_speed
from rnn7.flags import auto, device, recipe
from rnn7.flags.files import auto_comment, chosen_by_auto, flag_file
from rnn7.flags.kinds import Given, Values, path
from rnn7.flags.recipe import AUTO, NO_RECIPE
from rnn7.flags.train_options import SCRIPT
from rnn7.flags.train_settings import (
    NOT_RESUMED,
    NOT_SAVED,
    Sources,
    TrainSettings,
    check_together,
    repeating_flags,
    settings_of,
)
from rnn7.inference import model_file
from rnn7.storage.run_folder import RunFolder
from rnn7.system import console
from rnn7.system.errors import BadInput
from rnn7.tasks.auto import Budget, about
from rnn7.tasks.base import Task
from rnn7.tasks.registry import TASKS

PATHS = ("data", "validData", "testData")
SHAPE = [
    *"task tokenizer cell numLayers hiddenSize embeddingSize tieEmbeddings bidirectional".split(),
    *(flag.name for flag in SCRIPT.flags.values() if flag.fixed),
]
FIXED_FOR_A_RUN = (
    SHAPE
    + "batchSize seqLength optimizer seed uniform initFrom maxVocabSize context selectBy".split()
)
AFTER_READING = ("batch_size", "word_dropout", "options")  # the data's settings that auto fits
# A flag file that has them all is a run's, and repeats it with no help from a task's own recipe.
SPELLED_OUT = {"cell", "numLayers", "hiddenSize", "optimizer", "maxTries", "checkpointEvery"}
DECAYS = ("saturateEpoch", "saturateStep", "saturateTime")
ENDS = ("maxEpoch", "maxSteps", "maxTime")
HARMLESS = {"checkpointEvery", "tensorboard", "keep", *NOT_RESUMED}  # they change nothing learnt


def parse(arguments: Sequence[str], owns_process: bool = True) -> TrainSettings:
    """Each source of flags overrides the one before: --recipe auto, the saved ones (of the run that
    --resume continues, or the model of --initFrom), a named --recipe, --flagfile, the command line.

    The settings are fit for reading the data, and for training once they have been `fitted`.
    """
    in_files, typed = SCRIPT.read(arguments)
    in_files = _without_overridden(in_files, typed)
    if typed.keys() - HARMLESS - set(NOT_SAVED):  # so this is not the run that was recorded
        in_files.pop("saturateAims", None)
    from_user = _with_local_demo(device.overridden(in_files, typed))
    chosen = _layered(recipe.named(from_user), from_user)
    saved, has_checkpoint = _saved_run(chosen, owns_process)
    automatic, stale = _left_to_auto(saved, chosen)
    chosen = _layered({name: it for name, it in saved.items() if name not in stale}, chosen)
    resumed = saved if has_checkpoint else {}
    origin = completed(resumed) if resumed else {}
    if "initFrom" in chosen and not resumed:
        origin = model_file.flags_of(Path(path(str(chosen["initFrom"]))))
        chosen = _layered(origin, chosen)
    sources, task = Sources(typed, in_files, resumed, origin, chosen, automatic), _task(chosen)
    default = NO_RECIPE if in_files.keys() >= SPELLED_OUT else task.default_recipe
    if not (stale if saved else chosen.get("recipe", default) == AUTO):
        return settled(sources, {})
    given = {name: SCRIPT.value(chosen, name) for name in chosen}
    settings = settled(sources, auto.before_reading(task, Budget(given)))
    return replace(settings, unfitted=(sources, Budget(given, expected_speed(settings.device))))


def apply_auto_recipe(settings: TrainSettings, data: Dataset) -> TrainSettings:
    """With what --recipe auto chooses for the data, which it tells the user."""
    if settings.unfitted is None:
        return settings
    sources, budget = settings.unfitted
    task = _task(sources.chosen)
    early = _usable(auto.before_reading(task, Budget(budget.given)), sources)
    known = {name: SCRIPT.value(early, name) for name in early} | dict(budget.given)
    late, seconds = auto.after_reading(task, data, replace(budget, given=known))
    choices = _usable(early | late, sources)
    report = f"Recipe: {' '.join(flag_file(choices).split())}\nTime: {about(seconds)}"
    (console.say if settings.dry_run else console.note)(report)
    found = settled(sources, choices)
    # The data stays as it was read, even if the caller changed those settings.
    batching = {name: getattr(found.task.data, name) for name in AFTER_READING}
    return replace(found, task=replace(found.task, data=replace(settings.task.data, **batching)))


def _left_to_auto(saved: Given, chosen: Given) -> tuple[list[str], list[str]]:
    """The saved flags that are still auto's choice, and those of them that new limits outdate."""
    changed = {name for name, text in chosen.items() if text != saved.get(name)}
    names = chosen_by_auto(_folder(chosen).flags) if saved else []
    names = [name for name in names if name not in changed]
    return names, [name for name in names if name in DECAYS and changed.intersection(ENDS)]


def _task(given: Given) -> Task:
    return TASKS[SCRIPT.value(given, "task")]


def _usable(choices: Given, sources: Sources) -> Given:
    """Those of --recipe auto that have an effect, and leave the model of --initFrom as it is."""
    values = SCRIPT.values(completed(choices | sources.chosen))
    fixed = [*SHAPE, "maxVocabSize"] if sources.origin else []
    if sources.automatic:  # a run that goes on keeps all but its decay
        fixed = [name for name in choices if name not in DECAYS]
    return {
        name: text
        for name, text in choices.items()
        if text is not False and name not in fixed and SCRIPT.applies(name, values)
    }


def settled(sources: Sources, choices: Given) -> TrainSettings:
    """`choices` are those of --recipe auto."""
    choices = _usable(choices, sources)
    chosen, resumed = choices | sources.chosen, sources.resumed
    effective = _with_an_effect(completed(chosen), sources.typed, sources.in_files)
    values = SCRIPT.values(effective)

    _check_unchanged(values, sources.origin, bool(resumed))
    check_together(values)
    if "data" not in effective:
        examples = " or ".join(["a text file", *TASKS[values["task"]].corpora[:1]])
        raise BadInput(f"--task {values['task']}: also give --data, such as {examples}")
    # These follow other flags, so a flag file holds them only if they were chosen.
    following = {"embeddingSize", "validFraction", "selectBy"} - chosen.keys()
    repeat = repeating_flags(
        values, {name: it for name, it in effective.items() if name not in following}
    )
    automatic = [name for name in effective if name in choices or name in sources.automatic]
    repeat = auto_comment(sorted(automatic)) + repeat
    fraction_given = "validFraction" in sources.typed | sources.in_files
    return settings_of(values, repeat, fraction_given, "selectBy" in chosen, resumed)


def _layered(lower: Given, higher: Given) -> Given:
    return _without_overridden(lower, higher) | higher


def _without_overridden(lower: Given, higher: Given) -> Given:
    """One way to say when the decay ends overrides the others from a lower source."""
    is_new = "saturateEpoch" in higher or (higher.keys() & DECAYS) - lower.keys()
    dropped = ("saturateStep", "saturateTime", "saturateAims") if is_new else ()
    return {name: text for name, text in lower.items() if name not in dropped}


def _with_an_effect(flags: Given, typed: Given, in_files: Given) -> Given:
    """A user's flag with no effect is refused, unless it is a file's that a typed flag idled."""
    values = SCRIPT.values(flags)
    SCRIPT.refuse_unused(typed, values)
    idle = {name: text for name, text in in_files.items() if not SCRIPT.applies(name, values)}
    SCRIPT.refuse_unused(idle, SCRIPT.values(flags | in_files))
    return {name: text for name, text in flags.items() if SCRIPT.applies(name, values)}


def _with_local_demo(flags: Given) -> Given:
    """A file or folder that the user calls `demo` comes before ours, unless it is for a run."""
    run_dir = os.path.abspath(str(flags.get("runDir", "")))
    for_a_run = RunFolder(Path("demo")).is_ours() or run_dir == os.path.abspath("demo")
    if for_a_run or not os.path.exists("demo"):
        return flags
    return flags | {name: "./demo" for name in PATHS if flags.get(name) == "demo"}


def _folder(given: Given) -> RunFolder:
    if "runDir" not in given:
        raise BadInput("--resume: also give --runDir, the folder of the run")
    return RunFolder(Path(path(str(given["runDir"]))))


def _saved_run(given: Given, owns_process: bool) -> tuple[Given, bool]:
    """The flags of the run to continue, if there is one, and whether it has a checkpoint yet."""
    if not given.get("resume"):
        return {}, False
    folder = _folder(given)
    saved = SCRIPT.read_file(folder.flags) if folder.flags.exists() and folder.is_ours() else {}
    kept = {name: text for name, text in saved.items() if name not in NOT_RESUMED}
    # XLA's sums round differently on another number of threads.
    for_gpu = given.get("gpu") != "-1" and any(given.get(name) for name in device.FOR_GPU)
    most_threads = host.cores() if owns_process and sys.platform == "linux" and not for_gpu else 0
    if 0 < int(saved.get("threads", 0)) <= most_threads:
        kept["threads"] = saved["threads"]
    return kept, folder.last.exists()


def completed(given: Given) -> Given:
    """With the defaults that depend on other flags, and with paths that hold in any folder."""
    of_task = _task(given).defaults()
    if "initFrom" in given:
        of_task.pop("tokenizer", None)
    given = of_task | given
    defaults: Given = {
        "embeddingSize": str(given.get("hiddenSize", SCRIPT.flags["hiddenSize"].default)),
        "validFraction": "0" if given.get("data") == "demo" else "0.05",
    }
    for name in (*PATHS, "initFrom"):
        text = str(given.get(name))
        named = text in ("demo", *IN_MEMORY.values()) or (
            text in DOWNLOADS and not os.path.exists(text)
        )
        if name in given and (name == "initFrom" or not named):
            given[name] = os.path.abspath(path(text))
    if "vectors" in given and os.path.exists(vectors := path(str(given["vectors"]))):
        given["vectors"] = os.path.abspath(vectors)  # or else it is a name on the hub
    return defaults | given


def _check_unchanged(values: Values, origin: Given, resumed: bool) -> None:
    before = SCRIPT.values(origin)
    for name in (FIXED_FOR_A_RUN if resumed else SHAPE) if origin else ():
        if values[name] != before[name] and SCRIPT.applies(name, values):
            whose = "the run that --resume continues" if resumed else "the model of --initFrom"
            had = "its own" if before[name] is None else before[name]
            raise BadInput(
                f"--{name} {values[name]}: {whose} has {had}; leave it out, or start anew"
            )

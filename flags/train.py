"""Turns train.py's command line into the settings of a run, and the flags.txt that repeats it."""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from rnn7.data.dialect import Dialect
from rnn7.data.settings import DataSettings
from rnn7.devices import host
from rnn7.devices.settings import Request
from rnn7.devices.speed import expected_speed
from rnn7.flags import auto, device, files, recipe, task_help
from rnn7.flags.kinds import Given, Values, path
from rnn7.flags.parsing import build
from rnn7.flags.sources import (
    DATA_FLAGS,
    DECAY_ENDS,
    Source,
    Sources,
    completed,
    resolve,
    task_of,
    without_displaced,
)
from rnn7.flags.train_options import (
    FIXED_FOR_A_RUN,
    LEARNING,
    MODEL_SHAPE,
    NO_EFFECT_ON_RESULTS,
    NOT_RESUMED,
    NOT_SAVED,
    SCRIPT,
)
from rnn7.inference import model_file
from rnn7.models.settings import Architecture, Regularization
from rnn7.storage.run_folder import RunFolder
from rnn7.system import console
from rnn7.system.errors import BadInput
from rnn7.tasks.dataset import Dataset
from rnn7.tasks.registry import TASKS
from rnn7.tasks.settings import TaskSettings
from rnn7.training.settings import LIMITS, LearningRate, Optimization, Training

# A flag file that has all of these is a run's flags.txt, so a task's default recipe stays out.
IN_EVERY_FLAGS_TXT = {"cell", "numLayers", "hiddenSize", "optimizer", "maxTries", "checkpointEvery"}
# These defaults follow other flags, so flags.txt leaves them out and they can follow again.
FOLLOWING_DEFAULTS = {"embeddingSize", "validFraction", "selectBy"}
RUN_LENGTHS = {"maxEpoch", "maxSteps", "maxTime"}


@dataclass(frozen=True)
class SavedRun:
    """What --resume finds in the run's folder. It is empty for a new run."""

    flags: Given = field(default_factory=dict)
    has_checkpoint: bool = False
    from_release_1: bool = False
    auto_names: Sequence[str] = ()  # the flags that still have the value that --recipe auto chose
    outdated: Sequence[str] = ()  # those that it must choose again, as the run's length has changed


class PendingAuto(NamedTuple):
    """What --recipe auto needs to finish its choices once the data has been read."""

    sources: Sources
    saved: SavedRun
    flops_per_second: float


@dataclass(frozen=True)
class TrainSettings:
    device: Request
    task: TaskSettings
    training: Training
    dry_run: bool
    flags_to_save: Given
    flag_file: str  # the text of flags.txt
    pending_auto: PendingAuto | None = None


def parse(arguments: Sequence[str], owns_process: bool = True) -> TrainSettings:
    """Returns settings for reading the data. Pass them to `apply_auto_recipe` before training.

    `owns_process` is false inside another program, whose number of threads is not ours to set.
    """
    sources = _user_sources(arguments)
    sources[Source.NAMED_RECIPE] = recipe.named(resolve(sources).above(Source.NAMED_RECIPE))
    saved = _saved_run(resolve(sources).above(Source.RESUMED_RUN), owns_process)
    sources[Source.RESUMED_RUN] = {
        name: text for name, text in saved.flags.items() if name not in saved.outdated
    }
    init_from = resolve(sources).flags.get("initFrom")
    if init_from and not saved.has_checkpoint:
        model_path = Path(path(str(init_from)))
        sources[Source.INIT_MODEL] = model_file.flags_of(model_path)
        _note_dialect_not_inherited(model_path, resolve(sources).flags)

    if not _uses_auto_recipe(sources, saved):
        return _settings(sources, saved)
    flags = resolve(sources).above(Source.AUTO_RECIPE)
    choices = auto.before_reading(task_of(flags), _parsed(flags))
    sources = _with_auto_choices(sources, saved, choices)
    settings = _settings(sources, saved)
    pending = PendingAuto(sources, saved, expected_speed(settings.device))
    return replace(settings, pending_auto=pending)


def apply_auto_recipe(settings: TrainSettings, dataset: Dataset[Any]) -> TrainSettings:
    """Adds what --recipe auto chooses for this data, if it is in use, and prints the choices."""
    if settings.pending_auto is None:
        return settings
    sources, saved, flops_per_second = settings.pending_auto
    flags = resolve(sources).above(Source.AUTO_RECIPE)
    choices, time = auto.after_reading(task_of(flags), dataset, _parsed(flags), flops_per_second)
    sources = _with_auto_choices(sources, saved, sources[Source.AUTO_RECIPE] | choices)
    command_line = " ".join(files.flag_file(sources[Source.AUTO_RECIPE]).split())
    show = console.say if settings.dry_run else console.note
    show(f"Recipe: {command_line}\nTime: {time}")

    # The caller may have changed how the data was read, so only the batching is replaced.
    final = _settings(sources, saved)
    data = replace(
        settings.task.data,
        batch_size=final.task.data.batch_size,
        word_dropout=final.task.data.word_dropout,
        options=final.task.data.options,
    )
    return replace(final, task=replace(final.task, data=data))


def replay_auto_recipe(pending: PendingAuto, choices: Given) -> TrainSettings:
    """Returns the settings that an earlier run's choices give, without reading the data."""
    return _settings(_with_auto_choices(pending.sources, pending.saved, choices), pending.saved)


def _note_dialect_not_inherited(model_path: Path, flags: Given) -> None:
    """Names the flags by which the model of --initFrom read its tables, if this run lacks them.

    They describe other files, and a wrong --decimal or --headerRow would overrule the readers'
    checks, so new data does not inherit them.
    """
    omitted = []
    for name, value in model_file.read(model_path).config.dialect.given().items():
        flag = re.sub("_(.)", lambda match: match[1].upper(), name)
        text = ",".join(value) if isinstance(value, tuple) else str(value)
        if flag not in flags:
            omitted.append(f"--{flag} {shlex.quote(text)}")
    if omitted:
        console.note(
            f"Note: the model of --initFrom was trained with {' '.join(omitted)}, which new data "
            "does not inherit; add whatever applies to it"
        )


def _user_sources(arguments: Sequence[str]) -> dict[Source, Given]:
    from_files, typed = SCRIPT.read(arguments, lambda: task_help.help_for(arguments))
    from_files = without_displaced(from_files, typed)
    if typed.keys() - NO_EFFECT_ON_RESULTS - NOT_SAVED:
        from_files.pop("saturateAims", None)  # It recorded the decay of a different run.
    if "initFrom" in typed:
        from_files.pop("uniform", None)  # Every new run saves it, and it would now be refused.

    # The user's own file or folder called `demo` comes before the built-in corpus of that name.
    run_dir = os.path.abspath(str((from_files | typed).get("runDir", "")))
    demo_is_a_run = RunFolder(Path("demo")).is_ours() or run_dir == os.path.abspath("demo")
    if os.path.exists("demo") and not demo_is_a_run:
        for flags in (from_files, typed):
            flags.update({name: "./demo" for name in DATA_FLAGS if flags.get(name) == "demo"})
    return {Source.FLAG_FILE: from_files, Source.COMMAND_LINE: typed}


def _saved_run(given: Given, owns_process: bool) -> SavedRun:
    """Reads the run that --resume continues. `given` are the flags that override the run's."""
    if not given.get("resume"):
        return SavedRun()
    if "runDir" not in given:
        raise BadInput("--resume: also give --runDir, the folder of the run")
    folder = RunFolder(Path(path(str(given["runDir"]))))
    if not (folder.flags.exists() and folder.is_ours()):
        return SavedRun()
    in_file = SCRIPT.read_file(folder.flags)
    flags = {name: text for name, text in in_file.items() if name not in NOT_RESUMED}

    # XLA's sums round differently on another number of threads, so a run on the CPU keeps its own.
    can_set_threads = owns_process and sys.platform == "linux" and not device.asks_for_gpu(given)
    if can_set_threads and "threads" in in_file and int(in_file["threads"]) <= host.cores():
        flags["threads"] = in_file["threads"]
    if not flags:
        return SavedRun()

    changed = {name for name, text in given.items() if text != flags.get(name)}
    auto_names = [name for name in files.chosen_by_auto(folder.flags) if name not in changed]
    outdated = [name for name in auto_names if name in DECAY_ENDS] if changed & RUN_LENGTHS else []
    from_release_1 = files.is_from_release_1(folder.flags)
    return SavedRun(flags, folder.last.exists(), from_release_1, auto_names, outdated)


def _uses_auto_recipe(sources: Sources, saved: SavedRun) -> bool:
    if saved.flags:
        return bool(saved.outdated)
    flags = resolve(sources).flags
    if "recipe" in flags:
        return flags["recipe"] == recipe.AUTO
    repeats_a_run = sources[Source.FLAG_FILE].keys() >= IN_EVERY_FLAGS_TXT
    return task_of(flags).default_recipe == recipe.AUTO and not repeats_a_run


def _parsed(flags: Given) -> Values:
    return {name: SCRIPT.flags[name].value(text) for name, text in flags.items()}


def _with_auto_choices(sources: Sources, saved: SavedRun, choices: Given) -> dict[Source, Given]:
    """Sets the auto recipe's source to those of its choices that have an effect and are allowed."""
    choices = {name: text for name, text in choices.items() if text is not False}
    if saved.flags:
        allowed = set(DECAY_ENDS)
    elif Source.INIT_MODEL in sources:
        allowed = choices.keys() - {*MODEL_SHAPE, "maxVocabSize"}
    else:
        allowed = set(choices)
    values = SCRIPT.values(resolve({**sources, Source.AUTO_RECIPE: choices}).flags)
    usable: Given = {
        name: text
        for name, text in choices.items()
        if name in allowed and SCRIPT.has_effect(name, values)
    }
    return {**sources, Source.AUTO_RECIPE: usable}


def _settings(sources: Sources, saved: SavedRun) -> TrainSettings:
    resolved = resolve(sources)
    flags = _drop_unused(completed(resolved.flags), sources)
    if saved.has_checkpoint:
        run_flags = completed(saved.flags)
        _refuse_changes(flags, run_flags, FIXED_FOR_A_RUN, "the run that --resume continues")
    elif Source.INIT_MODEL in sources:
        _refuse_changes(flags, sources[Source.INIT_MODEL], MODEL_SHAPE, "the model of --initFrom")
    values = SCRIPT.validate(flags)

    chosen = resolved.above(Source.TASK_DEFAULT)
    to_save = _flags_to_save(flags, values, omitted=FOLLOWING_DEFAULTS - chosen.keys())
    auto_names = [
        name
        for name in flags
        if resolved.source_of[name] is Source.AUTO_RECIPE or name in saved.auto_names
    ]
    fraction_source = resolved.source_of["validFraction"]
    is_new_auto_run = Source.AUTO_RECIPE in sources and not saved.flags
    return TrainSettings(
        device=build(Request, values),
        task=_task_settings(values, saved, fraction_source, is_new_auto_run),
        training=_training_settings(values, saved, select_by_given="selectBy" in chosen),
        dry_run=values["dryRun"],
        flags_to_save=to_save,
        flag_file=files.flag_file(to_save, auto_names, saved.from_release_1),
    )


def _drop_unused(flags: Given, sources: Sources) -> Given:
    """Drops the flags that have no effect, and refuses those that the user gave.

    A flag-file entry is not refused if it had an effect until the command line overrode the file.
    """
    values = SCRIPT.values(flags)
    SCRIPT.refuse_unused(sources[Source.COMMAND_LINE], values)
    from_files = sources[Source.FLAG_FILE]
    unused = {
        name: text for name, text in from_files.items() if not SCRIPT.has_effect(name, values)
    }
    SCRIPT.refuse_unused(unused, SCRIPT.values(flags | from_files))
    return {name: text for name, text in flags.items() if SCRIPT.has_effect(name, values)}


def _refuse_changes(flags: Given, original: Given, fixed: Sequence[str], owner: str) -> None:
    """Refuses to change any of the `fixed` flags, with which existing weights were trained."""
    now, before = SCRIPT.values(flags), SCRIPT.values(original)
    for name in fixed:
        if now[name] != before[name] and SCRIPT.has_effect(name, now):
            old_value = "its own" if before[name] is None else before[name]
            raise BadInput(
                f"--{name} {now[name]}: {owner} has {old_value}; leave it out, or start a new run"
            )


def _flags_to_save(flags: Given, values: Values, omitted: set[str]) -> Given:
    """Includes the defaults, so that flags.txt means the same to a later release."""
    to_save: Given = {}
    for name, flag in SCRIPT.flags.items():
        if name in omitted or name in NOT_SAVED or not SCRIPT.has_effect(name, values):
            continue
        text = flags.get(name, None if name in NOT_RESUMED else flag.default)
        if text is True:
            to_save[name] = True
        elif text is not None and text is not False:
            to_save[name] = str(text)
    return to_save


def _task_settings(
    values: Values, saved: SavedRun, fraction_source: Source, is_new_auto_run: bool
) -> TaskSettings:
    task = TASKS[values["task"]]
    may_raise_fraction = is_new_auto_run and fraction_source is Source.DEFAULT
    init_from = _optional_path(values["initFrom"])
    # The checkpoint has the vocabulary, which a later release might not choose alike.
    if saved.has_checkpoint and (init_from or task.kind == "predict"):
        init_from = RunFolder(Path(values["runDir"])).last
    data = build(
        DataSettings,
        values,
        valid_fraction=values["validFraction"] or 0.0,
        valid_fraction_given=fraction_source >= Source.FLAG_FILE,
        min_valid_examples=task.min_valid_examples if may_raise_fraction else 0,
        resumes=saved.has_checkpoint,
        dialect=build(Dialect, values),
        max_length=values["maxLength"] or DataSettings.max_length,
        options={flag.name: values[flag.name] for flag in task.own_flags},
    )
    embedding_size = values["embeddingSize"] or values["hiddenSize"]
    return build(
        TaskSettings,
        values,
        data=data,
        architecture=build(Architecture, values, embedding_size=embedding_size),
        regularization=build(Regularization, values),
        init_from=init_from,
        plugin=_optional_path(values["plugin"]),
    )


def _training_settings(values: Values, saved: SavedRun, select_by_given: bool) -> Training:
    rate = build(
        LearningRate,
        values,
        schedule=values["schedule"] or (),
        saturate_epoch=values["saturateEpoch"] or 0,
        saturate_time=values["saturateTime"] or 0.0,
        saturate_aims=values["saturateAims"] or (),
    )
    saved_flags = _learning_flags(SCRIPT.values(saved.flags)) if saved.has_checkpoint else {}
    return build(
        Training,
        values,
        rate=rate,
        optimization=build(Optimization, values),
        run_dir=_optional_path(values["runDir"]),
        select_by_given=select_by_given,
        lower_is_better=values["selectBy"] in TASKS[values["task"]].lower_is_better,
        max_time=values["maxTime"] or 0.0,
        learning_flags=_learning_flags(values),
        saved_learning_flags=saved_flags,
    )


def _learning_flags(values: Values) -> dict[str, str]:
    """Returns the flags that a resume may change, and that change what the run learns."""

    def as_text(value: object) -> str:
        if isinstance(value, tuple):
            return ",".join(f"{epoch}:{rate}" for epoch, rate in value)
        return str(value).lower()

    names = [flag.name for flag in LEARNING if flag.name not in NOT_SAVED]
    names += ["dropout", "dropConnect", "wordDropout", "labelSmoothing", "softmaxSamples"]
    names += ["precision", *LIMITS]
    return {name: as_text(values[name]) for name in names if SCRIPT.has_effect(name, values)}


def _optional_path(text: str | None) -> Path | None:
    return Path(text) if text else None

"""Plans a sweep's runs, and checks each against what an earlier sweep left in its folder."""

import itertools
from contextlib import suppress

from rnn7.flags import files
from rnn7.flags import train as train_flags
from rnn7.flags.kinds import Given
from rnn7.flags.sources import completed
from rnn7.flags.sweep import Combination, Sweep
from rnn7.flags.train_options import NO_EFFECT_ON_RESULTS, SCRIPT
from rnn7.storage.run_folder import RunFolder
from rnn7.sweeps.jobs import Job
from rnn7.system.errors import BadInput

RAISABLE_LIMITS = ("maxEpoch", "maxSteps", "maxTries")  # A run may continue to a higher limit.
NOT_COMPARED = {*NO_EFFECT_ON_RESULTS, "deterministic", "saturateAims"}


def plan(sweep: Sweep) -> list[Job]:
    """Returns a job for each combination of the values in a grid's lists."""
    combinations = [
        dict(zip(sweep.lists, values, strict=True))
        for values in itertools.product(*sweep.lists.values())
    ]
    # A sweep that began without a recipe continues without one, even if its task now has a default.
    folders = [_folder(sweep, combination) for combination in combinations]
    began_without_auto = any(
        _has_begun(folder) and not files.chosen_by_auto(folder.flags) for folder in folders
    )
    return [plan_run(sweep, combination, began_without_auto) for combination in combinations]


def plan_run(sweep: Sweep, combination: Combination, began_without_auto: bool = False) -> Job:
    """Returns the job that starts or resumes one run of a grid or a search."""
    folder = _folder(sweep, combination)
    varied_flags = [f"--{name}={value}" for name, value in combination.items()]
    arguments = [*sweep.shared_flags, *varied_flags, f"--runDir={folder.path}"]
    if began_without_auto and not _names_a_recipe(arguments):
        arguments.append("--recipe=none")
    if _has_begun(folder):
        arguments += _limits_for_resume(folder, arguments)
    elif folder.is_ours():
        folder.flags.unlink(missing_ok=True)  # The run starts over, and must inherit nothing.
    return Job(folder, (*arguments, "--resume"))


def _folder(sweep: Sweep, combination: Combination) -> RunFolder:
    folder_name = ",".join(f"{name}={value}" for name, value in combination.items())
    return RunFolder(sweep.folder / folder_name.replace("/", "%2F"))


def _names_a_recipe(arguments: list[str]) -> bool:
    with suppress(BadInput):  # Only that run should fail, and it will report the error itself.
        return any("recipe" in flags for flags in SCRIPT.read(arguments))
    return False


def _has_begun(folder: RunFolder) -> bool:
    is_a_run = folder.flags.exists() and folder.is_ours()
    was_pruned = folder.read_summary().get("status") == "pruned"
    return is_a_run and (folder.last.exists() or folder.has_lost_its_checkpoint() or was_pruned)


def _limits_for_resume(folder: RunFolder, arguments: list[str]) -> list[str]:
    """Refuses a run that began with other flags, and returns this sweep's limits as arguments.

    Without those arguments, a resumed run would keep the limits that it saved.
    """
    saved = SCRIPT.read_file(folder.flags)
    wanted = _flags_of_a_new_run(arguments, folder, saved)
    tokenizers = (saved.get("tokenizer"), wanted.get("tokenizer"))
    if tokenizers == ("word", "cased") and files.is_from_release_1(folder.flags):
        wanted["tokenizer"] = "word"  # It was the default then.
    now, before = SCRIPT.values(completed(wanted)), SCRIPT.values(completed(saved))
    summary = folder.read_summary()

    may_differ = set(NOT_COMPARED)  # A limit may differ too, unless the run could be past it.
    if now["maxEpoch"] >= len(folder.read_metrics()):
        may_differ.add("maxEpoch")
    if now["maxSteps"] == 0 or now["maxSteps"] >= summary.get("step", 0):
        may_differ.add("maxSteps")
    if now["maxTries"] == 0 or 0 < before["maxTries"] <= now["maxTries"]:
        may_differ.add("maxTries")
    for name in SCRIPT.flags:
        if now[name] != before[name] and name not in may_differ:
            raise BadInput(
                f"{folder.path}: is from a sweep with --{name} {saved.get(name, 'unset')}, and not "
                f"{wanted.get(name, 'unset')}; give this sweep another folder, or remove that one"
            )
    if summary.get("stopped_by") == "maxTime":  # It has had its time, so only its data is checked.
        now["maxSteps"] = summary["step"]
    return [f"--{name}={now[name]}" for name in RAISABLE_LIMITS]


def _flags_of_a_new_run(arguments: list[str], folder: RunFolder, saved: Given) -> Given:
    """Returns the flags that a new run would save, if --recipe auto chose as it did before."""
    settings = train_flags.parse([*arguments, "--noresume"])
    if settings.pending_auto:
        auto_names = files.chosen_by_auto(folder.flags)
        if not auto_names:
            raise BadInput(
                f"{folder.path}: is from a sweep with no --recipe auto; give this sweep another "
                "folder, or remove that one"
            )
        choices = {name: text for name, text in saved.items() if name in auto_names}
        settings = train_flags.replay_auto_recipe(settings.pending_auto, choices)
    return dict(settings.flags_to_save)

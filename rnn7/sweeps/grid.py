"""The runs of a sweep, each checked against what an earlier sweep left in its folder."""

import itertools
from contextlib import suppress
from typing import NamedTuple

from rnn7.flags import train as train_flags
from rnn7.flags.files import chosen_by_auto, words_of
from rnn7.flags.kinds import Given
from rnn7.flags.sweep import Sweep
from rnn7.flags.train import HARMLESS as OF_NO_EFFECT
from rnn7.flags.train_options import SCRIPT
from rnn7.storage.run_folder import RunFolder
from rnn7.system.errors import BadInput

RAISABLE = ("maxEpoch", "maxSteps", "maxTries")  # a run may go on to a higher limit
HARMLESS = {*OF_NO_EFFECT, "deterministic", "saturateAims"}


class Job(NamedTuple):
    folder: RunFolder
    arguments: tuple[str, ...]  # of train.py


def plan(sweep: Sweep) -> list[Job]:
    points = {}
    for values in itertools.product(*sweep.axes.values()):
        point = [f"{name}={value}" for name, value in zip(sweep.axes, values, strict=True)]
        points[sweep.folder / ",".join(point).replace("/", "%2F")] = [f"--{it}" for it in point]
    # A sweep that began with no recipe goes on with none, even if its task now has one by default.
    begun = filter(_has_begun, map(RunFolder, points))
    plain = any(not chosen_by_auto(each.flags) for each in begun)
    jobs = []
    for path, point in points.items():
        arguments = [*sweep.fixed, *point, f"--runDir={path}"]
        if plain and not _names_a_recipe(arguments):
            arguments.append("--recipe=none")
        folder = RunFolder(path)
        jobs.append(Job(folder, (*arguments, *_to_go_on(folder, arguments), "--resume")))
    return jobs


def _names_a_recipe(arguments: list[str]) -> bool:
    with suppress(BadInput):  # which is for that one run to report
        return any("recipe" in each for each in SCRIPT.read(arguments))
    return False


def _has_begun(folder: RunFolder) -> bool:
    ours = folder.flags.exists() and folder.is_ours()
    return ours and (folder.last.exists() or folder.has_lost_its_checkpoint())


def _to_go_on(folder: RunFolder, arguments: list[str]) -> list[str]:
    """The limits for a run that has begun, which would otherwise keep its own."""
    if not _has_begun(folder):
        if folder.is_ours():
            folder.flags.unlink(missing_ok=True)  # it starts afresh, and must inherit nothing
        return []
    saved = SCRIPT.read_file(folder.flags)
    wanted = _given(arguments, folder, saved)
    now, before = (SCRIPT.values(train_flags.completed(each)) for each in (wanted, saved))
    summary = folder.read_summary()
    passed = {
        "maxEpoch": len(folder.read_metrics()) > now["maxEpoch"],
        "maxSteps": summary.get("step", 0) > now["maxSteps"] > 0,
        "maxTries": 0 < now["maxTries"] < (before["maxTries"] or now["maxTries"] + 1),
    }
    for name in SCRIPT.flags:
        if now[name] != before[name] and name not in HARMLESS and passed.get(name, True):
            raise BadInput(
                f"{folder.path}: is from a sweep with --{name} {saved.get(name, 'unset')}, and not "
                f"{wanted.get(name, 'unset')}; give this sweep another folder, or remove that one"
            )
    if summary.get("stopped_by") == "maxTime":  # it has had its time, so only its data is checked
        now["maxSteps"] = summary["step"]
    return [f"--{name}={now[name]}" for name in RAISABLE]


def _given(arguments: list[str], folder: RunFolder, saved: Given) -> Given:
    """The flags that a new run with these arguments would save, if auto chose as it did before."""
    settings = train_flags.parse([*arguments, "--noresume"])
    if settings.unfitted:
        if not (names := chosen_by_auto(folder.flags)):
            raise BadInput(
                f"{folder.path}: is from a sweep with no --recipe auto; give this sweep another "
                "folder, or remove that one"
            )
        choices = {name: text for name, text in saved.items() if name in names}
        settings = train_flags.settled(settings.unfitted[0], choices)
    lines = settings.flag_file.splitlines()
    return SCRIPT.read([word for line in lines for word in words_of(line, "")])[1]

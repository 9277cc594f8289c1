"""The runs of a sweep, each checked against what an earlier sweep left in its folder."""

import itertools
from typing import NamedTuple

import flags.train
from data.settings import FIRST_RELEASE
from flags.files import words_of
from flags.kinds import Given
from flags.sweep import Sweep
from flags.train_flags import DEVICE, SCRIPT
from inference import model_file
from storage.run_folder import RunFolder
from system.errors import BadInput

RAISABLE = ("maxEpoch", "maxSteps", "maxTries")  # a run may go on to a higher limit
HARMLESS = {"checkpointEvery", "tensorboard", "keep", *(flag.name for flag in DEVICE)} - {
    "precision"
}


class Job(NamedTuple):
    folder: RunFolder
    arguments: tuple[str, ...]  # of train.py


def plan(sweep: Sweep) -> list[Job]:
    jobs = []
    for values in itertools.product(*sweep.axes.values()):
        point = [f"{name}={value}" for name, value in zip(sweep.axes, values, strict=True)]
        folder = RunFolder(sweep.folder / ",".join(point).replace("/", "%2F"))
        arguments = [*sweep.fixed, *(f"--{each}" for each in point), f"--runDir={folder.path}"]
        jobs.append(Job(folder, (*arguments, *_to_go_on(folder, arguments), "--resume")))
    return jobs


def _to_go_on(folder: RunFolder, arguments: list[str]) -> list[str]:
    """The limits for a run that has begun, which would otherwise keep its own."""
    if not (folder.flags.exists() and folder.is_ours()):
        return []
    if not folder.last.exists() and not folder.has_lost_its_checkpoint():
        folder.flags.unlink()  # it starts afresh, and must inherit nothing
        return []
    wanted, saved = _given(arguments), SCRIPT.read_file(folder.flags)
    if saved.get("format", FIRST_RELEASE) == FIRST_RELEASE:  # which had other defaults
        saved["format"] = "auto"
        if saved.get("tokenizer") == "word" and wanted.get("tokenizer") == "cased":
            wanted["tokenizer"] = "word"
    now, before = (SCRIPT.values(flags.train.completed(each)) for each in (wanted, saved))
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


def _given(arguments: list[str]) -> Given:
    """The flags that a new run with these arguments would save."""
    text = flags.train.parse([*arguments, "--noresume"], model_file.flags_of).flag_file
    return SCRIPT.read([word for line in text.splitlines() for word in words_of(line, "")])[1]

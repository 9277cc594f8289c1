"""Runs rnn7 and two forms of a PyTorch peer in turn, and prints their medians."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from benchmarks import tagging
from benchmarks.workloads import WORKLOADS, Workload
from rnn7.data.sources import locate
from rnn7.data.splits import by_split
from rnn7.devices import host
from rnn7.flags import train as train_flags
from rnn7.flags.kinds import Flag, Values, integer, path
from rnn7.flags.parsing import Script
from rnn7.storage.run_folder import RunFolder
from rnn7.system import console, errors

ROOT = Path(__file__).parent.parent
FORMS = ("rnn7", "standard", "tuned")
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40), "MALLOC_ARENA_MAX": "1"}
NAMES = [*WORKLOADS, "tagging"]
TREEBANK = "ud-english-ewt"
GPU_STEPS = 20  # times as many as on a CPU

SCRIPT = Script(
    "benchmarks",
    f"Usage: python -m benchmarks [WORKLOAD...] [flags]\nWorkloads: {', '.join(NAMES)}.",
    {
        "Flags": [
            Flag("gpu", -1, integer(-1), "The GPU, or -1 for the CPU"),
            Flag("repeats", 3, integer(1), "Runs of each contender"),
            Flag(
                "corpora",
                None,
                path,
                "A folder with cornell.zip, ptb/ and tinyshakespeare/ (default: download them), "
                f"and for tagging {TREEBANK}/",
            ),
            Flag("torch", None, path, "A folder with PyTorch, from pip install --target"),
            Flag("plot", None, path, "Draw the speeds into this file"),
        ]
    },
)


class Result(NamedTuple):
    tokens_per_second: float
    first_update_seconds: float
    peak_bytes: float


def main(arguments: list[str]) -> None:
    values, names = SCRIPT.read_with_words(arguments)
    if unknown := set(names) - set(NAMES):
        raise errors.BadInput(f"{unknown.pop()}: must be one of {', '.join(NAMES)}")
    can_tag = values["corpora"] and values["gpu"] < 0 and all(map(find_spec, tagging.PEERS))
    if "tagging" in names and not can_tag:
        raise errors.BadInput(
            "tagging: needs the CPU, --corpora, python-crfsuite, spacy and en_core_web_sm"
        )
    tags = can_tag and (not names or "tagging" in names)
    torch = {"PYTHONPATH": os.path.abspath(values["torch"])} if values["torch"] else {}
    peaks = json.loads(execute(["-m", "benchmarks.peak", str(values["gpu"])], torch)[0])
    machine = host.cpu_properties()
    console.say(
        f"{machine.get('model')}, {machine['num_cores']} cores, --gpu {values['gpu']}: "
        + ", ".join(f"peak {peak / 1e9:.0f} GFLOP/s in {name}" for name, peak in peaks.items())
    )
    rows = [
        ["workload", "trainer", "tokens/s", "range", "rnn7 is", "memory", "first update", "of peak"]
    ]
    speeds = {}
    for name in (each for each in names or WORKLOADS if each in WORKLOADS):
        command = command_for(WORKLOADS[name], values)
        with tempfile.TemporaryDirectory() as scratch:
            folders = [RunFolder(Path(scratch) / str(each)) for each in range(values["repeats"])]
            rounds = [
                [measure(form, command, folder, torch) for form in FORMS] for folder in folders
            ]
            summary = folders[0].read_summary()
        flops = flops_per_token(command, summary["vocab_size"])
        ceilings = [peaks[summary["precision"]], peaks["float32"], max(peaks.values())]
        by_form = list(zip(*rounds, strict=True))
        medians = [Result(*map(statistics.median, zip(*each, strict=True))) for each in by_form]
        speeds[name] = [each.tokens_per_second for each in medians]
        for form, results, median, peak in zip(FORMS, by_form, medians, ceilings, strict=True):
            speed, first, memory = median
            rows.append(
                [
                    name,
                    form,
                    f"{speed:,.0f}",
                    f"{min(results)[0]:,.0f}-{max(results)[0]:,.0f}",
                    f"{speeds[name][0] / speed:.2f}x",
                    console.size(memory),
                    f"{first:.1f} s",
                    f"{speed * flops / peak:.0%}",
                ]
            )
    if tags:
        rows += tagging.rows(str(Path(values["corpora"], TREEBANK)), values["repeats"])
    console.say(console.table(rows))
    if values["plot"]:
        plot(speeds, values["plot"])


def command_for(workload: Workload, values: Values) -> list[str]:
    data = workload.corpus
    if values["corpora"]:
        data = str(Path(values["corpora"], data + ".zip" * (data == "cornell")).resolve())
    if workload.corpus != "cornell":
        data = by_split(locate(data))["train"][0].path
    steps = workload.steps * (1 if values["gpu"] < 0 else GPU_STEPS)
    return [
        *workload.flags.split(),
        f"--data={data}",
        "--validFraction=0",
        f"--maxSteps={steps}",
        f"--gpu={values['gpu']}",
    ]


def measure(form: str, command: list[str], folder: RunFolder, torch: dict[str, str]) -> Result:
    if form == "rnn7":
        _, memory = execute(["train.py", *command, f"--runDir={folder.path}"], {})
        speed = statistics.median(record["tokens_per_second"] for record in folder.read_metrics())
        return Result(speed, folder.read_summary()["first_update_seconds"], memory)
    environment = torch | (ALLOCATOR if form == "tuned" else {})
    output, memory = execute(["-m", "benchmarks.peer", form, *command], environment)
    return Result(**json.loads(output), peak_bytes=memory)


def execute(arguments: list[str], environment: dict[str, str]) -> tuple[str, int]:
    """Runs Python; returns what it printed and its peak resident bytes."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as notes:
        process = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=ROOT,
            env=os.environ | environment,
            stdout=output,
            stderr=notes,
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        output.seek(0)
        notes.seek(0)
        if process.returncode:
            raise errors.Failure(
                f"{' '.join(arguments)} failed (the peer needs torch):\n{notes.read()}"
            )
        return output.read(), usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def flops_per_token(command: list[str], vocab_size: int) -> float:
    """Of the products forward and back, taking a prompt to be as long as its reply."""
    task = train_flags.parse(command).task
    hidden, layers = task.architecture.hidden_size, task.architecture.num_layers
    stack = 4 * hidden * (task.architecture.embedding_size + (2 * layers - 1) * hidden)
    return 6 * (stack * (1 + (task.task == "dialog")) + hidden * vocab_size)


def plot(speeds: dict[str, list[float]], file: str) -> None:
    figure = errors.extra("matplotlib.figure", "plot", "--plot").Figure((7, 3), layout="tight")
    axes = figure.subplots()
    for index, label in enumerate(("rnn7", "PyTorch, standard", "PyTorch, tuned")):
        places = [place + 0.27 * (index - 1) for place in range(len(speeds))]
        ratios = [each[index] / each[1] for each in speeds.values()]
        axes.bar_label(axes.bar(places, ratios, 0.25, label=label), fmt="%.1f")
    axes.set_xticks(range(len(speeds)), list(speeds))
    axes.set(ylabel="speed, against standard", ymargin=0.25)
    axes.legend(frameon=False, loc="upper center", ncols=3)
    figure.savefig(file)


if __name__ == "__main__":
    errors.run(main)

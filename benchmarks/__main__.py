"""Runs rnn7 and two PyTorch baselines in turn, and prints their median speeds."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import tagging
from benchmarks.workloads import RECIPE, RECORDING, WORKLOADS, Workload, write_recording
from rnn7.data.sources import locate
from rnn7.data.splits import by_split
from rnn7.devices import host
from rnn7.flags import train as train_flags
from rnn7.flags.kinds import Flag, Values, integer, path
from rnn7.flags.parsing import Script
from rnn7.storage.run_folder import RunFolder
from rnn7.system import console, errors
from rnn7.tasks.auto import FLOPS_PER_WEIGHT

ROOT = Path(__file__).parent.parent
TRAINERS = ("rnn7", "standard", "tuned")
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40), "MALLOC_ARENA_MAX": "1"}
NAMES = [*WORKLOADS, "tagging"]
TREEBANK = "ud-english-ewt"
GPU_STEP_FACTOR = 20  # A GPU runs this many times as many updates as a CPU.
HEADER = [
    "workload",
    "trainer",
    "tokens/s",
    "range",
    "rnn7 is",
    "memory",
    "first update",
    "of peak",
]

SCRIPT = Script(
    "benchmarks",
    f"Usage: python -m benchmarks [WORKLOAD...] [flags]\nWorkloads: {', '.join(NAMES)}.",
    {
        "Flags": [
            Flag("gpu", -1, integer(-1), "The GPU, or -1 for the CPU"),
            Flag("repeats", 3, integer(1), "Runs of each trainer"),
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
    weights: int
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
    torch = {"PYTHONPATH": os.path.abspath(values["torch"])} if values["torch"] else {}
    peaks = json.loads(execute(["-m", "benchmarks.peak", str(values["gpu"])], torch)[0])
    machine = host.cpu_properties()
    console.say(
        f"{machine.get('model')}, {machine['num_cores']} cores, --gpu {values['gpu']}: "
        + ", ".join(f"peak {peak / 1e9:.0f} GFLOP/s in {name}" for name, peak in peaks.items())
    )
    rows = [HEADER]
    speeds = {}
    for name in names or WORKLOADS:
        if name in WORKLOADS:
            speeds[name], workload_rows = benchmark(name, values, peaks, torch)
            rows += workload_rows
    if can_tag and (not names or "tagging" in names):
        rows += tagging.rows(str(Path(values["corpora"], TREEBANK)), values["repeats"])
    console.say(console.table(rows))
    if values["plot"]:
        plot(speeds, values["plot"])


def benchmark(
    name: str, values: Values, peaks: dict[str, float], torch: dict[str, str]
) -> tuple[list[float], list[list[str]]]:
    """Runs one workload, and returns each trainer's median speed and its row of the table."""
    results: dict[str, list[Result]] = {trainer: [] for trainer in TRAINERS}
    with tempfile.TemporaryDirectory() as scratch:
        command = command_for(WORKLOADS[name], values, Path(scratch))
        for repeat in range(values["repeats"]):
            folder = RunFolder(Path(scratch, str(repeat)))
            for trainer in TRAINERS:
                results[trainer].append(measure(trainer, command, folder, torch))
        summary = RunFolder(Path(scratch, "0")).read_summary()
    if len({runs[0].weights for runs in results.values()}) > 1:
        raise errors.Failure(f"{name}: the trainers' models differ in their numbers of weights")
    flops = flops_per_token(command, summary)
    trainer_peaks = {
        "rnn7": peaks[summary["precision"]],
        "standard": peaks["float32"],
        "tuned": max(peaks.values()),
    }
    median_speeds = []
    rows = []
    for trainer, runs in results.items():
        speeds, first_updates, _, memories = zip(*runs, strict=True)
        speed = statistics.median(speeds)
        median_speeds.append(speed)
        row = [
            name,
            trainer,
            f"{speed:,.0f}",
            f"{min(speeds):,.0f}-{max(speeds):,.0f}",
            f"{median_speeds[0] / speed:.2f}x",
            console.size(statistics.median(memories)),
            f"{statistics.median(first_updates):.1f} s",
            f"{speed * flops / trainer_peaks[trainer]:.0%}",
        ]
        rows.append(row)
    return median_speeds, rows


def data_for(corpus: str, corpora: str | None, scratch: Path) -> str:
    if corpus == RECORDING:
        write_recording(scratch / RECORDING)
        return str(scratch / RECORDING)
    data = corpus
    if corpora:
        data = str(Path(corpora, "cornell.zip" if corpus == "cornell" else corpus).resolve())
    return data if corpus == "cornell" else by_split(locate(data))["train"][0].path


def command_for(workload: Workload, values: Values, scratch: Path) -> list[str]:
    """Returns the flags of train.py for a workload."""
    steps = workload.steps * (1 if values["gpu"] < 0 else GPU_STEP_FACTOR)
    return [
        *workload.flags.split(),
        f"--recipe={RECIPE}",
        f"--data={data_for(workload.corpus, values['corpora'], scratch)}",
        "--validFraction=0",
        f"--maxSteps={steps}",
        f"--gpu={values['gpu']}",
    ]


def measure(trainer: str, command: list[str], folder: RunFolder, torch: dict[str, str]) -> Result:
    if trainer == "rnn7":
        _, memory = execute(["train.py", *command, f"--runDir={folder.path}"], {})
        speed = statistics.median(record["tokens_per_second"] for record in folder.read_metrics())
        summary = folder.read_summary()
        return Result(speed, summary["first_update_seconds"], summary["weights"], memory)
    environment = torch | (ALLOCATOR if trainer == "tuned" else {})
    output, memory = execute(["-m", "benchmarks.peer", trainer, *command], environment)
    return Result(**json.loads(output), peak_bytes=memory)


def execute(arguments: list[str], environment: dict[str, str]) -> tuple[str, int]:
    """Runs Python, and returns its standard output and its peak resident bytes."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as stderr:
        process = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=ROOT,
            env=os.environ | environment,
            stdout=output,
            stderr=stderr,
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        output.seek(0)
        stderr.seek(0)
        if process.returncode:
            raise errors.Failure(
                f"{' '.join(arguments)} failed (the baselines need torch):\n{stderr.read()}"
            )
        return output.read(), usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def flops_per_token(command: list[str], summary: dict[str, Any]) -> float:
    """Counts the matmul FLOPs of both passes, assuming that a prompt is as long as its reply."""
    task = train_flags.parse(command).task
    if task.task == "signal":  # Each of its weights is in one matrix multiplication.
        return FLOPS_PER_WEIGHT * summary["weights"]
    shape, vocab_size = task.architecture, summary["vocab_size"]
    hidden, embedding = shape.hidden_size, shape.embedding_size

    def stack(directions: int) -> int:
        inputs = embedding + (shape.num_layers - 1) * hidden
        return 4 * hidden * (inputs + shape.num_layers * hidden // directions)

    features = embedding if shape.tie_embeddings else hidden
    weights = stack(1) + features * (task.regularization.softmax_samples or vocab_size)
    if task.task == "dialog":
        weights += stack(2 if shape.bidirectional else 1)
    if shape.attention:
        weights += 3 * hidden * hidden
    if features != hidden:
        weights += hidden * features
    return FLOPS_PER_WEIGHT * weights


def plot(speeds: dict[str, list[float]], file: str) -> None:
    figure = errors.import_extra("matplotlib.figure", "plot", "--plot").Figure(
        (9, 3), layout="tight"
    )
    axes = figure.subplots()
    for index, label in enumerate(("rnn7", "PyTorch, standard", "PyTorch, tuned")):
        positions = [position + 0.27 * (index - 1) for position in range(len(speeds))]
        ratios = [by_trainer[index] / by_trainer[1] for by_trainer in speeds.values()]
        axes.bar_label(axes.bar(positions, ratios, 0.25, label=label), fmt="%.1f")
    axes.set_xticks(range(len(speeds)), list(speeds))
    axes.set(ylabel="speed, against standard", ymargin=0.25)
    axes.legend(frameon=False, loc="upper center", ncols=3)
    figure.savefig(file)


if __name__ == "__main__":
    errors.run(main)

"""Measures `train.py --dryRun` on large CSV files, beside `pandas.read_csv` on the same files.

Usage: python -m benchmarks.reading CORPORA MEGABYTES [TASK ...], where the folder CORPORA holds
banking77/train.csv, cornell-pairs/train.{enc,dec} and ett/ETTh1.csv.
"""

import csv
import itertools
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

TRAIN = Path(__file__).parent.parent / "train.py"
READ_CSV = "import sys, pandas; pandas.read_csv(sys.argv[1])"
IDLE_MEGABYTES = 0.1  # A file of this size costs little more than the start of the process.


def _body(path: Path) -> list[list[str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))[1:]


def labelled_texts(corpora: Path) -> Iterator[list[str]]:
    """Each text joins two of Banking77's, so that few texts repeat."""
    rows = _body(corpora / "banking77/train.csv")
    generator = random.Random(0)
    yield ["text", "label"]
    while True:
        (first, label), (second, _) = generator.choices(rows, k=2)
        yield [f"{first} {second}", label]


def pairs(corpora: Path) -> Iterator[list[str]]:
    """The prompts and replies are Cornell's, in random pairs."""
    prompts = (corpora / "cornell-pairs/train.enc").read_text("utf-8", "replace").splitlines()
    replies = (corpora / "cornell-pairs/train.dec").read_text("utf-8", "replace").splitlines()
    generator = random.Random(0)
    yield ["prompt", "reply"]
    while True:
        yield [generator.choice(prompts), generator.choice(replies)]


def numbers(corpora: Path) -> Iterator[list[str]]:
    """The seven columns of ETTh1 are repeated, with a row every ten minutes."""
    rows = _body(corpora / "ett/ETTh1.csv")
    yield ["date", "HUFL", "HULL", "MUFL", "MULL", "LUFL", "LULL", "OT"]
    for step, (_, *values) in enumerate(itertools.cycle(rows)):
        yield [str(datetime(2000, 1, 1) + timedelta(minutes=10 * step)), *values]


ROWS = {"classify": labelled_texts, "dialog": pairs, "forecast": numbers}


def write(path: Path, rows: Iterator[list[str]], megabytes: float) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        while file.tell() < megabytes * 1e6:
            writer.writerows(itertools.islice(rows, 100))


def measure(*arguments: str) -> tuple[float, float]:
    """Returns the seconds and the peak megabytes of a Python process."""
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen([sys.executable, *arguments], stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            output.seek(0)
            sys.exit(f"{' '.join(arguments)} failed:\n{output.read()}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def cost(command: list[str], small: Path, large: Path) -> tuple[float, float]:
    """Returns a large file's seconds, and the peak megabytes that it takes beyond a small one."""
    _, idle_memory = measure(*command, str(small))
    seconds, memory = measure(*command, str(large))
    return seconds, memory - idle_memory


def main(corpora: str, size: str, *tasks: str) -> None:
    megabytes = float(size)
    print("| Task | Time | Memory | Memory / file | Time / pandas | Memory / pandas |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        small = Path(folder, "small.csv")
        large = Path(folder, "large.csv")
        for task in tasks or ROWS:
            write(small, ROWS[task](Path(corpora)), IDLE_MEGABYTES)
            write(large, ROWS[task](Path(corpora)), megabytes)
            seconds, memory = cost([str(TRAIN), "--dryRun", "--task", task, "--data"], small, large)
            pandas_seconds, pandas_memory = cost(["-c", READ_CSV], small, large)
            print(
                f"| {task} | {seconds:.1f} s | {memory:.0f} MB | {memory / megabytes:.1f} "
                f"| {seconds / pandas_seconds:.1f} | {memory / pandas_memory:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])

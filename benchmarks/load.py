"""Measures jobs of an unusual shape: many classes, one long series, and one long sentence.

Usage: python -m benchmarks.load [SCALE ...], where 1 is a usual size. The default is 1 and 10.
Each job trains for one epoch on one thread, on made-up data, and then predicts its training data.
"""

import json
import os
import random
import string
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
# These are the usual sizes, which the scale multiplies.
CLASSES, LONG_SERIES, LONG_SENTENCE = 200, 5000, 2000
EXAMPLES_PER_CLASS, SHORT_EXAMPLES = 10, 1000

Records = Iterator[dict[str, Any]]


def made_up_words(count: int) -> list[str]:
    return ["".join(random.choices(string.ascii_lowercase, k=7)) for _ in range(count)]


def many_classes(scale: int) -> Records:
    """Each text has eight words that any class may have, and two of its class's five."""
    common = made_up_words(2000)
    for label in range(CLASSES * scale):
        typical = made_up_words(5)
        for _ in range(EXAMPLES_PER_CLASS):
            words = random.sample(common, 8) + random.sample(typical, 2)
            yield {"text": " ".join(words), "label": f"class{label}"}


def long_series(scale: int) -> Records:
    """One series is long, and the others have 50 steps."""
    for index, length in enumerate([LONG_SERIES * scale] + [50] * SHORT_EXAMPLES):
        series = [round(random.gauss(index % 2, 1), 2) for _ in range(length)]
        yield {"series": series, "label": ("low", "high")[index % 2]}


def long_sentence(scale: int) -> Records:
    """One sentence is long, and the others have 15 words."""
    words = made_up_words(2000)
    for length in [LONG_SENTENCE * scale] + [15] * SHORT_EXAMPLES:
        tokens = random.choices(words, k=length)
        yield {"tokens": tokens, "tags": ["B-NAME" if word < "d" else "O" for word in tokens]}


JOBS = {
    "Classes": ("classify", many_classes, CLASSES),
    "Steps of one series": ("classify", long_series, LONG_SERIES),
    "Words of one sentence": ("tag", long_sentence, LONG_SENTENCE),
}


def measure(script: str, *arguments: str | Path) -> str:
    """Runs a script, and returns its CPU seconds and its peak memory as two cells."""
    command = [sys.executable, ROOT / script, "--threads", "1", *arguments]
    with tempfile.TemporaryFile("w+") as notes:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=notes)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            notes.seek(0)
            sys.exit(f"{script} failed:\n{notes.read()}")
    return f"{usage.ru_utime + usage.ru_stime:.1f} s | {usage.ru_maxrss * 1024 / 1e6:,.0f} MB"


def main(*scales: str) -> None:
    print("| Job | Size | Training, CPU | Peak memory | Predicting, CPU | Peak memory |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, (task, records, size) in JOBS.items():
        for scale in map(int, scales or (1, 10)):
            random.seed(0)
            with tempfile.TemporaryDirectory() as folder:
                data, run = Path(folder, "data.jsonl"), Path(folder, "run")
                data.write_text("".join(json.dumps(record) + "\n" for record in records(scale)))
                flags = ["--task", task, "--maxEpoch", "1", "--validFraction", "0.1"]
                training = measure("train.py", *flags, "--data", data, "--runDir", run)
                predicting = measure("eval.py", "--model", run, "--predict", data)
            print(f"| {name} | {size * scale:,} | {training} | {predicting} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

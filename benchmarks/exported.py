"""Times an exported classifier, from a cold start and afterwards.

python -m benchmarks.exported FOLDER TEXTS, where TEXTS has one on each line.
"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROUNDS = 9
EVAL = Path(__file__).parent.parent / "eval.py"


def cold(folder: str, text: str) -> tuple[float, float]:
    """The seconds and megabytes of a whole command that gives one answer."""
    start, command = time.perf_counter(), [sys.executable, str(EVAL), "--model", folder]
    process = subprocess.Popen([*command, f"--prompt={text}"], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("eval.py failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def warm(folder: str, texts: list[str]) -> list[float]:
    """The milliseconds of each answer, from Python."""
    import rnn7  # only now, for a child's peak memory counts its parent's

    model, times = rnn7.load(folder), []
    for text in texts:
        start = time.perf_counter()
        model.predict([text])
        times.append(1000 * (time.perf_counter() - start))
    return times


def main(folder: str, file: str) -> None:
    texts = Path(file).read_text(encoding="utf-8").splitlines()
    seconds, megabytes = zip(*(cold(folder, each) for each in texts[:ROUNDS]), strict=True)
    print(f"First answer: {statistics.median(seconds):.2f} s, and at most {max(megabytes):.0f} MB")
    cuts = statistics.quantiles(warm(folder, texts), n=20)
    print(f"Later ones: {cuts[9]:.2f} ms, and 95% within {cuts[18]:.2f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])

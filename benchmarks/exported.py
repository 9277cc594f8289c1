"""Times an exported classifier, from a cold start and afterwards.

Usage: python -m benchmarks.exported FOLDER FILE, where FILE has one text on each line.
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
    """Returns the seconds and the peak megabytes of an eval.py that makes one prediction."""
    command = [sys.executable, str(EVAL), "--model", folder]
    start = time.perf_counter()
    process = subprocess.Popen([*command, f"--prompt={text}"], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("eval.py failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def warm(folder: str, texts: list[str]) -> list[float]:
    """Returns the milliseconds of each prediction through the Python API."""
    import rnn7  # This is imported late, because a child's peak memory includes its parent's.

    model = rnn7.load(folder)
    times = []
    for text in texts:
        start = time.perf_counter()
        model.predict([text])
        times.append(1000 * (time.perf_counter() - start))
    return times


def main(folder: str, file: str) -> None:
    texts = Path(file).read_text(encoding="utf-8").splitlines()
    seconds, megabytes = zip(*(cold(folder, text) for text in texts[:ROUNDS]), strict=True)
    print(f"First answer: {statistics.median(seconds):.2f} s, and at most {max(megabytes):.0f} MB")
    times = warm(folder, texts)
    median, p95 = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    print(f"Later ones: {median:.2f} ms, and 95% within {p95:.2f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])

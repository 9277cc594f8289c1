"""Kills a run at random moments, and checks that resuming ends where an unbroken run does.

Usage: python scripts/kill_test.py [KILLS]
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import safetensors.numpy

TRAIN = [sys.executable, str(Path(__file__).parent.parent / "train.py"), "--resume"]
# Saving after every update puts many of the kills inside a save.
FLAGS = (
    "--gpu -1 --dataset 40 --validFraction 0.2 --hiddenSize 32 --dropout 0.2 --checkpointEvery 1"
)


def start(folder: Path, epochs: int) -> subprocess.Popen[bytes]:
    command = [*TRAIN, *FLAGS.split(), f"--maxEpoch={epochs}", f"--runDir={folder}"]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def outcome(folder: Path) -> list[Any]:
    """Both files' arrays, and the metrics without their times."""
    files = (
        safetensors.numpy.load_file(folder / f"{name}.safetensors") for name in ("best", "last")
    )
    records = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [
        *({name: array.tobytes() for name, array in arrays.items()} for arrays in files),
        *(
            {name: value for name, value in record.items() if "second" not in name}
            for record in records
        ),
    ]


def main(kills: int) -> None:
    chance, inside_a_save = random.Random(0), 0
    with tempfile.TemporaryDirectory() as scratch:
        broken, unbroken = Path(scratch, "broken"), Path(scratch, "unbroken")
        last = broken / "last.safetensors"
        for _ in range(kills):
            started, process = time.time(), start(broken, 10**6)
            while not (last.exists() and last.stat().st_mtime > started):  # until it is training
                if process.poll() is not None:
                    sys.exit(f"A resumed run ended with exit code {process.returncode}")
                time.sleep(0.005)
            time.sleep(chance.uniform(0, 0.25))
            process.kill()
            process.wait()
            inside_a_save += any(
                each.stat().st_mtime > started for each in broken.glob(".*.partial")
            )
        epochs = len((broken / "metrics.jsonl").read_text().splitlines()) + 2
        if any(start(folder, epochs).wait() for folder in (broken, unbroken)):
            sys.exit("A run did not finish")
        if outcome(broken) != outcome(unbroken):
            sys.exit("The killed run differs from the unbroken one")
    print(
        f"{kills} kills, {inside_a_save} inside a save, {epochs} epochs: same weights and metrics"
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)

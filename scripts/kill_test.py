"""Kills a run at random moments, and checks that resuming ends where an uninterrupted run does.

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
    """Returns the arrays of the best model and the checkpoint, and the metrics without times."""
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
    delays = random.Random(0)
    inside_a_save = 0
    with tempfile.TemporaryDirectory() as scratch:
        killed, uninterrupted = Path(scratch, "killed"), Path(scratch, "uninterrupted")
        last = killed / "last.safetensors"
        for _ in range(kills):
            started = time.time()
            process = start(killed, epochs=10**6)
            while not (last.exists() and last.stat().st_mtime > started):  # Wait for a save.
                if process.poll() is not None:
                    sys.exit(f"A resumed run ended with exit code {process.returncode}")
                time.sleep(0.005)
            time.sleep(delays.uniform(0, 0.25))
            process.kill()
            process.wait()
            if any(partial.stat().st_mtime > started for partial in killed.glob(".*.partial")):
                inside_a_save += 1
        epochs = len((killed / "metrics.jsonl").read_text().splitlines()) + 2
        if any(start(folder, epochs).wait() for folder in (killed, uninterrupted)):
            sys.exit("A run did not finish")
        if outcome(killed) != outcome(uninterrupted):
            sys.exit("The killed run differs from the uninterrupted one")
    print(
        f"{kills} kills, {inside_a_save} inside a save, {epochs} epochs: same weights and metrics"
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)

"""Runs the scripts, in this process or as users do, and reads what they wrote."""

import json
import os
import shlex
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from rnn7.commands import train as train_script
from rnn7.flags import train as train_flags
from rnn7.training.reading import read_dataset

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
CORPORA = ROOT.parent / "shared" / "corpora"
needs_corpora = pytest.mark.skipif(not CORPORA.exists(), reason="the real corpora are absent")

DIALOG = (
    f"--data {FIXTURES}/pairs.tsv --validFraction 0.2 --hiddenSize 8 --batchSize 5 --dropout 0.2 "
    "--recipe torch7"
)
LM = (
    f"--task lm --data {FIXTURES}/story.txt --validFraction 0.1 --hiddenSize 8 --batchSize 3 "
    "--seqLength 20 --dropout 0.2 --recipe torch7"
)


def settings(line):
    return train_flags.parse(shlex.split(line))


def read(line):
    return read_dataset(settings(line).task)


def train(line):
    train_script.main(shlex.split(line))


def start(line, env=None, **options):
    """`line` begins with the script's name. In `env`, None unsets a variable."""
    script, *arguments = shlex.split(line)
    env = os.environ | {"JAX_NUM_CPU_DEVICES": None} | (env or {})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(
        [sys.executable, ROOT / script, *arguments],
        env={name: value for name, value in env.items() if value is not None},
        encoding="utf-8",
        **pipes | options,
    )


def finish(process, stdin=""):
    try:
        output, notes = process.communicate(stdin, timeout=200)
    finally:
        process.kill()
    assert "Traceback" not in notes, notes
    return subprocess.CompletedProcess(process.args, process.returncode, output, notes)


def run(line, stdin="", **options):
    return finish(start(line, **options), stdin)


def wait_for(path, process):
    deadline = time.monotonic() + 200
    while not Path(path).exists():
        assert process.poll() is None and time.monotonic() < deadline, finish(process)
        time.sleep(0.01)


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def metrics(folder):
    """Returns the records of metrics.jsonl, without the times and the missing values."""
    records = map(json.loads, Path(folder, "metrics.jsonl").read_text().splitlines())
    return [
        {
            name: value
            for name, value in record.items()
            if "second" not in name and value is not None
        }
        for record in records
    ]


def arrays(folder, name="last"):
    return safetensors.numpy.load_file(Path(folder, f"{name}.safetensors"))


def assert_same_run(first, second, within=0.0):
    """Between devices, the hidden states of sequences whose text has run out may differ."""
    for name in ("best", "last"):
        actual, expected = arrays(first, name), arrays(second, name)
        assert actual.keys() == expected.keys()
        for key in actual.keys() - {key for key in actual if within and "carry" in key}:
            np.testing.assert_allclose(actual[key], expected[key], 0, within, err_msg=key)
    assert metrics(first) == [
        pytest.approx(record, rel=10 * within, abs=0) for record in metrics(second)
    ]


def build(kind):
    """Builds a wheel, unpacks it into `site`, and returns its files' names."""
    program = f"import hatchling.build; hatchling.build.build_{kind}({os.getcwd()!r})"
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)
    with zipfile.ZipFile(*Path().glob("*.whl")) as wheel:
        wheel.extractall("site")
        return {name for name in wheel.namelist() if "dist-info" not in name}

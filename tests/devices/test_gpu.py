"""These need an NVIDIA GPU and JAX's plugin: `make test-gpu`. They run at the default precision."""

import os
from pathlib import Path

import pytest

from rnn7.devices import plugin
from rnn7.devices.inventory import nvidia_gpus, visible_gpus
from tests.running import DIALOG, LM, assert_same_run, run, summary

VISIBLE = os.environ.get("RNN7_TEST_GPUS")
GPUS = visible_gpus({} if VISIBLE is None else {"CUDA_VISIBLE_DEVICES": VISIBLE}, nvidia_gpus())
USABLE = GPUS and plugin.installed() and not plugin.incompatibility([GPUS[0].gpu])
pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(
        not USABLE and "RNN7_NEEDS_GPU" not in os.environ, reason="no GPU that JAX can use"
    ),
]

ON_THE_GPU = {"JAX_PLATFORMS": None, "XLA_FLAGS": None, "CUDA_VISIBLE_DEVICES": VISIBLE}
SGD = "--optimizer sgd --learningRate 0.1"  # Adam would blow TF32's rounding up to a whole step
TASKS = [f"{DIALOG} --attention --bidirectional", f"{LM} --seqLength 4"]


def train(line):
    result = run(f"train.py {line}", env=ON_THE_GPU)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("flags", "device"),
    [
        *((flags, f"--gpu 0 --kernel {name}") for flags in TASKS for name in ("jax", "native")),
        (TASKS[0], "--gpu 0 --kernel jax --placeOn embedding=cpu"),
        (TASKS[1], "--gpu 0,1"),
    ],
)
def test_a_gpu_trains_as_the_cpu_does_and_the_cpu_resumes_it(flags, device):
    if "," in device and len(GPUS) < 2:
        pytest.skip("there is one GPU")
    train(f"{flags} {SGD} --gpu -1 --kernel jax --maxEpoch 3 --runDir cpu")
    train(f"{flags} {SGD} {device} --maxEpoch 2 --runDir gpu --logDevicePlacement")
    facts = summary("gpu")
    assert facts["devices"][0] == "gpu:0" and facts["tf32"] == (GPUS[0].gpu.capability >= (8, 0))
    assert facts["device_properties"][0]["properties"]["num_cores"] > 0
    rows = [line.split()[:3] for line in Path("gpu/placement.txt").read_text().splitlines()]
    assert any(row[:2] == ["decoder/lstm0", "gradient"] and "gpu:0" in row[2] for row in rows)
    train("--gpu -1 --kernel jax --maxEpoch 3 --runDir gpu --resume")
    assert_same_run("cpu", "gpu", within=3e-3)


def test_a_deterministic_run_repeats_to_the_bit_and_replies_as_the_cpu_does():
    for name in ("first", "second"):
        train(f"{DIALOG} --gpu 0 --deterministic --maxEpoch 20 --learningRate 0.05 --runDir {name}")
    assert_same_run("first", "second")
    gpu, cpu = (
        run(f"eval.py --model first --gpu {number} --beam 3", "Hello.\n", env=ON_THE_GPU)
        for number in (0, -1)
    )
    assert "on gpu:0" in gpu.stderr and gpu.stdout == cpu.stdout

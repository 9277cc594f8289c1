"""These need an NVIDIA GPU: `make test-gpu`."""

from pathlib import Path

import pytest

from devices.choice import visible_gpus
from devices.inventory import nvidia_gpus
from tests.conftest import MACHINE
from tests.running import DIALOG, LM, assert_same_run, run, summary

GPUS = len(visible_gpus(MACHINE, nvidia_gpus()))
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not GPUS, reason="there is no GPU")]

# Without TF32, so that the CPU's numbers are the oracle.
EXACT = {"JAX_PLATFORMS": "", "XLA_FLAGS": "", "JAX_DEFAULT_MATMUL_PRECISION": "highest"}


def train(line):
    result = run(f"train.py {line}", env=EXACT)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "flags", [f"{DIALOG} --attention", f"{LM} --seqLength 4"], ids=["dialog", "lm"]
)
@pytest.mark.parametrize("device", ["--gpu 0", "--gpu 0 --placeOn embedding=cpu", "--gpu 0,1"])
def test_a_gpu_trains_as_the_cpu_does_and_the_cpu_resumes_it(flags, device):
    if "," in device and GPUS < 2:
        pytest.skip("there is one GPU")
    train(f"{flags} --gpu -1 --maxEpoch 3 --runDir cpu")
    train(f"{flags} {device} --maxEpoch 2 --runDir gpu --logDevicePlacement")
    assert summary("gpu")["devices"][0] == "gpu:0"
    assert summary("gpu")["device_properties"][0]["properties"]["num_cores"] > 0
    rows = [line.split()[:3] for line in Path("gpu/placement.txt").read_text().splitlines()]
    assert any(row[:2] == ["decoder/lstm0", "gradient"] and "gpu:0" in row[2] for row in rows)
    train("--gpu -1 --maxEpoch 3 --runDir gpu --resume")
    assert_same_run("cpu", "gpu", within=1e-3)


def test_a_gpu_replies_as_the_cpu_does():
    train(f"{DIALOG} --gpu 0 --maxEpoch 20 --learningRate 0.05 --runDir run")
    gpu, cpu = (
        run(f"eval.py --model run --gpu {each} --beam 3", "Hello.\n", env=EXACT) for each in (0, -1)
    )
    assert "on gpu:0" in gpu.stderr and gpu.stdout == cpu.stdout

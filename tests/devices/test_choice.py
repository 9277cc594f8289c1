import os
import tempfile
from pathlib import Path

import pytest

from rnn7.devices.choice import choose
from rnn7.devices.inventory import Gpu, amd_gpus
from rnn7.devices.process import reserve
from rnn7.system.errors import Unavailable
from tests.running import settings

FOUR = [Gpu("cuda", f"GPU-{n}abc", "Card", 100, used, 0) for n, used in enumerate((90, 50, 0, 10))]
AMD = [Gpu("rocm", f"GPU-{n}def", "Radeon") for n in (1, 2)]
VISIBLE = "CUDA_VISIBLE_DEVICES"


def chosen(line, inventory, reserve=lambda names: names[0], **environment):
    return choose(settings(line).device, environment, inventory, reserve)


@pytest.mark.parametrize(
    ("line", "inherited", "numbers", "entries"),
    [
        ("", None, (0,), "0"),
        ("--gpu 2", None, (2,), "2"),
        ("--gpu 1", "3,2", (1,), "2"),
        ("", "3,2", (0,), "3"),
        ("--gpu 1,0", "GPU-3a, GPU-1", (1, 0), "GPU-1,GPU-3a"),
        ("--gpu all", "2,0,9,1", (0, 1), "2,0"),
        ("--gpu 0", "MIG-77", (0,), "MIG-77"),
        ("--gpu free", None, (2,), "2"),
        ("--gpu free", "0,3", (1,), "3"),
        ("--cuda", None, (0,), "0"),
        ("--gpu 7 --allowSoftPlacement", "1", (0,), "1"),
        ("--gpu 1,7 --allowSoftPlacement", None, (1,), "1"),
        ("--gpu -1", None, (), None),
        ("--cpuDevices 2", None, (), None),
        ("", "", (), None),
        ("", "-1", (), None),
    ],
)
def test_gpus_are_counted_within_what_the_environment_shows(line, inherited, numbers, entries):
    choice = chosen(line, FOUR, **({} if inherited is None else {VISIBLE: inherited}))
    assert (choice.numbers, choice.environment.get(VISIBLE)) == (numbers, entries)
    assert bool(choice.warning) == ("Soft" in line)
    assert ("CUDA_DEVICE_ORDER" in choice.environment) == bool(numbers and inherited is None)


@pytest.mark.parametrize(
    ("line", "inventory", "environment", "message"),
    [
        ("--gpu 0", [], {}, "found no GPU"),
        ("--gpu all", [], {}, "found no GPU"),
        ("--gpu free", FOUR, {VISIBLE: ""}, f"no GPU under {VISIBLE}=''"),
        ("--gpu 0,1", FOUR, {VISIBLE: "3"}, r"only GPU 0 \(Card\)"),
        ("--cuda", AMD, {}, "no NVIDIA GPU"),
        ("--opencl", FOUR, {}, "JAX has no OpenCL"),
    ],
)
def test_an_absent_gpu_is_an_error_unless_placement_is_soft(line, inventory, environment, message):
    with pytest.raises(
        Unavailable, match=f"(?s){message}.*--gpu -1.*--allowSoftPlacement.*install"
    ):
        chosen(line, inventory, **environment)
    assert "instead" in chosen(f"{line} --allowSoftPlacement", inventory, **environment).warning


def test_jax_platforms_decides_only_when_no_flag_does():
    assert chosen("", FOUR, JAX_PLATFORMS="cpu").platform == "cpu"
    assert chosen("--gpu 0", FOUR, JAX_PLATFORMS="cpu").platform == "cuda"


def test_amd_gpus_are_chosen_the_same_way():
    for line, inventory in (("--gpu 1", AMD), ("--gpu 1 --opencl", FOUR + AMD)):
        choice = chosen(line, inventory)
        assert (choice.platform, choice.environment["HIP_VISIBLE_DEVICES"]) == ("rocm", "1")
    assert chosen("--gpu all", AMD, ROCR_VISIBLE_DEVICES="1").numbers == (0,)


def test_amd_gpus_are_read_from_the_drivers_topology():
    files = {
        "nodes/0/properties": "simd_count 0\n",
        "nodes/1/properties": "simd_count 416\ndrm_render_minor 128\nunique_id 255\n",
        "drm/renderD128/device/mem_info_vram_total": "1024\n",
        "drm/renderD128/device/product_name": "MI210\n",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    assert amd_gpus(Path("nodes"), Path("drm")) == [
        Gpu("rocm", "GPU-00000000000000ff", "MI210", 1024)
    ]


def test_memory_grows_on_demand_and_its_cap_is_never_set_under_both_names():
    variables = chosen("--gpuMemoryFraction 0.3", FOUR).environment
    assert (variables["XLA_PYTHON_CLIENT_PREALLOCATE"], variables["XLA_CLIENT_MEM_FRACTION"]) == (
        "false",
        "0.3",
    )
    variables = chosen(
        "--gpuMemoryFraction 0.3", FOUR, XLA_PYTHON_CLIENT_MEM_FRACTION="0.9"
    ).environment
    assert (
        variables["XLA_PYTHON_CLIENT_MEM_FRACTION"] == "0.3"
        and "XLA_CLIENT_MEM_FRACTION" not in variables
    )


def test_runs_that_see_the_same_loads_spread_over_the_gpus(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", os.getcwd())
    assert [chosen("--gpu free", FOUR, reserve).numbers[0] for _ in range(5)] == [2, 3, 1, 0, 2]

"""The scripts on this machine, and with a mock of NVIDIA's driver."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jaxlib
import psutil
import pytest

from rnn7.devices.inventory import find_gpus
from tests.running import DIALOG, FIXTURES, ROOT, finish, run, start, summary, wait_for

SHORT_RUN = f"train.py {DIALOG} --maxEpoch 1 --runDir run"


@pytest.fixture
def driver():
    if not shutil.which("cc") or find_gpus():
        pytest.skip("needs a C compiler, and no real driver")
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", "libcuda.so.1", FIXTURES / "driver.c"], check=True
    )
    shutil.copy("libcuda.so.1", "libnvidia-ml.so.1")
    return {"LD_LIBRARY_PATH": os.getcwd(), "JAX_PLATFORMS": "", "CUDA_VISIBLE_DEVICES": None}


def test_the_cpu_is_described_by_the_system():
    (device,) = json.loads(run("device_query.py -1 --json").stdout)
    properties = device["properties"]
    assert device["name"] == "cpu:0" and properties["type"] == "CPU"
    assert properties["num_cores"] == len(os.sched_getaffinity(0))
    assert properties["memory_size"] == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert "bandwidth" not in properties and run("device_query.py 99").returncode == 3


def test_gpus_are_described_in_their_units_under_the_numbers_that_gpu_takes(driver):
    _, first, second = json.loads(
        run("device_query.py --json", env=driver | {"CUDA_VISIBLE_DEVICES": "1,0"}).stdout
    )
    environment = first["properties"].pop("environment")
    assert first == {
        "name": "gpu:0",
        "properties": {
            "type": "GPU",
            "vendor": "NVIDIA",
            "model": "H100",
            "frequency": 1980,
            "num_cores": 132,
            "num_registers": 65536,
            "l2_cache_size": 52428800,
            "shared_memory_size_per_multiprocessor": 233472,
            "memory_size": 84942979072,
            "bandwidth": 3352320000,
        },
    }
    assert [
        environment[name] for name in ("compute_capability", "driver", "memory_used_bytes")
    ] == ["9.0", "580.1", "500"]
    assert second["properties"].keys() == {"type", "vendor", "model", "environment", "memory_size"}
    assert "H100" in run("device_query.py 1", env=driver).stdout


def test_a_gpu_that_jax_cannot_open_is_exit_3_or_a_fall_back_said_once(driver):
    result = run(f"{SHORT_RUN} --gpu 1", env=driver)
    assert result.returncode == 3 and not Path("run").exists()
    assert f"{sys.executable} -m pip install 'jax[cuda13]=={jaxlib.__version__}'" in result.stderr
    result = run(f"{SHORT_RUN} --gpu 1 --allowSoftPlacement", env=driver)
    assert result.stderr.count("Using the CPU instead") == 1 and summary("run")["devices"] == [
        "cpu:0"
    ]


def test_a_gpu_too_old_for_the_plugin_and_a_broken_driver_are_explained(driver):
    Path("jax_cuda13_plugin.py").touch()
    result = run(
        f"{SHORT_RUN} --gpu 1", env=driver | {"NVML_MAJOR": "7", "PYTHONPATH": os.getcwd()}
    )
    assert result.returncode == 3 and "has compute capability 7.0" in result.stderr
    assert "uninstall -y jax-cuda13-plugin" in result.stderr and "jax[cuda12]" in result.stderr
    result = run(f"{SHORT_RUN} --gpu 0", env=driver | {"NVML_ERROR": "18"})
    assert result.returncode == 3 and "version mismatch" in result.stderr


def test_the_cpu_flag_loads_no_driver_and_no_plugin(driver):
    Path("jax_plugins").mkdir()
    Path("jax_plugins/spy.py").write_text("import ctypes; ctypes.CDLL('libcuda.so.1')")
    for name in ("cuda13", "rocm10", "oneapi"):
        shutil.copy("jax_plugins/spy.py", f"jax_{name}_plugin.py")
    program = (
        "import rnn7.devices.process as process; cpu = process.Request(gpu=())\n"
        "process.open_devices(cpu, process.choose_devices(cpu))\n"
        "for name in 'rocm10', 'oneapi': assert process.sys.modules[f'jax_{name}_plugin'] is None"
    )
    path = {"PYTHONPATH": f"{ROOT}:{os.getcwd()}"}
    subprocess.run([sys.executable, "-c", program], env=os.environ | path, check=True)
    assert run(f"{SHORT_RUN} --gpu -1", env=driver | {"PYTHONPATH": os.getcwd()}).returncode == 0
    assert not Path("driver-loaded").exists()


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_concurrent_runs_pin_every_thread_to_cores_of_their_own():
    line = f"train.py {DIALOG} --maxEpoch 100000 --threads 1 --runDir"
    processes = [start(f"{line} {name}", env={"TMPDIR": os.getcwd()}) for name in "ab"]
    cores = []
    for name, process in zip("ab", processes, strict=True):
        wait_for(f"{name}/summary.json", process)
        cores.append(
            {
                core
                for thread in psutil.Process(process.pid).threads()
                for core in os.sched_getaffinity(thread.id)
            }
        )
    for process in processes:
        process.kill()
        finish(process)
    assert len(cores[0]) == len(cores[1]) == 1 and cores[0] != cores[1]

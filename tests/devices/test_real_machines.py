"""What drivers, kernels and file systems really answer."""

import errno
import fcntl
import os
import subprocess
import sys
from pathlib import Path

import jax
import psutil
import pytest

import rnn7
from rnn7.devices import compile_cache, host, plugin, process
from rnn7.devices.choice import choose
from rnn7.devices.inventory import Gpu, amd_gpus
from rnn7.devices.settings import Request
from tests.running import DIALOG, settings, summary, train


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def card(driver, capability):
    return Gpu("cuda", "GPU-1", "Card", driver=driver, capability=capability)


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [
        ([card("580.65.06", (7, 5))], "cuda13"),
        ([card("570.1", (9, 0))], "cuda12"),
        ([card("590.1", (9, 0)), card("590.1", (7, 0))], "cuda12"),
        ([card("470.2", (8, 0))], None),
        ([card("535.1", (3, 7))], None),
    ],
)
def test_the_plugin_is_chosen_by_the_driver_and_the_card(monkeypatch, gpus, expected):
    commands = []
    monkeypatch.setattr(plugin, "nvidia_gpus", lambda: gpus)
    monkeypatch.setattr(plugin, "installed", lambda: None)
    failure = subprocess.CompletedProcess([], 1)
    monkeypatch.setattr(subprocess, "run", lambda it: commands.append(it[-1]) or failure)
    plugin.install()
    assert [each.partition("<")[0] for each in commands] == [f"jax[{expected}]"] * bool(expected)
    assert (f"jax[{expected}]==" if expected else "driver 525") in plugin.advice(gpus)


def test_a_ryzens_graphics_is_no_gpu_but_keeps_its_place_in_hips_count():
    write(
        {
            "nodes/1/properties": "simd_count 4\ngfx_target_version 100306\n",
            "nodes/2/properties": "simd_count 192\ngfx_target_version 110000\nodd\n",
        }
    )
    found = amd_gpus(Path("nodes"), Path("drm"))
    assert choose(Request(), {}, found[:1], min).platform == "cpu"
    assert choose(Request(gpu=(0,)), {}, found, min).environment["HIP_VISIBLE_DEVICES"] == "1"


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/a/b", "a/memory.max"), ("4:memory:/a/b", "memory/a/memory.limit_in_bytes")],
)
def test_a_containers_memory_limit_is_found_in_either_version(line, file):
    write({"proc/self/cgroup": f"5:cpu:/c\n{line}\n", f"sys/fs/cgroup/{file}": "4096\n"})
    assert list(host.cgroup_limits(Path())) == [4096]


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("0::/a/b", {"a/cpu.max": "150000 100000\n", "a/b/cpu.max": "max 100000\n"}),
        (
            "3:cpu,cpuacct:/docker/1",  # inside a container the group is mounted as the root
            {"cpu/cpu.cfs_quota_us": "75000\n", "cpu/cpu.cfs_period_us": "50000\n"},
        ),
    ],
)
def test_a_cpu_quota_in_either_version_sets_the_cores(monkeypatch, line, files):
    write({"proc/self/cgroup": f"5:cpuset:/c\n{line}\n"})
    write({f"sys/fs/cgroup/{name}": text for name, text in files.items()})
    quotas = list(host.cpu_quotas(Path()))
    monkeypatch.setattr(host, "cpu_quotas", lambda: quotas)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    assert quotas == [1.5] and host.cores() == 2


def test_a_resume_keeps_its_threads_where_it_can_and_says_when_they_change(monkeypatch, capsys):
    train(f"{DIALOG} --maxEpoch 1 --runDir run")
    had = summary("run")["threads"]
    with open("run/flags.txt", "a") as file:
        file.write("--threads=3\n")
    monkeypatch.setattr(host, "cores", lambda: 2)
    assert settings("--runDir run --resume").device.threads is None
    monkeypatch.setattr(host, "cores", lambda: had + 3)
    resumed = settings("--runDir run --resume")
    assert resumed.device.threads == 3 and "--threads=3" in resumed.flag_file
    assert settings("--runDir run --resume --gpu 0").device.threads is None
    assert settings("--runDir run --resume --threads 1").device.threads == 1
    rnn7.train(runDir="run", resume=True, maxEpoch=2)
    monkeypatch.setattr(sys.modules["rnn7.devices.host"], "cores", lambda: had + 3)
    assert "threads" not in capsys.readouterr().err
    rnn7.train(runDir="run", resume=True, maxEpoch=3)
    assert f"had {had} threads and now has {had + 3}" in capsys.readouterr().err


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_run_needs_neither_locks_nor_facts_about_the_machine(monkeypatch, capsys, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    def flock(file, operation, real=fcntl.flock):  # other tests need the lock of JAX's cache
        is_theirs = os.readlink(f"/proc/self/fd/{file}").endswith(".lockfile")
        return real(file, operation) if is_theirs else refuse()

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(psutil, "cpu_freq", lambda: 1 / 0)
    monkeypatch.setattr(psutil, "virtual_memory", refuse)
    train(f"{DIALOG} --maxEpoch 1 --runDir run")
    train("--maxEpoch 2 --runDir run --resume")
    assert summary("run")["step"] == 8 and "cannot be locked" in capsys.readouterr().err
    updates = {}
    monkeypatch.setattr(jax.config, "update", updates.__setitem__)
    compile_cache.enable()
    assert "jax_compilation_cache_dir" not in updates


def test_runs_share_no_autotuning_cache_and_machines_no_cache_at_all(monkeypatch):
    updates = {}
    monkeypatch.setattr(jax.config, "update", updates.__setitem__)
    compile_cache.enable(several_processes=True)
    assert updates == {"jax_enable_compilation_cache": False}
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", "theirs")
    compile_cache.enable()
    assert updates["jax_persistent_cache_enable_xla_caches"] == "none"


def test_deterministic_reaches_xla_and_the_runs_flags(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_gpu_deterministic_ops=false")
    found = settings("--deterministic")
    process._set_xla_flags(found.device)
    assert os.environ["XLA_FLAGS"].endswith(" --xla_gpu_deterministic_ops=true")
    assert "--xla_cpu_" in os.environ["XLA_FLAGS"] and "--deterministic" in found.flag_file

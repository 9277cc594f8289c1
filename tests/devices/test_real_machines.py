"""Quirks of real drivers, operating systems and file systems."""

import errno
import fcntl
import os
import subprocess
from pathlib import Path

import jax
import psutil
import pytest

import rnn7
from rnn7.devices import cache, host, plugin, process
from rnn7.devices.choice import choose
from rnn7.devices.inventory import Gpu, amd_gpus
from rnn7.devices.settings import Request
from tests.running import DIALOG, settings, summary, train


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def gpu(driver, capability):
    return Gpu("cuda", "GPU-1", "Card", driver=driver, capability=capability)


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [
        ([gpu("580.65.06", (7, 5))], "cuda13"),
        ([gpu("570.1", (9, 0))], "cuda12"),
        ([gpu("590.1", (9, 0)), gpu("590.1", (7, 0))], "cuda12"),
        ([gpu("470.2", (8, 0))], None),
        ([gpu("535.1", (3, 7))], None),
    ],
)
def test_the_plugin_is_chosen_by_the_driver_and_the_gpu(monkeypatch, gpus, expected):
    commands = []
    monkeypatch.setattr(plugin, "nvidia_gpus", lambda: gpus)
    monkeypatch.setattr(plugin, "installed", lambda: None)
    failure = subprocess.CompletedProcess([], 1)
    monkeypatch.setattr(subprocess, "run", lambda command: commands.append(command[-1]) or failure)
    plugin.install()
    packages = [requirement.partition("<")[0] for requirement in commands]
    assert packages == ([f"jax[{expected}]"] if expected else [])
    assert (f"jax[{expected}]==" if expected else "driver 525") in plugin.advice(gpus)


@pytest.mark.parametrize(
    ("installed", "driver", "actions"),
    [
        ("cuda12", "590.1", []),
        ("cuda13", "590.1", []),
        ("cuda13", "570.1", ["uninstall", "install"]),
    ],
)
def test_an_installed_plugin_is_replaced_only_if_it_is_too_new(
    monkeypatch, installed, driver, actions
):
    commands = []
    monkeypatch.setattr(plugin, "nvidia_gpus", lambda: [gpu(driver, (9, 0))])
    monkeypatch.setattr(plugin, "installed", lambda: installed)
    success = subprocess.CompletedProcess([], 0)
    monkeypatch.setattr(subprocess, "run", lambda command: commands.append(command) or success)
    plugin.install()
    assert [command[len(plugin.PIP)] for command in commands] == actions


def test_a_ryzens_graphics_is_no_gpu_but_keeps_its_place_in_hips_count():
    write(
        {
            "nodes/1/properties": "simd_count 4\ngfx_target_version 100306\n",
            "nodes/2/properties": "simd_count 192\ngfx_target_version 110000\nodd\n",
        }
    )
    gpus = amd_gpus(Path("nodes"), Path("drm"))
    assert choose(Request(), {}, gpus[:1], min).platform == "cpu"
    assert choose(Request(gpu=(0,)), {}, gpus, min).environment["HIP_VISIBLE_DEVICES"] == "1"


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/a/b", "a/memory.max"), ("4:memory:/a/b", "memory/a/memory.limit_in_bytes")],
)
def test_a_containers_memory_limit_is_found_in_either_version(line, file):
    write({"proc/self/cgroup": f"5:cpu:/c\n{line}\n", f"sys/fs/cgroup/{file}": "4096\n"})
    assert list(host.memory_limits(Path())) == [4096]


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
    monkeypatch.setattr(host, "cores", lambda: had)
    rnn7.train(runDir="run", resume=True, maxEpoch=2)
    assert "threads" not in capsys.readouterr().err
    monkeypatch.setattr(host, "cores", lambda: had + 3)
    rnn7.train(runDir="run", resume=True, maxEpoch=3)
    assert f"had {had} threads and now has {had + 3}" in capsys.readouterr().err


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_run_needs_neither_locks_nor_facts_about_the_machine(monkeypatch, capsys, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    def flock(file, operation, real=fcntl.flock):  # other tests need the lock of JAX's cache
        is_jax_cache = os.readlink(f"/proc/self/fd/{file}").endswith(".lockfile")
        return real(file, operation) if is_jax_cache else refuse()

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(psutil, "cpu_freq", lambda: 1 / 0)
    monkeypatch.setattr(psutil, "virtual_memory", refuse)
    train(f"{DIALOG} --maxEpoch 1 --runDir run")
    train("--maxEpoch 2 --runDir run --resume")
    assert summary("run")["step"] == 8 and "cannot be locked" in capsys.readouterr().err
    updates = {}
    monkeypatch.setattr(jax.config, "update", lambda name, value: updates.update({name: value}))
    cache.configure_jax_cache(distributed=False)
    assert "jax_compilation_cache_dir" not in updates


def test_runs_share_no_autotuning_cache_and_machines_no_cache_at_all(monkeypatch):
    updates = {}
    monkeypatch.setattr(jax.config, "update", lambda name, value: updates.update({name: value}))
    cache.configure_jax_cache(distributed=True)
    assert updates == {"jax_enable_compilation_cache": False}
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", "users_own")
    cache.configure_jax_cache(distributed=False)
    assert updates["jax_persistent_cache_enable_xla_caches"] == "none"


def test_deterministic_reaches_xla_and_the_runs_flags(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_gpu_deterministic_ops=false")
    parsed = settings("--deterministic")
    process._set_xla_flags(parsed.device, on_cpu=False)
    assert os.environ["XLA_FLAGS"].endswith(" --xla_gpu_deterministic_ops=true")
    assert "--xla_cpu_" in os.environ["XLA_FLAGS"] and "--deterministic" in parsed.flag_file

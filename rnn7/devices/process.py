"""Configures the whole process for its devices: visible GPUs, CPU affinity, XLA flags and malloc.

A script calls `choose_devices` before anything imports JAX, and `open_devices` afterwards.
"""

import ctypes
import functools
import itertools
import logging
import os
import pkgutil
import platform
import re
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import filelock
import psutil

from rnn7.devices import host
from rnn7.devices.choice import Choice, choose_on_this_machine
from rnn7.devices.settings import Request
from rnn7.system import locks
from rnn7.system.errors import BadInput

if TYPE_CHECKING:
    from rnn7.devices.hardware import Hardware, LayerCallback

YEAR_SECONDS = 365 * 86400
M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8  # These are from malloc.h.
HEAP_JUMP_BYTES = 2**26
HEAP_POLL_SECONDS = 0.02

_reservations: list[filelock.BaseFileLock] = []  # These locks are held until the process ends.


def choose_devices(request: Request) -> Choice:
    """Picks the devices that were asked for, and sets up the process so that JAX sees no others."""
    chosen = choose_on_this_machine(request, reserve)
    os.environ.update(chosen.environment)
    if request.threads:
        _pin_to_cores(request.threads)
    os.environ.setdefault("PJRT_NPROC", str(_xla_threads(request)))
    on_cpu = chosen.platform == "cpu"
    if on_cpu:
        _hide_gpu_plugins()
    if on_cpu and _has_glibc():
        # Otherwise each of XLA's threads gets an arena of its own, which keeps no large block.
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
    _set_xla_flags(request, on_cpu)
    return chosen


def open_devices(
    request: Request, chosen: Choice, layer: "LayerCallback | None" = None
) -> "Hardware":
    """Starts JAX on the chosen devices.

    A training run passes `layer`, so that the GPU's kernels are timed while the GPU is still free.
    """
    from rnn7.devices.hardware import start

    hardware = start(request, chosen, layer)
    if _has_glibc() and not hardware.on_gpu:
        _keep_freed_memory()
    return hardware


def reserve(ids: Sequence[str]) -> str:
    """Reserves the first of these cores or GPUs that has the fewest of the user's runs on it.

    Concurrent runs thus spread over the machine. A reservation is a lock on the file ID.N.lock,
    which the system releases however the process ends.
    """
    folder = Path(tempfile.gettempdir()) / f"rnn7-{os.getuid()}"
    with suppress(OSError):  # Without reservations, runs only spread less evenly.
        folder.mkdir(mode=0o700, exist_ok=True)
        for slot in itertools.count():
            for resource_id in ids:
                lock = locks.lock_at(folder / f"{resource_id}.{slot}.lock")
                with suppress(filelock.Timeout):
                    locks.acquire(lock, timeout=0)
                    _reservations.append(lock)
                    return resource_id
    return ids[0]


def _has_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"


def _xla_threads(request: Request) -> int:
    """Returns the size of XLA's thread pool, which by default ignores a container's quota.

    Concurrent computations need two threads, or each would wait for the previous one to finish.
    """
    return max(host.cores(), 2 if request.concurrent else 1)


def _pin_to_cores(count: int) -> None:
    """Restricts the process to `count` cores. XLA sizes its thread pools by the CPU affinity."""
    if sys.platform != "linux":
        raise BadInput("--threads: only Linux can pin a process to some cores; leave it out")
    available = {f"core{core}": core for core in sorted(os.sched_getaffinity(0))}
    if count > len(available):
        raise BadInput(f"--threads {count}: must be at most {len(available)}, the number of cores")
    cores = set()
    for _ in range(count):
        core_id = reserve(list(available))
        cores.add(available.pop(core_id))
    for thread in psutil.Process().threads():
        os.sched_setaffinity(thread.id, cores)


@functools.cache
def _hide_gpu_plugins() -> None:
    """Stops JAX from importing its GPU plugins, which load their drivers even for a CPU run."""
    installed = (module.name for module in pkgutil.iter_modules())
    plugins = [name for name in installed if re.fullmatch(r"jax_\w+_plugin", name)]
    for name in ("jax_plugins", *plugins):
        sys.modules[name] = None  # type: ignore[assignment]
    logging.getLogger("jax._src.xla_bridge").addFilter(
        lambda record: "does not exist" not in record.getMessage()
    )


def _set_xla_flags(request: Request, on_cpu: bool) -> None:
    """Adds our defaults to the user's XLA_FLAGS.

    A GPU run gets the CPU's flags too, because XLA reads them only once, and the run may yet fall
    back to the CPU.
    """
    defaults: dict[str, int] = {
        # By default, XLA aborts if one CPU device waits long for another, as it does after Ctrl-Z.
        "--xla_cpu_collective_call_warn_stuck_timeout_seconds": YEAR_SECONDS,
        "--xla_cpu_collective_call_terminate_timeout_seconds": YEAR_SECONDS,
    }
    if "avx512f" in host.instruction_sets():
        defaults["--xla_cpu_prefer_vector_width"] = 512
    defaults["--xla_cpu_parallel_codegen_split_count"] = host.cores()  # More splits are slower.
    if on_cpu:  # Level 3 takes up to 1.5 times as long to compile.
        defaults["--xla_backend_optimization_level"] = 2
    user_flags = os.environ.get("XLA_FLAGS", "")
    flags = [f"{name}={value}" for name, value in defaults.items() if name not in user_flags]
    if request.deterministic:  # This comes last to override the user's. It covers autotuning too.
        flags.append("--xla_gpu_deterministic_ops=true")
    os.environ["XLA_FLAGS"] = " ".join([user_flags, *flags]).strip()


@functools.cache
def _keep_freed_memory() -> None:
    """Stops malloc from returning freed memory to the system.

    XLA frees its large temporaries after every step, and page-faulting them in again is slow.
    """
    libc = ctypes.CDLL(None)
    libc.mallopt(M_TRIM_THRESHOLD, -1)
    libc.mallopt(M_MMAP_MAX, 0)
    libc.sbrk.restype = ctypes.c_ssize_t
    libc.sbrk.argtypes = [ctypes.c_ssize_t]

    def trim_when_fragmented() -> None:
        """Releases free pages after the heap jumps, as it does when a large block fits no hole."""
        high_water_mark = libc.sbrk(0)  # Growing back to this after a trim is not a jump.
        while True:
            time.sleep(HEAP_POLL_SECONDS)
            heap_end = libc.sbrk(0)
            if heap_end - high_water_mark > HEAP_JUMP_BYTES:
                libc.malloc_trim(0)
            high_water_mark = max(high_water_mark, heap_end)

    threading.Thread(target=trim_when_fragmented, daemon=True).start()

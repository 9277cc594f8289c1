"""Sets up the process. All of this must happen before JAX is imported."""

import ctypes
import functools
import logging
import os
import pkgutil
import platform
import re
import sys
import threading
import time
from typing import TYPE_CHECKING

import psutil

from rnn7.devices import host
from rnn7.devices.choice import Choice
from rnn7.devices.here import choose_here
from rnn7.devices.reservations import reserve
from rnn7.devices.settings import Request
from rnn7.system.errors import BadInput

if TYPE_CHECKING:
    from rnn7.devices.hardware import Hardware, LayerOf

PATIENCES, YEAR = ("warn_stuck", "terminate"), 365 * 86400
TRIM_THRESHOLD, MMAP_MAX, ARENA_MAX = -1, -4, -8  # from malloc.h
LEAP = 2**26  # bytes


def choose_devices(request: Request) -> Choice:
    """Picks the devices that were asked for, and sets up the process so that JAX sees no others."""
    chosen = choose_here(request, reserve)
    os.environ.update(chosen.environment)
    if request.threads:
        _keep_to_cores(request.threads)
    os.environ.setdefault("PJRT_NPROC", str(_xla_threads(request)))
    if chosen.platform == "cpu":
        _hide_gpu_plugins()
    if chosen.platform == "cpu" and platform.libc_ver()[0] == "glibc":
        # Before XLA starts its threads, or each gets a heap of its own, which keeps no large block.
        ctypes.CDLL(None).mallopt(ARENA_MAX, 1)
    _set_xla_flags(request, chosen.platform == "cpu")
    return chosen


def open_devices(request: Request, chosen: Choice, layer: "LayerOf | None" = None) -> "Hardware":
    """Starts JAX on the chosen devices.

    Given the `layer` of a run, it first times a GPU's kernels, while the GPU is still free.
    """

    from rnn7.devices.hardware import start

    hardware = start(request, chosen, layer)
    if platform.libc_ver()[0] == "glibc" and not hardware.on_gpu:
        _keep_freed_memory()
    return hardware


def _xla_threads(request: Request) -> int:
    """XLA sees no quota. With one thread, each computation waits for the whole of the last."""
    return max(host.cores(), 2 if request.concurrent else 1)


def _keep_to_cores(count: int) -> None:
    """XLA sizes its thread pools by the cores that the process may run on."""
    if sys.platform != "linux":
        raise BadInput("--threads: only Linux can keep a process to some cores; leave it out")
    free = {f"core{core}": core for core in sorted(os.sched_getaffinity(0))}
    if count > len(free):
        raise BadInput(f"--threads {count}: must be at most {len(free)}, the cores that are here")
    cores = {free.pop(reserve(list(free))) for _ in range(count)}
    for thread in psutil.Process().threads():
        os.sched_setaffinity(thread.id, cores)


@functools.cache
def _hide_gpu_plugins() -> None:
    """JAX imports every plugin, and so loads its driver, before it asks which are wanted."""
    installed = (each.name for each in pkgutil.iter_modules())
    for name in ("jax_plugins", *(it for it in installed if re.fullmatch(r"jax_\w+_plugin", it))):
        sys.modules[name] = None  # type: ignore[assignment]
    logging.getLogger("jax._src.xla_bridge").addFilter(
        lambda record: "does not exist" not in record.getMessage()
    )


def _set_xla_flags(request: Request, on_cpu: bool = False) -> None:
    """The CPU's too, whatever is chosen: XLA reads them once, before a card can fail to open."""
    # By default XLA aborts if one CPU device waits long for another, as it does after Ctrl-Z.
    ours = [f"--xla_cpu_collective_call_{name}_timeout_seconds={YEAR}" for name in PATIENCES]
    if "avx512f" in host.instruction_sets():
        ours.append("--xla_cpu_prefer_vector_width=512")
    ours.append(f"--xla_cpu_parallel_codegen_split_count={host.cores()}")  # more is slower
    if on_cpu:  # level 3 takes up to 1.5 times as long to compile
        ours.append("--xla_backend_optimization_level=2")
    theirs = os.environ.get("XLA_FLAGS", "")
    os.environ["XLA_FLAGS"] = " ".join(
        [theirs, *(flag for flag in ours if flag.partition("=")[0] not in theirs)]
    ).strip()
    if request.deterministic:  # last, so that it counts. It covers autotuning too
        os.environ["XLA_FLAGS"] += " --xla_gpu_deterministic_ops=true"


@functools.cache
def _keep_freed_memory() -> None:
    """XLA frees its large temporaries after every step, and faulting them in again is slow."""
    libc = ctypes.CDLL(None)
    libc.mallopt(TRIM_THRESHOLD, -1)
    libc.mallopt(MMAP_MAX, 0)
    libc.sbrk.restype, libc.sbrk.argtypes = ctypes.c_ssize_t, [ctypes.c_ssize_t]

    def release_holes() -> None:
        """The heap leaps when a block just misses the hole that its like left, which is waste."""
        highest = libc.sbrk(0)  # growing back after a release is no leap
        while True:
            time.sleep(0.02)
            if (end := libc.sbrk(0)) - highest > LEAP:
                libc.malloc_trim(0)
            highest = max(highest, end)

    threading.Thread(target=release_holes, daemon=True).start()

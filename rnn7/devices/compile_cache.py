"""Keeps compiled steps in the user's cache folder, for later and concurrent runs."""

import os
import shutil
import warnings
import zlib
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import platformdirs
from jax.experimental.serialize_executable import deserialize_and_load, serialize

from rnn7.devices import host, kernel_cache
from rnn7.system import locks

MAX_BYTES = 2**29  # with a limit set, JAX also locks the folder while it reads or writes
MOST_STEPS = 500  # that `compile_in_private` keeps


def enable(several_processes: bool = False) -> None:
    if several_processes:  # one that found a step there would never join the others' autotuning
        jax.config.update("jax_enable_compilation_cache", False)
        return
    # XLA's own cache of autotuning lies outside JAX's lock, and concurrent runs die in it.
    jax.config.update("jax_persistent_cache_enable_xla_caches", "none")
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    folder = _folder("compiled")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not locks.work_in(folder):  # JAX would wait 10 s a step on the marker of a killed run
            return
    except OSError:
        return  # the cache only saves time
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_compilation_cache_max_size", MAX_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    show = warnings.showwarning

    def repair_or_show(message: Warning | str, *details: Any, **options: Any) -> None:
        """JAX never replaces an entry that a killed run left half written; it warns for ever."""
        if "persistent compilation cache" not in str(message):
            show(message, *details, **options)
        elif "lock" not in str(message):
            shutil.rmtree(folder, ignore_errors=True)

    warnings.showwarning = repair_or_show


def compile_in_private(
    step: jax.stages.Lowered, devices: Sequence[jax.Device]
) -> jax.stages.Compiled:
    """For a CPU in someone else's process. JAX has one cache for all of it, which is theirs."""
    if (
        jax.config.values["jax_compilation_cache_dir"]
        or not jax.config.values["jax_enable_compilation_cache"]
    ):
        return step.compile()
    software = os.environ.get("XLA_FLAGS"), jax.__version__, metadata.version("jaxlib")
    path = _folder("steps") / kernel_cache.key(step.as_text(), devices, host.cores(), software)
    with suppress(Exception):  # absent or damaged; decompressing checks a checksum
        saved = zlib.decompress(path.read_bytes())
        return deserialize_and_load(saved, step.in_tree, step.out_tree, "cpu", devices)
    compiled = step.compile()
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_bytes(zlib.compress(serialize(compiled)[0]))
        for oldest in sorted(path.parent.iterdir(), key=os.path.getmtime)[:-MOST_STEPS]:
            oldest.unlink()
    return compiled


def _folder(kind: str) -> Path:
    """Machines that share a home folder must not run code built for each other's CPU."""
    cpu = zlib.crc32(" ".join(sorted(host.instruction_sets())).encode())
    return platformdirs.user_cache_path("rnn7") / f"{kind}-{cpu:08x}"

"""The user's cache folder, which holds compiled steps, kernel builds and timing results."""

import hashlib
import json
import os
import shutil
import warnings
import zlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import platformdirs
from jax.experimental.serialize_executable import deserialize_and_load, serialize

from rnn7.devices import host
from rnn7.system import locks

MAX_JAX_CACHE_BYTES = 2**29  # Setting a limit also makes JAX lock the folder while it uses it.
MAX_CACHED_STEPS = 500  # This limit is for `compile_cached`.


def kernel_folder() -> Path:
    return platformdirs.user_cache_path("rnn7") / "kernels"


def key(*values: object) -> str:
    """Hashes everything that a cached result depends on into a file name."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:20]


def memoize(
    name: str, compute: Callable[[], tuple[dict[str, Any], bool]], timeout: float
) -> dict[str, Any]:
    """Returns the result that is saved under `name`, or computes it.

    `compute` returns the result and whether to save it. In a sweep, the first run computes the
    result, and the others wait for it for up to `timeout` seconds.
    """
    path = kernel_folder() / f"{name}.json"
    with ExitStack() as stack:
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(locks.holding(path.with_suffix(".lock"), timeout))
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads(path.read_bytes()))
        result, should_save = compute()
        if should_save:
            with suppress(OSError):
                path.write_text(json.dumps(result))
    return result


def configure_jax_cache(distributed: bool) -> None:
    """Sets up JAX's persistent compilation cache, for later and concurrent runs."""
    if distributed:  # A process with a cache hit would never join the others' autotuning.
        jax.config.update("jax_enable_compilation_cache", False)
        return
    # XLA's autotuning cache is not covered by JAX's lock, so concurrent runs crash in it.
    jax.config.update("jax_persistent_cache_enable_xla_caches", "none")
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    folder = _folder_for_this_cpu("compiled")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Without locks, JAX would wait 10 s for each compilation on a killed run's marker file.
        if not locks.are_supported_in(folder):
            return
    except OSError:
        return  # The cache only saves time.
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_compilation_cache_max_size", MAX_JAX_CACHE_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    show_warning = warnings.showwarning

    def clear_cache_or_show(message: Warning | str, *details: Any, **options: Any) -> None:
        """Clears a corrupt cache. JAX never replaces a half-written entry, but only warns."""
        if "persistent compilation cache" not in str(message):
            show_warning(message, *details, **options)
        elif "lock" not in str(message):
            shutil.rmtree(folder, ignore_errors=True)

    warnings.showwarning = clear_cache_or_show


def compile_cached(step: jax.stages.Lowered, devices: Sequence[jax.Device]) -> jax.stages.Compiled:
    """Compiles a step for the CPU with a cache of our own, for when rnn7 is used as a library.

    JAX's cache is global to the process, so its settings belong to the calling program.
    """
    config = jax.config.values
    if config["jax_compilation_cache_dir"] or not config["jax_enable_compilation_cache"]:
        return step.compile()
    software = os.environ.get("XLA_FLAGS"), jax.__version__, metadata.version("jaxlib")
    path = _folder_for_this_cpu("steps") / key(step.as_text(), devices, host.cores(), software)
    with suppress(Exception):  # The file may be missing, or damaged, which zlib's checksum detects.
        saved = zlib.decompress(path.read_bytes())
        return deserialize_and_load(saved, step.in_tree, step.out_tree, "cpu", devices)
    compiled = step.compile()
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_bytes(zlib.compress(serialize(compiled)[0]))
        oldest_first = sorted(path.parent.iterdir(), key=os.path.getmtime)
        for stale in oldest_first[:-MAX_CACHED_STEPS]:
            stale.unlink()
    return compiled


def _folder_for_this_cpu(name: str) -> Path:
    """Keeps machines that share a home folder from running code built for each other's CPU."""
    cpu = zlib.crc32(" ".join(sorted(host.instruction_sets())).encode())
    return platformdirs.user_cache_path("rnn7") / f"{name}-{cpu:08x}"

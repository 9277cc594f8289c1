"""Builds the native kernels on first use, checks them against JAX, caches them and loads them."""

import ctypes
import functools
import hashlib
import os
import platform
import shlex
import tempfile
import zlib
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from importlib import metadata
from pathlib import Path

import jax
import platformdirs

import console
import locks
from devices import host, isolation
from errors import Unavailable

SOURCES, TARGET = isolation.ROOT / "models" / "native", "rnn7_kernels"
THIS_CPU = "-mcpu=native" if platform.machine() in ("aarch64", "arm64") else "-march=native"
OPTIONS = "-std=c++17 -O2 -ffp-contract=fast -fno-strict-aliasing -shared -fPIC -pthread".split()
CHECK = """
from devices.kernels import register
from models.check import check_build
register(sys.argv[1])
check_build()
"""
TIMEOUT = 600  # seconds, for a compiler, a check or another process's build


class BuildError(Exception):
    """Its text completes the sentence "The native kernels ..."."""


def choose(wanted: str) -> str:
    """The kernel for a CPU, loaded."""
    if wanted == "jax" or not (problem := _load()):
        return "jax" if wanted == "jax" else "native"
    if wanted == "native":
        raise Unavailable(f"--kernel native: the kernels {problem}; or use --kernel jax")
    _say_once(f"Using --kernel jax, which is slower. The native kernels {problem}")
    return "jax"


def register(library: str | Path) -> None:
    handler = getattr(ctypes.CDLL(str(library)), TARGET)
    jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(handler), platform="cpu")


def compile_to(library: Path, options: Sequence[str] = (THIS_CPU,)) -> None:
    include, source = ["-isystem", jax.ffi.include_dir()], str(SOURCES / "bindings.cc")
    _run(
        [*_compiler(), *OPTIONS, *options, *include, source, "-o", str(library)], "did not compile"
    )


def check(library: Path, environment: dict[str, str] | None = None) -> None:
    """In a process of its own, which a wrong instruction may kill."""
    flags = "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
    quick = {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": flags}
    command = isolation.python(CHECK, str(library))
    _run(command, "failed their check against JAX", quick | (environment or {}))


_say_once = functools.cache(console.note)


@functools.cache
def _load() -> str:
    """Returns why they cannot be had; empty if they are loaded."""
    cache = platformdirs.user_cache_path("rnn7") / "kernels"
    try:
        key = _key()
        with ExitStack() as stack:
            if not (library := _cached(cache, key)):
                try:
                    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
                    scratch = stack.enter_context(tempfile.TemporaryDirectory(dir=cache))
                except OSError:  # read-only, so this build serves this run alone
                    cache = Path(scratch := stack.enter_context(tempfile.TemporaryDirectory()))
                stack.enter_context(locks.holding(cache / f"{key}.lock", TIMEOUT))
                library = _cached(cache, key) or _build(Path(scratch), cache, key)
            register(library)
    except BuildError as error:
        return str(error)
    except OSError as error:
        return f"could not be built or loaded ({error})"
    return ""


def _key() -> str:
    """Of all that a build depends on, for unlike machines may share a home folder."""
    version = _run([*_compiler(), "--version"], "need a C++ compiler: install g++, or set CXX")
    sources = sorted(each for each in SOURCES.iterdir() if each.suffix in (".h", ".cc"))
    machine = platform.machine(), platform.libc_ver(), sorted(host.instruction_sets())
    facts = _compiler(), version, OPTIONS, machine, metadata.version("jaxlib")
    return hashlib.sha256(repr((facts, [*map(Path.read_bytes, sources)])).encode()).hexdigest()[:20]


def _cached(cache: Path, key: str) -> Path | None:
    """A library's name holds its checksum, for loading a damaged one could crash."""
    with suppress(OSError):
        return next(
            (each for each in cache.glob(f"{key}-*.so") if each.name == _name(each, key)), None
        )
    return None


def _name(library: Path, key: str) -> str:
    return f"{key}-{zlib.crc32(library.read_bytes()):08x}.so"


def _build(scratch: Path, cache: Path, key: str) -> Path:
    """Only a library that has passed its check enters the cache."""
    console.note("Compiling and checking the native kernels for this CPU, which takes some seconds")
    compile_to(library := scratch / "new.so")
    check(library)
    return library.replace(cache / _name(library, key))


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX") or "c++")


def _run(command: list[str], failure: str, environment: dict[str, str] | None = None) -> str:
    try:
        return isolation.run(command, TIMEOUT, environment)
    except isolation.Failed as error:
        raise BuildError(f"{failure} ({error})") from None

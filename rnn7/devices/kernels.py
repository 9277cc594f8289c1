"""Builds the native kernels on first use, checks them against JAX, caches them and loads them."""

import ctypes
import functools
import os
import platform
import shlex
import tempfile
import zlib
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from importlib import metadata
from pathlib import Path

import jax

from rnn7.devices import cache, host, isolation
from rnn7.system import console, locks
from rnn7.system.errors import Unavailable

SOURCES = isolation.PACKAGE / "models" / "native"
FFI_TARGET = "rnn7_kernels"
THIS_CPU = "-mcpu=native" if platform.machine() in ("aarch64", "arm64") else "-march=native"
OPTIONS = [
    *("-std=c++17", "-O2", "-ffp-contract=fast", "-fno-strict-aliasing", "-fno-math-errno"),
    *("-fvisibility=hidden", "-fPIC", "-pthread"),
]
# Each build is a library for one precision, so that a run compiles only what it needs.
BUILDS = {
    "float32": [],
    "bfloat16": ["-DRNN7_BFLOAT16"],
    "amx": ["-DRNN7_BFLOAT16", "-DRNN7_AMX"],
}
CHECK_PROGRAM = """
from rnn7.devices import host, kernels
from rnn7.models.check import check_build
from rnn7.training.fused_update import check_update
host.request_amx()
precision = kernels.register(sys.argv[1])
check_build(precision)
if precision == "float32":
    check_update()
"""
TIMEOUT = 600  # These are the seconds to wait for a compiler, a check or another process's build.

_note_once = functools.cache(console.note)
_loaded: set[str] = set()  # the builds that this process has loaded
_load_errors: dict[str, str] = {}  # why it could not load the others that it tried


class BuildError(isolation.CommandFailed):
    """A build failed. The message completes the sentence "The native kernels ..."."""


def choose(requested: str, precision: str = "bfloat16") -> str:
    """Resolves --kernel for a CPU, loading the native kernels for float32 and for `precision`."""
    if requested == "jax":
        return "jax"
    required = requested == "native"
    error = _try_loading("float32", retry=required)
    if precision != "float32" and not error:
        error = _try_loading(bfloat16_build(retry=required), retry=required)
    if not error:
        return "native"
    if required:
        raise Unavailable(f"--kernel native: the kernels {error}; or use --kernel jax")
    _note_once(f"Using --kernel jax, which is slower. The native kernels {error}")
    return "jax"


def can_load_bfloat16() -> bool:
    return not _try_loading(bfloat16_build(), retry=False)


def bfloat16_build(retry: bool = False) -> str:
    """Returns "amx" if this process can use that build, and otherwise "bfloat16"."""
    if "amx_bf16" not in host.instruction_sets() or "bfloat16" in _loaded:
        return "bfloat16"
    if not host.request_amx():
        reason = "the system refused this process the tile registers"
    elif error := _try_loading("amx", retry):
        reason = f"the kernels for it {error}"
    else:
        return "amx"
    _note_once(f"Not using this CPU's AMX, which is faster: {reason}")
    return "bfloat16"


def build_key(build: str) -> str:
    """Hashes what a build depends on, including the CPU, as machines may share a home folder.

    The compiler is left out, so that a machine with no compiler can use another machine's build.
    """
    files = sorted(path for path in SOURCES.iterdir() if path.suffix in (".h", ".cc"))
    sources = [path.read_bytes() for path in files]
    machine = platform.machine(), platform.libc_ver(), sorted(host.instruction_sets())
    return cache.key(OPTIONS + BUILDS[build], sources, machine, metadata.version("jaxlib"))


def register(library: str | Path) -> str:
    """Loads a library as an XLA custom call, and returns the precision that it was built for."""
    loaded = ctypes.CDLL(str(library))
    ctypes.c_long.in_dll(loaded, "rnn7_cores").value = host.cores()
    precision = (ctypes.c_char_p.in_dll(loaded, "rnn7_precision").value or b"").decode()
    handler = jax.ffi.pycapsule(getattr(loaded, FFI_TARGET))
    jax.ffi.register_ffi_target(f"{FFI_TARGET}_{precision}", handler, platform="cpu")
    return precision


def compile_to(library: Path, options: Sequence[str], compiler: Sequence[str] = ()) -> None:
    """Compiles the source files in parallel, and links them into a shared library."""
    command = [*(compiler or _compiler()), *OPTIONS, *options]
    with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
        objects = {source: f"{scratch}/{source.stem}.o" for source in sorted(SOURCES.glob("*.cc"))}
        compile_commands = [
            [*command, "-isystem", jax.ffi.include_dir(), "-c", str(source), "-o", output]
            for source, output in objects.items()
        ]
        link_command = [*command, "-shared", *objects.values(), "-o", str(library)]
        _run(compile_commands, "did not compile", {"TMPDIR": scratch})
        _run([link_command], "did not compile", {"TMPDIR": scratch})


def check(library: Path, environment: Mapping[str, str] = {}) -> None:
    """Compares a library with JAX in a subprocess, since an illegal instruction would kill it."""
    # These flags make XLA compile quickly. A flag that XLA does not know is a fatal error.
    flags = ["--xla_backend_optimization_level=0", "--xla_cpu_parallel_codegen_split_count=1"]
    if metadata.version("jaxlib").startswith("0.10."):
        flags.append("--xla_cpu_use_fusion_emitters=false")
    jax_settings = {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": " ".join(flags), "JAX_ENABLE_X64": "0"}
    command = isolation.python_command(CHECK_PROGRAM, str(library))
    _run([command], "failed their check against JAX", {**jax_settings, **environment})


def _try_loading(build: str, retry: bool) -> str | None:
    """Loads a build, and returns why it could not, if so. `retry` ignores earlier failures."""
    if build in _loaded:
        return None
    if retry or build not in _load_errors:
        try:
            with isolation.cleanup_on_signal(), ExitStack() as stack:
                register(_find_or_build(build, retry, stack))
            _loaded.add(build)
            return None
        except BuildError as error:
            _load_errors[build] = str(error)
        except OSError as error:
            _load_errors[build] = f"could not be built or loaded ({error})"
    return _load_errors[build]


def _find_or_build(build: str, retry: bool, stack: ExitStack) -> Path:
    """Returns a library that has passed its check. The file exists at least until `stack` exits."""
    folder = cache.kernel_folder()
    key = build_key(build)
    if library := _find_cached(folder, key):
        return library
    version_command = [*_compiler(), "--version"]
    version = _run([version_command], "need a C++ compiler: install g++, or set CXX", {})
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        scratch = stack.enter_context(tempfile.TemporaryDirectory(dir=folder))
    except OSError:  # The cache is read-only, so this build is for this run alone.
        scratch = stack.enter_context(tempfile.TemporaryDirectory())
        folder = Path(scratch)
    stack.enter_context(locks.holding(folder / f"{key}.lock", TIMEOUT))
    if library := _find_cached(folder, key):  # Another process built it while this one waited.
        return library
    failure_record = folder / f"{key}-{cache.key(_compiler(), version)}.failed"
    if failure_record.exists() and not retry:
        raise BuildError(f"{failure_record.read_text('utf-8')} before; --kernel native tries again")
    console.note(f"Compiling and checking this CPU's {build} kernels, which takes some seconds")
    library = Path(scratch, "new.so")
    try:
        compile_to(library, [THIS_CPU, *BUILDS[build]])
        check(library)
    except BuildError as error:
        if not error.transient:
            failure_record.write_text(str(error), "utf-8")
        raise
    return library.replace(folder / _cached_name(library, key))


def _find_cached(folder: Path, key: str) -> Path | None:
    with suppress(OSError):
        for library in folder.glob(f"{key}-*.so"):
            if library.name == _cached_name(library, key):
                return library
    return None


def _cached_name(library: Path, key: str) -> str:
    """Puts a library's checksum in its name, because loading a damaged library could crash."""
    return f"{key}-{zlib.crc32(library.read_bytes()):08x}.so"


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX") or "c++")


def _run(commands: list[list[str]], message: str, environment: Mapping[str, str]) -> list[str]:
    try:
        return isolation.run_in_parallel(commands, TIMEOUT, environment)
    except isolation.CommandFailed as error:
        raise BuildError(f"{message} ({error})", error.transient) from None

"""Builds the native kernels on first use, checks them against JAX, caches them and loads them."""

import ctypes
import functools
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

from rnn7.devices import host, isolation, kernel_cache
from rnn7.system import console, locks
from rnn7.system.errors import Unavailable

SOURCES, TARGET = isolation.ROOT / "models" / "native", "rnn7_kernels"
THIS_CPU = "-mcpu=native" if platform.machine() in ("aarch64", "arm64") else "-march=native"
OPTIONS = [
    *("-std=c++17", "-O2", "-ffp-contract=fast", "-fno-strict-aliasing", "-fno-math-errno"),
    *("-fvisibility=hidden", "-fPIC", "-pthread"),
]
# A library serves one precision, so a run builds only what it needs.
BUILDS = {
    "float32": [],
    "bfloat16": ["-DRNN7_BFLOAT16"],
    "amx": ["-DRNN7_BFLOAT16", "-DRNN7_AMX"],
}
CHECK = """
from rnn7.devices import host, kernels
from rnn7.models.check import check_build
from rnn7.training.fused_update import check_update
host.may_use_amx()
check_build(precision := kernels.register(sys.argv[1]))
if precision == "float32":
    check_update()
"""
TIMEOUT = 600  # seconds, for a compiler, a check or another process's build


class BuildError(isolation.Failed):
    """Its text completes the sentence "The native kernels ..."."""


def choose(wanted: str, precision: str = "bfloat16") -> str:
    """The kernel for a CPU, loaded for products in `precision` and in float32."""
    if wanted == "jax":
        return "jax"
    demanded = wanted == "native"
    problem = _problem_loading("float32", demanded)
    if precision != "float32" and not problem:
        problem = _problem_loading(bfloat16_build(demanded), demanded)
    if not problem:
        return "native"
    if demanded:
        raise Unavailable(f"--kernel native: the kernels {problem}; or use --kernel jax")
    _say_once(f"Using --kernel jax, which is slower. The native kernels {problem}")
    return "jax"


def loads_bfloat16() -> bool:
    return not _problem_loading(bfloat16_build(), demanded=False)


def bfloat16_build(demanded: bool = False) -> str:
    """The best of the BUILDS that this process can have."""
    if "amx_bf16" not in host.instruction_sets() or _problems.get("bfloat16") == "":
        return "bfloat16"
    if not host.may_use_amx():
        reason = "the system refused this process the tile registers"
    elif problem := _problem_loading("amx", demanded):
        reason = f"the kernels for it {problem}"
    else:
        return "amx"
    _say_once(f"Not using this CPU's AMX, which is faster: {reason}")
    return "bfloat16"


def build_key(build: str) -> str:
    """Unlike machines may share a home folder. The compiler is left out, for some have none."""
    sources = sorted(each for each in SOURCES.iterdir() if each.suffix in (".h", ".cc"))
    machine = platform.machine(), platform.libc_ver(), sorted(host.instruction_sets())
    options, texts = OPTIONS + BUILDS[build], [*map(Path.read_bytes, sources)]
    return kernel_cache.key(options, texts, machine, metadata.version("jaxlib"))


def register(library: str | Path) -> str:
    """Returns the precision that it serves."""
    loaded = ctypes.CDLL(str(library))
    ctypes.c_long.in_dll(loaded, "rnn7_cores").value = host.cores()
    precision = (ctypes.c_char_p.in_dll(loaded, "rnn7_precision").value or b"").decode()
    handler = jax.ffi.pycapsule(getattr(loaded, TARGET))
    jax.ffi.register_ffi_target(f"{TARGET}_{precision}", handler, platform="cpu")
    return precision


def compile_to(
    library: Path, options: Sequence[str] = (THIS_CPU,), compiler: Sequence[str] = ()
) -> None:
    command = [*(compiler or _compiler()), *OPTIONS, *options]
    with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
        objects = {each: f"{scratch}/{each.stem}.o" for each in sorted(SOURCES.glob("*.cc"))}
        compiling = [
            [*command, "-isystem", jax.ffi.include_dir(), "-c", str(source), "-o", output]
            for source, output in objects.items()
        ]
        linking = [*command, "-shared", *objects.values(), "-o", str(library)]
        for commands in (compiling, [linking]):
            _run(commands, "did not compile", {"TMPDIR": scratch})


def check(library: Path, environment: dict[str, str] | None = None) -> None:
    """In a process of its own, which a wrong instruction may kill."""
    flags = ["--xla_backend_optimization_level=0", "--xla_cpu_parallel_codegen_split_count=1"]
    if metadata.version("jaxlib").startswith("0.10."):  # a flag that XLA does not know is fatal
        flags.append("--xla_cpu_use_fusion_emitters=false")
    quick = {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": " ".join(flags), "JAX_ENABLE_X64": "0"}
    command = isolation.python(CHECK, str(library))
    _run([command], "failed their check against JAX", quick | (environment or {}))


_say_once = functools.cache(console.note)
_problems: dict[str, str] = {}  # of each build that this process has tried; empty if it is loaded


def _problem_loading(build: str, demanded: bool) -> str:
    """Empty if it is loaded."""
    if build not in _problems or (demanded and _problems[build]):
        try:
            with isolation.unwinding_on_signals(), ExitStack() as stack:
                register(_library(build, demanded, stack))
            _problems[build] = ""
        except BuildError as error:
            _problems[build] = str(error)
        except OSError as error:
            _problems[build] = f"could not be built or loaded ({error})"
    return _problems[build]


def _library(build: str, demanded: bool, stack: ExitStack) -> Path:
    """Only a library that has passed its check enters the cache."""
    cache, key = kernel_cache.folder(), build_key(build)
    if library := _cached(cache, key):
        return library
    version = _run([[*_compiler(), "--version"]], "need a C++ compiler: install g++, or set CXX")
    try:
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        scratch = stack.enter_context(tempfile.TemporaryDirectory(dir=cache))
    except OSError:  # read-only, so this build serves this run alone
        cache = Path(scratch := stack.enter_context(tempfile.TemporaryDirectory()))
    stack.enter_context(locks.holding(cache / f"{key}.lock", TIMEOUT))
    if library := _cached(cache, key):
        return library
    failure = cache / f"{key}-{kernel_cache.key(_compiler(), version)}.failed"
    if failure.exists() and not demanded:
        raise BuildError(f"{failure.read_text('utf-8')} before; --kernel native tries again")
    console.note(f"Compiling and checking this CPU's {build} kernels, which takes some seconds")
    try:
        compile_to(library := Path(scratch, "new.so"), [THIS_CPU, *BUILDS[build]])
        check(library)
    except BuildError as error:
        if error.lasting:
            failure.write_text(str(error), "utf-8")
        raise
    return library.replace(cache / _name(library, key))


def _cached(cache: Path, key: str) -> Path | None:
    """A library's name holds its checksum, for loading a damaged one could crash."""
    with suppress(OSError):
        return next(
            (each for each in cache.glob(f"{key}-*.so") if each.name == _name(each, key)), None
        )
    return None


def _name(library: Path, key: str) -> str:
    return f"{key}-{zlib.crc32(library.read_bytes()):08x}.so"


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX") or "c++")


def _run(
    commands: list[list[str]], failure: str, environment: dict[str, str] | None = None
) -> list[str]:
    try:
        return isolation.run_together(commands, TIMEOUT, environment)
    except isolation.Failed as error:
        raise BuildError(f"{failure} ({error})", error.lasting) from None

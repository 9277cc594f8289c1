"""Builds the native kernels in several ways, with warnings as errors, and checks each build.

Usage: python -m scripts.check_kernels
"""

import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rnn7.devices import host, isolation, kernels

STRICT = ["-Wall", "-Wextra", "-Werror"]
SANITIZED = [kernels.THIS_CPU, "-fsanitize=address", "-O1"]
AMX = kernels.BUILDS["amx"]
ARM_COMPILER, ARM_EMULATOR = "aarch64-linux-gnu-g++", "qemu-aarch64"
NEON_TOLERANCE = 1e-5
LARGE_CHECK_PROGRAM = """
import os
from rnn7.devices import host, kernels
from rnn7.models.check import check_large
# With six threads, both the batch and the hidden units are split.
os.environ["PJRT_NPROC"] = "6"
host.cores = lambda: 6
check_large(kernels.register(sys.argv[1]))
"""


def build_and_check(options: list[str], compiler: Sequence[str] = ()) -> None:
    environment = {}
    is_sanitized = "-fsanitize=address" in options
    if is_sanitized:
        runtime = subprocess.check_output(["c++", "-print-file-name=libasan.so"], text=True).strip()
        environment = {"LD_PRELOAD": f"{runtime} libstdc++.so.6", "ASAN_OPTIONS": "detect_leaks=0"}
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "kernels.so")
        kernels.compile_to(library, [*STRICT, *options], compiler)
        kernels.check(library, environment)
        if is_sanitized:
            command = isolation.python_command(LARGE_CHECK_PROGRAM, str(library))
            isolation.run(command, kernels.TIMEOUT, environment)
    print("passed:", *compiler, *options or ["no options"])


def build_for_amx() -> None:
    """Compiles the real AMX instructions without running them, as this CPU may lack them."""
    with tempfile.TemporaryDirectory() as folder:
        kernels.compile_to(Path(folder, "kernels.so"), [*STRICT, "-march=sapphirerapids", *AMX])
    print("compiled: for AMX")


def compare_neon() -> None:
    """Compares an emulated ARM build with this CPU's build, as the emulator has no JAX."""

    def results(compiler: str, options: list[str], runner: list[str]) -> list[float]:
        sources = Path(__file__).with_name("run_kernels.cc"), kernels.SOURCES / "kernels.cc"
        with tempfile.TemporaryDirectory() as folder:
            program = f"{folder}/program"
            command = [compiler, *kernels.OPTIONS, *STRICT, *options, f"-I{kernels.SOURCES}"]
            subprocess.run([*command, *sources, "-o", program], check=True)
            return [*map(float, subprocess.check_output([*runner, program]).split())]

    expected = results("c++", [kernels.THIS_CPU], [])
    actual = results(ARM_COMPILER, ["-static"], [ARM_EMULATOR])
    errors = [abs(a - b) / max(abs(a), 1) for a, b in zip(expected, actual, strict=True)]
    if not all(error < NEON_TOLERANCE for error in errors):
        sys.exit(f"NEON is off by {max(errors):.2g}")
    print(f"passed: NEON, within {max(errors):.1g} on {len(errors):,} values")


if __name__ == "__main__":
    with ThreadPoolExecutor(2) as pool:
        # With no options, the vectors are as wide as NEON's.
        builds = [SANITIZED, [*SANITIZED, *AMX, "-DRNN7_EMULATE_AMX"], []]
        jobs = [pool.submit(build_and_check, options) for options in builds]
        if platform.machine() == "x86_64":
            jobs.append(pool.submit(build_for_amx))
        if "avx2" in host.instruction_sets():
            jobs.append(pool.submit(build_and_check, ["-mavx2", "-mfma"]))
        if shutil.which("clang++"):
            jobs.append(pool.submit(build_and_check, [kernels.THIS_CPU], ["clang++"]))
        else:
            print("skipped: clang, because clang++ is missing")
        if shutil.which(ARM_COMPILER) and shutil.which(ARM_EMULATOR):
            jobs.append(pool.submit(compare_neon))
        else:
            print(f"skipped: NEON, because {ARM_COMPILER} or {ARM_EMULATOR} is missing")
        for job in jobs:
            job.result()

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
LARGE = """
import os
from rnn7.devices import host, kernels
from rnn7.models.check import check_large
os.environ["PJRT_NPROC"], host.cores = "6", lambda: 6  # so that both batch and units are shared out
check_large(kernels.register(sys.argv[1]))
"""


def build_and_check(options: list[str], compiler: Sequence[str] = ()) -> None:
    environment = {}
    if "-fsanitize=address" in options:
        runtime = subprocess.check_output(["c++", "-print-file-name=libasan.so"], text=True).strip()
        environment = {"LD_PRELOAD": f"{runtime} libstdc++.so.6", "ASAN_OPTIONS": "detect_leaks=0"}
    with tempfile.TemporaryDirectory() as folder:
        kernels.compile_to(library := Path(folder, "kernels.so"), [*STRICT, *options], compiler)
        kernels.check(library, environment)
        if "-fsanitize=address" in options:
            isolation.run(isolation.python(LARGE, str(library)), kernels.TIMEOUT, environment)
    print("passed:", *compiler, *options or ["no options"])


def build_for_amx() -> None:
    """The real instructions, which the CPU here may be unable to run."""
    with tempfile.TemporaryDirectory() as folder:
        kernels.compile_to(Path(folder, "kernels.so"), [*STRICT, "-march=sapphirerapids", *AMX])
    print("compiled: for AMX")


def compare_neon() -> None:
    """JAX is not at hand under the emulator, so the results are held to this CPU's."""

    def results(compiler: str, options: list[str], runner: list[str]) -> list[float]:
        sources = Path(__file__).with_name("run_kernels.cc"), kernels.SOURCES / "kernels.cc"
        with tempfile.TemporaryDirectory() as folder:
            program = f"{folder}/program"
            command = [compiler, *kernels.OPTIONS, *STRICT, *options, f"-I{kernels.SOURCES}"]
            subprocess.run([*command, *sources, "-o", program], check=True)
            return [*map(float, subprocess.check_output([*runner, program]).split())]

    ours = results("c++", [kernels.THIS_CPU], [])
    theirs = results(ARM_COMPILER, ["-static"], [ARM_EMULATOR])
    gaps = [abs(a - b) / max(abs(a), 1) for a, b in zip(ours, theirs, strict=True)]
    if not all(gap < 1e-5 for gap in gaps):
        sys.exit(f"NEON is off by {max(gaps):.2g}")
    print(f"passed: NEON, within {max(gaps):.1g} on {len(gaps):,} values")


if __name__ == "__main__":
    with ThreadPoolExecutor(2) as pool:
        builds = [SANITIZED, [*SANITIZED, *AMX, "-DRNN7_AMX_STAND_IN"], []]  # [] is as wide as NEON
        jobs = [pool.submit(build_and_check, each) for each in builds]
        if platform.machine() == "x86_64":
            jobs.append(pool.submit(build_for_amx))
        if "avx2" in host.instruction_sets():
            jobs.append(pool.submit(build_and_check, ["-mavx2", "-mfma"]))
        if shutil.which("clang++"):
            jobs.append(pool.submit(build_and_check, [kernels.THIS_CPU], ["clang++"]))
        else:
            print("skipped: clang, for want of clang++")
        if shutil.which(ARM_COMPILER) and shutil.which(ARM_EMULATOR):
            jobs.append(pool.submit(compare_neon))
        else:
            print(f"skipped: NEON, for want of {ARM_COMPILER} or {ARM_EMULATOR}")
        for job in jobs:
            job.result()

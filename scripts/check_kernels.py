"""Builds the native kernels with warnings as errors, and checks them under AddressSanitizer.

Usage: python -m scripts.check_kernels
"""

import platform
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from devices import host, kernels

STRICT = ["-Wall", "-Wextra", "-Werror"]


def build_and_check(options: list[str]) -> None:
    environment = {}
    if "-fsanitize=address" in options:
        runtime = subprocess.check_output(["c++", "-print-file-name=libasan.so"], text=True).strip()
        environment = {"LD_PRELOAD": f"{runtime} libstdc++.so.6", "ASAN_OPTIONS": "detect_leaks=0"}
    with tempfile.TemporaryDirectory() as folder:
        kernels.compile_to(library := Path(folder, "kernels.so"), [*STRICT, *options])
        kernels.check(library, environment)
    print("passed:", *options or ["no options"])


if __name__ == "__main__":
    builds = [[kernels.THIS_CPU, "-fsanitize=address", "-O1"], []]  # the second is as wide as NEON
    if platform.machine() == "x86_64" and "avx2" in host.instruction_sets():
        builds.append(["-mavx2", "-mfma"])
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(build_and_check, builds))

"""Asks the operating system about the CPU and its memory.

An exported model needs `cores`, and runs where psutil is not installed. The functions that use
psutil therefore import it themselves.
"""

import ctypes
import math
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

REPORTED_SETS = ("avx2", "fma", "avx512f", "avx512_bf16", "amx_bf16", "asimd", "sve", "bf16")
# These are from Linux's headers for x86-64.
SYS_ARCH_PRCTL, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA = 158, 0x1023, 18
LOWEST_PLAUSIBLE_MHZ = 100


def instruction_sets() -> set[str]:
    fields = _cpuinfo()
    return set(fields.get("flags", fields.get("Features", "")).split())


def has_native_bfloat16() -> bool:
    return bool(instruction_sets() & {"avx512_bf16", "amx_bf16"})


def request_amx() -> bool:
    """Asks Linux to let this process use the AMX tile registers, and returns whether it may."""
    if "amx_bf16" not in instruction_sets():
        return False
    arguments = map(ctypes.c_long, (SYS_ARCH_PRCTL, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA))
    return ctypes.CDLL(None).syscall(*arguments) == 0


def cores() -> int:
    """Counts the cores that this process can use, given its CPU affinity and container quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([allowed or 1, *map(math.ceil, cpu_quotas())])


def free_memory() -> int:
    """Returns the bytes that this process can still allocate, within its ulimit and container."""
    import resource

    import psutil

    bounds = [sys.maxsize]
    with suppress(Exception):  # psutil fails in some sandboxes.
        bounds.append(psutil.virtual_memory().available)
        used = psutil.Process().memory_info()
        address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
        if address_space != resource.RLIM_INFINITY:
            bounds.append(address_space - used.vms)
        bounds += [limit - used.rss for limit in memory_limits()]
    return max(min(bounds), 0)


def memory_limits(root: Path = Path("/")) -> Iterator[int]:
    """Yields the memory limit, in bytes, of each control group that this process is in."""
    for group in _cgroups("memory", root):
        limit = read_text(group / "memory.max") or read_text(group / "memory.limit_in_bytes")
        if limit.isdecimal():
            yield int(limit)


def cpu_quotas(root: Path = Path("/")) -> Iterator[float]:
    """Yields the CPU quota, in cores, of each control group that this process is in."""
    for group in _cgroups("cpu", root):
        if cgroup_v2 := read_text(group / "cpu.max"):
            quota, period = cgroup_v2.split()
        else:
            quota = read_text(group / "cpu.cfs_quota_us")
            period = read_text(group / "cpu.cfs_period_us")
        if quota.isdecimal():
            yield int(quota) / int(period)


def _cgroups(controller: str, root: Path) -> Iterator[Path]:
    """Yields the folders of this process's control group and its ancestors, in cgroup v1 or v2."""
    for line in read_text(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers:  # Version 2 has one hierarchy for all controllers.
            mount = root / "sys/fs/cgroup"
        elif controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / controller
        else:
            continue
        group = Path(name.removeprefix("/"))
        yield from (mount / folder for folder in (group, *group.parents))


def cpu_properties() -> dict[str, Any]:
    """Describes the CPU with the fields of TensorFlow's DeviceProperties. Caches are per core."""
    import psutil

    fields = _cpuinfo()
    available = instruction_sets()
    properties = {
        "type": "CPU",
        "vendor": fields.get("vendor_id"),
        "model": fields.get("model name"),
        "frequency": _megahertz(),
        "num_cores": cores(),
        "environment": {
            "architecture": platform.machine(),
            "cpu_instruction_set": " ".join(name for name in REPORTED_SETS if name in available),
        },
    }
    for cache in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*")):
        kibibytes = read_text(cache / "size").removesuffix("K")
        if read_text(cache / "type") != "Instruction" and kibibytes.isdecimal():
            properties[f"l{read_text(cache / 'level')}_cache_size"] = int(kibibytes) * 1024
    with suppress(Exception):
        properties["memory_size"] = psutil.virtual_memory().total
    return {name: value for name, value in properties.items() if value}


def _megahertz() -> int | None:
    import psutil

    # On Apple silicon, psutil may lack the function, raise anything, or answer in gigahertz.
    with suppress(Exception):
        frequency: Any = psutil.cpu_freq()
        megahertz = round(frequency.max or frequency.current)
        if megahertz >= LOWEST_PLAUSIBLE_MHZ:
            return megahertz
    return None


def _cpuinfo() -> dict[str, str]:
    first_core = read_text(Path("/proc/cpuinfo")).partition("\n\n")[0]
    pairs = (line.partition(":") for line in first_core.splitlines())
    return {name.strip(): value.strip() for name, _, value in pairs}


def read_text(path: Path) -> str:
    """Reads a file under /proc or /sys, or returns "" if it is missing or unreadable."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""

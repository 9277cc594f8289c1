"""What the system says of the CPU and its memory."""

import ctypes
import math
import os
import platform
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from rnn7.devices.inventory import read_text

NOTABLE_SETS = ("avx2", "fma", "avx512f", "avx512_bf16", "amx_bf16", "asimd", "sve", "bf16")
ARCH_PRCTL, ASK_FOR, TILE_DATA = 158, 0x1023, 18  # from Linux's headers for x86-64


def instruction_sets() -> set[str]:
    fields = _cpuinfo()
    return set(fields.get("flags", fields.get("Features", "")).split())


def has_native_bfloat16() -> bool:
    return bool(instruction_sets() & {"avx512_bf16", "amx_bf16"})


def may_use_amx() -> bool:
    """Linux lends the tile registers only to a process that asks, and may refuse."""
    if "amx_bf16" not in instruction_sets():
        return False
    return ctypes.CDLL(None).syscall(*map(ctypes.c_long, (ARCH_PRCTL, ASK_FOR, TILE_DATA))) == 0


def cores() -> int:
    """Those that this process may run on, or as many as its container's quota can keep busy."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([allowed or 1, *map(math.ceil, cpu_quotas())])


def free_memory() -> int:
    """Bytes that this process can still have, within any limit of its own or of its container."""
    free = [sys.maxsize]
    with suppress(Exception):  # psutil fails in some sandboxes
        free.append(psutil.virtual_memory().available)
        used = psutil.Process().memory_info()
        if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            free.append(limit - used.vms)
        free += [limit - used.rss for limit in cgroup_limits()]
    return max(min(free), 0)


def cgroup_limits(root: Path = Path("/")) -> Iterator[int]:
    """In bytes of memory."""
    for group in _cgroups("memory", root):
        text = read_text(group / "memory.max") or read_text(group / "memory.limit_in_bytes")
        if text.isdecimal():
            yield int(text)


def cpu_quotas(root: Path = Path("/")) -> Iterator[float]:
    """In cores."""
    for group in _cgroups("cpu", root):
        first_version = (read_text(group / f"cpu.cfs_{it}_us") for it in ("quota", "period"))
        quota, period = read_text(group / "cpu.max").split() or first_version
        if quota.isdecimal():
            yield int(quota) / int(period)


def _cgroups(controller: str, root: Path) -> Iterator[Path]:
    """The folders of this process's control group and of those above it, in version 2 or 1."""
    for line in read_text(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount, own = root / "sys/fs/cgroup" / (controllers and controller), Path(group[1:])
            yield from (mount / folder for folder in (own, *own.parents))


def cpu_properties() -> dict[str, Any]:
    """The caches are those of one core."""
    fields, sets = _cpuinfo(), instruction_sets()
    properties = {
        "type": "CPU",
        "vendor": fields.get("vendor_id"),
        "model": fields.get("model name"),
        "frequency": _megahertz(),
        "num_cores": cores(),
        "environment": {
            "architecture": platform.machine(),
            "cpu_instruction_set": " ".join(name for name in NOTABLE_SETS if name in sets),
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
    """On Apple's chips psutil may lack the function, raise anything, or answer in gigahertz."""
    with suppress(Exception):
        frequency: Any = psutil.cpu_freq()
        return found if (found := round(frequency.max or frequency.current)) >= 100 else None
    return None


def _cpuinfo() -> dict[str, str]:
    first_core = read_text(Path("/proc/cpuinfo")).partition("\n\n")[0]
    pairs = (line.partition(":") for line in first_core.splitlines())
    return {name.strip(): value.strip() for name, _, value in pairs}

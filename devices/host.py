"""What the system says of the CPU and its memory."""

import os
import platform
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from devices.inventory import read_text

NOTABLE_SETS = ("avx2", "fma", "avx512f", "avx512_bf16", "amx_bf16", "asimd", "sve", "bf16")


def instruction_sets() -> set[str]:
    fields = _cpuinfo()
    return set(fields.get("flags", fields.get("Features", "")).split())


def has_native_bfloat16() -> bool:
    return bool(instruction_sets() & {"avx512_bf16", "amx_bf16"})


def cores() -> int:
    """Those that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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
    """The memory limits of this process's group and of those above it, in version 2 or 1."""
    for line in read_text(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name, own = "memory.limit_in_bytes" if controllers else "memory.max", Path(group[1:])
        for folder in (own, *own.parents):
            if (
                text := read_text(root / "sys/fs/cgroup" / controllers / folder / name)
            ).isdecimal():
                yield int(text)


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

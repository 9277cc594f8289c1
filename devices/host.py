"""What the system says of the CPU and its memory."""

import os
import platform
import resource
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
    free = [psutil.virtual_memory().available]
    used = psutil.Process().memory_info()
    if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        free.append(limit - used.vms)
    group = read_text(Path("/proc/self/cgroup")).rpartition("0::/")[2]
    for folder in (Path(group), *Path(group).parents):
        if (text := read_text("/sys/fs/cgroup" / folder / "memory.max")).isdecimal():
            free.append(int(text) - used.rss)
    return max(min(free), 0)


def cpu_properties() -> dict[str, Any]:
    """The caches are those of one core."""
    fields, frequency, sets = _cpuinfo(), psutil.cpu_freq(), instruction_sets()
    properties = {
        "type": "CPU",
        "vendor": fields.get("vendor_id"),
        "model": fields.get("model name"),
        "frequency": round(frequency.max or frequency.current) if frequency else None,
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
    properties["memory_size"] = psutil.virtual_memory().total
    return {name: value for name, value in properties.items() if value}


def _cpuinfo() -> dict[str, str]:
    first_core = read_text(Path("/proc/cpuinfo")).partition("\n\n")[0]
    pairs = (line.partition(":") for line in first_core.splitlines())
    return {name.strip(): value.strip() for name, _, value in pairs}

"""Describes GPUs with the fields of TensorFlow's DeviceProperties, and devices as a table."""

import ctypes
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from rnn7.devices.choice import visible_gpus
from rnn7.devices.inventory import Gpu
from rnn7.system import console

Properties = dict[str, Any]

# CUdevice_attribute, from cuda.h
ATTRIBUTES = 13, 16, 36, 37, 38, 75, 76, 81, 82
CLOCK_KHZ, MULTIPROCESSORS, MEMORY_CLOCK_KHZ, BUS_BITS, L2_BYTES = ATTRIBUTES[:5]
MAJOR, MINOR, SHARED_BYTES, REGISTERS = ATTRIBUTES[5:]


def gpu_properties(environment: Mapping[str, str], inventory: Sequence[Gpu]) -> list[Properties]:
    """Of each visible GPU, in the order that `--gpu` counts them. It reserves no GPU memory."""
    gpus = [each.gpu for each in visible_gpus(environment, inventory)]
    details = _ask_cuda() if gpus and gpus[0].platform == "cuda" else []
    if not details:
        return [_describe(gpu, {}) for gpu in gpus]
    # On a machine with mixed cards only CUDA knows its own order, so that is the one to follow.
    known = {gpu.uuid: gpu for gpu in inventory}
    return [
        _describe(known.get(identity, gpu), attributes)
        for gpu, (identity, attributes) in zip(gpus, details, strict=False)
    ]


def table(devices: Sequence[Mapping[str, Any]]) -> str:
    units = {"frequency": " MHz", "bandwidth": " KB/s"}
    rows = []
    for device in devices:
        kind, number = device["name"].split(":")
        rows.append((device["name"], f"--gpu {number if kind == 'gpu' else -1}"))
        fields = dict(device["properties"])
        fields |= fields.pop("environment", {})
        for name, value in fields.items():
            unit = " bytes" if "_size" in name else units.get(name, "")
            rows.append((f"  {name}", f"{value:,}{unit}" if isinstance(value, int) else value))
    return console.table(rows)


def _describe(gpu: Gpu, attributes: Mapping[int, int]) -> Properties:
    get = attributes.get
    major, minor = gpu.capability or (get(MAJOR), get(MINOR))
    environment = {
        "compute_capability": f"{major}.{minor}" if major else None,
        "driver": gpu.driver,
        "uuid": gpu.uuid or None,
        "memory_used_bytes": gpu.memory_used,
    }
    properties = {
        "type": "GPU",
        "vendor": "NVIDIA" if gpu.platform == "cuda" else "AMD",
        "model": gpu.model,
        "frequency": get(CLOCK_KHZ, 0) // 1000,
        "num_cores": get(MULTIPROCESSORS),
        "environment": {
            name: str(value) for name, value in environment.items() if value is not None
        },
        "num_registers": get(REGISTERS),
        "l2_cache_size": get(L2_BYTES),
        "shared_memory_size_per_multiprocessor": get(SHARED_BYTES),
        "memory_size": gpu.memory_size,
        "bandwidth": 2 * get(MEMORY_CLOCK_KHZ, 0) * get(BUS_BITS, 0) // 8,  # two transfers a tick
    }
    return {name: value for name, value in properties.items() if value}


def _ask_cuda() -> list[tuple[str, dict[int, int]]]:
    """The UUID and attributes of each GPU that the driver shows. It creates no context."""
    try:
        return _ask(ctypes.CDLL("libcuda.so.1"))
    except (OSError, AttributeError):  # no library, or one without a function
        return []


def _ask(cuda: ctypes.CDLL) -> list[tuple[str, dict[int, int]]]:
    count, device, value = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
        return []
    details = []
    for ordinal in range(count.value):
        identity = ctypes.create_string_buffer(16)
        cuda.cuDeviceGet(ctypes.byref(device), ordinal)
        cuda.cuDeviceGetUuid(identity, device)
        attributes = {
            code: value.value
            for code in ATTRIBUTES
            if cuda.cuDeviceGetAttribute(ctypes.byref(value), code, device) == 0
        }
        details.append((f"GPU-{uuid.UUID(bytes=identity.raw)}", attributes))
    return details

"""Lists the machine's GPUs, works out which are visible, and describes them.

Listing does not initialize CUDA, after which a change to CUDA_VISIBLE_DEVICES would be ignored.
"""

import ctypes
import os
import re
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from rnn7.devices.host import read_text

VISIBILITY_VARIABLES = {"cuda": "CUDA_VISIBLE_DEVICES", "rocm": "HIP_VISIBLE_DEVICES"}
AMD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")
# These are the gfx versions of Ryzens' integrated GPUs, except Strix Halo, which is for compute.
INTEGRATED = {90002, 90009, 90012, 100303, 100305, 100306, 100307, 110003, 110500, 110502, 110503}

Properties = dict[str, Any]  # The keys are the fields of TensorFlow's DeviceProperties.


@dataclass(frozen=True)
class Gpu:
    platform: str  # "cuda" or "rocm", as JAX names them
    uuid: str
    model: str
    memory_size: int | None = None
    memory_used: int | None = None
    utilization: int | None = None  # per cent
    driver: str | None = None
    capability: tuple[int, int] | None = None  # CUDA compute capability
    integrated: bool = False


class VisibleGpu(NamedTuple):
    entry: str  # the index or UUID that selects the GPU in CUDA_VISIBLE_DEVICES or its like
    gpu: Gpu


class CudaAttribute(IntEnum):
    """The values of CUdevice_attribute, from cuda.h."""

    CLOCK_KHZ = 13
    MULTIPROCESSORS = 16
    MEMORY_CLOCK_KHZ = 36
    BUS_BITS = 37
    L2_BYTES = 38
    MAJOR = 75
    MINOR = 76
    SHARED_BYTES = 81
    REGISTERS = 82


def find_gpus() -> list[Gpu]:
    """Lists every GPU, visible or not, in its vendor's order."""
    return nvidia_gpus() + amd_gpus()


def nvidia_gpus() -> list[Gpu]:
    return _query_nvml()[0]


def nvidia_driver_error() -> str:
    """Returns an error from NVIDIA's driver that could explain a missing GPU, or ""."""
    errors = _query_nvml()[1]
    return f"NVIDIA's driver says: {errors[0]}" if errors else ""


def _query_nvml() -> tuple[list[Gpu], list[Exception]]:
    """Returns NVIDIA's GPUs, and the errors of the calls that are required to find them."""
    import pynvml

    errors: list[Exception] = []

    def call(function: Callable[..., Any], *arguments: Any, required: bool = False) -> Any:
        try:
            return function(*arguments)
        except (pynvml.NVMLError, UnicodeError) as error:  # WSL2 can garble a GPU's name.
            if required:
                errors.append(error)
            return None

    def gpu_at(index: int) -> Gpu:
        handle = call(pynvml.nvmlDeviceGetHandleByIndex, index, required=True)
        if handle is None:  # The GPU stays in the list, or the numbers of later ones would shift.
            return Gpu("cuda", "", "NVIDIA GPU")
        memory = call(pynvml.nvmlDeviceGetMemoryInfo, handle)
        return Gpu(
            "cuda",
            uuid=call(pynvml.nvmlDeviceGetUUID, handle) or "",
            model=call(pynvml.nvmlDeviceGetName, handle) or "NVIDIA GPU",
            memory_size=getattr(memory, "total", None),
            memory_used=getattr(memory, "used", None),
            utilization=getattr(call(pynvml.nvmlDeviceGetUtilizationRates, handle), "gpu", None),
            driver=call(pynvml.nvmlSystemGetDriverVersion),
            capability=call(pynvml.nvmlDeviceGetCudaComputeCapability, handle),
        )

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        has_no_driver = error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND
        return [], [] if has_no_driver else [error]
    count = call(pynvml.nvmlDeviceGetCount, required=True) or 0
    gpus = [gpu_at(index) for index in range(count)]
    call(pynvml.nvmlShutdown)
    return gpus, errors


def amd_gpus(nodes: Path = AMD_NODES, drm: Path = Path("/sys/class/drm")) -> list[Gpu]:
    """Reads the topology of Linux's AMD compute driver, in which a node with SIMDs is a GPU."""
    gpus = []
    for node in sorted(nodes.glob("[0-9]*"), key=lambda node: int(node.name)):
        pairs = re.findall(r"^(\w+) (\d+)$", read_text(node / "properties"), re.MULTILINE)
        properties = {name: int(value) for name, value in pairs}
        if not properties.get("simd_count"):
            continue
        device = drm / f"renderD{properties.get('drm_render_minor')}" / "device"
        has_cpu_cores = bool(properties.get("cpu_cores_count"))
        gpu = Gpu(
            "rocm",
            uuid=f"GPU-{properties.get('unique_id', 0):016x}",
            model=read_text(device / "product_name") or read_text(node / "name") or "AMD GPU",
            memory_size=_read_integer(device / "mem_info_vram_total"),
            memory_used=_read_integer(device / "mem_info_vram_used"),
            utilization=_read_integer(device / "gpu_busy_percent"),
            integrated=has_cpu_cores or properties.get("gfx_target_version") in INTEGRATED,
        )
        gpus.append(gpu)
    return gpus


def _read_integer(path: Path) -> int | None:
    text = read_text(path)
    return int(text) if text.isdecimal() else None


def visible_gpus(
    environment: Mapping[str, str], gpus: Sequence[Gpu], platform: str | None = None
) -> list[VisibleGpu]:
    """Lists the GPUs that the environment leaves visible, in the order that `--gpu` counts them.

    Without a `platform`, these are NVIDIA's GPUs if any is visible, and otherwise AMD's.
    """
    if platform is None:
        return visible_gpus(environment, gpus, "cuda") or visible_gpus(environment, gpus, "rocm")
    gpus = [gpu for gpu in gpus if gpu.platform == platform]
    if platform == "rocm":  # HIP counts only the GPUs that the ROCr runtime below it exposes.
        gpus = [gpu for _, gpu in _select(environment.get("ROCR_VISIBLE_DEVICES"), gpus)]
    variable = VISIBILITY_VARIABLES[platform]
    listing = environment.get(variable, environment.get("CUDA_VISIBLE_DEVICES"))
    # An integrated GPU counts only if the environment lists it.
    return [visible for visible in _select(listing, gpus) if listing or not visible.gpu.integrated]


def _select(listing: str | None, gpus: Sequence[Gpu]) -> list[VisibleGpu]:
    """Reads a list of GPUs as CUDA does: an invalid entry hides itself and all later entries."""
    if listing is None:
        return [VisibleGpu(str(index), gpu) for index, gpu in enumerate(gpus)]
    visible = []
    for entry in map(str.strip, listing.split(",")):
        matches = []
        if entry.isdecimal() and int(entry) < len(gpus):
            matches = [gpus[int(entry)]]
        elif entry.startswith("MIG-") and gpus:  # `find_gpus` does not list a GPU's partitions.
            matches = [Gpu("cuda", entry, "MIG instance")]
        elif entry.startswith("GPU-"):
            matches = [gpu for gpu in gpus if gpu.uuid.startswith(entry)]
        if len(matches) != 1:
            break
        visible.append(VisibleGpu(entry, matches[0]))
    return visible


def device_order(environment: Mapping[str, str]) -> dict[str, str]:
    """Returns the variable that makes CUDA number GPUs as nvidia-smi does.

    The result is empty if the user's environment already depends on an order.
    """
    if "CUDA_VISIBLE_DEVICES" in environment or "CUDA_DEVICE_ORDER" in environment:
        return {}
    return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


def gpu_properties() -> list[Properties]:
    """Describes each visible GPU, in the order of `--gpu`, without allocating GPU memory."""
    all_gpus = find_gpus()
    gpus = [visible.gpu for visible in visible_gpus(os.environ, all_gpus)]
    cuda_devices = _query_cuda() if gpus and gpus[0].platform == "cuda" else []
    if not cuda_devices:
        return [_describe(gpu, {}) for gpu in gpus]
    # On a machine with different GPU models, only CUDA knows its own order, so follow that.
    by_uuid = {gpu.uuid: gpu for gpu in all_gpus}
    return [
        _describe(by_uuid.get(cuda_uuid, gpu), attributes)
        for gpu, (cuda_uuid, attributes) in zip(gpus, cuda_devices, strict=False)
    ]


def _describe(gpu: Gpu, attributes: Mapping[CudaAttribute, int]) -> Properties:
    get = attributes.get
    major, minor = gpu.capability or (get(CudaAttribute.MAJOR), get(CudaAttribute.MINOR))
    environment = {
        "compute_capability": f"{major}.{minor}" if major else None,
        "driver": gpu.driver,
        "uuid": gpu.uuid or None,
        "memory_used_bytes": gpu.memory_used,
    }
    transfers_khz = 2 * get(CudaAttribute.MEMORY_CLOCK_KHZ, 0)  # The memory has double data rate.
    properties = {
        "type": "GPU",
        "vendor": "NVIDIA" if gpu.platform == "cuda" else "AMD",
        "model": gpu.model,
        "frequency": get(CudaAttribute.CLOCK_KHZ, 0) // 1000,
        "num_cores": get(CudaAttribute.MULTIPROCESSORS),
        "environment": {
            name: str(value) for name, value in environment.items() if value is not None
        },
        "num_registers": get(CudaAttribute.REGISTERS),
        "l2_cache_size": get(CudaAttribute.L2_BYTES),
        "shared_memory_size_per_multiprocessor": get(CudaAttribute.SHARED_BYTES),
        "memory_size": gpu.memory_size,
        "bandwidth": transfers_khz * get(CudaAttribute.BUS_BITS, 0) // 8,
    }
    return {name: value for name, value in properties.items() if value}


def _query_cuda() -> list[tuple[str, dict[CudaAttribute, int]]]:
    """Returns the UUID and attributes of each GPU that CUDA sees, without creating a context."""
    count, device, value = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    devices = []
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
        if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
            return []
        for ordinal in range(count.value):
            uuid_bytes = ctypes.create_string_buffer(16)
            cuda.cuDeviceGet(ctypes.byref(device), ordinal)
            cuda.cuDeviceGetUuid(uuid_bytes, device)
            attributes = {}
            for attribute in CudaAttribute:
                if cuda.cuDeviceGetAttribute(ctypes.byref(value), attribute.value, device) == 0:
                    attributes[attribute] = value.value
            devices.append((f"GPU-{uuid.UUID(bytes=uuid_bytes.raw)}", attributes))
    except (OSError, AttributeError):  # The library, or one of its functions, is missing.
        return []
    return devices

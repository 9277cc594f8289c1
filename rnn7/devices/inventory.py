"""Lists the machine's GPUs without starting CUDA, which would fix their visibility for good."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

AMD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")
# The gfx versions of Ryzens' own graphics, but for Strix Halo's, which is meant for computing.
INTEGRATED = {90002, 90009, 90012, 100303, 100305, 100306, 100307, 110003, 110500, 110502, 110503}


@dataclass(frozen=True)
class Gpu:
    platform: str  # JAX's name: "cuda" or "rocm"
    uuid: str
    model: str
    memory_size: int | None = None
    memory_used: int | None = None
    utilization: int | None = None  # per cent
    driver: str | None = None
    capability: tuple[int, int] | None = None  # CUDA's
    integrated: bool = False


def find_gpus() -> list[Gpu]:
    """Every GPU, visible or not, in its vendor's order."""
    return nvidia_gpus() + amd_gpus()


def nvidia_gpus() -> list[Gpu]:
    return _ask_nvml()[0]


def nvidia_complaint() -> str:
    """What the driver says that could explain a missing card; empty if nothing."""
    return _ask_nvml()[1]


def _ask_nvml() -> tuple[list[Gpu], str]:
    import pynvml

    def ask(query: Callable[..., Any], *arguments: Any, vital: bool = False) -> Any:
        try:
            return query(*arguments)
        except (pynvml.NVMLError, UnicodeError) as error:  # WSL2 has garbled a card's name
            complaints.extend([f"NVIDIA's driver says: {error}"] * vital)
            return None

    def describe(index: int) -> Gpu:
        """A card that does not answer keeps its place, for the others' numbers depend on it."""
        card = ask(pynvml.nvmlDeviceGetHandleByIndex, index, vital=True)
        if card is None:
            return Gpu("cuda", "", "NVIDIA GPU")
        memory = ask(pynvml.nvmlDeviceGetMemoryInfo, card)
        return Gpu(
            "cuda",
            uuid=ask(pynvml.nvmlDeviceGetUUID, card) or "",
            model=ask(pynvml.nvmlDeviceGetName, card) or "NVIDIA GPU",
            memory_size=getattr(memory, "total", None),
            memory_used=getattr(memory, "used", None),
            utilization=getattr(ask(pynvml.nvmlDeviceGetUtilizationRates, card), "gpu", None),
            driver=ask(pynvml.nvmlSystemGetDriverVersion),
            capability=ask(pynvml.nvmlDeviceGetCudaComputeCapability, card),
        )

    complaints: list[str] = []
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        absent = error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND
        return [], "" if absent else f"NVIDIA's driver says: {error}"
    gpus = [describe(index) for index in range(ask(pynvml.nvmlDeviceGetCount, vital=True) or 0)]
    ask(pynvml.nvmlShutdown)
    return gpus, "".join(complaints[:1])


def amd_gpus(nodes: Path = AMD_NODES, cards: Path = Path("/sys/class/drm")) -> list[Gpu]:
    """From the topology of the kernel's compute driver, where a node with SIMDs is a GPU."""
    gpus = []
    for node in sorted(nodes.glob("[0-9]*"), key=lambda node: int(node.name)):
        pairs = re.findall(r"^(\w+) (\d+)$", read_text(node / "properties"), re.MULTILINE)
        properties = {name: int(value) for name, value in pairs}
        if not properties.get("simd_count"):
            continue
        card = cards / f"renderD{properties.get('drm_render_minor')}" / "device"
        size, used, busy = (
            int(text) if (text := read_text(card / name)).isdecimal() else None
            for name in ("mem_info_vram_total", "mem_info_vram_used", "gpu_busy_percent")
        )
        model = read_text(card / "product_name") or read_text(node / "name") or "AMD GPU"
        uuid, version = properties.get("unique_id", 0), properties.get("gfx_target_version")
        integrated = version in INTEGRATED or bool(properties.get("cpu_cores_count"))
        gpus.append(Gpu("rocm", f"GPU-{uuid:016x}", model, size, used, busy, integrated=integrated))
    return gpus


def read_text(path: Path) -> str:
    """A file of the kernel's; empty if it is absent or closed to us."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""

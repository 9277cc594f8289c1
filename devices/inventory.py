"""Lists the machine's GPUs without starting CUDA, which would fix their visibility for good."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

AMD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")


@dataclass(frozen=True)
class Gpu:
    platform: str  # JAX's name: "cuda" or "rocm"
    uuid: str
    model: str
    memory_size: int | None = None
    memory_used: int | None = None
    utilization: int | None = None  # per cent
    driver: str | None = None


def find_gpus() -> list[Gpu]:
    """Every GPU, visible or not, in its vendor's order."""
    return nvidia_gpus() + amd_gpus()


def nvidia_gpus() -> list[Gpu]:
    import pynvml

    def ask(query: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return query(*arguments)
        except pynvml.NVMLError:
            return None

    def describe(index: int) -> Gpu:
        card = ask(pynvml.nvmlDeviceGetHandleByIndex, index)
        memory = ask(pynvml.nvmlDeviceGetMemoryInfo, card)
        return Gpu(
            "cuda",
            uuid=ask(pynvml.nvmlDeviceGetUUID, card) or "",
            model=ask(pynvml.nvmlDeviceGetName, card) or "NVIDIA GPU",
            memory_size=getattr(memory, "total", None),
            memory_used=getattr(memory, "used", None),
            utilization=getattr(ask(pynvml.nvmlDeviceGetUtilizationRates, card), "gpu", None),
            driver=ask(pynvml.nvmlSystemGetDriverVersion),
        )

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return []
    try:
        return [describe(index) for index in range(ask(pynvml.nvmlDeviceGetCount) or 0)]
    finally:
        pynvml.nvmlShutdown()


def amd_gpus(nodes: Path = AMD_NODES, cards: Path = Path("/sys/class/drm")) -> list[Gpu]:
    """From the topology of the kernel's compute driver, where a node with SIMDs is a GPU."""
    gpus = []
    for node in sorted(nodes.glob("[0-9]*"), key=lambda node: int(node.name)):
        words = read_text(node / "properties").split()
        properties = dict(zip(words[::2], map(int, words[1::2]), strict=True))
        if not properties.get("simd_count"):
            continue
        card = cards / f"renderD{properties.get('drm_render_minor')}" / "device"
        size, used, busy = (
            int(text) if (text := read_text(card / name)) else None
            for name in ("mem_info_vram_total", "mem_info_vram_used", "gpu_busy_percent")
        )
        model = read_text(card / "product_name") or read_text(node / "name") or "AMD GPU"
        gpus.append(
            Gpu("rocm", f"GPU-{properties.get('unique_id', 0):016x}", model, size, used, busy)
        )
    return gpus


def read_text(path: Path) -> str:
    """A file of the kernel's; empty if it is absent or closed to us."""
    try:
        return path.read_text().strip()
    except OSError:
        return ""

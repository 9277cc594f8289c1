"""What the user asked of the devices."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Request:
    gpu: str | tuple[int, ...] = "auto"  # "auto", "all", "free" or numbers; none is the CPU
    allow_soft_placement: bool = False
    cuda: bool = False
    opencl: bool = False
    gpu_memory_fraction: float | None = None
    threads: int | None = None
    cpu_devices: int | None = None
    coordinator: str | None = None
    num_processes: int | None = None
    process_id: int | None = None
    peer_timeout: int = 120
    precision: str = "auto"
    kernel: str = "auto"
    deterministic: bool = False
    concurrent: bool = False  # two computations must run side by side, also on one core


def demands_gpu(request: Request) -> bool:
    fraction = request.gpu_memory_fraction is not None
    return request.gpu not in ("auto", ()) or request.cuda or request.opencl or fraction


class LayerShape(NamedTuple):
    """What a run's time loop is like."""

    cell: str
    precision: str
    steps: int
    columns: int
    inputs: int
    units: int

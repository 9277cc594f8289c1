"""The device settings of a run. Importing this module does not import JAX."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Request:
    """The values of the device flags."""

    gpu: str | tuple[int, ...] = "auto"  # "auto", "all", "free", GPU numbers, or () for the CPU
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
    concurrent: bool = False  # Two computations must be able to overlap, even on one core.

    @property
    def requires_gpu(self) -> bool:
        """Whether a flag explicitly asks for a GPU, so that running on the CPU is an error."""
        names_gpu = self.gpu not in ("auto", ())
        return names_gpu or self.cuda or self.opencl or self.gpu_memory_fraction is not None


class LayerShape(NamedTuple):
    """The recurrent layer and the typical batch on which a GPU's kernels are timed."""

    cell: str
    precision: str
    steps: int
    batch_size: int
    input_size: int
    hidden_size: int

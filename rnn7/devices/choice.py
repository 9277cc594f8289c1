"""Which devices to open: a pure function of the flags, the environment and the inventory."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rnn7.devices import plugin
from rnn7.devices.inventory import Gpu
from rnn7.devices.settings import Request
from rnn7.devices.settings import demands_gpu as demands_gpu
from rnn7.system.errors import Unavailable

VISIBILITY = {"cuda": "CUDA_VISIBLE_DEVICES", "rocm": "HIP_VISIBLE_DEVICES"}


class Visible(NamedTuple):
    """A GPU that the environment leaves visible. Its place among those is its number."""

    entry: str  # what selects it in the visibility variable
    gpu: Gpu


@dataclass(frozen=True)
class Choice:
    platform: str = "cpu"
    numbers: tuple[int, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)
    notice: str = ""  # why this is not what was asked for
    gpus: tuple[Gpu, ...] = ()


# Takes the names of GPUs, best first, and reserves the one with the fewest runs.
Reserve = Callable[[Sequence[str]], str]


def wants_cpu(request: Request, environment: Mapping[str, str]) -> bool:
    """Whether the CPU is settled on without a look at the GPUs."""
    by_environment = not demands_gpu(request) and environment.get("JAX_PLATFORMS") == "cpu"
    return request.gpu == () or request.cpu_devices is not None or by_environment


def visible_gpus(environment: Mapping[str, str], inventory: Sequence[Gpu]) -> list[Visible]:
    """The GPUs that `--gpu` counts: NVIDIA's if any is visible, else AMD's."""
    return _visible("cuda", environment, inventory) or _visible("rocm", environment, inventory)


def choose(
    request: Request,
    environment: Mapping[str, str],
    inventory: Sequence[Gpu],
    reserve: Reserve,
    complaint: str = "",
) -> Choice:
    """`complaint` is the driver's, which may explain a missing card."""
    if wants_cpu(request, environment):
        return Choice()
    if request.cuda or request.opencl:
        visible = _visible("cuda" if request.cuda else "rocm", environment, inventory)
    else:
        visible = visible_gpus(environment, inventory)
    if not visible and not demands_gpu(request):
        return Choice(notice=complaint and f"{complaint}. Using the CPU.")

    numbers, notice = _numbers(request, visible, reserve), ""
    if not numbers or max(numbers) >= len(visible):
        problem = _absence(request, environment, visible) + (complaint and f". {complaint}")
        if not request.allow_soft_placement:
            raise unavailable(problem, "rocm" if request.opencl else "cuda", inventory)
        numbers = tuple(number for number in numbers if number < len(visible))
        visible = visible or visible_gpus(environment, inventory)
        if not visible:
            return Choice(notice=f"{problem}. Using the CPU instead.")
        numbers = numbers or (0,)
        notice = f"{problem}. Using GPU {','.join(map(str, numbers))} instead."
    if request.gpu != "free":
        for number in numbers:
            reserve([_name(visible[number])])
    platform = visible[0].gpu.platform
    entries = [visible[number].entry for number in numbers]
    variables = _variables(platform, entries, request, environment)
    return Choice(platform, numbers, variables, notice, tuple(visible[it].gpu for it in numbers))


def unavailable(problem: str, platform: str, gpus: Sequence[Gpu] = ()) -> Unavailable:
    return Unavailable(
        f"{problem}.\nUse --gpu -1 for the CPU, or --allowSoftPlacement for the next best device. "
        f"To use a GPU, {advice(platform, gpus)}."
    )


def advice(platform: str, gpus: Sequence[Gpu]) -> str:
    if platform == "rocm":
        return "check its driver and install JAX's ROCm plugin"
    return plugin.advice([gpu for gpu in gpus if gpu.platform == platform])


def instead_of(request: Request, chosen: Choice, problem: str) -> Choice:
    """The CPU, if the flags allow it in place of GPUs that are present and cannot be used."""
    if demands_gpu(request) and not request.allow_soft_placement:
        raise unavailable(problem, chosen.platform, chosen.gpus)
    remedy = advice(chosen.platform, chosen.gpus)
    return Choice(notice=f"{problem}. Using the CPU instead; to use a GPU, {remedy}.")


def device_order(environment: Mapping[str, str]) -> dict[str, str]:
    """Makes CUDA count as nvidia-smi does, unless that would change what the environment means."""
    settled = "CUDA_VISIBLE_DEVICES" in environment or "CUDA_DEVICE_ORDER" in environment
    return {} if settled else {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


def _visible(
    platform: str, environment: Mapping[str, str], inventory: Sequence[Gpu]
) -> list[Visible]:
    gpus = [gpu for gpu in inventory if gpu.platform == platform]
    if platform == "rocm":  # HIP counts within what the layer below it shows
        gpus = [each.gpu for each in _listed(environment.get("ROCR_VISIBLE_DEVICES"), gpus)]
    listing = environment.get(VISIBILITY[platform], environment.get("CUDA_VISIBLE_DEVICES"))
    # Integrated graphics counts only where the environment names it.
    return [each for each in _listed(listing, gpus) if listing or not each.gpu.integrated]


def _listed(listing: str | None, gpus: Sequence[Gpu]) -> list[Visible]:
    """Reads a list as CUDA does: an entry that names no GPU hides itself and all after it."""
    if listing is None:
        return [Visible(str(index), gpu) for index, gpu in enumerate(gpus)]
    visible: list[Visible] = []
    for entry in map(str.strip, listing.split(",")):
        if entry.isdecimal():
            found = gpus[int(entry) :][:1]
        elif entry.startswith("MIG-"):  # a slice of a card, which the inventory does not list
            found = [Gpu("cuda", entry, "MIG instance")] if gpus else []
        else:
            found = [gpu for gpu in gpus if entry.startswith("GPU-") and gpu.uuid.startswith(entry)]
        if len(found) != 1:
            break
        visible.append(Visible(entry, found[0]))
    return visible


def _numbers(request: Request, visible: Sequence[Visible], reserve: Reserve) -> tuple[int, ...]:
    if isinstance(request.gpu, tuple):
        return request.gpu
    if request.gpu == "all" or not visible:
        return tuple(range(len(visible)))
    if request.gpu == "auto":
        return (0,)
    ranked = sorted(visible, key=lambda each: _load(each.gpu))
    chosen = reserve([_name(each) for each in ranked])
    return ([_name(each) for each in visible].index(chosen),)


def _load(gpu: Gpu) -> float:
    return (gpu.memory_used or 0) / (gpu.memory_size or 1) + (gpu.utilization or 0) / 100


def _name(visible: Visible) -> str:
    """The same in every process, whatever each can see, on any card that has an identity."""
    uuid = visible.gpu.uuid
    return uuid if uuid.strip("GPU-0") else f"{visible.gpu.platform}{visible.entry}"


def _absence(request: Request, environment: Mapping[str, str], visible: Sequence[Visible]) -> str:
    if request.opencl and not visible:
        return "--opencl: JAX has no OpenCL. It reaches AMD GPUs through ROCm, but none is visible"
    if isinstance(request.gpu, tuple):
        flag = f"--gpu {','.join(map(str, request.gpu))}"
    elif request.gpu == "auto":
        flag = "--cuda" if request.cuda else "--gpuMemoryFraction"
    else:
        flag = f"--gpu {request.gpu}"
    found = ", ".join(f"GPU {number} ({each.gpu.model})" for number, each in enumerate(visible))
    limits = [
        f" under {name}={environment[name]!r}"
        for name in (*VISIBILITY.values(), "ROCR_VISIBLE_DEVICES")
        if name in environment
    ]
    nothing = "no NVIDIA GPU" if request.cuda else "no GPU"
    return f"{flag}: found {'only ' + found if found else nothing}{''.join(limits)}"


def _variables(
    platform: str, entries: Sequence[str], request: Request, environment: Mapping[str, str]
) -> dict[str, str]:
    variables = device_order(environment) | {VISIBILITY[platform]: ",".join(entries)}
    if "XLA_PYTHON_CLIENT_PREALLOCATE" not in environment:
        variables["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    # The fraction has two names, and JAX fails if both are set.
    old, new = "XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION"
    if request.gpu_memory_fraction or not (old in environment or new in environment):
        variables[old if old in environment else new] = str(request.gpu_memory_fraction or 0.95)
    return variables

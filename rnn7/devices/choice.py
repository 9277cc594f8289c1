"""Decides which devices to open, from the flags, the environment and the machine's GPUs."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from rnn7.devices import inventory, plugin
from rnn7.devices.inventory import VISIBILITY_VARIABLES, Gpu, VisibleGpu
from rnn7.devices.settings import Request
from rnn7.system import console
from rnn7.system.errors import Unavailable

DEFAULT_MEMORY_FRACTION = 0.95

# Given the ids of GPUs, best first, this reserves and returns the one with the fewest runs.
Reserve = Callable[[Sequence[str]], str]


@dataclass(frozen=True)
class Choice:
    """The devices to open. The default is the CPU."""

    platform: str = "cpu"
    numbers: tuple[int, ...] = ()  # as `--gpu` counts them
    environment: dict[str, str] = field(default_factory=dict)  # to set before JAX starts
    warning: str = ""  # why these are not the devices that were asked for
    gpus: tuple[Gpu, ...] = ()


def first_without_reserving(ids: Sequence[str]) -> str:
    return ids[0]


def choose_on_this_machine(request: Request, reserve: Reserve = first_without_reserving) -> Choice:
    """Chooses among this machine's devices, and warns if they are not those asked for."""
    if wants_cpu(request, os.environ):
        return Choice()
    gpus = inventory.find_gpus()
    chosen = choose(request, os.environ, gpus, reserve, inventory.nvidia_driver_error())
    if problem := plugin.incompatibility(chosen.gpus):
        return fall_back_to_cpu(request, chosen, problem)
    if chosen.warning:
        console.note(chosen.warning)
    return chosen


def wants_cpu(request: Request, environment: Mapping[str, str]) -> bool:
    """Whether the flags or the environment select the CPU, so that no GPU need be looked for."""
    if request.gpu == () or request.cpu_devices is not None:
        return True
    return environment.get("JAX_PLATFORMS") == "cpu" and not request.requires_gpu


def choose(
    request: Request,
    environment: Mapping[str, str],
    gpus: Sequence[Gpu],
    reserve: Reserve = first_without_reserving,
    driver_error: str = "",
) -> Choice:
    """Chooses among `gpus` and the CPU. A `driver_error` is shown if a GPU is missing."""
    if wants_cpu(request, environment):
        return Choice()
    if request.cuda or request.opencl:
        visible = inventory.visible_gpus(environment, gpus, "cuda" if request.cuda else "rocm")
    else:
        visible = inventory.visible_gpus(environment, gpus)
    if not visible and not request.requires_gpu:
        return Choice(warning=f"{driver_error}. Using the CPU." if driver_error else "")

    numbers = _requested_numbers(request, visible, reserve)
    warning = ""
    if not numbers or max(numbers) >= len(visible):
        problem = _describe_missing_gpu(request, environment, visible)
        if driver_error:
            problem += f". {driver_error}"
        if not request.allow_soft_placement:
            raise _unavailable(problem, "rocm" if request.opencl else "cuda", gpus)
        numbers = tuple(number for number in numbers if number < len(visible)) or (0,)
        visible = visible or inventory.visible_gpus(environment, gpus)
        if not visible:
            return Choice(warning=f"{problem}. Using the CPU instead.")
        warning = f"{problem}. Using GPU {','.join(map(str, numbers))} instead."

    selected = [visible[number] for number in numbers]
    if request.gpu != "free":  # `--gpu free` has reserved its GPU in choosing it.
        for gpu in selected:
            reserve([_reservation_id(gpu)])
    variables = _variables(selected, request, environment)
    chosen_gpus = tuple(gpu for _, gpu in selected)
    return Choice(chosen_gpus[0].platform, numbers, variables, warning, chosen_gpus)


def fall_back_to_cpu(request: Request, chosen: Choice, problem: str) -> Choice:
    """Handles chosen GPUs that cannot be used: warns and takes the CPU, if the flags allow it."""
    if request.requires_gpu and not request.allow_soft_placement:
        raise _unavailable(problem, chosen.platform, chosen.gpus)
    advice = _advice(chosen.platform, chosen.gpus)
    console.note(f"{problem}. Using the CPU instead; to use a GPU, {advice}.")
    return Choice()


def _unavailable(problem: str, platform: str, gpus: Sequence[Gpu]) -> Unavailable:
    return Unavailable(
        f"{problem}.\nUse --gpu -1 for the CPU, or --allowSoftPlacement for the next best device. "
        f"To use a GPU, {_advice(platform, gpus)}."
    )


def _advice(platform: str, gpus: Sequence[Gpu]) -> str:
    if platform == "rocm":
        return "check its driver and install JAX's ROCm plugin"
    return plugin.advice([gpu for gpu in gpus if gpu.platform == platform])


def _requested_numbers(
    request: Request, visible: Sequence[VisibleGpu], reserve: Reserve
) -> tuple[int, ...]:
    if isinstance(request.gpu, tuple):
        return request.gpu
    if request.gpu == "all" or not visible:
        return tuple(range(len(visible)))
    if request.gpu == "auto":
        return (0,)
    least_loaded_first = sorted(visible, key=_load)
    reserved = reserve([_reservation_id(gpu) for gpu in least_loaded_first])
    ids = [_reservation_id(gpu) for gpu in visible]
    return (ids.index(reserved),)


def _load(visible: VisibleGpu) -> float:
    """Adds the fraction of a GPU's memory that is in use to the fraction of time it is busy."""
    gpu = visible.gpu
    return (gpu.memory_used or 0) / (gpu.memory_size or 1) + (gpu.utilization or 0) / 100


def _reservation_id(visible: VisibleGpu) -> str:
    """Prefers the UUID, which is the same in every process, whichever GPUs are visible to it."""
    has_uuid = bool(visible.gpu.uuid.strip("GPU-0"))  # Some AMD GPUs report all zeros.
    return visible.gpu.uuid if has_uuid else f"{visible.gpu.platform}{visible.entry}"


def _describe_missing_gpu(
    request: Request, environment: Mapping[str, str], visible: Sequence[VisibleGpu]
) -> str:
    if request.opencl and not visible:
        return "--opencl: JAX has no OpenCL. It reaches AMD GPUs through ROCm, but none is visible"
    if isinstance(request.gpu, tuple):
        flag = f"--gpu {','.join(map(str, request.gpu))}"
    elif request.gpu == "auto":
        flag = "--cuda" if request.cuda else "--gpuMemoryFraction"
    else:
        flag = f"--gpu {request.gpu}"
    if visible:
        names = [f"GPU {number} ({gpu.model})" for number, (_, gpu) in enumerate(visible)]
        message = f"{flag}: found only {', '.join(names)}"
    else:
        message = f"{flag}: found no {'NVIDIA GPU' if request.cuda else 'GPU'}"
    for variable in (*VISIBILITY_VARIABLES.values(), "ROCR_VISIBLE_DEVICES"):
        if variable in environment:
            message += f" under {variable}={environment[variable]!r}"
    return message


def _variables(
    selected: Sequence[VisibleGpu], request: Request, environment: Mapping[str, str]
) -> dict[str, str]:
    """Returns the environment variables that show JAX only these GPUs, and limit its memory."""
    variables = inventory.device_order(environment)
    visibility = VISIBILITY_VARIABLES[selected[0].gpu.platform]
    variables[visibility] = ",".join(entry for entry, _ in selected)
    if "XLA_PYTHON_CLIENT_PREALLOCATE" not in environment:
        variables["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    # The memory fraction has an old name and a new one, and JAX fails if both are set.
    old_name = "XLA_PYTHON_CLIENT_MEM_FRACTION"
    name = old_name if old_name in environment else "XLA_CLIENT_MEM_FRACTION"
    if request.gpu_memory_fraction or name not in environment:
        variables[name] = str(request.gpu_memory_fraction or DEFAULT_MEMORY_FRACTION)
    return variables

"""The device flags of train.py and eval.py."""

from rnn7.flags import kinds
from rnn7.flags.kinds import Condition, Flag, Given, Values, boolean, integer, one_of
from rnn7.system.errors import BadInput

DISTRIBUTED = Condition("--coordinator", lambda values: values["coordinator"])
GPU_FLAGS = ("gpu", "cuda", "opencl", "gpuMemoryFraction")

ONE_DEVICE = [
    Flag(
        "gpu",
        "auto",
        kinds.gpus,
        "N: that GPU, from 0. -1: the CPU. N,M or all: data parallel. "
        "free: the least used GPU. auto: the first visible GPU, else the CPU",
    ),
    boolean("allowSoftPlacement", "If the device is missing, use the next best instead of failing"),
    boolean("logDevicePlacement", "Print where arrays live and operations run"),
    boolean("cuda", "Require an NVIDIA GPU"),
    boolean("opencl", "Require a GPU of another vendor: AMD, through JAX's ROCm plugin"),
    Flag("gpuMemoryFraction", None, kinds.UP_TO_ONE, "A cap on GPU memory, which grows on demand"),
    Flag("threads", None, integer(1), "CPU cores to use (default: all, or a resumed run's)"),
    Flag(
        "precision",
        "auto",
        one_of("auto", "float32", "bfloat16"),
        "float32, bfloat16 (matrix multiplications only, with float32 weights), or auto",
    ),
    Flag(
        "kernel",
        "auto",
        one_of("auto", "jax", "native"),
        "The implementation of the recurrence and the output layer: jax, native (C++ on a CPU; "
        "cuDNN or CUDA graphs on a GPU), or auto, the fastest that passes its check",
    ),
    boolean("deterministic", "Make a GPU run repeat bit for bit, as a CPU run always does"),
]
SEVERAL_DEVICES = [
    Flag(
        "placeOn",
        None,
        one_of("embedding=cpu"),
        "embedding=cpu keeps the embedding tables in host memory",
    ),
    Flag(
        "cpuDevices", None, integer(1, 256), "Split the CPU into N devices and train data parallel"
    ),
    Flag(
        "coordinator", None, kinds.address, "HOST:PORT of process 0, to train in several processes"
    ),
    Flag("numProcesses", None, integer(1), "How many processes train together", DISTRIBUTED),
    Flag("processId", None, integer(0), "This process's number, from 0", DISTRIBUTED),
    Flag(
        "peerTimeout", 120, integer(1), "Seconds to wait for a missing or dead process", DISTRIBUTED
    ),
]


def asks_for_gpu(given: Given) -> bool:
    return given.get("gpu") != "-1" and any(given.get(name) for name in GPU_FLAGS)


def displaced_by(given: Given) -> tuple[str, ...]:
    """Names the flags to ignore in a flag file, because `given` asks for another kind of device."""
    if given.get("gpu") == "-1" or "cpuDevices" in given:
        return GPU_FLAGS
    return ("cpuDevices",) if asks_for_gpu(given) else ()


def validate_device(values: Values) -> None:
    gpu_requests = [f"--{name}" for name in GPU_FLAGS if name != "gpu" and values[name]]
    if values["gpu"] not in ("auto", ()):
        gpu_requests.append("a GPU in --gpu")
    if gpu_requests and (values["gpu"] == () or values.get("cpuDevices")):
        cpu_request = "--gpu -1" if values["gpu"] == () else "--cpuDevices"
        raise BadInput(f"{cpu_request} asks for the CPU, and {gpu_requests[0]} does not; keep one")
    if values["cuda"] and values["opencl"]:
        raise BadInput("--cuda and --opencl ask for different vendors; keep one")


def validate_processes(values: Values) -> None:
    if not values["coordinator"]:
        return
    if not values["runDir"]:
        raise BadInput("--coordinator: also give --runDir, a folder that all the processes see")
    if values["numProcesses"] is None or values["processId"] is None:
        raise BadInput("--coordinator: also give --numProcesses and --processId")
    if values["processId"] >= values["numProcesses"]:
        raise BadInput(f"--processId {values['processId']}: must be below --numProcesses")

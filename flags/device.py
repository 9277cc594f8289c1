"""The device flags of train.py and eval.py."""

from rnn7.devices.settings import Request
from rnn7.flags import kinds
from rnn7.flags.kinds import Condition, Flag, Given, Values, boolean, integer, one_of
from rnn7.flags.parsing import build
from rnn7.system.errors import BadInput

JOINED = Condition("--coordinator", lambda values: values["coordinator"])
FOR_GPU = ("gpu", "cuda", "opencl", "gpuMemoryFraction")

ONE_DEVICE = [
    Flag(
        "gpu",
        "auto",
        kinds.gpus,
        "N: that GPU, from 0. -1: the CPU. N,M or all: data parallel. "
        "free: the least used GPU. auto: the first visible GPU, else the CPU",
    ),
    boolean("allowSoftPlacement", "If the device is absent, use the next best instead of failing"),
    boolean("logDevicePlacement", "Print where arrays live and operations run"),
    boolean("cuda", "Demand an NVIDIA GPU"),
    boolean("opencl", "Demand a GPU of another vendor: AMD, through JAX's ROCm plugin"),
    Flag("gpuMemoryFraction", None, kinds.UP_TO_ONE, "A cap on GPU memory, which grows on demand"),
    Flag("threads", None, integer(1), "CPU cores to use (default: all, or a resumed run's)"),
    Flag(
        "precision",
        "auto",
        one_of("auto", "float32", "bfloat16"),
        "float32, bfloat16 products with float32 weights, or auto",
    ),
    Flag(
        "kernel",
        "auto",
        one_of("auto", "jax", "native"),
        "The code of the time loop and the output layer: jax, native (C++ on a CPU; cuDNN or CUDA "
        "graphs on a GPU), or auto, the fastest that passes its check",
    ),
    boolean("deterministic", "Make a GPU's run repeat bit for bit, as a CPU's always does"),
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
    Flag("numProcesses", None, integer(1), "How many processes train together", JOINED),
    Flag("processId", None, integer(0), "This process's number, from 0", JOINED),
    Flag("peerTimeout", 120, integer(1), "Seconds to wait for a missing or dead process", JOINED),
]


def overridden(from_files: Given, typed: Given) -> Given:
    """A file's flags under typed ones. A device typed displaces the file's wishes for the other."""
    for_cpu = typed.get("gpu") == "-1" or "cpuDevices" in typed
    for_gpu = not for_cpu and any(typed.get(name) for name in FOR_GPU)
    displaced = FOR_GPU if for_cpu else ("cpuDevices",) if for_gpu else ()
    return {name: text for name, text in from_files.items() if name not in displaced} | typed


def request(values: Values) -> Request:
    wanted = build(Request, values)
    for_gpu = [f"--{name}" for name in FOR_GPU[1:] if values[name]]
    for_gpu += ["a GPU in --gpu"] * (wanted.gpu not in ("auto", ()))
    for_cpu = ["--gpu -1"] * (wanted.gpu == ()) + ["--cpuDevices"] * bool(wanted.cpu_devices)
    if for_gpu and for_cpu:
        raise BadInput(f"{for_cpu[0]} asks for the CPU, and {for_gpu[0]} does not; keep one")
    if wanted.cuda and wanted.opencl:
        raise BadInput("--cuda and --opencl ask for different vendors; keep one")
    if wanted.coordinator:
        if wanted.num_processes is None or wanted.process_id is None:
            raise BadInput("--coordinator: also give --numProcesses and --processId")
        if wanted.process_id >= wanted.num_processes:
            raise BadInput(f"--processId {wanted.process_id}: must be below --numProcesses")
    return wanted

"""What runs an exported model: onnxruntime, on the CPU. It stands where `Hardware` does."""

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rnn7.devices.settings import Request, demands_gpu
from rnn7.system import console, errors
from rnn7.system.errors import BadInput


@dataclass(frozen=True)
class Runtime:
    threads: int | None = None

    def session(self, path: Path) -> Any:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        library = errors.extra("onnxruntime", "onnx", "An exported model")
        options = library.SessionOptions()
        options.intra_op_num_threads = self.threads or _cores()
        return library.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def holding(self, arrays: Any) -> list[str]:
        return ["cpu:0"]

    def as_default(self) -> AbstractContextManager[None]:
        return nullcontext()


def open_runtime(request: Request) -> Runtime:
    """Refuses the flags that only JAX can obey."""
    advice = "leave it out, or give --model the run that was exported"
    if demands_gpu(request):
        if not request.allow_soft_placement:
            raise BadInput(f"a GPU was asked for, and an exported model runs on the CPU; {advice}")
        console.note("An exported model runs on the CPU. Using that.")
    if request.kernel != "auto":
        raise BadInput(f"--kernel {request.kernel}: an exported model has onnxruntime's; {advice}")
    if request.precision == "bfloat16":
        raise BadInput(f"--precision bfloat16: an exported model is float32; {advice}")
    return Runtime(request.threads)


def _cores() -> int:
    """Left to itself, onnxruntime would also use those that this process is barred from."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0

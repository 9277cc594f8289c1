"""Runs an exported model with onnxruntime on the CPU, where a trained one would use `Hardware`."""

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rnn7.devices import host
from rnn7.devices.settings import Request
from rnn7.system import console, errors
from rnn7.system.errors import BadInput


@dataclass(frozen=True)
class Runtime:
    threads: int | None = None

    def session(self, path: Path) -> Any:
        """Opens an ONNX file as an inference session."""
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        onnxruntime = errors.import_extra("onnxruntime", "onnx", "An exported model")
        options = onnxruntime.SessionOptions()
        # By default, onnxruntime ignores the process's CPU affinity and its container's quota.
        options.intra_op_num_threads = self.threads or host.cores()
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def devices_of(self, arrays: Any) -> list[str]:
        return ["cpu:0"]

    def as_default(self) -> AbstractContextManager[None]:
        return nullcontext()


def open_runtime(request: Request) -> Runtime:
    """Returns the runtime for an exported model, after rejecting the flags that need JAX."""
    advice = "leave it out, or give --model the run that was exported"
    if request.requires_gpu:
        if not request.allow_soft_placement:
            raise BadInput(f"a GPU was asked for, and an exported model runs on the CPU; {advice}")
        console.note("An exported model runs on the CPU, so no GPU is used.")
    if request.kernel != "auto":
        raise BadInput(
            f"--kernel {request.kernel}: an exported model uses onnxruntime's kernels; {advice}"
        )
    if request.precision == "bfloat16":
        raise BadInput(f"--precision bfloat16: an exported model is float32; {advice}")
    return Runtime(request.threads)

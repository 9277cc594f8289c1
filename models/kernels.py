"""The operations that a network spends its time in, as each --kernel does them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jax import Array

from models import cudnn, output, products, recurrence
from models.cells import Carry
from models.native import operations as native


class Kernels(NamedTuple):
    unroll: Callable[..., tuple[Carry, Array]]
    unroll_tokens: Callable[..., tuple[Carry, Array]] | None
    product: Callable[..., Array]
    log_probabilities: Callable[..., Array]
    token_nats: Callable[..., Array]
    total_nats: Callable[..., Array]
    compiler_options: dict[str, Any] | None = None  # of the training step


PLAIN = Kernels(
    recurrence.unroll,
    recurrence.unroll_tokens,
    products.product,
    output.log_probabilities,
    output.token_nats,
    output.total_nats,
)
CUDA_GRAPHS = {  # XLA leaves loops out of its graphs unless told; collectives in one have hung
    "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,WHILE",
    "xla_gpu_command_buffer_unroll_loops": True,
}
KERNELS = {
    "jax": PLAIN,
    "native": Kernels(*(getattr(native, name) for name in Kernels._fields[:-1])),
    "graphs": PLAIN._replace(compiler_options=CUDA_GRAPHS),
    "cudnn": PLAIN._replace(unroll=cudnn.unroll, unroll_tokens=None),
}

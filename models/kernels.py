"""The implementations, one for each kernel, of the operations that dominate a network's time.

The plain JAX kernel is the reference implementation, against which check.py tests the others.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from jax import Array

from rnn7.models import attention, cudnn, matmul, output, recurrence
from rnn7.models.cells import Carry
from rnn7.models.native import operations as native


class Kernels(NamedTuple):
    unroll: Callable[..., tuple[Carry, Array]]
    unroll_tokens: Callable[..., tuple[Carry, Array]] | None
    matmul: Callable[..., Array]
    attend_packed: Callable[..., Array]
    embed: Callable[..., Array]
    log_probabilities: Callable[..., Array]
    token_cross_entropy: Callable[..., Array]
    cross_entropy: Callable[..., Array]
    loss_against_samples: Callable[..., Array]
    compiler_options: dict[str, Any] | None = None  # for compiling the training step

    @property
    def sampled_cross_entropy(self) -> Callable[..., Array]:
        return partial(
            output.sampled_cross_entropy,
            embed=self.embed,
            loss_against_samples=self.loss_against_samples,
        )


PLAIN = Kernels(
    recurrence.unroll,
    recurrence.unroll_tokens,
    matmul.matmul,
    attention.attend_packed,
    output.embed,
    output.log_probabilities,
    output.token_cross_entropy,
    output.cross_entropy,
    output.loss_against_samples,
)
# By default, XLA leaves loops out of CUDA graphs. Collectives stay out, as they can hang there.
CUDA_GRAPHS = {
    "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,WHILE",
    "xla_gpu_command_buffer_unroll_loops": True,
}
KERNELS = {
    "jax": PLAIN,
    "native": Kernels(
        native.unroll,
        native.unroll_tokens,
        native.matmul,
        native.attend_packed,
        native.embed,
        native.log_probabilities,
        native.token_cross_entropy,
        native.cross_entropy,
        native.loss_against_samples,
    ),
    "graphs": PLAIN._replace(compiler_options=CUDA_GRAPHS),
    "cudnn": PLAIN._replace(unroll=cudnn.unroll, unroll_tokens=None),
}

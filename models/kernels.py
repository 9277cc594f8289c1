"""The operations that a network spends its time in, as each --kernel does them."""

from collections.abc import Callable
from typing import NamedTuple

from jax import Array

from models import output, products, recurrence
from models.cells import Carry
from models.native import operations as native


class Kernels(NamedTuple):
    unroll: Callable[..., tuple[Carry, Array]]
    unroll_tokens: Callable[..., tuple[Carry, Array]]
    product: Callable[..., Array]
    log_probabilities: Callable[..., Array]
    token_nats: Callable[..., Array]
    total_nats: Callable[..., Array]


KERNELS = {
    "jax": Kernels(
        recurrence.unroll,
        recurrence.unroll_tokens,
        products.product,
        output.log_probabilities,
        output.token_nats,
        output.total_nats,
    ),
    "native": Kernels(*(getattr(native, name) for name in Kernels._fields)),
}

"""What passes into and out of a network. An exported model uses these types too, without JAX."""

from typing import Any, NamedTuple

from rnn7.models.backend import Array

Params = dict[str, Any]
# One hidden state for each layer. Each is a pytree of arrays whose first axis is the batch.
HiddenStates = tuple[Any, ...]


class Memory(NamedTuple):
    """What attention looks at."""

    outputs: Array  # [S, B, H]: the encoder's
    mask: Array  # [S, B, 1]


class State(NamedTuple):
    """All that a network knows of the steps that it has read."""

    hidden: HiddenStates
    memory: Memory | None = None

"""What is passed to a network. No JAX here, for an exported model takes the same."""

from typing import Any, NamedTuple

from rnn7.models.backend import Array

Params = dict[str, Any]
Carries = tuple[tuple[Array, ...], ...]  # one carry a layer


class Memory(NamedTuple):
    """What attention looks at: the encoder's outputs [S, B, H], and their mask [S, B, 1]."""

    outputs: Array
    mask: Array


class State(NamedTuple):
    """All that the decoder knows of what came before."""

    carries: Carries
    memory: Memory | None = None

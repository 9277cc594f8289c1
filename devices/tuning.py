"""What makes an update of a given size fast on a CPU. docs/performance.md has the measurements."""

from typing import NamedTuple


class Load(NamedTuple):
    tokens: float  # in an update
    hidden_size: int
    vocab_size: int


def wants_bfloat16(load: Load) -> bool:
    """Rounding the weights at each update pays only in large products."""
    results = load.tokens * (load.vocab_size + 4 * load.hidden_size)
    return load.tokens >= 100 and load.hidden_size >= 128 and results >= 5e5

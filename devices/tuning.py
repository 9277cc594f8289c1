"""What makes an update of a given size fast on a CPU. docs/performance.md has the measurements."""

from typing import NamedTuple

CPU_SHARDS = 2  # more may pay on more cores, which `--cpuDevices` can try


class Load(NamedTuple):
    tokens: float  # in an update
    hidden_size: int
    vocab_size: int


def wants_bfloat16(load: Load) -> bool:
    """Rounding the weights at each update pays only in large products."""
    results = load.tokens * (load.vocab_size + 4 * load.hidden_size)
    return load.tokens >= 100 and load.hidden_size >= 128 and results >= 1e6


def wants_shards(load: Load) -> bool:
    """Whether each of `CPU_SHARDS` cores should take a shard of the batch.

    A second core hardly speeds up the small products of one time loop, but it can run a loop of
    its own. Each shard repeats the optimizer's work, so that needs many tokens and few weights.
    """
    return load.tokens >= 1000 and load.vocab_size <= 4 * load.hidden_size

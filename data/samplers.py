"""Decides which examples share a batch, and the order of the batches.

They use NumPy's `RandomState` because, unlike `Generator`, it draws the same in every version.
"""

from typing import NamedTuple, Protocol

import numpy as np

from rnn7.data.batch import Seed

WORTH_A_BUCKET = 400  # The time steps that another bucket must save in each epoch.
GOLDEN_RATIO = 0.618

# For each batch, its bucket and the indices [B] of its examples, with -1 at the end of a short one.
BatchOrder = list[tuple[int, np.ndarray]]


class Sampler(Protocol):
    buckets: list[np.ndarray]  # The indices of examples whose batches are padded to one shape.

    def epoch(self, seed: Seed) -> BatchOrder: ...


class RandomSampler:
    """Shuffles all examples together."""

    def __init__(self, count: int, batch_size: int) -> None:
        self.buckets, self.batch_size = [np.arange(count)], batch_size

    def epoch(self, seed: Seed) -> BatchOrder:
        order = np.random.RandomState(seed).permutation(self.buckets[0])
        order = np.pad(order, (0, -len(order) % self.batch_size), constant_values=-1)
        return [(0, members) for members in order.reshape(-1, self.batch_size)]


class BucketSampler:
    """Groups examples of similar lengths into buckets, so that little is padding.

    Within a bucket, every batch takes one example from each stratum of target length. All then
    hold about as many targets, so one packed size fits them closely, in every epoch.
    """

    def __init__(
        self, source_lengths: np.ndarray, target_lengths: np.ndarray, batch_size: int, most: int
    ) -> None:
        self.target_lengths, self.batch_size = target_lengths, batch_size
        self.buckets = _buckets([source_lengths, target_lengths], batch_size, most)

    def epoch(self, seed: Seed) -> BatchOrder:
        random = np.random.RandomState(seed)
        order = [
            (number, members)
            for number, bucket in enumerate(self.buckets)
            for members in self.deal(random.permutation(bucket))
        ]
        return [order[index] for index in random.permutation(len(order))]

    def deal(self, bucket: np.ndarray) -> np.ndarray:
        """Deals a bucket's examples into batches, as [batches, B]."""
        longest_first = bucket[np.argsort(-self.target_lengths[bucket], kind="stable")]
        strata = np.pad(longest_first, (0, -len(bucket) % self.batch_size), constant_values=-1)
        strata = strata.reshape(self.batch_size, -1)
        strata[1::2] = strata[1::2, ::-1].copy()  # Thus no batch gets the longest of every stratum.
        # A device takes neighbouring sequences of a batch. Scattering the strata gives each device
        # both long and short ones. The stratum that has the padding stays at the end.
        num_full = len(bucket) // strata.shape[1]
        scattered = np.argsort(np.arange(num_full) * GOLDEN_RATIO % 1)
        return np.concatenate([strata[scattered], strata[num_full:]]).T


class _Cut(NamedTuple):
    """A way to divide a bucket in two."""

    steps_saved: int
    shorter: np.ndarray
    longer: np.ndarray


def _buckets(lengths: list[np.ndarray], batch_size: int, most: int) -> list[np.ndarray]:
    """Divides the examples again and again, by whichever length saves the most padding."""

    def best_cut(bucket: np.ndarray) -> _Cut:
        best = _Cut(0, bucket, bucket[:0])
        places = np.arange(batch_size, len(bucket), batch_size)  # Thus only one batch is short.
        if not len(places):
            return best
        for side in lengths:
            ranked = bucket[np.argsort(side[bucket], kind="stable")]
            saved = (side[ranked[-1]] - side[ranked[places - 1]]) * (places // batch_size)
            if saved.max() > best.steps_saved:
                place = places[saved.argmax()]
                best = _Cut(saved.max(), ranked[:place], ranked[place:])
        return best

    cuts = [best_cut(np.arange(len(lengths[0])))]
    while len(cuts) < most:
        cuts.sort(key=lambda cut: cut.steps_saved)
        if cuts[-1].steps_saved < WORTH_A_BUCKET:
            break
        chosen = cuts.pop()
        cuts += [best_cut(chosen.shorter), best_cut(chosen.longer)]
    return [np.concatenate([cut.shorter, cut.longer]) for cut in cuts]

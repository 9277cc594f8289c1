"""The size of a run's work, by which its kernel is chosen. It loads without JAX."""

import statistics

from data.corpus import Corpus
from data.pairs import PairBatches
from devices.settings import LayerShape
from tasks.settings import TaskSettings


def layer_for(settings: TaskSettings, corpus: Corpus, shards: int, precision: str) -> LayerShape:
    """The shape at which kernels are tried: that of a middling batch, on one device."""
    shape, batches = settings.architecture, corpus.train.for_training(settings.data.batch_size, 1)
    shapes = batches.shapes if isinstance(batches, PairBatches) else []
    steps = statistics.median_high([max(each[:2]) for each in shapes] or [batches.steps])
    columns = -(-batches.columns // shards)
    return LayerShape(
        shape.cell, precision, steps, columns, shape.embedding_size, shape.hidden_size
    )

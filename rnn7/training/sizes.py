"""The size of a run's work, by which its precision and kernel are chosen. It loads without JAX."""

import statistics

from rnn7.data.batch import shapes_of
from rnn7.data.corpus import Dataset
from rnn7.devices.settings import LayerShape
from rnn7.tasks.registry import TASKS
from rnn7.tasks.settings import TaskSettings


def update_size(settings: TaskSettings, corpus: Dataset) -> tuple[float, int, int]:
    """The mean targets of an update, the hidden size and the number of outputs."""
    batches = corpus.train.for_training(settings.data.batch_size, shards=1)
    outputs = TASKS[settings.task].codec(settings, corpus).sizes[1]
    return batches.tokens / len(batches), settings.architecture.hidden_size, outputs


def layer_shape(settings: TaskSettings, corpus: Dataset, shards: int, precision: str) -> LayerShape:
    """The shape at which kernels are tried: that of a middling batch, on one device."""
    shape, batches = settings.architecture, corpus.train.for_training(settings.data.batch_size, 1)
    longest = [max(each.source_steps, each.target_steps) for each in shapes_of(batches)]
    steps, columns = (
        statistics.median_high(longest or [batches.steps]),
        -(-batches.columns // shards),
    )
    return LayerShape(
        shape.cell, precision, steps, columns, shape.embedding_size, shape.hidden_size
    )

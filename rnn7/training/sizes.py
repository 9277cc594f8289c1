"""The size of a run's work, by which its precision and kernel are chosen before JAX starts."""

import statistics
from typing import Any

from rnn7.devices.settings import LayerShape
from rnn7.models.layer import BUILT_IN_CELLS
from rnn7.tasks.dataset import Dataset
from rnn7.tasks.settings import TaskSettings


def update_size(settings: TaskSettings, dataset: Dataset[Any]) -> tuple[float, int, int]:
    """Returns the mean targets of an update, the hidden size and the number of outputs."""
    batches = dataset.train.for_training(settings.data.batch_size, shards=1)
    hidden_size, num_outputs = settings.architecture.hidden_size, dataset.preprocessor.num_outputs
    return batches.num_targets / len(batches), hidden_size, num_outputs


def layer_shape(
    settings: TaskSettings, dataset: Dataset[Any], shards: int, precision: str
) -> LayerShape | None:
    """Returns the shape of a median batch on one device. A user's layer has no kernels to try."""
    architecture = settings.architecture
    if architecture.cell not in BUILT_IN_CELLS:
        return None
    batches = dataset.train.for_training(settings.data.batch_size, shards=1)
    lengths = [max(shape.source_steps, shape.target_steps) for shape in batches.shapes]
    return LayerShape(
        architecture.cell,
        precision,
        statistics.median_high(lengths or [batches.steps]),
        -(-batches.batch_size // shards),
        architecture.embedding_size,
        architecture.hidden_size,
    )

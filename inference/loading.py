"""Gives weights the kind of model that their task needs."""

from typing import Any

import jax

from inference.generating import GeneratingModel
from inference.model import Model, load_params
from inference.model_file import ModelFile
from inference.predicting import PredictingModel
from models.weights import Params
from tasks.config import ModelConfig
from tasks.generating import GeneratingTask
from tasks.registry import TASKS


def model_of(
    config: ModelConfig[Any], params: Params, precision: str = "float32", kernel: str = "jax"
) -> Model:
    kind = GeneratingModel if isinstance(TASKS[config.task], GeneratingTask) else PredictingModel
    return kind(config, params, precision, kernel)


def load(file: ModelFile, precision: str = "float32", kernel: str = "jax") -> Model:
    """Onto JAX's default device."""
    return model_of(file.config, jax.device_put(load_params(file)), precision, kernel)

"""Opens a model as rnn7's internals see it, on JAX's own kernels."""

from pathlib import Path

import jax

from rnn7.inference import model_file
from rnn7.inference.loading import load_params, model_of, network_of


def load(path):
    file = model_file.read(Path(path))
    return model_of(file.config, jax.device_put(load_params(file)), network_of(file.config))

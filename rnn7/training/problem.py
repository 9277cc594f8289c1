"""A task's data and network, put together as the trainer needs them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import jax
import numpy as np
from jax import Array

from rnn7.data.batch import SLOTS, Batch, Batches, Fields
from rnn7.data.transforms import with_used_rows
from rnn7.inference import loading, model_file
from rnn7.inference.model import Model
from rnn7.models import weights
from rnn7.models.context import Context
from rnn7.models.drop_connect import drop_recurrent_weights
from rnn7.models.network import Network
from rnn7.models.state import HiddenStates, Params
from rnn7.tasks.base import Task
from rnn7.tasks.dataset import Dataset
from rnn7.tasks.metrics import Evaluation
from rnn7.tasks.preprocessor import Header, ModelConfig
from rnn7.tasks.registry import TASKS
from rnn7.tasks.settings import TaskSettings

SAMPLE_WIDTH = 110  # characters


@dataclass(frozen=True)
class Problem:
    settings: TaskSettings
    dataset: Dataset[Any]
    config: ModelConfig[Any]
    network: Network[Any]
    shards: int  # The number of devices that share each batch.

    @classmethod
    def of(
        cls, settings: TaskSettings, dataset: Dataset[Any], shards: int, precision: str, kernel: str
    ) -> Self:
        preprocessor = TASKS[settings.task].configure(dataset, settings)
        config = ModelConfig(settings.task, settings.architecture, preprocessor, dataset.dialect)
        network = replace(loading.network_of(config), kernel=kernel, precision=precision)
        return cls(settings, dataset, config, network, shards)

    def for_refit(self) -> Self:
        """Returns the problem of training on the `refit` split, with nothing held out."""
        splits = {"train": self.dataset.splits["refit"]}
        return replace(self, dataset=replace(self.dataset, splits=splits))

    @property
    def task(self) -> Task:
        return TASKS[self.settings.task]

    @cached_property
    def header(self) -> Header:
        return self.config.file_header()

    @cached_property
    def facts(self) -> dict[str, Any]:
        """These go into the run's summary."""
        facts = {"task": self.task.name, "weights": weights.count(self.shapes)}
        return facts | {"precision": self.network.precision} | self.dataset.facts()

    # Batches.

    @cached_property
    def fields(self) -> Fields:
        return {**self.config.preprocessor.batch_fields, **SLOTS}

    @cached_property
    def train(self) -> Batches:
        batches = self.dataset.train.for_training(self.settings.data.batch_size, self.shards)
        return self._with_used_rows(self.task.augment(batches, self.settings.data))

    @cached_property
    def valid(self) -> Batches | None:
        return self.held_out_batches("valid") if "valid" in self.dataset.splits else None

    def held_out_batches(self, split: str) -> Batches:
        return self._with_used_rows(self.dataset.splits[split].for_scoring(self.shards))

    def _with_used_rows(self, batches: Batches) -> Batches:
        tables = {} if self.settings.dense_embeddings else self.shapes.get("embedding", {})
        sizes = {name: table.shape[0] for name, table in tables.items()}
        return with_used_rows(batches, sizes, self.fields)

    # The network.

    @cached_property
    def shapes(self) -> Params:
        return weights.shapes_of(self.network.weights())

    def initial_params(self) -> Params:
        settings = self.settings
        params = weights.initialize(self.network.weights(), settings.seed, settings.uniform)
        counts = None if settings.uniform else self.task.target_counts(self.dataset)
        if counts is not None:  # The network starts by predicting how frequent each class is.
            params["output"]["bias"][:] = np.log((counts + 1) / (counts + 1).sum())
        if settings.init_from:
            weights.copy_into(params, loading.load_params(model_file.read(settings.init_from)))
        return params

    def initial_hidden(self, batch_size: int) -> HiddenStates:
        """Returns what is carried from each batch to the next, which is nothing except in BPTT."""
        hidden = self.network.layers.init_state(batch_size) if self.task.carries_state else ()
        return jax.tree.map(jax.numpy.asarray, hidden)  # A user's layer may give NumPy's float64.

    def loss(
        self, params: Params, hidden: HiddenStates, batch: Batch, key: Array | None
    ) -> tuple[Array, HiddenStates]:
        """Returns a batch's total loss and the next hidden states. Held-out data has no `key`."""
        network = self._eval_network if key is None else self.network
        context = network.context
        if key is not None:
            regularization = self.settings.regularization
            context = Context(
                network.kernel, network.precision, regularization, key, batch["slots"]
            )
            params = drop_recurrent_weights(params, context)
        return network.loss(params, hidden, batch, context)

    @cached_property
    def _eval_network(self) -> Network[Any]:
        """It runs in float32, as eval.py does. A GPU's kernels were checked for training alone."""
        kernel = "native" if self.network.kernel == "native" else "jax"
        return replace(self.network, kernel=kernel, precision="float32")

    # Evaluation.

    def model(self, params: Params) -> Model:
        return loading.model_of(self.config, jax.device_put(params), self._eval_network)

    def validation_metrics(self, params: Params) -> dict[str, float]:
        evaluation = self.model(params).validate(self.dataset.examples["valid"])
        names = self.task.metrics_for(self.dataset.preprocessor)
        return {name: evaluation.metrics[name] for name in names}

    def sample(self, params: Params) -> str:
        """Shows the model's output for one example. It runs on the CPU, wherever the run trains."""
        if not self.dataset.description.samples:
            return ""
        prompt = self.dataset.description.samples[0][0]
        with jax.default_device(jax.local_devices(backend="cpu")[0]):
            output = self.model(params).for_examples("A sample").sample(prompt)
        prompt, output = (text.replace("\n", " / ") for text in (str(prompt), output.strip()))
        return self.task.caption(prompt[-SAMPLE_WIDTH:], output[:SAMPLE_WIDTH])

    @property
    def final_split(self) -> str | None:
        """The split on which the finished model is compared with the baselines."""
        return next((name for name in ("test", "valid") if name in self.dataset.splits), None)

    @cached_property
    def baselines(self) -> dict[str, Evaluation]:
        return self.task.baselines(self.dataset, self.final_split) if self.final_split else {}

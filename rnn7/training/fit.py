"""Trains a model: from settled flags, a dataset and opened devices to a run folder."""

from typing import Any

from rnn7.devices.hardware import Hardware
from rnn7.storage.run_folder import RunFolder
from rnn7.system import console
from rnn7.tasks.dataset import Dataset
from rnn7.tasks.settings import TaskSettings
from rnn7.training.problem import Problem
from rnn7.training.reading import load_layer
from rnn7.training.run import Stopping, train
from rnn7.training.settings import Training
from rnn7.training.sizes import layer_shape, update_size


def fit(
    task: TaskSettings,
    dataset: Dataset[Any],
    training: Training,
    flag_file: str,
    hardware: Hardware,
    stopping: Stopping,
    started: float = console.STARTED,
) -> RunFolder:
    load_layer(task)
    resumed = {}
    if training.run_dir and training.resume:
        resumed = RunFolder(training.run_dir).read_summary()
    hardware = hardware.with_auto_precision(*update_size(task, dataset), resumed)
    shards, precision = len(hardware.devices), hardware.precision
    layer = layer_shape(task, dataset, shards, precision)
    hardware = hardware.for_training(layer, resumed)
    problem = Problem.of(task, dataset, shards, precision, hardware.kernel)
    architecture = task.architecture
    cell = architecture.cell if layer else f"{architecture.cell} (in plain JAX)"
    console.note(
        f"Model: {architecture.num_layers} x {architecture.hidden_size} {cell}, "
        f"{problem.facts['weights']:,} weights, {precision}; {len(problem.train):,} updates an epoch"
    )
    return train(problem, training, hardware, flag_file, stopping, started)

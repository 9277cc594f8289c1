"""Trains a model: from settled flags and opened devices to a run folder."""

import console
from data.corpus import Corpus
from devices.hardware import Hardware
from tasks import corpus
from tasks.problem import make_problem, update_size, usual_layer
from tasks.settings import TaskSettings
from training.run import Stopping, train
from training.run_folder import RunFolder
from training.settings import Training


def fit(
    task: TaskSettings,
    training: Training,
    flag_file: str,
    hardware: Hardware,
    stopping: Stopping,
    started: float = console.STARTED,
    data: Corpus | None = None,
) -> RunFolder:
    """`data` is the task's corpus, if that has been read."""
    data = data or corpus.read(task)
    resumed = (
        RunFolder(training.run_dir).read_summary() if training.run_dir and training.resume else {}
    )
    hardware = hardware.tuned_for(*update_size(task, data), resumed)
    hardware = hardware.for_training(usual_layer(task, data, hardware), resumed)
    problem = make_problem(task, data, len(hardware.devices), hardware.precision, hardware.kernel)
    return train(problem, training, hardware, flag_file, stopping, started)

"""Trains a model: from settled flags and opened devices to a run folder."""

from data.corpus import Dataset
from devices.hardware import Hardware
from storage.run_folder import RunFolder
from system import console
from tasks.settings import TaskSettings
from training import corpus
from training.assembly import make_problem
from training.run import Stopping, train
from training.settings import Training
from training.sizes import layer_for, update_size


def fit(
    task: TaskSettings,
    training: Training,
    flag_file: str,
    hardware: Hardware,
    stopping: Stopping,
    started: float = console.STARTED,
    data: Dataset | None = None,
) -> RunFolder:
    """`data` is the task's corpus, if that has been read."""
    data = data or corpus.read(task)
    resumed = (
        RunFolder(training.run_dir).read_summary() if training.run_dir and training.resume else {}
    )
    hardware = hardware.tuned_for(*update_size(task, data), resumed)
    layer = layer_for(task, data, len(hardware.devices), hardware.precision)
    hardware = hardware.for_training(layer, resumed)
    problem = make_problem(task, data, len(hardware.devices), hardware.precision, hardware.kernel)
    return train(problem, training, hardware, flag_file, stopping, started)

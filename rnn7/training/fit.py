"""Trains a model: from settled flags and opened devices to a run folder."""

from rnn7.data.corpus import Dataset
from rnn7.devices.hardware import Hardware
from rnn7.storage.run_folder import RunFolder
from rnn7.system import console
from rnn7.tasks.settings import TaskSettings
from rnn7.training.assembly import make_problem
from rnn7.training.run import Stopping, train
from rnn7.training.settings import Training
from rnn7.training.sizes import layer_shape, update_size


def fit(
    task: TaskSettings,
    data: Dataset,
    training: Training,
    flag_file: str,
    hardware: Hardware,
    stopping: Stopping,
    started: float = console.STARTED,
) -> RunFolder:
    resumed = (
        RunFolder(training.run_dir).read_summary() if training.run_dir and training.resume else {}
    )
    hardware = hardware.tuned_for(*update_size(task, data), resumed)
    layer = layer_shape(task, data, len(hardware.devices), hardware.precision)
    hardware = hardware.for_training(layer, resumed)
    problem = make_problem(task, data, len(hardware.devices), hardware.precision, hardware.kernel)
    return train(problem, training, hardware, flag_file, stopping, started)

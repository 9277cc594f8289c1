"""Trains a recurrent network. `python train.py --help` lists the flags."""

from functools import partial

from rnn7.devices.process import choose_devices, open_devices
from rnn7.flags import train as flags
from rnn7.system import errors
from rnn7.system.signals import catching_signals
from rnn7.training.reading import read_dataset
from rnn7.training.sizes import layer_shape


def main(arguments: list[str]) -> None:
    settings = flags.parse(arguments)
    if settings.dry_run:
        flags.apply_auto_recipe(settings, read_dataset(settings.task, dry_run=True))
        return

    choice = choose_devices(settings.device)
    dataset = read_dataset(settings.task)
    settings = flags.apply_auto_recipe(settings, dataset)
    hardware = open_devices(settings.device, choice, partial(layer_shape, settings.task, dataset))

    from rnn7.training.fit import fit  # It imports JAX, which must wait for the device's choice.

    with hardware.in_use():
        fit(
            settings.task,
            dataset,
            settings.training,
            settings.flag_file,
            hardware,
            catching_signals,
        )


if __name__ == "__main__":
    errors.run(main, closed_pipe_code=141)

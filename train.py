"""Trains a recurrent network. `python train.py --help` lists the flags."""

import functools

import flags.train
from devices.process import open_devices
from inference import model_file
from system import errors
from system.signals import catching_signals
from training import corpus
from training.sizes import layer_for


def main(arguments: list[str]) -> None:
    settings = flags.train.parse(arguments, model_file.flags_of)
    if settings.dry_run:
        flags.train.fitted(settings, corpus.read(settings.task, dry_run=True))
        return
    read = functools.cache(lambda: corpus.read(settings.task))
    fitted = functools.cache(lambda: flags.train.fitted(settings, read()))
    hardware = open_devices(settings.device, lambda *it: layer_for(fitted().task, read(), *it))

    from training.fit import fit  # imports JAX, which must wait until the device is chosen

    with hardware.in_use():
        task, training, flag_file = fitted().task, fitted().training, fitted().flag_file
        fit(task, training, flag_file, hardware, catching_signals, data=read())


if __name__ == "__main__":
    errors.run(main, closed_pipe_code=141)

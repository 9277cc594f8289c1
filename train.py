"""Trains a chatbot or a language model. `python train.py --help` lists the flags."""

import errors
import flags.train
from devices.process import open_devices
from tasks import corpus, model_file


def main(arguments: list[str]) -> None:
    settings = flags.train.parse(arguments, model_file.flags_of)
    if settings.dry_run:
        corpus.read(settings.task, dry_run=True)
        return
    hardware = open_devices(settings.device)

    # These import JAX, which must wait until the device is chosen.
    from tasks.problem import make_problem, update_size
    from training.run import train

    with hardware.in_use():
        data = corpus.read(settings.task)
        hardware = hardware.tuned_for(*update_size(settings.task, data))
        problem = make_problem(settings.task, data, len(hardware.devices), hardware.precision)
        train(problem, settings.training, hardware, settings.flag_file)


if __name__ == "__main__":
    errors.run(main, closed_pipe_code=141)

"""Puts a trained model to work. `python eval.py --help` lists the flags."""

from typing import TYPE_CHECKING

import flags.evaluate
from devices.runtime import Runtime, open_runtime
from inference import model_file
from inference.evaluate import evaluate
from system import errors

if TYPE_CHECKING:
    from devices.hardware import Hardware


def main(arguments: list[str]) -> None:
    request, settings = flags.evaluate.parse(arguments)
    file = model_file.read(settings.model)
    if file.exported:
        hardware: Hardware | Runtime = open_runtime(request)
    else:
        from devices.process import open_devices

        hardware = open_devices(request)
    if settings.serve is None:
        evaluate(file, settings, hardware)
    else:
        errors.extra("aiohttp", "serve", "--serve")
        from serving.server import serve

        serve(file, settings, hardware)


if __name__ == "__main__":
    errors.run(main)

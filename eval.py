"""Puts a trained model to work. `python eval.py --help` lists the flags."""

import flags.evaluate
from devices.process import open_devices
from inference import model_file
from system import errors


def main(arguments: list[str]) -> None:
    request, settings = flags.evaluate.parse(arguments)
    file = model_file.read(settings.model)
    hardware = open_devices(request)

    # This imports JAX, which must wait until the device is chosen.
    from inference.evaluate import evaluate

    if settings.serve is None:
        evaluate(file, settings, hardware)
    else:
        errors.extra("aiohttp", "serve", "--serve")
        from serving.server import serve

        serve(file, settings, hardware)


if __name__ == "__main__":
    errors.run(main)

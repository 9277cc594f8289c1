"""Chats, samples, scores or exports. `python eval.py --help` lists the flags."""

import errors
import flags.evaluate
from devices.process import open_devices
from tasks import model_file


def main(arguments: list[str]) -> None:
    request, use = flags.evaluate.parse(arguments)
    model = model_file.read(use.model)
    device = open_devices(request)

    from tasks.use import use_model  # imports JAX, which must wait until the device is chosen

    use_model(model, use, device)


if __name__ == "__main__":
    errors.run(main)

"""Uses, tests, exports or serves a trained model. `python eval.py --help` lists the flags."""

from typing import TYPE_CHECKING

from rnn7.devices.runtime import Runtime, open_runtime
from rnn7.flags import evaluate as eval_flags
from rnn7.inference import model_file
from rnn7.inference.evaluate import evaluate
from rnn7.system import errors

if TYPE_CHECKING:
    from rnn7.devices.hardware import Hardware


def main(arguments: list[str]) -> None:
    request, settings = eval_flags.parse(arguments)
    file = model_file.read(settings.model)
    if file.exported:
        hardware: Hardware | Runtime = open_runtime(request)
    else:
        from rnn7.devices.process import choose_devices, open_devices

        hardware = open_devices(request, choose_devices(request))
    if settings.serve is None:
        evaluate(file, settings, hardware)
    else:
        errors.import_extra("aiohttp", "serve", "--serve")
        from rnn7.serving.server import serve

        serve(file, settings, hardware)


if __name__ == "__main__":
    errors.run(main)

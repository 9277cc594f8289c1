"""Listens, until it is told to stop."""

import asyncio
import ipaddress
import logging
import signal
from dataclasses import replace
from typing import TYPE_CHECKING

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.log import server_logger

from rnn7.devices.runtime import Runtime
from rnn7.inference.evaluate import open_model
from rnn7.inference.generating import GeneratingModel
from rnn7.inference.model_file import ModelFile
from rnn7.inference.settings import EvalSettings
from rnn7.models.settings import Decoding
from rnn7.serving import requests
from rnn7.serving.access import Access
from rnn7.serving.api import Api
from rnn7.serving.batching import Batcher
from rnn7.system import console
from rnn7.system.errors import BadInput

if TYPE_CHECKING:
    from rnn7.devices.hardware import Hardware


def serve(file: ModelFile, settings: EvalSettings, hardware: "Hardware | Runtime") -> None:
    """The decoding flags are what a request gets unless it asks otherwise."""
    if settings.beam > requests.WIDEST_BEAM:
        raise BadInput(f"--beam {settings.beam}: with --serve, use at most {requests.WIDEST_BEAM}")
    model = open_model(file, settings, hardware)
    if isinstance(model, GeneratingModel):
        decoding = model.decoding(settings)
    else:  # /v1/models lists defaults for every model
        decoding = Decoding(model.config.to_header().get("max_length", 1))
    path = file.path.resolve()
    name = path.parent.name if path.stem in ("best", "last", "final", "model") else path.stem
    name = path.name if file.exported else name
    defaults = replace(decoding, seed=requests.FRESH) if settings.seed is None else decoding
    api = Api(Batcher(model), defaults, name, Access(settings.api_key, settings.allow_origin or ()))
    server_logger.addFilter(_is_our_fault)
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)  # it only means that a client has left
    asyncio.run(_listen(api, settings.host, settings.serve or 0))


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp answers a malformed request with a 400, but also logs its traceback."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError)


async def _listen(api: Api, host: str, port: int) -> None:
    runner = web.AppRunner(
        api.application(), handler_cancellation=True, access_log=None, shutdown_timeout=1
    )
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
    except (OSError, UnicodeError) as error:
        raise BadInput(
            f"--serve {port} --host {host}: cannot listen ({getattr(error, 'strerror', error)}); "
            "choose another port or address"
        ) from None
    is_local = all(ipaddress.ip_address(each[0]).is_loopback for each in runner.addresses)
    if not (is_local or api.access.key):
        console.note(
            f"Warning: there is no authentication, so whoever can reach {host} can use the model, "
            "and draw its training data out of it; add --apiKey"
        )
    api.batcher.warm_up(requests.options({}, api.defaults).decoding)
    work = asyncio.create_task(api.batcher.run())
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, work.cancel)
    address, port = runner.addresses[0][:2]
    console.note(f"Serving on http://{f'[{address}]' if ':' in address else address}:{port}")
    await asyncio.wait([work])
    await runner.cleanup()
    if not work.cancelled():
        work.result()

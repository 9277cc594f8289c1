"""Starts the server, and runs it until a signal stops it."""

import asyncio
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
from rnn7.serving.access import Access, is_loopback
from rnn7.serving.api import Api
from rnn7.system import console
from rnn7.system.errors import BadInput

if TYPE_CHECKING:
    from rnn7.devices.hardware import Hardware


def serve(file: ModelFile, settings: EvalSettings, hardware: "Hardware | Runtime") -> None:
    """The decoding flags are the defaults of each request."""
    if settings.beam > requests.MAX_BEAM:
        raise BadInput(f"--beam {settings.beam}: with --serve, use at most {requests.MAX_BEAM}")
    model = open_model(file, settings, hardware)
    if isinstance(model, GeneratingModel):
        decoding = model.decoding(settings)
    else:  # /v1/models lists defaults for every model.
        decoding = Decoding(model.config.to_header().get("max_length", 1))
    if settings.seed is None:
        decoding = replace(decoding, seed=requests.RANDOM_SEED)
    access = Access(
        settings.api_key,
        settings.allow_origin or (),
        settings.allow_host or (),
        settings.host.lower(),
    )
    api = Api(model, decoding, _model_name(file), access)
    server_logger.addFilter(_is_server_error)
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)  # It only means that a client has left.
    asyncio.run(_listen(api, settings.host, settings.serve or 0))


def _model_name(file: ModelFile) -> str:
    path = file.path.resolve()
    if file.exported:
        return path.name
    return path.parent.name if path.stem in ("best", "last", "final", "model") else path.stem


def _is_server_error(record: logging.LogRecord) -> bool:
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
    is_local = all(is_loopback(address) for address, *_ in runner.addresses)
    if not (is_local or api.access.key):
        console.note(
            f"Warning: there is no authentication, so whoever can reach {host} can use the model, "
            "and extract its training data; add --apiKey"
        )
    api.warm_up()
    work = asyncio.create_task(api.batcher.run())
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, work.cancel)
    address, port = runner.addresses[0][:2]
    url_host = f"[{address}]" if ":" in address else address
    console.note(f"Serving on http://{url_host}:{port}")
    await asyncio.wait([work])
    await runner.cleanup()
    if not work.cancelled():
        work.result()

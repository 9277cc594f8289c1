"""Listens, until it is told to stop."""

import asyncio
import ipaddress
import signal
from dataclasses import replace

from aiohttp import web

import console
from devices.hardware import Hardware
from errors import BadInput
from serving import requests
from serving.api import Api
from serving.batching import Batcher
from tasks.evaluate import opened
from tasks.model_file import ModelFile
from tasks.settings import EvalSettings


def serve(file: ModelFile, settings: EvalSettings, hardware: Hardware) -> None:
    """The decoding flags are what a request gets unless it asks otherwise."""
    if settings.beam > requests.WIDEST_BEAM:
        raise BadInput(f"--beam {settings.beam}: with --serve, use at most {requests.WIDEST_BEAM}")
    model, decoding = opened(file, settings, hardware)
    path = file.path.resolve()
    name = path.parent.name if path.stem in ("best", "last", "model") else path.stem
    defaults = replace(decoding, seed=requests.FRESH) if settings.seed is None else decoding
    api = Api(Batcher(model), defaults, name)
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)  # it only means that a client has left
    asyncio.run(_listen(api, settings.host, settings.serve or 0))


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
    if not all(ipaddress.ip_address(each[0]).is_loopback for each in runner.addresses):
        console.note(
            f"Warning: there is no authentication, so whoever can reach {host} can use the model, "
            "and draw its training data out of it"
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

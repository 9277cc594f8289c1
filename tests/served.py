"""Serves a model on loopback, in this process."""

import asyncio
from contextlib import asynccontextmanager

from aiohttp.test_utils import TestClient, TestServer

import rnn7
from rnn7.inference.generating import GeneratingModel
from rnn7.inference.settings import EvalSettings
from rnn7.models.settings import Decoding
from rnn7.serving.access import Access
from rnn7.serving.api import Api


def load(path):
    return rnn7.load(path)._model


def api_of(path):
    model = load(path)
    generates = isinstance(model, GeneratingModel)
    defaults = model.decoding(EvalSettings()) if generates else Decoding(1)
    return Api(model, defaults, "m", Access())


@asynccontextmanager
async def client_of(api, works=True):
    work = asyncio.create_task(api.batcher.run() if works else asyncio.sleep(0))
    async with asyncio.timeout(100), TestClient(TestServer(api.application())) as client:
        yield client
    work.cancel()


async def post(client, route, body):
    response = await client.post(f"/v1/{route}", json=body)
    return await response.json() | {"status": response.status}


def replies(path, route, *bodies):
    """Sends the requests at once, and returns their replies, each with its `status`."""

    async def main():
        async with client_of(api_of(path)) as client:
            return await asyncio.gather(*(post(client, route, body) for body in bodies))

    return asyncio.run(main())

"""A model's routes on loopback, in this process."""

import asyncio
from contextlib import asynccontextmanager

from aiohttp.test_utils import TestClient, TestServer

from rnn7.inference import model_file
from rnn7.inference.generating import GeneratingModel
from rnn7.inference.loading import load
from rnn7.inference.settings import EvalSettings
from rnn7.models.settings import Decoding
from rnn7.serving.api import Api
from rnn7.serving.batching import Batcher


def api_of(path):
    model = load(model_file.read(path))
    generates = isinstance(model, GeneratingModel)
    return Api(Batcher(model), model.decoding(EvalSettings()) if generates else Decoding(1), "m")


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
    """To requests that are sent at once, each with its `status`."""

    async def main():
        async with client_of(api_of(path)) as client:
            return await asyncio.gather(*(post(client, route, each) for each in bodies))

    return asyncio.run(main())

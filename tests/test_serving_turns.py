"""Clients take turns. These tests go by order and by counts, and never by the clock."""

import asyncio
import json
import threading

import pytest

from serving import api as routes
from tests.served import api_of, client_of, post
from tests.test_serving import LABELS, STORY


def test_a_small_request_is_answered_while_most_of_a_large_one_still_waits():
    api = api_of(STORY)

    async def main():
        async with client_of(api) as client:
            large = {"prompt": "a", "n": 128, "max_tokens": 4096, "stream": True}
            await (await client.post("/v1/completions", json=large)).content.readline()
            small = await post(client, "completions", {"prompt": "b", "max_tokens": 5})
            assert small["usage"]["completion_tokens"] == 5
            assert len(api.batcher) >= 64

    asyncio.run(main())


@pytest.mark.parametrize(
    ("path", "route", "field", "method", "large"),
    [
        (STORY, "completions", "prompt", "_decode", ["a" * 3000] * 3),
        (LABELS, "classify", "input", "outputs", ["a" * 3000] * 3),
        (LABELS, "predict", "input", "outputs", ["a"] * 128),
        (LABELS, "embeddings", "input", "embed", ["a"] * 128),
    ],
)
def test_a_small_request_passes_one_whose_chunk_does_not_end(path, route, field, method, large):
    api, begun, let_go = api_of(path), threading.Event(), threading.Event()
    owner = api.batcher if method == "_decode" else api.model
    work = getattr(owner, method)

    def held(items):
        if getattr(items[0], "prompt", items[0]) == large[0]:
            begun.set()
            let_go.wait(20)
            raise AssertionError("held")
        yield from work(items)

    setattr(owner, method, held)

    async def main():
        async with client_of(api) as client:
            waiting = asyncio.create_task(post(client, route, {field: large}))
            await asyncio.to_thread(begun.wait, 20)
            small = await post(client, route, {field: "b"})
            passed = not waiting.done()
            let_go.set()
            assert (small["status"], passed, (await waiting)["status"]) == (200, True, 500)

    asyncio.run(main())


def test_slow_bodies_do_not_pass_the_limit_on_waiting_outputs(monkeypatch):
    monkeypatch.setattr(routes, "MOST_WAITING", 5)
    api = api_of(STORY)

    async def main():
        all_begun = asyncio.Barrier(4)

        async def slowly():
            yield b" "
            await all_begun.wait()
            yield json.dumps({"n": 2}).encode()

        async with client_of(api, works=False) as client:
            sent = [
                asyncio.create_task(client.post("/v1/completions", data=slowly())) for _ in "abcd"
            ]
            first = asyncio.as_completed(sent)
            assert [(await next(first)).status for _ in "ab"] == [429, 429]
            assert len(api.batcher) == 4
            work = asyncio.create_task(api.batcher.run())
            assert [(await each).status for each in first] == [200, 200]
            work.cancel()

    asyncio.run(main())

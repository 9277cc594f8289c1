"""Clients take turns. These tests go by order and by counts, and never by the clock."""

import asyncio
import json
import threading

import pytest

from rnn7.devices import host, process
from rnn7.flags import evaluate as eval_flags
from rnn7.inference.generation import _draw, stacked
from rnn7.serving import api as routes
from rnn7.serving.batching import Job
from tests.served import api_of, client_of, post
from tests.test_serving import CHAT, LABELS, STORY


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


def test_a_few_tokens_cost_no_whole_chunk_and_an_end_right_after_them_is_seen():
    story, chat = api_of(STORY), api_of(CHAT)
    generator = story.model.generator(story.defaults)
    at, draws = generator._begin(story.model.params, "a"), stacked([generator.draw_for(0)])
    drawn = _draw(generator.network, generator.rules, story.model.params, at, draws, 0, 5)[1]
    assert (drawn.tokens >= 0).sum() == 5
    ((_, draft),) = next(chat.batcher._decode([Job("Where is the cat?", chat.defaults, 0, 4)]))
    assert draft[:3] == ("On the roof.", 4, "stop")


def test_a_server_on_one_core_still_has_two_of_xlas_threads(monkeypatch):
    monkeypatch.setattr(host, "cores", lambda: 1)
    asked = (eval_flags.parse(each)[0] for each in (["--serve=0"], []))
    assert list(map(process._xla_threads, asked)) == [2, 1]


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

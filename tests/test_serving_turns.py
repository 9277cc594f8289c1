"""Clients take turns. These tests go by order and by counts, and never by the clock."""

import asyncio
import json
import threading
from datetime import date, timedelta
from functools import partial

import pytest

from rnn7.devices import host, process
from rnn7.flags import evaluate as eval_flags
from rnn7.inference.generation import _sample, _stacked
from rnn7.serving import api as routes
from rnn7.serving import uploads
from rnn7.serving.batching import Batcher, Call, Job
from tests.running import FIXTURES
from tests.served import api_of, client_of, load, post
from tests.test_serving import CHAT, LABELS, STORY


def test_a_small_request_is_answered_while_most_of_a_large_one_still_waits():
    api = api_of(STORY)

    async def main():
        async with client_of(api) as client:
            large = {"prompt": "a", "n": 128, "max_tokens": 4096, "stream": True}
            await (await client.post("/v1/completions", json=large)).content.readline()
            small = await post(client, "completions", {"prompt": "b", "max_tokens": 5})
            assert small["usage"]["completion_tokens"] == 5
            assert api.batcher.num_waiting >= 64

    asyncio.run(main())


@pytest.mark.parametrize(
    ("path", "route", "field", "method", "large"),
    [
        (STORY, "completions", "prompt", "run_batch", ["a" * 3000] * 3),
        (LABELS, "classify", "input", "outputs", ["a" * 3000] * 3),
        (LABELS, "predict", "input", "outputs", ["a"] * 128),
        (LABELS, "embeddings", "input", "embed", ["a"] * 128),
    ],
)
def test_a_small_request_passes_one_whose_chunk_does_not_end(
    path, route, field, method, large, monkeypatch
):
    api, begun, let_go = api_of(path), threading.Event(), threading.Event()
    owner = Job if method == "run_batch" else api.model
    work = getattr(owner, method)

    def held(items):
        if getattr(items[0], "prompt", items[0]) == large[0]:
            begun.set()
            let_go.wait(20)
            raise AssertionError("held")
        yield from work(items)

    monkeypatch.setattr(Job if owner is Job else type(owner), method, staticmethod(held))

    async def main():
        async with client_of(api) as client:
            waiting = asyncio.create_task(post(client, route, {field: large}))
            await asyncio.to_thread(begun.wait, 20)
            small = await post(client, route, {field: "b"})
            passed = not waiting.done()
            let_go.set()
            assert (small["status"], passed, (await waiting)["status"]) == (200, True, 500)

    asyncio.run(main())


def test_large_work_leaves_a_thread_to_small_work_and_goes_cheapest_first():
    batcher, let_go, begun = Batcher(), threading.Event(), []

    def hold(cost):
        begun.append(cost)
        let_go.wait(20)

    async def main():
        large = [Call(object(), partial(hold, cost), cost) for cost in (9, 3, 5)]
        small = Call(object(), let_go.is_set, 1)
        batcher.submit([*large, small])
        work = asyncio.create_task(batcher.run())
        assert await small.result is False and batcher.num_waiting == 2
        let_go.set()
        await asyncio.gather(*(call.result for call in large))
        work.cancel()

    asyncio.run(main())
    assert begun == [3, 5, 9]


@pytest.mark.parametrize(
    ("num_series", "num_steps", "are_large"),
    [(1, 150, [False, False]), (1, 5000, [True, False]), (400, 2, [False, True])],
)
def test_a_forecast_is_large_by_its_bytes_and_then_by_its_rows(num_series, num_steps, are_large):
    rows = (
        f"s{series},{date(2000, 1, 1) + timedelta(step)},{step}"
        for series in range(num_series)
        for step in range(num_steps)
    )
    table, costs = "\n".join(["unique_id,date,y", *rows]).encode(), []

    async def schedule(function, cost):
        costs.append(cost)
        return function() if len(costs) == 1 else None

    model = load(FIXTURES / "format3" / "forecast")
    asyncio.run(uploads.forecast(model, uploads.upload(table, {}), schedule))
    assert [cost > 1 for cost in costs] == are_large


def test_requests_for_different_routes_that_wait_together_get_their_own_answers():
    api, names, body = api_of(LABELS), ("classify", "embeddings", "predict"), {"input": "good"}

    async def main():
        async with client_of(api, works=False) as client:
            together = asyncio.gather(*(post(client, name, body) for name in names))
            while api.batcher.num_waiting < len(names):
                await asyncio.sleep(0)
            work = asyncio.create_task(api.batcher.run())
            answers = await together
            assert [answer["status"] for answer in answers] == [200] * len(names)
            assert answers == [await post(client, name, body) for name in names]
            work.cancel()

    asyncio.run(main())


def test_a_few_tokens_cost_no_whole_chunk_and_an_end_right_after_them_is_seen():
    story, chat = api_of(STORY), api_of(CHAT)
    generator = story.model.generator(story.defaults)
    cursor, sampling = generator._start(generator.grid("a")), _stacked([generator.sampling(0)])
    _, samples = _sample(
        generator.network, generator.rules, generator.params, cursor, sampling, 0, 5
    )
    assert (samples.tokens >= 0).sum() == 5
    ((_, draft),) = next(Job.run_batch([Job(chat.model, "Where is the cat?", chat.defaults, 0, 4)]))
    assert draft[:3] == ("On the roof.", 4, "stop")


def test_a_server_on_one_core_still_has_two_of_xlas_threads(monkeypatch):
    monkeypatch.setattr(host, "cores", lambda: 1)
    asked = (eval_flags.parse(arguments)[0] for arguments in (["--serve=0"], []))
    assert list(map(process._xla_threads, asked)) == [2, 1]


def test_slow_bodies_do_not_pass_the_limit_on_waiting_outputs(monkeypatch):
    monkeypatch.setattr(routes, "MAX_WAITING", 5)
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
            assert api.batcher.num_waiting == 4
            work = asyncio.create_task(api.batcher.run())
            assert [(await response).status for response in first] == [200, 200]
            work.cancel()

    asyncio.run(main())

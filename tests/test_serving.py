"""Real servers on loopback, with OpenAI's own client."""

import asyncio
import json
import math
import re
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import openai
import pytest

import rnn7
from rnn7.models.settings import Decoding
from rnn7.serving import requests
from rnn7.serving.batching import Batcher, Job
from tests.running import FIXTURES, finish, start
from tests.served import load

CHAT, STORY = FIXTURES / "format1" / "dialog", FIXTURES / "format1" / "lm"
LINES, LABELS = FIXTURES / "format2" / "lines", FIXTURES / "format2" / "classify"
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@pytest.fixture
def serve():
    processes = []

    def serve(model):
        processes.append(start(f"eval.py --model {model} --serve 0"))
        for line in processes[-1].stderr:
            assert "Warning" not in line
            if match := re.fullmatch(r"Serving on (http://127.0.0.1:\d+)\n", line):
                return match[1]
        raise AssertionError(finish(processes[-1]))

    yield serve
    for process in processes:
        process.terminate()
    assert [finish(process).returncode for process in processes] == [0] * len(processes)


def client_of(address):
    direct = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(
        base_url=f"{address}/v1", api_key="none", http_client=direct, max_retries=0
    )


def post(address, body):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    try:
        return 200, json.load(OPENER.open(address, data))
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)


def said(text):
    return [{"role": "user", "content": text}]


def test_a_chatbot_answers_openais_client_and_refuses_bad_requests(serve):
    client, model = client_of(address := serve(CHAT)), rnn7.load(CHAT)
    assert [entry.id for entry in client.models.list()] == ["dialog"]

    def ask(text, **options):
        return client.chat.completions.create(model="any", messages=said(text), **options)

    whole = ask("Where is the cat?")
    assert (whole.choices[0].message.content, whole.usage.total_tokens) == ("On the roof.", 9)
    *chunks, last = ask("Where is the cat?", stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "On the roof."
    assert (chunks[-1].choices[0].finish_reason, last.usage) == ("stop", whole.usage)
    cut = ask("Where is the cat?", max_tokens=2).choices[0]
    assert (cut.message.content, cut.finish_reason) == ("On the", "length")

    asked = [
        (text, {"seed": seed, "temperature": 1 + seed / 9})
        for seed, text in enumerate(["Hello.", "Where is the cat?", "Good night."] * 8)
    ]
    with ThreadPoolExecutor(len(asked)) as pool:
        together = [pool.submit(ask, text, **options) for text, options in asked]
    texts = [future.result().choices[0].message.content for future in together]
    assert texts == [model.generate(text, **options) for text, options in asked]

    for route, body, status in [
        ("chat/completions", b"{", 400),
        ("chat/completions", {"messages": []}, 400),
        ("chat/completions", {"messages": said("a"), "temperature": "hot"}, 400),
        ("chat/completions", {"messages": said("a"), "presence_penalty": 1}, 400),
        ("chat/completions", {"messages": said("a" * 10**5)}, 400),
        ("chat/completions", {"messages": said("a" * 2**20)}, 413),
        ("classify", {"input": "a"}, 400),
        ("nothing", {}, 404),
    ]:
        code, answer = post(f"{address}/v1/{route}", body)
        assert (code, answer["error"]["type"]) == (status, "invalid_request_error")


def test_a_language_model_streams_what_eval_prints(serve):
    client, options = client_of(serve(STORY)), {"model": "lm", "prompt": "The", "seed": 3}
    expected = rnn7.load(STORY).generate("The", seed=3, length=150).removeprefix("The")
    chunks = client.completions.create(max_tokens=150, stream=True, **options)
    pieces = [chunk.choices[0].text for chunk in chunks]
    assert "".join(pieces) == expected and len(pieces) > 3
    stop = expected[60:68]
    stopped = client.completions.create(max_tokens=150, stop=stop, stream=True, **options)
    assert "".join(chunk.choices[0].text for chunk in stopped) == expected.partition(stop)[0]


def test_earlier_turns_become_the_context():
    turns = [("system", "s"), ("user", "a"), ("assistant", "b"), ("user", "c\nd"), ("user", "e")]
    body = {"messages": [{"role": role, "content": text} for role, text in turns]}
    assert [requests.chat_prompt(body, context) for context in (1, 2)] == ["c d e", "b\nc d e"]


def test_a_long_prompt_goes_alone_and_an_explicit_max_repeats_also_holds_for_sampling():
    short, long = (Job(None, "a" * length, Decoding(9), 0, 9) for length in (9, 3000))
    assert (
        short.batch_key() == replace(short).batch_key()
        and long.batch_key() != replace(long).batch_key()
    )
    defaults = [Decoding(9, max_repeats=repeats) for repeats in (3, 5)]
    sampled = [requests.completion_options({"temperature": 1}, default) for default in defaults]
    assert [options.decoding.max_repeats for options in sampled] == [0, 5]


def test_jobs_share_a_batch_and_an_abandoned_one_costs_nothing_more(monkeypatch):
    model, batcher, decoding = load(STORY), Batcher(), Decoding(4096, temperature=1)
    run_batch, chunk_sizes = Job.run_batch, []

    def recording(jobs):
        for updates in run_batch(jobs):
            chunk_sizes.append(len(updates))
            yield updates

    monkeypatch.setattr(Job, "run_batch", staticmethod(recording))

    async def main():
        jobs = [Job(model, "a", replace(decoding, seed=seed), 0, 4096) for seed in range(3)]
        batcher.submit(jobs)
        work = asyncio.create_task(batcher.run())
        await jobs[0].updates.get()
        for job in jobs:
            job.active = False
        last = Job(model, "a", decoding, 0, 64 * 5)
        batcher.submit([last])
        assert [draft async for draft in last.drafts()][-1].num_tokens == 64 * 5
        work.cancel()

    asyncio.run(main())
    assert chunk_sizes[0] == 3 and len(chunk_sizes) <= 2 + 5


def test_a_classifier_lists_its_labels_from_the_likeliest_down(serve):
    model, texts = rnn7.load(LABELS), ["Where is the cat?", "Good night.", "a " * 2000]
    code, answer = post(f"{serve(LABELS)}/v1/classify", {"input": texts})
    assert code == 200 and [entry["index"] for entry in answer["data"]] == [0, 1, 2]
    for text, entry in zip(texts, answer["data"], strict=True):
        labels, probs = zip(*(label.values() for label in entry["labels"]), strict=True)
        scores = model.score([(text, label) for label in labels])
        assert probs == pytest.approx([math.exp(score.logprob) for score in scores], abs=1e-5)
        assert probs[0] > probs[-1] and list(probs) == sorted(probs, reverse=True)
        assert (entry["label"], entry["probability"]) == (labels[0], probs[0])

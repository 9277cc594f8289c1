"""What the routes take and give, and who may call them."""

import array
import asyncio
import base64
import json
import urllib.error
import urllib.request
from collections import Counter
from contextlib import nullcontext

import numpy as np
import pytest
from aiohttp.test_utils import make_mocked_request

import rnn7
from rnn7.commands import eval as eval_script
from rnn7.flags import evaluate as eval_flags
from rnn7.models.settings import Decoding
from rnn7.serving import requests
from rnn7.serving.access import Access
from rnn7.serving.batching import Draft, Job
from rnn7.system.errors import BadInput
from tests import served
from tests.running import FIXTURES
from tests.served import replies
from tests.test_serving import (  # noqa: F401
    CHAT,
    LABELS,
    LINES,
    OPENER,
    STORY,
    client_of,
    said,
    serve,
)

PROXY = "--allowHost Proxy.example"
IMAGE = {"type": "image_url", "image_url": {"url": "data:,"}}


def test_top_k_is_obeyed_and_other_samplers_pass_only_if_neutral():
    body = {"prompt": "The", "seed": 3, "max_tokens": 30}
    extras = [{"top_k": 2}, {"top_k": -1, "repetition_penalty": 1.0, "min_p": 0.0}]
    answers = replies(STORY, "completions", *(body | extra for extra in extras))
    expected = [rnn7.load(STORY).generate("The", seed=3, length=30, topK=k) for k in (2, 0)]
    assert ["The" + answer["choices"][0]["text"] for answer in answers] == expected
    assert expected[0] != expected[1]
    assert requests.completion_options({"top_k": 2}, Decoding(9, beam=4)).decoding.temperature == 1


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"repetition_penalty": 1.1}, "repetition_penalty: is not supported"),
        ({"min_p": 0.05}, "min_p: is not supported"),
        ({"top_k": 2, "beam": 2}, "`top_k` samples"),
        ({"max_tokens": 0}, "from 1 to 2,147,483,648$"),
    ],
)
def test_what_cannot_be_obeyed_is_refused(body, message):
    with pytest.raises(requests.RequestError, match=message):
        requests.completion_options(body, Decoding(9))


@pytest.mark.parametrize(
    ("old", "prompt"),
    [
        ([{"type": "text", "text": "x"}, IMAGE], "x\nb\nc"),
        ([IMAGE], "b\nc"),
        ("x" * 40_000, "b\nc"),
    ],
    ids=["captioned", "image", "long"],
)
def test_only_the_newest_message_can_be_at_fault(old, prompt):
    messages = [*said(old), {"role": "assistant", "content": "b"}, *said("c")]
    assert [requests.chat_prompt({"messages": messages}, n) for n in (1, 3)] == ["c", prompt]
    assert requests.chat_prompt({"messages": said(old) + said("c")}, 3) in ("c", "x c")
    with pytest.raises(requests.RequestError, match=r"must be text|is longer"):
        requests.chat_prompt({"messages": messages + said(old)}, 3)


def test_a_large_old_image_does_not_count_towards_the_limit_of_a_body():
    photo = IMAGE | {"image_url": {"url": "data:image/png;base64," + "A" * 2**21}}
    bodies = ({"messages": said(old) + said("Good night.")} for old in ([photo], "A" * 2**21))
    answered, refused = replies(CHAT, "chat/completions", *bodies)
    assert answered["choices"][0]["message"]["content"] == "Sleep well."
    assert refused["status"] == 413


def test_usage_counts_no_token_beyond_a_stop():
    (answer,) = replies(
        CHAT, "chat/completions", {"messages": said("Where is the cat?"), "stop": " roof"}
    )
    assert answer["choices"][0]["message"]["content"] == "On the"
    assert answer["usage"]["completion_tokens"] == 2


@pytest.mark.parametrize("stops", [[" roof", " the"], [" the", " roof"], [".", " the", "roof"]])
def test_the_stop_string_that_occurs_first_ends_the_reply(stops):
    body = {"messages": said("Where is the cat?"), "stop": stops}
    (answer,) = replies(CHAT, "chat/completions", body)
    (choice,) = answer["choices"]
    assert (choice["message"]["content"], choice["finish_reason"]) == ("On", "stop")
    assert answer["usage"]["completion_tokens"] == 1


def test_an_unknown_input_gets_a_note_also_in_a_streams_first_chunk():
    unknown, note = "zzz qqq", "the model does not know 2 of the input's 2 tokens"
    answers = replies(
        CHAT, "chat/completions", *({"messages": said(text)} for text in (unknown, "Hello."))
    )
    assert [answer.get("notes") for answer in answers] == [[note], None]
    (answer,) = replies(LABELS, "classify", {"input": ["good", unknown]})
    assert answer["notes"] == [f"input 2: {note}"]

    async def streamed():
        async with served.client_of(served.api_of(CHAT)) as client:
            response = await client.post(
                "/v1/completions", json={"prompt": unknown, "stream": True}
            )
            return (await response.text()).split("\n\n")[:-2]

    chunks = [json.loads(event.removeprefix("data: ")) for event in asyncio.run(streamed())]
    assert [chunk.get("notes") for chunk in chunks] == [[note], None]


@pytest.mark.parametrize(
    ("path", "text", "options", "typed"),
    [
        (LABELS, "good", {}, []),
        (LABELS, " ", {}, []),
        (FIXTURES / "format3" / "series", "1,2,3", {}, []),
        (FIXTURES / "format3" / "series", "", {}, []),
        (FIXTURES / "format3" / "regress-series", "", {}, []),
        (CHAT, "Where is the cat?", {}, []),
        (CHAT, " ", {}, []),
        (STORY, "The", {"max_tokens": 30, "seed": 3}, ["--length=30", "--seed=3"]),
    ],
)
def test_predict_gives_what_json_prints(path, text, options, typed, capsys):
    eval_script.main([f"--model={path}", "--prompt", text, "--json", *typed])
    answer, refused = replies(path, "predict", {"input": text} | options, {"input": text, "n": 2})
    assert answer["data"] == [pytest.approx(json.loads(capsys.readouterr().out), abs=1e-4)]
    assert (refused["status"], refused["error"]["param"]) == (400, "n")


@pytest.mark.parametrize(("path", "tokens"), [(LABELS, 6), (CHAT, 6)])
def test_embeddings_are_the_models_own_as_floats_or_in_base64(path, tokens):
    body = {"input": ["Where is the cat?", "good"]}
    extras = [{}, {"encoding_format": "base64"}, {"dimensions": 3}, {"input": [[1, 2]]}]
    floats, packed, *refused = replies(path, "embeddings", *(body | extra for extra in extras))
    expected = served.load(path).embed(body["input"])
    unpacked = [array.array("f", base64.b64decode(row["embedding"])) for row in packed["data"]]
    np.testing.assert_allclose([row["embedding"] for row in floats["data"]], expected, atol=1e-5)
    np.testing.assert_allclose(unpacked, expected, atol=1e-5)
    assert floats["usage"] == {"prompt_tokens": tokens, "total_tokens": tokens}
    assert [answer["error"]["param"] for answer in refused] == ["dimensions", "input"]


def test_embeddings_take_2048_texts_in_over_a_megabyte_and_no_token_ids():
    texts = ["good" + " " * 600, "bad"] * 1024
    bodies = ({"input": value} for value in (texts, [*texts, "a"], [[1, 2]], [1, 2]))
    answer, too_many, *with_ids = replies(LABELS, "embeddings", *bodies)
    expected = np.tile(served.load(LABELS).embed(["good", "bad"]), (1024, 1))
    np.testing.assert_allclose([row["embedding"] for row in answer["data"]], expected, atol=1e-5)
    assert "1 to 2,048" in too_many["error"]["message"]
    assert all("send text" in refusal["error"]["message"] for refusal in with_ids)
    with pytest.raises(requests.RequestError, match="send text"):
        requests.prompts({"prompt": [1, 2]})


def test_only_the_first_delta_of_each_choice_has_the_role(monkeypatch):
    def run_batch(jobs):
        for draft in (Draft("On", 1, None, 0), Draft("On it", 2, "stop", 0)):
            yield [(job, draft) for job in jobs]

    monkeypatch.setattr(Job, "run_batch", staticmethod(run_batch))

    async def streamed():
        async with served.client_of(served.api_of(CHAT)) as client:
            body = {"messages": said("Where is the cat?"), "n": 2, "stream": True}
            return await (await client.post("/v1/chat/completions", json=body)).text()

    joined = [Counter(), Counter()]
    for event in asyncio.run(streamed()).split("\n\n")[:-2]:
        (choice,) = json.loads(event.removeprefix("data: "))["choices"]
        joined[choice["index"]].update(choice["delta"].keys())
    assert all(counts["role"] == 1 < counts["content"] for counts in joined)


def test_a_capital_that_the_model_knows_only_in_lower_case_is_read_so():
    model = served.load(LINES)
    tokens = model.preprocessor.vocabulary.tokens
    assert "M" not in tokens and model.note("Ma") == ""
    ids = model.task.prompt_ids(model.preprocessor, "MaA")
    assert ids == [tokens.index(letter) for letter in "maA"]


def test_a_table_with_no_column_is_refused():
    (answer,) = replies(FIXTURES / "format3" / "forecast", "predict", {"input": [None]})
    assert answer["status"] == 400


def test_a_key_and_named_origins_decide_who_is_answered(serve):  # noqa: F811
    address = serve(f"{LABELS} --apiKey none --allowOrigin HTTPS://Friend.example:443/ {PROXY}")
    key, as_json = {"Authorization": "Bearer none"}, {"Content-Type": "application/json"}
    friend, other = {"Origin": "https://friend.example"}, {"Origin": "https://other.example"}
    cross, same = {"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-origin"}

    def send(headers, path="/v1/classify", method="POST"):
        data = b'{"input": "good"}' if method == "POST" else None
        request = urllib.request.Request(address + path, data, headers, method=method)
        try:
            return OPENER.open(request)
        except urllib.error.HTTPError as error:
            return error

    for headers, status in [
        ({}, 401),
        ({"Authorization": "Bearer n\xf6ne"}, 401),
        (key, 200),
        (key | {"Content-Encoding": "gzip"}, 400),  # and `serve` finds no traceback in the log
        (key | other | {"Content-Type": "text/plain"}, 403),
        (key | {"Origin": "null"}, 403),
        (key | other | {"Sec-Fetch-Site": "same-site"}, 403),
        (key | other | cross | as_json, 403),
        (key | {"Origin": address}, 200),
        (key | other | same, 200),  # its own page, behind a proxy with TLS
        (key | other | as_json, 200),  # and with none
        (key | other | {"Content-Type": "application/octet-stream"}, 200),
        (key | {"Host": "proxy.example:8443"}, 200),
        (key | same | {"Host": "other.example"}, 403),
        (key | friend | cross, 200),
        (friend | cross, 401),
    ]:
        response = send(headers)
        shared = friend["Origin"] if friend.items() <= headers.items() else None
        assert response.status == status
        assert response.headers["Access-Control-Allow-Origin"] == shared
    assert json.load(send({}, "/v1/models", "GET"))["error"]["code"] == "invalid_api_key"
    assert [send(cross, path, "GET").status for path in ("/", "/page.js", "/health")] == [200] * 3
    asks = {"Access-Control-Request-Headers": "authorization"}
    granted, denied = (send(origin | asks, method="OPTIONS") for origin in (friend, other))
    assert (granted.headers["Access-Control-Allow-Headers"], denied.status) == (
        "authorization",
        403,
    )
    (answer,) = client_of(address).embeddings.create(model="any", input="good").data
    np.testing.assert_allclose(answer.embedding, rnn7.load(LABELS).embed(["good"])[0], atol=1e-5)


def test_on_loopback_only_its_own_names_are_answered():
    own = ["localhost", "LocalHost.:80", "app.localhost", "127.0.0.1:1", "127.1.2.3", "[::1]:80"]
    others = ["a.example", "localhost.a.example", "127.0.0.1.a.example", "notlocalhost", "", "[::"]

    async def main():
        async with served.client_of(served.api_of(LABELS)) as client:
            for path in ("/", "/v1/models"):
                for host in own + others:
                    response = await client.get(path, headers={"Host": host})
                    assert response.status == (200 if host in own else 403), host
            untyped = {"headers": {"Origin": "http://a"}, "skip_auto_headers": ["Content-Type"]}
            assert (await client.post("/v1/classify", data=b"{}", **untyped)).status == 403

    asyncio.run(main())


@pytest.mark.parametrize(
    ("local_address", "allowed", "host", "is_answered"),
    [
        ("192.0.2.1", (), "a.example", True),
        ("192.0.2.1", ("b.example",), "a.example", False),
        ("192.0.2.1", ("b.example",), "192.0.2.1:80", True),
        ("127.0.0.1", (), "a.example", False),
        ("127.0.0.1", (), "0.0.0.0:80", True),
    ],
)
def test_a_server_on_all_addresses_checks_names_on_loopback_or_if_it_has_a_list(
    local_address, allowed, host, is_answered
):
    request = make_mocked_request("GET", "/", {"Host": host})
    request.get_extra_info = lambda *_: (local_address, 80)
    with nullcontext() if is_answered else pytest.raises(requests.RequestError, match="allowHost"):
        Access(hosts=allowed, listening_host="0.0.0.0")._check_host(request)


def test_the_key_may_come_from_the_environment_but_may_not_be_empty(monkeypatch):
    def key(*arguments):
        return eval_flags.parse(arguments)[1].api_key

    monkeypatch.setenv("RNN7_API_KEY", "one")
    assert [key("--serve=0"), key("--serve=0", "--apiKey=two"), key()] == ["one", "two", None]
    monkeypatch.setenv("RNN7_API_KEY", "")
    for arguments, message in [
        (["--serve=0"], "RNN7_API_KEY"),
        (["--apiKey=two"], "only with --serve"),
        (["--serve=0", "--allowOrigin=https://a.example/page"], "no path"),
        (["--serve=0", "--allowHost=a.example:80"], "no scheme or port"),
    ]:
        with pytest.raises(BadInput, match=message):
            key(*arguments)

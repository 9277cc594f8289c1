"""A clip reaches the server as a file's bytes, or in base64."""

import asyncio
import base64
import io
from pathlib import Path

import numpy as np
import pytest
import soundfile

import rnn7
from rnn7.data.clips import Clip
from rnn7.serving import clips
from tests.running import FIXTURES
from tests.served import api_of, client_of, load, replies
from tests.tasks.test_sound import PITCHES, RATE, tone

MODEL = FIXTURES / "format4" / "sound"


def file_of(samples, rate=RATE, file_format="WAV"):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format=file_format)
    return file.getvalue()


def in_base64(*files):
    return {"input": [base64.encodebytes(content).decode() for content in files]}


def send(content, **query):
    async def main():
        async with client_of(api_of(MODEL)) as client:
            reply = await client.post("/v1/predict/file", data=io.BytesIO(content), params=query)
            return await reply.json() | {"status": reply.status}

    return asyncio.run(main())


def test_every_route_gives_what_python_gives():
    high = file_of(tone(PITCHES["high"], rate=16000), 16000, "FLAC")
    low = file_of(tone(PITCHES["low"]))
    model = rnn7.load(MODEL)
    expected = pytest.approx(model.predict_proba([high, low]).max(axis=1), abs=1e-5)
    files = [send(content, name="a.wav") for content in (high, low)]
    (predicted,), (classified,), (embedded,) = (
        replies(MODEL, route, in_base64(high, low))
        for route in ("predict", "classify", "embeddings")
    )
    for entries in (
        predicted["data"],
        classified["data"],
        [reply["data"][0] for reply in files],
        [reply["ranking"]["labels"][0] for reply in files],
    ):
        assert [entry["label"] for entry in entries] == ["high", "low"]
        assert [entry["probability"] for entry in entries] == expected
    assert files[0]["report"] == ["Read a.wav as 0.20 s of sound at 16,000 Hz"]
    vectors = [entry["embedding"] for entry in embedded["data"]]
    np.testing.assert_allclose(vectors, model.embed([high, low]), atol=1e-5)


def test_a_path_is_not_opened_and_a_faulty_clip_is_named():
    Path("a.wav").write_bytes(good := file_of(tone(400)))
    bodies = [{"input": "a.wav"}, {"input": [0.1, 0.2]}, in_base64(good, b"RIFF")]
    path, numbers, damaged, silent = replies(
        MODEL, "predict", *bodies, in_base64(good, file_of(np.zeros(800)))
    )
    assert [reply["status"] for reply in (path, numbers, damaged)] == [400] * 3
    assert "opens no path" in path["error"]["message"]
    assert damaged["error"]["message"].startswith("input 2: damaged")
    assert silent["notes"] == ["input 2 is silent"]
    assert send(good, encoding="utf-8")["error"]["param"] == "encoding"


def test_small_files_that_hold_much_sound_are_refused_undecoded(monkeypatch):
    monkeypatch.setattr(Clip, "of", None)
    monkeypatch.setattr(clips, "MAX_SAMPLES", 400_000)
    minutes = file_of(np.zeros(101 * 1000, np.int16), 1000, "FLAC")
    channels = file_of(np.zeros((50_001, 8), np.int16), RATE, "FLAC")
    assert len(minutes) + len(channels) < 2000
    for reply in replies(MODEL, "classify", in_base64(*[minutes] * 3), in_base64(channels)):
        assert reply["error"]["message"].startswith("a request may hold 300 s of sound")
    for rate in (1, 10**9):
        assert "too far from the model's" in send(file_of(tone(400), rate))["error"]["message"]


@pytest.mark.parametrize(("seconds", "is_large"), [(1, False), (70, True)])
def test_a_clip_is_large_by_its_samples_after_resampling(seconds, is_large):
    async def cost_of(function, cost):
        return cost

    items = in_base64(file_of(np.zeros(seconds * 100), 100))["input"]
    assert (asyncio.run(clips.read_base64(load(MODEL), items, cost_of)) > 1) == is_large


def test_a_clip_may_have_8_mb():
    content = file_of(tone(400)).ljust(2**23, b"\0")
    assert [send(content)["status"], send(content + b"\0")["status"]] == [200, 413]
    assert replies(MODEL, "predict", in_base64(content[: 2**21]))[0]["status"] == 200

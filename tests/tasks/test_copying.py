from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import rnn7
from rnn7.inference import model_file


def test_an_unknown_name_comes_through_as_it_was_written_and_the_export_agrees():
    pairs = [f"I am N{n}x\tHello N{n}x !\nbuy {n} now\tsold {n}\nbye\tsee you" for n in range(40)]
    Path("a.tsv").write_text("\n".join(pairs))
    shape = {"attention": True, "bidirectional": True, "hiddenSize": 16, "maxVocabSize": 13}
    run = rnn7.train(data="a.tsv", validFraction=0, learningRate=0.03, maxEpoch=6, **shape)
    model = rnn7.load(run)
    prompts = ["I am McZork", "I am Ana", "buy 3.25 now", "bye"]
    expected = ["Hello McZork !", "Hello Ana !", "sold 3.25", "see you"]
    assert model.generate(prompts) == model.generate(prompts, beam=2) == expected
    assert "<unk>" not in model.generate("I am")

    model.export("a.onnx")
    encode = model_file.read(run.path).config.preprocessor.vocabulary.encode
    reply = encode("see you")
    feed = {"prompt": encode("bye buy now"), "tokens": [0, *reply]}
    exported = onnxruntime.InferenceSession("a.onnx").run(None, feed)[0][np.arange(3), [*reply, 0]]
    assert exported.sum() == pytest.approx(
        model.score([("bye buy now", "see you")])[0].logprob, abs=1e-4
    )

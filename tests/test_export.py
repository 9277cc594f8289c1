"""Exported folders. The JAX networks, which other tests hold to a naive one, are their oracle."""

import json
import os
import pickle
import re
import shlex
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import jax
import numpy as np
import onnxruntime
import pytest
import tokenizers
from hypothesis import example, given
from hypothesis import strategies as st

import rnn7
from rnn7.commands import eval as eval_script
from rnn7.data import tokenizer_json, turns
from rnn7.data.lexicon import Lexicon
from rnn7.data.tokenizers import Cased, Whitespace, Words, new_tokenizer
from rnn7.data.vocabulary import SPECIALS, Vocabulary
from rnn7.inference import model_file
from rnn7.inference.export import _write_folder
from rnn7.inference.loading import model_of, network_of
from rnn7.inference.settings import EvalSettings
from rnn7.models import weights
from rnn7.models.jax_backend import JAX
from rnn7.models.numpy_backend import NUMPY
from rnn7.models.settings import Architecture
from rnn7.system.errors import BadInput
from rnn7.tasks.generating import TextPreprocessor
from rnn7.tasks.predicting import ExamplePreprocessor
from rnn7.tasks.preprocessor import ModelConfig
from rnn7.tasks.targets import Classes
from rnn7.tasks.text_inputs import TextInputs
from tests.reference import network as reference
from tests.running import FIXTURES, ROOT, build, settings
from tests.served import load, replies

CHAT, LABELS = FIXTURES / "format1" / "dialog", FIXTURES / "format3" / "classify"
MANUAL = (ROOT / "docs" / "exporting.md").read_text()
TEXTS = ["bad film", "what a baad, baad <unk> day it was for the cat", "😀", "Ann left Oslo"]
VOCABULARY = Vocabulary(Whitespace(), [*SPECIALS, *"abcdef"])


def exported(model, folder="out"):
    _write_folder(model.config, model.params, Path(folder))
    return load(folder)


def random_model(task, shape, preprocessor):
    config = ModelConfig(task, shape, preprocessor)
    network = network_of(config)
    return model_of(config, weights.initialize(network.weights(), seed=0, bound=0.9), network)


def use(line):
    eval_script.main(shlex.split(line))


@pytest.mark.parametrize("cell", ["lstm", "gru", "rnn"])
@pytest.mark.parametrize(("task", "extras"), [("lm", False), ("dialog", False), ("dialog", True)])
def test_a_batch_of_unequal_lengths_scores_as_the_naive_network_does(cell, task, extras):
    shape = Architecture(cell, 2, 6, 4, tie_embeddings=extras, attention=extras)
    model = random_model(task, shape, TextPreprocessor(VOCABULARY, 50))
    pairs = [("a b c", "d"), ("f", "e e a b"), ("" if not extras else "e", "a"), ("b b z a c", "")]
    examples = [pair[-len(model.task.fields) :] for pair in pairs]
    for actual, texts in zip(exported(model).score(examples), examples, strict=True):
        prompt, reply = model.task.example_ids(model.preprocessor, texts)
        log_probs = reference.log_probs(shape, model.params, prompt, [0, *reply])
        assert actual.logprob == pytest.approx(log_probs[:, [*reply, 0]].trace(), abs=1e-4)


@pytest.mark.parametrize(
    ("task", "flags"),
    [
        ("dialog", {}),
        ("dialog", {"beam": 3, "n_best": 2}),
        ("lm", {"length": 70, "seed": 5}),
        ("lines", {"top_k": 4, "top_p": 0.8, "temperature": 2}),
    ],
)
def test_searches_samples_and_copied_words_are_those_of_jax(task, flags):
    shape = Architecture("lstm", 2, 6, 4, attention=task == "dialog", bidirectional=True)
    preprocessor = TextPreprocessor(
        VOCABULARY, 12, never_empty=task != "lm", copies_unknown=shape.attention
    )
    model = random_model(task, shape, preprocessor)
    model.params["output"]["bias"][1] += 1  # so that unknown words are chosen
    prompts = [" ".join("abxcdyefzabcdefa"[n:][: n % 5]) for n in range(16)]
    ours, expected = exported(model), model.answers(prompts, EvalSettings(**flags))
    assert ours.answers(prompts, EvalSettings(**flags)) == expected
    assert len(set(map(tuple, expected))) > 3 and "x" in str(expected)
    np.testing.assert_allclose(ours.embed(prompts[1:3]), model.embed(prompts[1:3]), atol=1e-5)


def test_a_row_of_padding_keeps_its_state():
    exported(random_model("lm", Architecture("gru", 1, 3, 4), TextPreprocessor(VOCABULARY, 50)))
    inputs = {"tokens": [[2], [-1]], "h": np.full((1, 2, 3), 0.5, np.float32)}
    ((after,),) = onnxruntime.InferenceSession("out/decoder.onnx").run(["next_h"], inputs)
    assert (after == 0.5).tolist() == [[False] * 3, [True] * 3]


def test_the_gumbel_noise_is_jaxs():
    seeds, turns = np.int32([[0, 1, 2**31 - 1], [7, 0, 3]])
    ours, expected = (
        backend.gumbel(backend.keys(seeds, turns), 65, 999) for backend in (NUMPY, JAX)
    )
    np.testing.assert_allclose(ours, jax.device_get(expected), atol=1e-5)


@pytest.mark.parametrize("name", ["format3/classify", "format3/vectors.safetensors", "format3/tag"])
def test_a_predictor_gives_the_same_outputs_and_embeddings(name):
    model = load(FIXTURES / name)
    ours = exported(model)
    for actual, expected in zip(ours.outputs(TEXTS), model.outputs(TEXTS), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)
    np.testing.assert_allclose(ours.embed(TEXTS), model.embed(TEXTS), atol=1e-5)


@pytest.mark.parametrize("name", ["forecast", "series"])
def test_series_give_the_same_table(name, capsys):
    folder = FIXTURES / "format3" / name
    use(f"--model {folder} --export out/")
    use(f"--model out --predict {folder}/data.csv")
    texts = capsys.readouterr().out, (folder / "predicted.csv").read_text()
    actual, expected = (re.split(r"(\d+\.\d+)", text) for text in texts)
    assert actual[::2] == expected[::2]
    np.testing.assert_allclose(np.float64(actual[1::2]), np.float64(expected[1::2]), 1e-4)


def test_the_graphs_own_output_is_calibrated():
    model = load(LABELS)
    exported(model)
    batch = model.inputs.batch(model.inputs.encode(TEXTS), np.arange(len(TEXTS)))
    inputs = model.preprocessor.graph_inputs(batch)
    session = onnxruntime.InferenceSession("out/network.onnx")
    (actual,) = session.run(["log_probs"], {name: np.int64(ids) for name, ids in inputs.items()})
    assert model.targets.temperature != 1
    np.testing.assert_allclose(actual, model.outputs(TEXTS), atol=1e-4)


def test_it_is_served_and_pickled_and_outlives_its_folder():
    rnn7.load(CHAT).export("out/")
    (reply,) = replies(Path("out"), "predict", {"input": ["Where is the cat?", "Good night."]})
    assert [entry["text"] for entry in reply["data"]] == ["On the roof.", "Sleep well."]
    model = rnn7.load("out", threads=1)
    shutil.rmtree("out")
    for _ in range(2):
        model = pickle.loads(pickle.dumps(model))
    assert model.generate("Where is the cat?", beam=2) == "On the roof."


def test_installed_as_the_manual_says_it_runs_with_nothing_else():
    build("wheel")
    for package in re.search(r"pip install (.*)\npip install --no-deps", MANUAL)[1].split():
        for top in {file.parts[0] for file in metadata.files(package)} - {".."}:
            Path("site", top).symlink_to(metadata.distribution(package).locate_file(top))

    def python(program, *arguments):
        command = [sys.executable, "-S", "-c", program, *map(str, arguments)]
        env = os.environ | {"PYTHONPATH": "site"}
        return subprocess.run(command, env=env, capture_output=True, text=True)

    chat, labels = (FIXTURES / "exports1" / name for name in ("chat", "labels"))
    command = "from rnn7.commands.launcher import main; main()", "eval", "--model"
    assert python(*command, chat, "--prompt", "Good night.").stdout == "Sleep well.\n"
    actual = python(f"import rnn7; print(rnn7.load({str(labels)!r}).predict({TEXTS[:2]}))")
    assert actual.stdout == f"{rnn7.load(LABELS).predict(TEXTS[:2])}\n", actual.stderr
    for refused in (python(*command, CHAT), python(command[0], "train")):
        assert refused.returncode == 2 and "is not installed; install it" in refused.stderr


def test_an_export_replaces_only_an_export_and_others_can_read_it():
    use(f"--model {CHAT} --export out/")
    Path("out/notes.txt").write_text("mine")
    Path("network.weights").touch()  # which ONNX's own saving would stop at
    use(f"--model {LABELS} --export out")
    names = {"codec.json", "network.onnx", "network.weights", "notes.txt"}
    assert {file.name: file.stat().st_mode for file in Path("out").iterdir()} == dict.fromkeys(
        names, Path("out/notes.txt").stat().st_mode
    )
    Path("out/decoder.onnx").write_text("mine")
    for target, message in [
        ("out/", "did not write its decoder.onnx"),
        ("./", "holds other files"),
        ("out/notes.txt/", "is a file"),
    ]:
        with pytest.raises(BadInput, match=message):
            use(f"--model {CHAT} --export {target}")
    assert rnn7.load("out").task == "classify" and len(os.listdir("out")) == 5
    use(f"--model {CHAT} --export bare")  # as the first release took it
    assert Path("bare").is_file()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("decoder.weights", lambda data: data[:-1] + bytes([data[-1] ^ 1]), "damaged"),
        ("encoder.onnx", lambda data: b"", "damaged"),
        ("encoder.weights", None, "missing"),
        ("codec.json", lambda data: data[:-9], "cut short"),
        ("codec.json", lambda data: data.replace(b"roof", b"root"), "was changed"),
        ("codec.json", lambda data: data.replace(b'version": 1', b'version": 2'), "upgrade rnn7"),
    ],
)
def test_a_damaged_or_newer_folder_is_refused(name, change, message):
    file = shutil.copytree(FIXTURES / "exports1" / "chat", Path("out")) / name
    file.write_bytes(change(file.read_bytes())) if change else file.unlink()
    with pytest.raises(rnn7.BadInput, match=message):
        rnn7.load("out")


def test_its_json_may_be_reformatted():
    file = shutil.copytree(FIXTURES / "exports1" / "chat", Path("out")) / "codec.json"
    text = json.dumps(json.loads(file.read_bytes()), indent=2, sort_keys=True)
    file.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert rnn7.load("out").generate("Good night.") == "Sleep well."


@pytest.mark.parametrize(
    "flags",
    [
        "--gpu 0",
        "--cuda",
        "--kernel jax",
        "--precision bfloat16",
        "--logDevicePlacement",
        "--export a/",
    ],
)
def test_what_it_cannot_obey_is_refused(flags):
    with pytest.raises(BadInput, match="export"):
        use(f"--model {FIXTURES}/exports1/chat {flags}")


def test_it_is_not_trained_further():
    with pytest.raises(BadInput, match="an export cannot be trained"):
        settings(f"--initFrom {FIXTURES}/exports1/chat")


def learnt(name):
    lines = [*(FIXTURES / "story.txt").read_text().splitlines(), "aaaa aaa é  <u> unk 猫"]
    tokenizer = new_tokenizer(name, lines, 150)
    tokens = (token for line in lines for token in tokenizer.split(line))
    return Vocabulary(tokenizer).grown(dict.fromkeys(tokens, 1), 0)


LEARNT = {name: learnt(name) for name in ("char", "whitespace", "bpe")}
PIECES = [*"a e\u0301 é the he <unk> ▁ 猫 😀 .".split(), *" \n\t\r\x1f\xa0\u3000\u200b", " ", "  "]


@pytest.mark.parametrize("most", [None, 5])
@pytest.mark.parametrize("name", LEARNT)
def test_tokenizer_json_gives_the_same_ids(name, most):
    vocabulary = LEARNT[name]
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(tokenizer_json.describe(vocabulary, most)))
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer

    @example((FIXTURES / "story.txt").read_text())
    @given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
    def check(text):
        expected = vocabulary.encode(turns.tidy(text) if most else text)[:most]
        assert list(tokenizer.encode(text).ids) == expected

    check()


def test_no_tokenizer_json_is_written_that_would_give_other_ids():
    assert not any(tokenizer_json.describe(Vocabulary(kind())) for kind in (Words, Cased))
    assert not tokenizer_json.describe(LEARNT["bpe"].grown({"\t": 1}, 0))
    assert not model_file.read(LABELS).config.preprocessor.tokenizer_json()


def test_the_example_in_the_manual_classifies_with_nothing_of_ours(capsys):
    inputs, targets = TextInputs(Lexicon(LEARNT["bpe"], None), 40), Classes(list("ABCDEFGHIJ"))
    model = random_model(
        "classify", Architecture("gru", 1, 16, 8), ExamplePreprocessor(inputs, targets)
    )
    exported(model, "intents")
    exec(re.search(r"```python\n(.*?)```", MANUAL, re.S)[1], names := {})
    expected = model.outputs(["My card is lost", "Hello"])
    np.testing.assert_allclose(names["log_probs"], expected, atol=1e-5)

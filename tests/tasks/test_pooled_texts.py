"""Words read by their subwords and vectors; calibration, several labels, numbers and baselines."""

import json
import math
import zlib
from pathlib import Path

import jax
import numpy as np
import onnxruntime
import pytest

import rnn7
from rnn7.data.lexicon import Capacity, Lexicon
from rnn7.data.occurrences import Occurrences
from rnn7.data.sequences import Sequences
from rnn7.data.subwords import HASHES, Ngrams
from rnn7.data.tokenizers import Words
from rnn7.data.vectors import WordVectors
from rnn7.data.vocabulary import SPECIALS, Vocabulary
from rnn7.inference import model_file
from rnn7.models import inputs
from rnn7.models.context import Context
from rnn7.models.heads import Encoded
from rnn7.models.settings import Regularization
from rnn7.system.errors import BadInput
from rnn7.tasks import baselines
from rnn7.tasks.auto import Budget
from rnn7.tasks.registry import TASKS
from rnn7.tasks.targets import Classes, LabelSets
from tests.running import FIXTURES, assert_same_run, read, summary, train
from tests.tasks.loading import load

THINGS = "film day book meal trip song".split()
SMALL = "--hiddenSize 8 --batchSize 6 --learningRate 0.05 --dropout 0.1"


def write(name, rows):
    Path(name).write_text("".join(json.dumps({"text": t, "label": y}) + "\n" for t, y in rows))


def exported(run, words):
    rnn7.load(run).export("model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    tokens = json.loads(session.get_modelmeta().custom_metadata_map["tokens"])
    assert [value.name for value in session.get_inputs()] == ["prompt"]
    return session.run(None, {"prompt": [tokens.index(word) for word in words.split()]})[0]


def test_a_words_subwords_are_its_shape_its_ngrams_and_a_short_words_hash():
    hashed = f" #{zlib.crc32(b'cat') % 256}"
    assert Ngrams(3)("Cat") == [" Xxx", "<c", "ca", "at", "t>", "<ca", "cat", "at>", hashed]
    assert Ngrams(2)("12") == [" dd", "<1", "12", "2>"]


@pytest.mark.parametrize("shards", [1, 2])
def test_a_word_is_the_sum_of_its_row_its_subwords_its_vector_and_its_pair(shards):
    vocabulary = Vocabulary(Words(), [*SPECIALS, "ab", "b"])
    vectors = WordVectors(np.float16([[1, 2], [3, 5]]), "b\nabc")
    lexicon = Lexicon(vocabulary, list, pairs=(), vectors=vectors)
    texts = Occurrences.of(["ab b", "ab b ab", "b"], str.split, str.lower)
    lexicon = lexicon.with_subwords("ba").with_new_pairs(texts)
    assert lexicon.subwords == ["b", "a"] and lexicon.to_header()["pairs"] == [[0, 2], [2, 3]]
    rows, pieces, pairs, image = np.random.default_rng(0).random((4, 4, 3), np.float32)
    params = {"embedding": {"encoder": rows, "pieces": pieces, "pairs": pairs}}
    params["vectors"] = {"weight": image[:2]}
    words = lexicon.look_up([*vocabulary.tokens, "abc"])
    batch = lexicon.batch(words, Sequences.of([[2, 3], [4]]).reversed(2), shards, Capacity(1, 1))
    parts = {
        name: np.split(array, shards, axis=-2 if name == "vectors" else -1)
        for name, array in batch.items()
    }
    part = inputs.WordEmbedding(
        3, vocab_size=4, num_subwords=4, num_pairs=4, vector_size=2, is_summed=False
    )
    embedded = [
        part.apply(params, {name: arrays[n] for name, arrays in parts.items()}, Context()).values
        for n in range(shards)
    ]
    ab = (rows[2] + pieces[0] + pieces[1]) / 3**0.5 + inputs.PAIR_WEIGHT * pairs[0]
    b = (rows[3] + pieces[0]) / 2**0.5 + [1, 2] @ image[:2] + inputs.PAIR_WEIGHT * pairs[1]
    abc = (rows[1] + pieces[0] + pieces[1]) / 3**0.5 + [3, 5] @ image[:2]
    np.testing.assert_allclose(np.hstack(embedded), [[b, 0 * b], [ab, abc]], 1e-6)


def test_calibration_finds_the_temperature_that_the_labels_were_drawn_at():
    random = np.random.default_rng(0)
    logits = 2 * random.standard_normal((4000, 3))
    labels = np.array(list("abc"))[(2 * logits + random.gumbel(size=logits.shape)).argmax(1)]
    assert Classes("abc", 1).calibrated(logits, labels).temperature == pytest.approx(0.5, abs=0.04)
    assert Classes("abc", 1).calibrated(np.eye(3), "abc").temperature > 0.7  # three say little
    assert Classes("abc").calibrated(logits, labels).temperature is None


def test_the_threshold_is_the_one_that_separates_the_validation_data():
    shares = np.array([[0.31, 0.1], [0.29, 0.4], [0.2, 0.25]])
    logits = np.log(shares / (1 - shares))
    targets = LabelSets("ab").calibrated(logits, [["a"], ["b"], []])
    assert targets.threshold == 0.3
    assert [targets.decode(output, 1)[0].value for output in targets.postprocess(logits)] == [
        ["a"],
        ["b"],
        [],
    ]
    assert LabelSets("ab", at_least_one=True).decode(np.log(shares[2]), 1)[0].value == ["b"]


def test_without_scikit_learn_the_baseline_is_the_commonest_label(monkeypatch):
    def baseline(task, train_rows, test_rows):
        write("a.jsonl", train_rows)
        write("b.jsonl", test_rows)
        flags = "--data a.jsonl --testData b.jsonl --columns text,label --validFraction 0"
        ((name, evaluation),) = (
            TASKS[task].baselines(read(f"--task {task} {flags}"), "test").items()
        )
        return name, evaluation.metrics

    rows = [("good", "x"), ("so good", "x"), ("bad", "y")]
    assert baseline("classify", rows, rows)[1]["accuracy"] == 1
    monkeypatch.setattr(baselines, "find_spec", lambda _: None)
    name, metrics = baseline("classify", rows, rows)
    assert (name, metrics["accuracy"]) == ("the commonest label", 2 / 3)
    assert baseline("regress", [("a", 1), ("b", 3)], [("c", 5)])[1]["rmse"] == 3


def test_auto_reads_typos_and_unseen_words_and_its_model_stands_alone(capsys):
    words = {"wonderful": "pos", "terrible": "neg"}
    write("a.jsonl", [(f"a {word} {thing}", y) for thing in THINGS for word, y in words.items()])
    write("v.jsonl", [("wonderfull", "pos"), ("terible", "neg"), ("terrible trip", "pos")])
    vectors = {"wonderful": 1, "superb": 1, "terrible": -1, "awful": -1, "a": 0}
    Path("v.txt").write_text(
        "".join(f"{word} {value} 0.5 {-value}\n" for word, value in vectors.items())
    )
    flags = f"--task classify --data a.jsonl --validData v.jsonl --vectors v.txt {SMALL}"
    flags += " --embeddingSize 5 --warmupSteps 1"
    train(f"{flags} --maxEpoch 8 --selectBy accuracy --runDir run")
    assert "found 3 of the 9 training words" in capsys.readouterr().err
    train(f"{flags} --maxEpoch 3 --saturateEpoch 8 --selectBy accuracy --runDir b")
    train("--runDir b --resume --maxEpoch 8")
    assert_same_run("run", "b")

    Path("v.txt").unlink()
    model = load("run")
    texts = ["wonderfull", "terible", "superb", "awful"]
    assert [best[0].value for best in model.predict(texts)] == ["pos", "neg"] * 2
    assert [bool(model.note(text)) for text in texts] == [True, True, False, False]
    assert summary("run")["baseline"] == {
        "name": "TF-IDF with a linear SVM",
        "split": "valid",
        "accuracy": 2 / 3,
        "macro_f1": pytest.approx(2 / 3),
    }
    last = load("run/last.safetensors")
    assert model.preprocessor.targets.temperature > last.preprocessor.targets.temperature
    text = "a terrible film film"
    np.testing.assert_allclose(exported("run", text), model.outputs([text]), atol=1e-4)


def test_several_labels_train_test_and_export_and_a_loss_to_the_baseline_is_told():
    kinds = {"red": ["r"], "blue": ["b"], "red blue": ["b", "r"], "plain": []}
    write("a.jsonl", [(f"{kind} {thing}", y) for thing in THINGS for kind, y in kinds.items()])
    flags = f"--task classify --data a.jsonl --validData a.jsonl --testData a.jsonl {SMALL}"
    train(f"{flags} --maxEpoch 15 --cpuDevices 2 --runDir run")
    model = rnn7.load("run")
    predicted = model.predict([f"{kind} day" for kind in kinds])
    assert list(map(sorted, predicted)) == list(kinds.values())
    write("one.jsonl", [("red day", "r"), ("blue day", "r")])
    tested = model.test("one.jsonl")
    assert (tested["micro_f1"], tested["per_class"]["r"]["recall"]) == (0.5, 0.5)
    assert "perplexity" not in tested and summary("run")["test_micro_f1"] == 1
    inner = load("run")
    np.testing.assert_allclose(exported("run", "red day"), inner.outputs(["red day"]), atol=1e-4)
    train(f"{flags} --maxSteps 1 --learningRate 1e-4 --cpuDevices 2 --runDir poor")
    assert "lost to TF-IDF" in summary("poor")["warnings"][0]
    assert not any("lost" in warning for warning in summary("run")["warnings"])


def test_a_regressor_gives_numbers_on_the_datas_own_scale():
    scores = {"bad": 1000.5, "fair": 1500, "good": 2000}
    write("a.jsonl", [(f"{word} {thing}", y) for thing in THINGS for word, y in scores.items()])
    flags = f"--task regress --data a.jsonl --columns text,label --validFraction 0 {SMALL}"
    train(f"{flags} --testData a.jsonl --maxEpoch 15 --wordDropout 0 --runDir run")
    model, facts = load("run"), summary("run")
    numbers = [best[0].value for best in model.predict([f"{word} day" for word in scores])]
    assert numbers == pytest.approx(list(scores.values()), abs=100)
    assert facts["test_rmse"] == pytest.approx(math.sqrt(facts["test_loss"]) * 408.04, 1e-3)
    assert facts["baseline"]["name"] == "TF-IDF with ridge regression"
    assert exported("run", "good day") == pytest.approx(numbers[2], abs=0.05)
    with pytest.raises(BadInput, match="--labelSmoothing"):
        train(f"{flags} --labelSmoothing 0.1")
    write("a.jsonl", [("a", 1), ("b", 1)])
    with pytest.raises(BadInput, match="every number is 1"):
        read(flags)


def test_a_released_file_with_vectors_and_several_labels_knows_an_unseen_word():
    model = load(FIXTURES / "format3" / "vectors.safetensors")
    ((prediction,),) = model.predict(["superb"])
    assert prediction.record == {
        "labels": ["<b>pos</b>"],
        "probabilities": [pytest.approx(0.76149, 1e-4)],
    }


def test_a_model_that_goes_on_keeps_its_subwords_and_pairs_in_their_rows():
    write("a.jsonl", [(f"quite fair {thing}", y) for thing in THINGS for y in ("neg", "meh")])
    start = FIXTURES / "format3" / "classify"
    old = model_file.read(start).config.preprocessor.inputs.lexicon
    new = read(f"--initFrom {start} --data a.jsonl").preprocessor.inputs.lexicon
    for before, after in ((old.subwords, new.subwords), (old.pairs, new.pairs)):
        assert after[: len(before)] == list(before) and len(set(after)) == len(after) > len(before)


def test_adversarial_training_raises_the_training_loss_by_the_gradients_norm():
    model = load(FIXTURES / "format3" / "classify")
    network, members = model.network, np.arange(1)
    batch = model.inputs.batch(model.inputs.encode(["a good film"]), members)
    batch |= model.targets.encode(["neg"]).batch(members, 1)
    words, mask, *_ = network.input.apply(model.params, batch, Context())

    def plain(words):
        """The mean of the two heads' losses."""
        layer, bag = model.params["output"], words.sum(0) / 3**0.5 @ model.params["bag"]["weight"]
        hidden, steps = network.layers.init_state(1), inputs.Steps(words, mask)
        _, outputs = network.layers.apply(model.params, hidden, steps, Context())
        pooled = network.head.embed(model.params, Encoded(outputs, words, mask)) @ layer["weight"]
        return (
            -sum(jax.nn.log_softmax(logits[0] + layer["bias"])[1] for logits in (pooled, bag)) / 2
        )

    context = Context(regularization=Regularization(adversarial=0.01), key=jax.random.key(0))
    before, gradient = jax.jit(jax.value_and_grad(plain))(words)
    after = jax.jit(lambda: network.loss(model.params, (), batch, context)[0])()
    expected = 0.01 * np.linalg.norm(words) * np.linalg.norm(gradient * mask[..., None])
    assert after - before == pytest.approx(expected, 0.05)


def test_auto_spares_long_texts_adversarial_training_and_narrows_for_a_short_time():
    def plan(words, **limits):
        write("a.jsonl", [(f"{n} " * words, "xy"[n % 2]) for n in range(200)])
        return (
            TASKS["classify"]
            .auto(read("--task classify --data a.jsonl"), Budget(speed=8e10, **limits))
            .flags
        )

    assert (plan(7)["adversarial"], plan(140)["adversarial"]) == (0.1, 0.01)
    hurried = plan(140, seconds=10)
    assert hurried["adversarial"] == 0 and hurried["hiddenSize"] < plan(140)["hiddenSize"]


def test_the_same_data_adds_no_subwords_or_pairs_a_second_time(monkeypatch):
    monkeypatch.setattr("rnn7.data.lexicon.MAX_SUBWORDS", 5)
    monkeypatch.setattr("rnn7.data.lexicon.MAX_PAIRS", 2)

    def grown(lexicon):
        texts = Occurrences.of([" ".join(THINGS), " ".join(THINGS[:-1])], str.split, str.lower)
        return lexicon.with_new_words(texts, 0).with_new_ngrams(texts).with_new_pairs(texts)

    once = grown(Lexicon(Vocabulary(Words()), Ngrams(3), pairs=()))
    twice = grown(once)
    assert (len(once.subwords), len(once.pairs)) == (len(HASHES) + 5, 2)
    assert (twice.subwords, twice.pairs) == (once.subwords, once.pairs)

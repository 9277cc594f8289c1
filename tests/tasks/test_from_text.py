"""Words read by their pieces and vectors; calibration, several labels, numbers and baselines."""

import json
import math
from pathlib import Path

import jax
import numpy as np
import onnxruntime
import pytest

import rnn7
from rnn7.data.lexicon import Lexicon, Room
from rnn7.data.pairs import Sequences, source_grid
from rnn7.data.subwords import Ngrams
from rnn7.data.tokenizers import Words
from rnn7.data.vectors import WordVectors
from rnn7.data.vocabulary import SPECIALS, Vocabulary
from rnn7.inference import model_file
from rnn7.inference.loading import load
from rnn7.models import embedder
from rnn7.models.noise import Noise
from rnn7.models.settings import Regularization
from rnn7.system.errors import BadInput
from rnn7.tasks import baseline
from rnn7.tasks.auto import Budget
from rnn7.tasks.registry import TASKS
from rnn7.tasks.targets import Classes, LabelSets
from tests.running import FIXTURES, assert_same_run, read, summary, train

THINGS = "film day book meal trip song".split()
SMALL = "--hiddenSize 8 --batchSize 6 --learningRate 0.05 --dropout 0.1"


def write(name, rows):
    Path(name).write_text("".join(json.dumps({"text": t, "label": y}) + "\n" for t, y in rows))


def exported(model, words):
    model.export(Path("model.onnx"))
    session = onnxruntime.InferenceSession("model.onnx")
    tokens = json.loads(session.get_modelmeta().custom_metadata_map["tokens"])
    assert [each.name for each in session.get_inputs()] == ["prompt"]
    return session.run(None, {"prompt": [tokens.index(each) for each in words.split()]})[0]


def test_a_words_pieces_are_its_shape_and_its_ngrams():
    assert Ngrams(3)("Cat") == [" Xxx", "<c", "ca", "at", "t>", "<ca", "cat", "at>"]


@pytest.mark.parametrize("shards", [1, 2])
def test_a_word_is_the_sum_of_its_row_its_pieces_its_vector_and_its_pair(shards):
    vocabulary = Vocabulary(Words(), [*SPECIALS, "ab", "b"])
    vectors = WordVectors(np.float16([[1, 2], [3, 5]]), "b\nabc")
    lexicon = Lexicon(vocabulary, list, pairs=(), vectors=vectors)
    lexicon = lexicon.grown(vocabulary.tokens, Sequences.of([[2, 3], [2, 3], [3]]))
    assert lexicon.pieces == ["b", "a"] and lexicon.to_header()["pairs"] == [[0, 2], [2, 3]]
    rows, pieces, pairs, image = np.random.default_rng(0).random((4, 4, 3), np.float32)
    params = {"embedding": {"encoder": rows, "pieces": pieces, "pairs": pairs}}
    params["vectors"] = {"weight": image[:2]}
    entries = lexicon.entries([*vocabulary.tokens, "abc"])
    batch = lexicon.batch(
        entries, source_grid(Sequences.of([[2, 3], [4]]), 2, 2), shards, Room(1, 1)
    )
    parts = {
        name: np.split(it, shards, axis=-2 if name == "vectors" else -1)
        for name, it in batch.items()
    }
    found = [
        embedder.embed(params, {name: it[n] for name, it in parts.items()})[0]
        for n in range(shards)
    ]
    ab = (rows[2] + pieces[0] + pieces[1]) / 3**0.5 + embedder.PAIR_WEIGHT * pairs[0]
    b = (rows[3] + pieces[0]) / 2**0.5 + [1, 2] @ image[:2] + embedder.PAIR_WEIGHT * pairs[1]
    abc = (rows[1] + pieces[0] + pieces[1]) / 3**0.5 + [3, 5] @ image[:2]
    np.testing.assert_allclose(np.hstack(found), [[b, 0 * b], [ab, abc]], 1e-6)


def test_calibration_finds_the_temperature_that_the_labels_were_drawn_at():
    random = np.random.default_rng(0)
    logits = 2 * random.standard_normal((4000, 3))
    labels = np.array(list("abc"))[(2 * logits + random.gumbel(size=logits.shape)).argmax(1)]
    assert Classes("abc", 1).calibrated(logits, labels).temperature == pytest.approx(0.5, abs=0.04)
    assert Classes("abc", 1).calibrated(np.eye(3), "abc").temperature > 0.7  # three say little
    assert Classes("abc").calibrated(logits, labels).temperature is None


def test_the_threshold_is_the_one_that_parts_the_validation_data():
    shares = np.array([[0.31, 0.1], [0.29, 0.4], [0.2, 0.25]])
    targets = LabelSets("ab").calibrated(logits := np.log(shares / (1 - shares)), ["a", "b", ""])
    assert targets.threshold == 0.3
    assert [targets.decode(it, 1)[0].value for it in targets.finish(logits)] == [["a"], ["b"], []]
    assert LabelSets("ab", at_least_one=True).decode(np.log(shares[2]), 1)[0].value == ["b"]


def test_without_scikit_learn_the_baseline_is_the_commonest_label(monkeypatch):
    rows = [("good", "x"), ("so good", "x"), ("bad", "y")]
    assert baseline.of_labels(rows, rows).metrics["accuracy"] == 1
    monkeypatch.setattr(baseline, "find_spec", lambda _: None)
    name, metrics, _ = baseline.of_labels(rows, rows)
    assert (name, metrics["accuracy"]) == ("the commonest label", 2 / 3)
    assert baseline.of_numbers([("a", "1"), ("b", "3")], [("c", "5")]).metrics["rmse"] == 3


def test_auto_reads_typos_and_unseen_words_and_its_model_stands_alone(capsys):
    words = {"wonderful": "pos", "terrible": "neg"}
    write("a.jsonl", [(f"a {word} {it}", y) for it in THINGS for word, y in words.items()])
    write("v.jsonl", [("wonderfull", "pos"), ("terible", "neg"), ("terrible trip", "pos")])
    vectors = {"wonderful": 1, "superb": 1, "terrible": -1, "awful": -1, "a": 0}
    Path("v.txt").write_text("".join(f"{word} {it} 0.5 {-it}\n" for word, it in vectors.items()))
    flags = f"--task classify --data a.jsonl --validData v.jsonl --vectors v.txt {SMALL}"
    train(f"{flags} --maxEpoch 8 --selectBy accuracy --runDir run")
    assert "found 3 of the 9 training words" in capsys.readouterr().err
    train(f"{flags} --maxEpoch 3 --saturateEpoch 8 --warmupSteps 1 --selectBy accuracy --runDir b")
    train("--runDir b --resume --maxEpoch 8")
    assert_same_run("run", "b")

    Path("v.txt").unlink()
    model = load(model_file.read(Path("run")))
    texts = ["wonderfull", "terible", "superb", "awful"]
    assert [each[0].value for each in model.predict(texts)] == ["pos", "neg"] * 2
    assert [bool(each) for each in model.notes(texts)] == [True, True, False, False]
    assert summary("run")["baseline"] == {
        "name": "TF-IDF with a linear SVM",
        "split": "valid",
        "accuracy": 2 / 3,
        "macro_f1": pytest.approx(2 / 3),
    }
    last = load(model_file.read(Path("run/last.safetensors")))
    assert model.config.codec.targets.temperature > last.config.codec.targets.temperature
    text = "a terrible film film"
    np.testing.assert_allclose(exported(model, text), model.outputs([text]), atol=1e-4)


def test_several_labels_train_test_and_export_and_a_loss_to_the_baseline_is_told():
    kinds = {"red": ["r"], "blue": ["b"], "red blue": ["b", "r"], "plain": []}
    write("a.jsonl", [(f"{kind} {it}", y) for it in THINGS for kind, y in kinds.items()])
    flags = f"--task classify --data a.jsonl --validData a.jsonl --testData a.jsonl {SMALL}"
    train(f"{flags} --maxEpoch 15 --cpuDevices 2 --runDir run")
    model = rnn7.load("run")
    found = model.predict([f"{kind} day" for kind in kinds])
    assert list(map(sorted, found)) == list(kinds.values())
    write("one.jsonl", [("red day", "r"), ("blue day", "r")])
    tested = model.test("one.jsonl")
    assert (tested["micro_f1"], tested["per_class"]["r"]["recall"]) == (0.5, 0.5)
    assert "perplexity" not in tested and summary("run")["test_micro_f1"] == 1
    inner = load(model_file.read(Path("run")))
    np.testing.assert_allclose(exported(inner, "red day"), inner.outputs(["red day"]), atol=1e-4)
    train(f"{flags} --maxSteps 1 --learningRate 1e-4 --cpuDevices 2 --runDir poor")
    assert "lost to TF-IDF" in summary("poor")["warnings"][0]
    assert not any("lost" in each for each in summary("run")["warnings"])


def test_a_regressor_gives_numbers_on_the_datas_own_scale():
    scores = {"bad": 1000.5, "fair": 1500, "good": 2000}
    write("a.jsonl", [(f"{word} {it}", y) for it in THINGS for word, y in scores.items()])
    flags = f"--task regress --data a.jsonl --columns text,label --validFraction 0 {SMALL}"
    train(f"{flags} --testData a.jsonl --maxEpoch 15 --wordDropout 0 --runDir run")
    model, found = load(model_file.read(Path("run"))), summary("run")
    numbers = [each[0].value for each in model.predict([f"{word} day" for word in scores])]
    assert numbers == pytest.approx(list(scores.values()), abs=100)
    assert found["test_rmse"] == pytest.approx(math.sqrt(found["test_loss"]) * 408.04, 1e-3)
    assert found["baseline"]["name"] == "TF-IDF with ridge regression"
    assert exported(model, "good day") == pytest.approx(numbers[2], abs=0.05)
    with pytest.raises(BadInput, match="--labelSmoothing"):
        train(f"{flags} --labelSmoothing 0.1")
    write("a.jsonl", [("a", 1), ("b", 1)])
    with pytest.raises(BadInput, match="every number is 1"):
        read(flags)


def test_a_released_file_with_vectors_and_several_labels_knows_an_unseen_word():
    model = load(model_file.read(FIXTURES / "format3" / "vectors.safetensors"))
    ((found,),) = model.predict(["superb"])
    assert found.record == {
        "labels": ["<b>pos</b>"],
        "probabilities": [pytest.approx(0.76149, 1e-4)],
    }


def test_a_model_that_goes_on_keeps_its_pieces_and_pairs_in_their_rows():
    write("a.jsonl", [(f"quite fair {it}", y) for it in THINGS for y in ("neg", "meh")])
    old = model_file.read(start := FIXTURES / "format3" / "classify").config.codec.lexicon
    new = read(f"--initFrom {start} --data a.jsonl").codec.lexicon
    for before, after in ((old.pieces, new.pieces), (old.pairs, new.pairs)):
        assert after[: len(before)] == list(before) and len(set(after)) == len(after) > len(before)


def test_the_adversary_raises_the_training_loss_by_the_gradients_norm():
    model = load(model_file.read(FIXTURES / "format3" / "classify"))
    codec, network = model.config.codec, model.network
    batch = codec.encode_inputs(["a good film"]) | codec.encode_targets(["neg"])
    words, mask = embedder.embed(model.params, batch)

    def plain(words):
        """The mean of the two heads' losses."""
        layer, bag = model.params["output"], words.sum(0) / 3**0.5 @ model.params["bag"]["weight"]
        pooled = network.features(model.params, words, mask) @ layer["weight"]
        return -sum(jax.nn.log_softmax(it[0] + layer["bias"])[1] for it in (pooled, bag)) / 2

    noise = Noise(Regularization(adversarial=0.01), jax.random.key(0))
    before, gradient = jax.jit(jax.value_and_grad(plain))(words)
    after = jax.jit(lambda: network.loss(model.params, (), batch, noise)[0])()
    expected = 0.01 * np.linalg.norm(words) * np.linalg.norm(gradient * mask[..., None])
    assert after - before == pytest.approx(expected, 0.05)


def test_auto_spares_long_texts_the_adversary_and_narrows_for_a_short_time():
    def plan(words, **given):
        write("a.jsonl", [(f"{n} " * words, "xy"[n % 2]) for n in range(200)])
        return (
            TASKS["classify"]
            .auto(read("--task classify --data a.jsonl"), Budget(given, 8e10))
            .flags
        )

    assert (plan(7)["adversarial"], plan(140)["adversarial"]) == (0.1, 0.01)
    hurried = plan(140, maxTime=10)
    assert hurried["adversarial"] == 0 and hurried["hiddenSize"] < plan(140)["hiddenSize"]

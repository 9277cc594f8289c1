import csv
import io
import json
import shlex
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval import metrics

import rnn7
from rnn7.commands import eval as eval_script
from rnn7.data import schemes
from rnn7.data.readers import tagged
from rnn7.data.reading import Reading
from rnn7.data.sources import locate
from rnn7.inference import model_file
from rnn7.inference.settings import EvalSettings
from rnn7.system.errors import BadInput
from rnn7.tasks.metrics import of_tags
from rnn7.tasks.tag import Tag
from tests.data.reading import lines, table, write
from tests.running import CORPORA, needs_corpora, read, summary, train
from tests.served import replies
from tests.tasks.loading import load

PEOPLE, TOWNS = ["Ann", "Bo Lee", "Cy", "Di Ray Fox"], ["Oslo", "San Remo", "Rome"]


def sentence(person, town):
    """In BILOU. The same name is a person before `left`, and a firm before `rose`."""
    words = f"{person} left {town} , and {person} rose .".split()
    a, b = len(person.split()), len(town.split())
    spans = [(0, a, "PER"), (a + 1, a + 1 + b, "LOC"), (a + b + 3, 2 * a + b + 3, "ORG")]
    return words, schemes.tags_of(spans, len(words), "BILOU")


SENTENCES = [sentence(person, town) for person in PEOPLE for town in TOWNS]
CONLL = "\n".join("".join(map("{} {}\n".format, *example)) for example in SENTENCES)
SMALL = "--hiddenSize 16 --embeddingSize 8 --batchSize 6 --learningRate 0.05 --dropout 0"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("tagger")
    data = write(str(path / "a.txt"), CONLL)
    train(
        f"--task tag --data {data} --testData {data} --validFraction 0 {SMALL} --maxEpoch 30 "
        f"--wordDropout 0.05 --runDir {path}/run"
    )
    return path / "run"


def evaluated(capsys, folder, flags):
    capsys.readouterr()
    eval_script.main(shlex.split(f"--model {folder} {flags}"))
    return capsys.readouterr().out


def test_it_is_served_raw_text_or_words(folder, capsys):
    words, tags = sentence("Bo Lee", "Oslo")
    raw, split = replies(folder, "predict", {"input": ["Cy left Rome.", ""]}, {"input": [words]})
    printed = json.loads(evaluated(capsys, folder, "--json --prompt 'Cy left Rome.'"))
    assert raw["data"] == [printed, {"words": [], "tags": [], "spans": []}]
    assert split["data"][0]["tags"] == tags
    assert replies(folder, "completions", {})[0]["error"]["message"].endswith("use /v1/predict")


def test_it_learns_from_both_sides_and_answers_raw_text_in_the_users_scheme(folder, capsys):
    assert summary(folder)["test_f1"] == 1 > summary(folder)["baseline"]["f1"]
    record = json.loads(
        evaluated(capsys, folder, "--json --prompt ' Bo  Lee left Oslo, and Bo Lee rose.'")
    )
    assert (record["words"], record["tags"]) == sentence("Bo Lee", "Oslo")
    assert record["spans"][:2] == [
        {"text": "Bo  Lee", "label": "PER", "start": 1, "end": 8},
        {"text": "Oslo", "label": "LOC", "start": 14, "end": 18},
    ]
    words, tags = zip(*SENTENCES, strict=True)
    assert rnn7.load(folder).predict([*words, ""]) == [*tags, []]


def test_a_terminal_gets_colours_and_no_sentence_is_cut(folder, capsys, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    shown = evaluated(capsys, folder, "--prompt 'Ann left Rome, and Ann rose.'")
    assert "m[Rome LOC]\x1b[0m, and " in shown
    assert len(rnn7.load(folder).predict(["Ann left . " * 200])[0]) == 600


def test_predictions_come_last_in_conll_and_beside_json(folder, capsys):
    write("a.txt", "-DOCSTART- O\n\n" + CONLL)
    expected = [f"{line} {line.split()[1]}" if line else "" for line in CONLL.splitlines()]
    assert evaluated(capsys, folder, "--predict a.txt").splitlines()[2:] == expected
    write("a.jsonl", lines({"tokens": words} for words, _ in SENTENCES))
    records = map(json.loads, evaluated(capsys, folder, "--predict a.jsonl").splitlines())
    assert [(record["tokens"], record["predicted"]) for record in records] == SENTENCES
    write("a.csv", "id,text\n1,Cy left Rome\n")
    (row,) = csv.DictReader(io.StringIO(evaluated(capsys, folder, "--predict a.csv")))
    assert json.loads(row["spans"])[1]["text"] == "Rome"
    write("a.csv", "sentence_id,word\n1,Cy\n1,left\n1,Rome\n,\n2,Cy\n")
    rows = list(csv.reader(io.StringIO(evaluated(capsys, folder, "--predict a.csv"))))
    assert rows[3:5] == [["1", "Rome", "U-LOC"], ["", "", ""]] and rows[5][2]


def test_the_onnx_graph_gives_the_networks_log_probabilities(folder):
    model, text = load(folder), "Di Ray met Zed in Rome"
    rnn7.load(folder).export("a.onnx")
    encoded = model.inputs.encode([text])
    words, indices = encoded.words, encoded.sequences.ids
    subwords = words.subwords.pick(indices).padded(9).T
    inputs = {"words": np.int64(words.ids[indices]), "pieces": np.int64(subwords)}
    (exported,) = onnxruntime.InferenceSession("a.onnx").run(None, inputs)
    np.testing.assert_allclose(exported, model.outputs([text])[0], atol=1e-4)


def test_the_report_has_the_scheme_and_the_spans_and_batches_do_not_depend_on_the_shards():
    corpus = read(f"--task tag --data {write('a.txt', CONLL)} --validFraction 0 --saveData saved")
    assert "Scheme: BILOU. Spans: PER (12), LOC (12), ORG (12)" in corpus.description.notes
    assert read("--task tag --data saved").examples["train"] == corpus.examples["train"]

    def read_as(shards):
        settings = type("Settings", (), {"word_dropout": 0.5})
        batch = next(Tag().augment(corpus.train.for_training(6, shards), settings).epoch((1, 1), 0))
        parts = zip(
            *(np.hsplit(batch[name], shards) for name in ("words", "spellings")), strict=True
        )
        return np.hstack([np.where(at >= 0, rows[at], -1) for rows, at in parts]), batch["targets"]

    np.testing.assert_equal(read_as(1), read_as(2))
    np.testing.assert_equal(*(grid >= 0 for grid in read_as(1)))


TAG = st.sampled_from(["O", *(f"{prefix}-{kind}" for prefix in "BIES" for kind in ("x", "y-z"))])


@given(st.lists(st.lists(st.tuples(TAG, TAG), min_size=1), min_size=1))
def test_the_metrics_are_seqevals_on_any_tags(sentences):
    predicted, true = ([[pair[side] for pair in pairs] for pairs in sentences] for side in (0, 1))
    scores = of_tags(predicted, true, "BIOES")
    for name in ("f1", "precision", "recall"):
        expected = getattr(metrics, f"{name}_score")(true, predicted, zero_division=0)
        assert scores[name] == pytest.approx(expected)
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(true, predicted))


@needs_corpora
def test_the_baseline_of_conll_2000_has_its_published_score():
    train, test = (
        list(
            tagged.read(locate(f"{CORPORA}/conll2000/{split}.txt.gz"), Reading(columns=("2", "3")))
        )
        for split in ("train", "test")
    )
    counts = defaultdict(Counter)
    for parts, chunks in train:
        for part, chunk in zip(parts.split(), chunks.split(), strict=True):
            counts[part][chunk] += 1
    predicted = [[counts[part].most_common(1)[0][0] for part in parts.split()] for parts, _ in test]
    scores = of_tags(predicted, [chunks.split() for _, chunks in test], "IOB2")
    assert [round(100 * scores[name], 2) for name in ("precision", "recall", "f1")] == [
        72.58,
        82.14,
        77.07,
    ]


def test_a_table_with_a_word_a_row_is_tagged_by_the_sentence(folder, capsys):
    rows = [(n, word) for n, (words, _) in enumerate(SENTENCES) for word in words]
    write("a.csv", table([("sentence_id", "word"), *rows]))
    written = csv.DictReader(io.StringIO(evaluated(capsys, folder, "--predict a.csv")))
    assert [row["predicted"] for row in written] == [tag for _, tags in SENTENCES for tag in tags]


def test_it_is_tested_on_the_columns_that_it_learnt_and_never_on_other_tags(folder, capsys):
    write(
        "a.txt",
        "".join(f"{line} B-X{len(line) % 2}\n" if line else "\n" for line in CONLL.splitlines()),
    )
    model = load(folder)
    with pytest.raises(BadInput, match="training has none of the test data's tags"):
        model.test(Path("a.txt"), EvalSettings())
    preprocessor = replace(
        model.preprocessor, targets=replace(model.targets, asked_columns=["1", "2"])
    )
    model = replace(model, config=replace(model.config, preprocessor=preprocessor))
    assert model.test(Path("a.txt"), EvalSettings())["f1"] == 1


def test_validation_chooses_the_least_penalty_that_finds_the_spans_which_were_missed(folder):
    tag_set = model_file.read(folder).config.preprocessor.targets
    output = np.full((2, len(tag_set.tags)), -20.0)
    output[:, 0], output[:, tag_set.tags.index("S-PER")] = 0, (-0.4, -1.2)
    assert tag_set.calibrated([output], [["U-PER", "O"]]).outside_penalty == 0.5
    assert tag_set.calibrated([output], [["O", "O"]]).outside_penalty == 0


def test_texts_with_no_spaces_and_an_id_each_are_sentences_and_no_words(folder, capsys):
    write("a.csv", table([("id", "text"), (1, "東京へ行く"), (2, "Ann,Bo")]))
    rows = csv.DictReader(io.StringIO(evaluated(capsys, folder, "--predict a.csv")))
    assert [len(row["predicted"].split("|")) for row in rows] == [5, 3]


def test_a_sentence_to_score_is_split_at_its_spaces_alone(folder):
    words, tags = ["Acme,", "left", "Oslo."], ["U-PER", "O", "U-LOC"]
    as_texts, as_lists = rnn7.load(folder).score([(" ".join(words), " ".join(tags)), (words, tags)])
    assert as_texts == as_lists and as_texts.tokens == 3


def test_a_tagger_of_spans_reads_new_data_that_has_none(folder):
    data = write("plain.txt", "It O\nrose O\n\nIt O\nleft O\n")
    assert len(read(f"--initFrom {folder} --data {data}").examples["train"]) == 2

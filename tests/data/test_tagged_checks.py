"""Tagged files that are easy to misread give the right spans, or are refused with the cause."""

import csv
import json
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from seqeval.metrics import f1_score

from rnn7.data import schemes
from rnn7.data.reading import Reading
from rnn7.data.sources import locate
from rnn7.inference import tables
from rnn7.inference.settings import EvalSettings
from rnn7.system.errors import BadInput
from rnn7.tasks.tag import Tag
from rnn7.tasks.tag_set import TagSet
from tests.data.reading import lines, table, write
from tests.running import FIXTURES, read

INPUTS = FIXTURES / "inputs" / "tagging"
NUMBERED = [{"tokens": ["Ann", "Lee", "sings"], "ner_tags": [1, 2, 0]}] * 3
NAMES = ["O", "B-PER", "I-PER"]


def dataset(path, flags=""):
    return read(f"--task tag --data {path} --validFraction 0 {flags}")


def sentences(path, flags=""):
    return [(words.split(), list(tags)) for words, tags in dataset(path, flags).examples["train"]]


def entities(path, flags="", space=" "):
    return [
        [(space.join(words[a:b]), label) for a, b, label in schemes.spans_of(tags, "IOB2")]
        for words, tags in sentences(path, flags)
    ]


def records(name):
    return [json.loads(line) for line in (INPUTS / name).read_text().splitlines()]


def test_offsets_in_utf16_units_select_the_marked_names():
    expected = [
        [
            (record["text"].encode("utf-16-le")[2 * a : 2 * b].decode("utf-16-le"), label)
            for a, b, label in record["label"]
        ]
        for record in records("doccano_utf16_zh.jsonl")
    ]
    assert entities(INPUTS / "doccano_utf16_zh.jsonl", space="") == expected


@pytest.mark.parametrize(("start", "end"), [(6, 10), (7, 11), (9, 13)])
def test_whole_words_show_whether_offsets_count_characters_units_or_bytes(start, end):
    write("a.jsonl", lines([{"text": "🚀 see Oslo today", "label": [[start, end, "LOC"]]}]))
    assert entities("a.jsonl") == [[("Oslo", "LOC")]]


def test_offsets_that_fit_either_way_are_asked_for_unless_the_span_quotes_its_text():
    span = {"start": 4, "end": 6, "label": "LOC"}
    write("a.jsonl", lines([{"text": "🚀去了昆明开会", "spans": [span]}]))
    with pytest.raises(BadInput, match=r"a\.jsonl.*--offsets utf-16"):
        dataset("a.jsonl")
    assert entities("a.jsonl", "--offsets utf-16", "") == [[("昆明", "LOC")]]
    assert entities("a.jsonl", "--offsets characters", "") == [[("明开", "LOC")]]
    write("a.jsonl", lines([{"text": "🚀去了昆明开会", "spans": [span | {"text": "昆明"}]}]))
    assert entities("a.jsonl", space="") == [[("昆明", "LOC")]]


def test_a_span_is_checked_against_its_own_text():
    span = {"start": 0, "end": 3, "label": "PER", "text": "Bob"}
    with pytest.raises(BadInput, match="do not select its own text"):
        dataset(write("a.jsonl", lines([{"text": "Ann met Bob", "spans": [span]}])))


def test_one_span_that_is_a_character_short_does_not_make_the_ends_inclusive():
    good, short = ({"text": "See Oslo.", "label": [[4, end, "LOC"]]} for end in (8, 7))
    assert entities(write("a.jsonl", lines([short] + [good] * 20))) == [[("Oslo", "LOC")]] * 20


def test_spans_are_read_from_a_tables_cell():
    with open(INPUTS / "labelstudio_plain.csv") as file:
        cells = [json.loads(row["label"]) for row in csv.DictReader(file)]
    expected = [[(span["text"], span["labels"][0]) for span in spans] for spans in cells]
    assert entities(INPUTS / "labelstudio_plain.csv") == expected
    rows = [("text", "entities"), ("See Oslo", [(4, 8, "LOC")]), ("It rains", [])]
    assert entities(write("a.csv", table(rows))) == [[("Oslo", "LOC")], []]


def test_cancelled_tasks_are_not_learnt():
    assert list(map(len, entities(INPUTS / "labelstudio_cancelled.json"))) == [1] * 50


def test_offsets_may_be_a_pair_or_points_that_include_their_end():
    (pages,) = records("span_pairs.json")
    expected = [[(span["name"], span["type"]) for span in page["entities"]] for page in pages]
    assert entities(INPUTS / "span_pairs.json") == expected
    expected = [
        [(span["points"][0]["text"], span["label"][0]) for span in record["annotation"]]
        for record in records("points_inclusive.json")
    ]
    assert entities(INPUTS / "points_inclusive.json") == expected


def test_the_names_of_entities_are_never_taken_for_the_words():
    unknown = [{"name": name, "from": 0, "type": "PER"} for name in ("Ann", "Bo")]
    with pytest.raises(BadInput, match="Write each text on a line"):
        dataset(write("a.jsonl", lines([{"text": "Ann met Bo today", "entities": unknown}] * 3)))


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_spans_under_an_unusual_name_get_advice_that_works(name):
    text, spans = "See Oslo today", [{"start": 4, "end": 8, "text": "Oslo", "labels": ["LOC"]}]
    write("a.csv", table([("text", "ner")] + [(text, json.dumps(spans))] * 3))
    write("a.jsonl", lines([{"text": text, "ner": spans}] * 3))
    with pytest.raises(BadInput, match="--columns text,ner"):
        dataset(name)
    assert entities(name, "--columns text,ner") == [[("Oslo", "LOC")]] * 3


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("space_after.conll", r"(?m)^(\S+) (\S+) [+-]$"),
        ("type_with_space.conll", r"(?m)^(\S+) -X- _ (.+)$"),
        ("sentence_markup.tsv", r"(?m)^(\S+)\t(\S+)$"),
        ("comment_lines.txt", r"(?m)^\d+\t(\S+)\t\S+\t(\S+)$"),
        ("word_slash_tag.txt", r"(\S+)/(\S+)"),
    ],
)
def test_every_word_gets_its_tag(name, pattern):
    pairs = re.findall(pattern, (INPUTS / name).read_text())
    actual = [
        pair for words, tags in sentences(INPUTS / name) for pair in zip(words, tags, strict=True)
    ]
    assert actual == [(word, tag.replace(" ", "_")) for word, tag in pairs]


def test_markup_and_lines_end_sentences():
    markup = INPUTS / "sentence_markup.tsv"
    assert len(sentences(markup)) == markup.read_text().count("</s>")
    assert len(sentences(INPUTS / "word_slash_tag.txt")) == 24


def test_a_word_may_have_several_tags_or_a_slash_of_its_own():
    write("a.txt", "Ann|NNP|I-PER saw|VBD|O a|DT|O cat|NN|O\n" * 3)
    assert sentences("a.txt")[0] == (["Ann", "saw", "a", "cat"], ["I-PER", "O", "O", "O"])
    assert sentences(write("a.txt", "add/VB 1/2/CD cup/NN\n" * 3))[0][0] == ["add", "1/2", "cup"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", lines([{"text": "See Oslo", "start": 4, "end": 8, "label": "LOC"}])),
        ("a.csv", "sentence_id,text,start,end,label\n1,See,0,3,O\n1,Oslo,4,8,B-LOC\n"),
        ("a.tsv", "## 1\tSee <Oslo:LOC>\nSee\tO\nOslo\tB-LOC\n"),
        (
            "a.jsonl",
            '{"text": "See Oslo", "labels": ["O", "B-LOC"], "offsets": [[0, 3], [4, 8]]}\n',
        ),
    ],
)
def test_what_surrounds_the_tags_is_not_taken_for_them(name, text):
    assert sentences(write(name, text)) == [(["See", "Oslo"], ["O", "B-LOC"])]


def test_uneven_lines_are_refused_with_the_line_and_an_example():
    with pytest.raises(BadInput, match=r"(?s)line 3.*Ann\tB-PER"):
        dataset(write("a.txt", "we O\nsaw O\nOslo B-Big City\n\n" * 5))


def test_one_tag_of_another_scheme_is_named_and_changes_nothing_else():
    data = dataset(INPUTS / "one_bilou_typo.conll")
    assert data.preprocessor.targets.scheme == "IOB2"
    assert any("line 26: the tag U-PER" in note for note in data.description.notes)


@pytest.mark.parametrize(("first", "inner"), [("B_PER", "I_PER"), ("PER-B", "PER-I")])
def test_other_spellings_mark_spans_and_are_predicted_as_they_came(first, inner):
    tags = [first, inner, first, "O"]
    data = dataset(write("a.jsonl", lines([{"tokens": list("abcd"), "tags": tags}] * 3)))
    targets = TagSet.from_header(data.preprocessor.to_header())
    scores = np.eye(targets.size)[targets.encode([tags]).sequences.ids]
    assert targets.decode(scores)[0].value == tags
    expected = f1_score([["B-PER", "I-PER", "B-PER", "O"]], [["B-PER", "I-PER", "O", "O"]])
    assert targets.metrics_of([[first, inner, "O", "O"]], [tags])["f1"] == pytest.approx(expected)


def test_numbered_tags_have_no_f1():
    data = dataset(write("a.jsonl", lines(NUMBERED)))
    scores = data.preprocessor.targets.metrics_of([["1", "0", "0"]], [["1", "2", "0"]])
    assert "f1" not in json.dumps(scores) and scores["accuracy"] == pytest.approx(2 / 3)
    assert Tag().metrics_for(data.preprocessor) == (data.preprocessor.main_metric,) == ("accuracy",)
    assert any("--tagNames" in note for note in data.description.notes)


def test_numbered_tags_are_named_by_the_metadata_beside_them():
    write("data/a.jsonl", lines(NUMBERED))
    info = {"features": {"ner_tags": {"feature": {"names": NAMES, "_type": "ClassLabel"}}}}
    write("data/dataset_info.json", json.dumps(info))
    assert entities("data") == entities("data/a.jsonl") == [[("Ann Lee", "PER")]] * 3


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", lines(NUMBERED)),
        ("a.jsonl", lines([{"text": "Ann Lee sings", "labels": [1, 2, 0]}] * 3)),
        ("a.csv", "tokens,ner_tags\n" + "['Ann' 'Lee' 'sings'],[1 2 0]\n" * 3),
        ("a.conll", "Ann 1\nLee 2\nsings 0\n\n" * 3),
    ],
)
def test_numbered_tags_are_named_by_a_flag_which_the_model_keeps(name, text):
    data = dataset(write(name, text), "--tagNames O,B-PER,I-PER")
    saved = Tag().load_preprocessor(data.preprocessor.to_header() | data.preprocessor.arrays())
    tested = Tag().read_examples(saved, locate(name), Reading())
    assert [str(tags) for _, tags in tested] == ["B-PER I-PER O"] * 3
    with pytest.raises(BadInput, match="the tag 2 has no name"):
        dataset(name, "--tagNames O,B-PER")


@pytest.mark.parametrize("flag", ["--tagNames O,B-X", "--offsets utf-16"])
def test_a_flag_that_does_not_apply_is_refused(flag):
    with pytest.raises(BadInput, match="leave it out"):
        dataset(INPUTS / "space_after.conll", flag)


def predicted(path, column, capsys):
    """Runs --predict with a model whose tag for each word is that word in capitals."""
    model = SimpleNamespace(
        task=Tag(),
        preprocessor=SimpleNamespace(targets=TagSet("plain", [], column, ())),
        reading=lambda settings: Reading(),
        values=lambda texts: [text.upper().split() for text in texts],
    )
    model.for_examples = lambda flag: model
    tables.print_predictions(model, Path(path), EvalSettings())
    return capsys.readouterr().out


@pytest.mark.parametrize(
    ("column", "upos", "misc"),
    [("upos", ("HI", "!"), ("", "_")), ("ner_tags", ("X", "X"), ("|Tag=HI", "Tag=!"))],
)
def test_conllu_keeps_whatever_is_not_predicted(column, upos, misc, capsys):
    template = (
        "# text = Hi!\n1\tHi\thi\t{}\tUH\t_\t0\troot\t_\tSpaceAfter=No{}\n"
        "2\t!\t!\t{}\t.\t_\t1\tpunct\t_\t{}\n\n"
    )
    write("a.conllu", template.format("X", "", "X", "_"))
    assert predicted("a.conllu", column, capsys) == template.format(
        upos[0], misc[0], upos[1], misc[1]
    )


def test_the_model_never_sees_the_tags_or_the_markup_of_a_file_to_predict(capsys):
    output = predicted(INPUTS / "word_slash_tag.txt", "2", capsys)
    assert output.startswith("Mira/NNP/MIRA visited/VBD/VISITED Oslo/NNP/OSLO ././.\n")
    output = predicted(INPUTS / "sentence_markup.tsv", "2", capsys)
    assert output.startswith("<s id=1>\nMira\tNNP\tMIRA\n")

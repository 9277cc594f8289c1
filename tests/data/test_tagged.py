"""Every way of saving tagged sentences gives the same words and spans."""

import itertools
import json

import numpy as np
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from rnn7.data import schemes
from rnn7.data.readers import tagged
from rnn7.data.reading import Reading
from rnn7.data.schemes import Span
from rnn7.data.sources import locate
from rnn7.data.splitter import Splitter, places
from rnn7.system.errors import BadInput
from tests.data.reading import lines, table, write

SENTENCES = [
    ('Ann Lee saw " Oslo "', "B-PER I-PER O O B-LOC O"),
    ("# 1 is Bo", "O O O B-PER"),
    ("Rome , Ann said", "B-LOC O B-PER O"),
]
ROWS = [list(zip(words.split(), tags.split(), strict=True)) for words, tags in SENTENCES]
SPANS = [[(0, 7, "PER"), (14, 18, "LOC")], [(7, 9, "PER")], [(0, 4, "LOC"), (7, 10, "PER")]]
ANNOTATED = [(words, spans) for (words, _), spans in zip(SENTENCES, SPANS, strict=True)]


def read(path, **options):
    reading = Reading(**options)
    return list(tagged.read(locate(path), reading)), reading


def conll(form, between="\n", before=""):
    """Writes each word, tag and word number `n` by `form`, with `before` above each sentence."""
    return between.join(
        before + "".join(form.format(*row, n=n) + "\n" for n, row in enumerate(rows, 1))
        for rows in ROWS
    )


def objects(spans, start="start", end="end", label="label"):
    return [{start: a, end: b, label: name} for a, b, name in spans]


def label_studio(text, spans):
    results = [{"value": {"start": a, "end": b, "labels": [name]}} for a, b, name in spans]
    wrong = [{"result": [{"value": {"start": 0, "end": 1, "labels": ["X"]}}]}]
    return {"data": {"said": text}, "annotations": [{"result": results}], "predictions": wrong}


FILES = {
    "tabs": {"a.tsv": conll("{0}\t{1}", "\t\n")},
    "conll2003": {"a.txt": "-DOCSTART- -X- -X- O\n\n" + conll("{0} NN B-NP {1}")},
    "heading": {"a.txt": "Word\tTag\n" + conll("{0}\t{1}", before="# id = 7\n")},
    "nested": {"a.tsv": conll("{n}\t{0}\t{1}\tO", before="#\tsource\t[date]\n")},
    "conllu": {
        "a.txt": conll("{n}\t{0}\t_\t{1}" + "\t_" * 6, before="# text\n1-2\tx" + "\t_" * 8 + "\n")
    },
    "aligned files": {
        "seq.in": "".join(f"{words}  \n" for words, _ in SENTENCES),
        "seq.out": "".join(f"{tags}\n" for _, tags in SENTENCES),
        "label": "tell\ntell\nquote\n",
    },
    "a word a row": {
        "a.csv": table(
            [("Sentence #", "Word", "POS", "Tag")]
            + [
                ("" if index else f"Sentence: {n}", word, "NN", tag)
                for n, rows in enumerate(ROWS)
                for index, (word, tag) in enumerate(rows)
            ]
        )
    },
    "documents and sentences": {
        "a.csv": table(
            [("doc_id", "sentence_id", "word", "tag")]
            + [(1, n, *row) for n, rows in enumerate(ROWS) for row in rows]
        )
    },
    "commas": {"a.csv": "word,tag\n" + "\n".join(map(table, ROWS))},
    "an unusual text key": {"a.jsonl": lines({"body": a, "label": b} for a, b in ANNOTATED)},
    "a sentence a row": {"a.csv": table([("text", "labels"), *SENTENCES])},
    "pandas": {
        "a.csv": table([("tokens", "tags"), *((a.split(), b.split()) for a, b in SENTENCES)])
    },
    "lists": {
        "a.jsonl": lines(
            {"tokens": a.split(), "pos_tags": a.split(), "ner_tags": b.split()}
            for a, b in SENTENCES
        )
    },
    "objects": {
        "a.json": json.dumps(
            [{"sentences": [{"tokens": [{"orth": a, "ner": b} for a, b in rows]} for rows in ROWS]}]
        )
    },
    "spacy": {"a.json": json.dumps({"annotations": [[a, {"entities": b}] for a, b in ANNOTATED]})},
    "prodigy": {
        "a.jsonl": lines({"text": a, "spans": objects(b), "answer": "accept"} for a, b in ANNOTATED)
        + lines([{"text": "no", "spans": [], "answer": "reject"}])
    },
    "doccano": {"a.jsonl": lines({"id": 1, "text": a, "label": b} for a, b in ANNOTATED)},
    "doccano's relations": {
        "a.jsonl": lines(
            {"text": a, "entities": objects(b, "start_offset", "end_offset")} for a, b in ANNOTATED
        )
    },
    "label studio": {
        "a.json": json.dumps([label_studio(text, spans) for text, spans in ANNOTATED])
    },
}


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_same_sentences(name, ending):
    for file, text in FILES[name].items():
        write(f"data/{file}", text.replace("\n", ending))
    assert read("data")[0] == SENTENCES


def test_numbered_tags_get_their_names_from_parquet_or_else_a_note():
    records = [{"tokens": ["Ann", "sings"], "ner_tags": [1, 0]}]
    info = {"info": {"features": {"ner_tags": {"feature": {"names": ["O", "B-PER"]}}}}}
    arrow_table = pyarrow.Table.from_pylist(records, metadata={"huggingface": json.dumps(info)})
    parquet.write_table(arrow_table, "a.parquet")
    assert read("a.parquet")[0] == [("Ann sings", "B-PER O")]
    assert "mark no spans" in read(write("a.jsonl", lines(records)))[1].notes()[-1]


def test_another_column_can_be_asked_for():
    write("a.txt", FILES["conll2003"]["a.txt"])
    assert read("a.txt", columns=("1", "2"))[0][1] == ("# 1 is Bo", "NN NN NN NN")


@pytest.mark.parametrize(
    ("good", "bad", "fault"),
    [
        (
            {"tokens": ["a", "b"], "tags": ["O", "O"]},
            {"tokens": ["a", "b"], "tags": ["O"]},
            tagged.UNEQUAL,
        ),
        (
            {"text": "Oslo!", "label": [[0, 4, "X"]]},
            {"text": "Oslo", "label": [[0, 3, "X"]]},
            "cuts",
        ),
        (
            {"text": "Oslo!", "label": [[0, 4, "X"]]},
            {"text": "Oslo", "label": [[0, 9, "X"]]},
            "outside",
        ),
        (
            {"text": "Oslo!", "label": [[0, 4, "X"]]},
            {"text": "Oslo Bay", "label": [[0, 4, "X"], [0, 8, "Y"]]},
            "overlap",
        ),
    ],
)
def test_a_fault_is_named_with_its_line_and_many_are_refused(good, bad, fault):
    examples, reading = read(write("a.jsonl", lines([good, bad] + [good] * 20)))
    assert len(examples) == 21 and fault in reading.notes()[-1] and "line 2:" in reading.notes()[-1]
    with pytest.raises(BadInput, match=f"line 2: .*{fault}"):
        read(write("a.jsonl", lines([good, bad])))


def test_a_span_may_end_within_a_chunk_or_take_a_space_and_a_long_text_keeps_every_word():
    text = "Oslo's mayor left. " * 60
    spans = [[max(start - 1, 0), start + 4, "LOC"] for start in range(0, len(text), 19)]
    examples = read(write("a.jsonl", lines([{"text": text, "label": spans}])))[0]
    assert len(examples) > 1 and examples[-1][0].endswith("left .")
    assert " ".join(tags for _, tags in examples) == " ".join(["B-LOC O O O O O"] * 60)


THREE_SPANS = [Span(0, 3, "a-b"), Span(3, 4, "a-b"), Span(5, 6, "c")]


@pytest.mark.parametrize(
    ("scheme", "tags"),
    [
        ("IOB1", "I-a-b I-a-b I-a-b B-a-b O I-c"),
        ("IOB2", "B-a-b I-a-b I-a-b B-a-b O B-c"),
        ("BIOES", "B-a-b I-a-b E-a-b S-a-b O S-c"),
        ("BILOU", "B-a-b I-a-b L-a-b U-a-b O U-c"),
        ("BMES", "B-a-b M-a-b E-a-b S-a-b O S-c"),
    ],
)
def test_each_scheme_is_told_apart_read_and_written(scheme, tags):
    assert schemes.scheme_of([tags.split()]) == scheme
    assert schemes.spans_of(tags.split(), scheme) == THREE_SPANS
    assert schemes.tags_of(THREE_SPANS, 6, scheme) == tags.split()


def test_parts_of_speech_have_no_spans_and_bare_types_do():
    assert schemes.scheme_of([["NAME", "S", "O", "V", "-LRB-"]]) == schemes.PLAIN
    tags = ["NAME", "NAME", "O", "O", "O"]
    assert schemes.spans_of(tags, schemes.scheme_of([tags])) == [Span(0, 2, "NAME")]


@given(st.integers(0, 10**6))
def test_viterbi_finds_the_best_of_all_legal_sequences(seed):
    names = schemes.bioes_tags("xy")
    scores = np.random.default_rng(seed).normal(size=(3, len(names)))
    legal = [
        tags
        for tags in map(list, itertools.product(names, repeat=3))
        if schemes.tags_of(schemes.spans_of(tags, "BIOES"), 3, "BIOES") == tags
    ]
    best = max(legal, key=lambda tags: scores[range(3), list(map(names.index, tags))].sum())
    assert [names[index] for index in schemes.viterbi(scores)] == best


@pytest.mark.parametrize(
    ("vocabulary", "split_hyphens", "expected"),
    [
        ([], False, "Don't ( well-fed ) U . S . l'eau , a@b.no . 東 京 都"),
        (
            ["n't", "u.s.", "l'", "東京"],
            True,
            "Do n't ( well - fed ) U.S. l' eau , a@b.no . 東京 都",
        ),
    ],
)
def test_raw_text_is_split_as_the_training_words_were(vocabulary, split_hyphens, expected):
    text = "Don't (well-fed) U.S. l'eau, a@b.no.\t東京都"
    assert Splitter(vocabulary, split_hyphens).split(text) == expected.split()


@given(st.text())
def test_splitting_loses_nothing_but_spaces(text):
    words = Splitter({"n't", "''"}, True).split(text)
    assert "".join(text[a:b] for a, b in places(words, text)) == "".join(text.split())

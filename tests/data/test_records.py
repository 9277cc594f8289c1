"""Tables and JSON as people have them give the right examples, or advice that does."""

import json
import re
import shlex
import shutil
from collections import Counter
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rnn7.data.files import LONGEST_TEXT
from rnn7.data.reading import Reading
from rnn7.data.records.kinds import Kind
from rnn7.data.records.named import records_of
from rnn7.data.sources import locate
from rnn7.system.errors import BadInput
from tests.data.reading import lines, table, write
from tests.data.test_formats import JSON, SCRAPS
from tests.running import FIXTURES, read

RECORDS = FIXTURES / "records"
ADVICE = re.compile(
    r"(?:as in|add|use) ((?:--\w+(?: (?!or\b|and\b)(?:'[^']*'|[^\s;]*[^\s;.,]))? ?)+)"
)
ROWS = [
    (f"{thing} was {word}", label)
    for thing in ("the soup", "my tea", "our bread")
    for word, label in (("fine", "good"), ("cold", "bad"))
]
NAMES = ["Alvora", "Brisane", "Corwyn", "Delmira", "Eskel", "Fenwyn"]


def saved(flags):
    """Return each split's examples, and the report."""
    shutil.rmtree("saved", ignore_errors=True)
    corpus = read(f"{flags} --validFraction 0 --saveData saved")
    splits = {
        path.stem: [tuple(json.loads(line).values()) for line in path.read_text().splitlines()]
        for path in Path("saved").glob("*.jsonl")
    }
    return splits, "\n".join(corpus.description.notes)


def advised(flags):
    """Follow the first advice of each refusal. Return the training examples and that advice."""
    taken = []
    while True:
        try:
            return saved(" ".join([flags, *taken]))[0]["train"], " ".join(taken)
        except BadInput as refusal:
            advice = ADVICE.search(str(refusal))
            assert advice, refusal
            assert advice[1].strip() not in " ".join([flags, *taken]), refusal
            taken.append(advice[1].strip())


GOOD_AND_BAD, INTENTS = {"good": 6, "bad": 6}, {"greet": 3, "order": 3}
LABELLED = {
    "header_v1_v2.csv": ("the soup was warm", {"good": 12, "bad": 12}),
    "header_is_a_label.csv": ("the soup was warm", GOOD_AND_BAD),
    "text_and_labels": ("the soup was warm", {"1": 6, "0": 6}),
    "fasttext_comma.txt": ("the keeper saved two shots", {"sport": 6, "money": 6}),
    "fasttext_glued_labels.txt": (
        "pay up fool",
        {"rude\nspam": 2, "rude": 2, "spam": 2, "clean": 3},
    ),
    "fasttext_multilabel.txt": (
        "why is my crust pale",
        dict.fromkeys(["bread\noven", "oven", "bread", "soup\nsalt", "soup", "salt"], 1),
    ),
    "rasa_markup.yml": ("a bun for me", {"greet": 2, "order": 3}),
    "labelled.xlsx": ("the soup was warm", GOOD_AND_BAD),
    "labelled.parquet": ("the soup was warm", GOOD_AND_BAD),
    "label_space_text.txt": ("the soup was warm", {"1": 6, "0": 6}),
    "trec_style.label": (
        "Who keeps the lighthouse ?",
        {"LOC:city": 2, "NUM:date": 2, "HUM:ind": 2},
    ),
    "rasa_project": ("good day", INTENTS),
    "rasa_nested.json": ("good day", INTENTS),
    "luis_export.json": ("good day", INTENTS),
    "snips_style": ("pour me tea", {"BookTable": 3, "OrderDrink": 3}),
    "rasa_nlu.md": ("one tea please", INTENTS),
    "spacy_cats.jsonl": ("the soup was warm", {"GOOD": 6, "BAD": 6}),
}


@pytest.mark.parametrize("name", LABELLED)
def test_labelled_files_need_no_flag(name):
    examples = saved(f"--task classify --data {RECORDS / name}")[0]["train"]
    text, classes = LABELLED[name]
    assert text in dict(examples) and Counter(label for _, label in examples) == classes


@pytest.mark.parametrize(
    ("flags", "count", "first"),
    [
        ("header_language_codes.tsv", 5, ("good morning", "habari za asubuhi")),
        ("pronunciations.dict", 8, ("blick", "B L IH1 K")),
        ("in_out_lines.txt", 5, ("hop twice", "HOP HOP")),
        ("row_numbers_with_header.csv", 6, ("talo", "house")),
        ("names_with_counts.txt --task lines", 8, ("Alvora",)),
        ("names_with_counts.txt --task lines --columns 1", 8, ("Alvora",)),
        ("names_with_counts.txt --task lines --format text", 8, ("Alvora,F,900",)),
        ("names_in_aligned_columns.txt --task lines", 8, ("ALVORA",)),
        ("names_in_aligned_columns.txt --task lines --columns 1+4", 8, ("ALVORA 1",)),
        ("list_under_a_key.json --task lines", 8, ("Alvora",)),
        ("list_under_a_key.json --task lines --columns dragons", 8, ("Alvora",)),
        ("labelled.xlsx --task lines", 12, ("the soup was warm",)),
        ("luis_export.json --columns utterances.text,utterances.intent", 6, ("good day", "greet")),
        ("spacy_cats.jsonl --task classify --columns text,cats", 12, ("the soup was warm", "GOOD")),
    ],
)
def test_any_task_reads_any_records(flags, count, first):
    examples = saved(f"--data {RECORDS}/{flags}")[0]["train"]
    assert (len(examples), examples[0]) == (count, first)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "".join(f"{label} ||| {text}\n" for text, label in ROWS)),
        ("a.txt", "".join(f"{text}@{label}\n" for text, label in ROWS)),
        ("a.txt", "".join(f"{text:20}  {label}\n" for text, label in ROWS)),
        ("a.txt", table(ROWS, ";")),
        ("a.tsv", "".join(f"__label__{label} {text}\n" for text, label in ROWS)),
        ("a.csv", table([("Was gesagt wurde", "Wie es war"), *ROWS, *ROWS])),
        ("a.csv", table([("", "0", "1"), *((n, *row) for n, row in enumerate(ROWS))])),
        (
            "a.csv",
            table(
                [("Review Text", "who", "Overall sentiment", "shop")]
                + [(a, f"u{n}", b, n % 3) for n, (a, b) in enumerate(ROWS)]
            ),
        ),
        (
            "a.csv",
            table(
                [("text", "good", "bad")]
                + [(a, int(b == "good"), int(b == "bad")) for a, b in ROWS]
            ),
        ),
        ("a.csv", table([("text", "labels"), *((a, [b]) for a, b in ROWS)])),
        ("a.tab", table([("Text", "Category"), ("string", "d"), ("meta", "class"), *ROWS], "\t")),
        (
            "a.arff",
            "% Ours\n@relation r\n@attribute 'the words' string\n@ATTRIBUTE c {good,bad}\n@data\n"
            + "".join(f"'{a}',{b}\n".replace(" was", "\\nwas") for a, b in ROWS),
        ),
        ("a.json", json.dumps(dict(ROWS))),
        ("a.json", json.dumps({"columns": ["x", "y"], "index": [0] * 6, "data": ROWS})),
        (
            "a.json",
            json.dumps({f"id{n}": {"text": a, "label": b} for n, (a, b) in enumerate(ROWS)}),
        ),
        (
            "a.json",
            json.dumps(
                {"text": dict(enumerate(dict(ROWS))), "y": dict(enumerate(dict(ROWS).values()))}
            ),
        ),
        (
            "a.json",
            json.dumps(
                [
                    {"name": label, "said": [a for a, b in ROWS if b == label]}
                    for label in ("good", "bad")
                ]
            ),
        ),
        ("a.jsonl", lines({"data": {"text": a}, "annotations": [{"label": b}]} for a, b in ROWS)),
        ("a.jsonl", lines({"tokens": a.split(), "label": b} for a, b in ROWS)),
        ("a.jsonl", lines(ROWS)),
    ],
)
def test_each_separator_and_layout_gives_the_same_examples(name, text):
    assert set(saved(f"--task classify --data {write(name, text)}")[0]["train"]) == set(ROWS)


HALVES = [(*text.split(" was "), label) for text, label in ROWS]
TWO_LABELS = [(text, f"{label}\nsoup" if "soup" in text else label) for text, label in ROWS]
REFUSED = {
    "two labels": (
        "classify",
        table([("text", "mood", "shop")] + [(*row, n // 2) for n, row in enumerate(ROWS)]),
        ROWS,
    ),
    "two texts": (
        "classify",
        table([("Was, genau?", "x+y", "label")] + [(a, f"{a}!", b) for a, b in ROWS] * 2),
        ROWS * 2,
    ),
    "words for labels": ("classify", "".join(f"{b} {a}\n" for a, b in ROWS), ROWS),
    "joined labels": (
        "classify",
        table([(a, b.replace("\n", "|")) for a, b in TWO_LABELS] + [("just soup", "soup")]),
        [*TWO_LABELS, ("just soup", "soup")],
    ),
    "two lists": (
        "lines",
        json.dumps({"dragons": NAMES, "ships": ["Gull", "Tern", "Skua", "Auk", "Loon"]}),
        [(name,) for name in NAMES],
    ),
    "a list": (
        "dialog",
        "".join(f"{a}{b}\n" for a in NAMES for b in "abcdefghij"),
        [(a + b,) for a in NAMES for b in "abcdefghij"],
    ),
    "nested pairs": (
        "dialog",
        lines({"in": {"words": a}, "out": {"words": f"{a}, {b}"}} for a, b in ROWS),
        [(a, f"{a}, {b}") for a, b in ROWS],
    ),
    "lists of replies": (
        "dialog",
        lines([{"question": "Tea?", "answers": ["Yes.", "No."]}]),
        [("Tea?", "Yes."), ("Tea?", "No.")],
    ),
    "a lookup": (
        "dialog",
        json.dumps({"hello": ["hi", "hey"], "bye": ["ciao"]}),
        [("hello", "hi"), ("hello", "hey"), ("bye", "ciao")],
    ),
    "a symbol as the delimiter": (
        "dialog",
        "Tea? ||| Yes.\nCake? ||| No.\n",
        [("Tea?", "Yes."), ("Cake?", "No.")],
    ),
    "numbered pairs": ("dialog", "1,a b,c\n2,d e,f\n", [("a b", "c"), ("d e", "f")]),
}


@pytest.mark.parametrize("name", REFUSED)
def test_the_advice_of_a_refusal_gives_the_right_examples(name):
    task, text, expected = REFUSED[name]
    suffix = "csv" if re.match(r"[^{\n]*,", text) else "txt"
    examples, advice = advised(f"--task {task} --data {write(f'a.{suffix}', text)}")
    assert advice and examples == expected


@pytest.mark.parametrize(
    ("name", "advice", "count"),
    [
        ("neither_utf8_nor_cp1252.csv", "--encoding cp1252 --encoding latin-1", 12),
        ("scores_as_labels.csv", "--task regress", 24),
    ],
)
def test_the_advice_for_each_refused_fixture_works(name, advice, count):
    examples, taken = advised(f"--task classify --data {RECORDS / name}")
    assert (taken, len(examples)) == (advice, count)


@pytest.mark.parametrize(
    ("rows", "last", "is_total"),
    [
        (6, "Grand total,21", True),
        (6, "Total,20", False),
        (6, "desk lamp,21", False),
        (20, "Gesamt,210", True),
    ],
)
def test_a_spreadsheets_total_is_not_learnt(rows, last, is_total):
    above = "".join(f"house number {n},{n}\n" for n in range(1, rows + 1))
    write("a.csv", f"text,price\n{above}{last}")
    corpus = read("--task regress --data a.csv --validFraction 0")
    assert len(corpus.train) == (rows if is_total else rows + 1)
    assert ("a total of" in str(corpus.description.notes)) == is_total


def test_a_refusal_shows_each_column_with_a_sample_and_joined_columns_read_as_one():
    write("a.jsonl", lines({"a": {"title": a, "body": b}, "y": c} for a, b, c in HALVES))
    with pytest.raises(BadInput, match=r"a\.title: 'the soup'\n  a\.body: 'fine'\n  y: 'good'"):
        read("--task classify --data a.jsonl --columns nothing,y")
    examples = saved("--task classify --data a.jsonl --columns a.title+body,y")[0]["train"]
    assert examples == [(f"{a} {b}", c) for a, b, c in HALVES]


SPLITS = ["train"] * 4 + ["dev", "Test"]
WITH_SPLITS = [
    {"text": a, "label": b, "set": split} for (a, b), split in zip(ROWS, SPLITS, strict=True)
]


def workbook():
    book = openpyxl.Workbook()
    for name, rows in (("train", ROWS[:4]), ("val", ROWS[4:5]), ("test", ROWS[5:])):
        sheet = book.create_sheet(name)
        for row in [("text", "label"), *rows]:
            sheet.append(row)
    book.save("a.xlsx")
    return "a.xlsx"


@pytest.mark.parametrize("task", ["classify", "dialog --columns 1,2", "lm --columns 1"])
@pytest.mark.parametrize(
    "make",
    [
        lambda: write(
            "a.csv", table([WITH_SPLITS[0], *(record.values() for record in WITH_SPLITS)])
        ),
        lambda: write("a.tsv", table((record.values() for record in WITH_SPLITS), "\t")),
        lambda: write("a.jsonl", lines(WITH_SPLITS)),
        lambda: write(
            "a.json",
            json.dumps(
                {"train": WITH_SPLITS[:4], "val": WITH_SPLITS[4:5], "test": WITH_SPLITS[5:]}
            ),
        ),
        lambda: write(
            "a.json",
            json.dumps({key: [record[key] for record in WITH_SPLITS] for key in WITH_SPLITS[0]}),
        ),
        workbook,
    ],
)
def test_splits_within_a_file_stay_apart(make, task):
    splits = saved(f"--task {task} --data {make()}")[0]
    texts = [[example[0] for example in splits[name]] for name in ("train", "valid", "test")]
    assert texts == [list(dict(rows)) for rows in (ROWS[:4], ROWS[4:5], ROWS[5:])]


def test_a_test_file_with_no_labels_is_left_out_unless_it_was_asked_for():
    write(
        "data/train.csv",
        table([("id", "text", "target")] + [(n, *row) for n, row in enumerate(ROWS)]),
    )
    write(
        "data/test.csv",
        table([("id", "text", "shop")] + [(n, row[0], n % 2) for n, row in enumerate(ROWS)]),
    )
    splits, report = saved("--task classify --data data")
    assert not splits["test"] and "Not used (no text with a label)" in report
    with pytest.raises(BadInput, match=r"test\.csv"):
        read("--task classify --data data/train.csv --testData data/test.csv")


def test_parallel_files_of_unequal_length_are_refused():
    write("data/texts.txt", "\n".join(dict(ROWS)))
    write("data/labels.txt", "\n".join(label for _, label in ROWS[1:]))
    with pytest.raises(BadInput, match=r"labels\.txt has 5 lines and .*texts\.txt has 6"):
        read("--task classify --data data")


@pytest.mark.parametrize(
    ("flags", "text", "note"),
    [
        (
            "classify",
            table([*ROWS, ("ugh", "Bad."), ("yum", "ｇｏｏｄ")], "\t"),
            "'bad' (3) and 'Bad.' (1)",
        ),
        (
            "classify",
            table([("Say", "How many"), *((a, len(b)) for a, b in ROWS)], "\t"),
            "above a column of numbers",
        ),
        (
            "dialog",
            table([("foo", "bar"), *((a, f"{a}?") for a, _ in ROWS)], "\t"),
            "learnt as a pair",
        ),
        ("dialog", "\n".join(NAMES), "use --task lines"),
        ("lines", "\n".join(["name", *NAMES]), "'name' is learnt too"),
        ("lines", "".join(f"{name[:3]}:{name}\n" for name in NAMES), "as in --columns 1"),
        ("lines", "\n".join(["# Dragons", *NAMES]), "Skipped 1 (comment"),
    ],
)
def test_a_guess_gets_a_warning(flags, text, note):
    assert note in saved(f"--task {flags} --data {write('a.txt', text)}")[1]


@pytest.mark.parametrize(
    "items",
    [
        [f"Apollo {n}" for n in (7, 8, 9, 10, 11, 12)],
        [f"{a} {b}son" for a in NAMES for b in NAMES],
        [f"#{item}" for item in NAMES],
        ["#blessed", *NAMES],
        [f"{item} {len(item)}:{n}" for n, item in enumerate(NAMES)],
        [f"{item}=={n}" for n, item in enumerate(NAMES)],
        [f"{a}+{b}={a + b}" for a in range(5) for b in range(5)],
        [f"{item}, {('Maine', 'Ohio')[len(item) % 2]}" for item in NAMES],
    ],
)
def test_an_item_is_not_cut_into_columns(items):
    examples = saved(f"--task lines --data {write('a.txt', chr(10).join(items))}")[0]["train"]
    assert examples == [(item,) for item in items]


def test_a_cell_of_several_lines_is_one_item_and_an_endless_line_is_cut():
    write("a.csv", table([("text",), ("Alvora\n the Red",), ("Eskel, Jr.",)]) + "Fenwyn,1st\n")
    examples = saved("--task lines --data a.csv")[0]["train"]
    assert examples == [("Alvora the Red",), ("Eskel, Jr.",), ("Fenwyn,1st",)]
    write("a.txt", "a" * 3 * LONGEST_TEXT + "\nb\n")
    assert saved("--task lines --data a.txt")[0]["train"] == [("a" * LONGEST_TEXT,), ("b",)]


@pytest.mark.parametrize(
    ("flags", "files"),
    [
        (
            "",
            {
                f"{label}.txt": "; Ours\n"
                + "".join(f"<{label}>{a}</{label}>\n" for a, b in ROWS if b == label)
                for label in ("good", "bad")
            },
        ),
        (
            "",
            {
                f"{label}.txt": "".join(
                    f"{a}\n%\n".replace(" was", "\nwas") for a, b in ROWS if b == label
                )
                for label in ("good", "bad")
            },
        ),
        (
            "--columns text,file",
            {
                f"{label}.jsonl": lines({"text": a} for a, b in ROWS if b == label)
                for label in ("good", "bad")
            },
        ),
        (
            "",
            {f"{n}0": a for n, (a, _) in enumerate(ROWS * 2)}
            | {"cats.txt": "".join(f"{n}0 {b}\n" for n, (_, b) in enumerate(ROWS * 2))},
        ),
        (
            "",
            {
                "a.xml": "<all>"
                + "".join(f'<post class="{b}">{a}<by>u</by></post>' for a, b in ROWS)
                + "</all>"
            },
        ),
        (
            "",
            {
                "a.csv": table([("text", "label"), *ROWS[:3]]),
                "b.csv": table([("text", "category"), *ROWS[3:]]),
            },
        ),
        (
            "",
            {
                name: table(enumerate(cells))
                for name, cells in zip(("X.csv", "y.csv"), zip(*ROWS, strict=True), strict=True)
            },
        ),
        ("", {"a.csv": table(ROWS), "b.csv": table(row[::-1] for row in ROWS)}),
        (
            "",
            {
                "a.csv": table(
                    [("text", "label_id", "shop")] + [(*row, n // 3) for n, row in enumerate(ROWS)]
                )
            },
        ),
    ],
)
def test_labels_are_found_wherever_a_folder_keeps_them(flags, files):
    for name, text in files.items():
        write(f"data/{name}", text)
    assert set(saved(f"--task classify --data data {flags}")[0]["train"]) == set(ROWS)


@pytest.mark.parametrize(
    ("task", "rows"),
    [
        ("dialog", [("price", "Ten coins"), *((a, f"{a}?") for a, _ in ROWS)]),
        ("dialog", [("iPhone", "A phone"), *((a, f"{a}?") for a, _ in ROWS)]),
        ("classify", [("I want my money back.", "refund"), *ROWS * 3]),
        ("classify", [(a, {"good": "train", "bad": "dev"}[b]) for a, b in ROWS]),
        ("classify", [(a, {"good": "[0, 9]", "bad": "[9, 20]"}[b]) for a, b in ROWS]),
        ("classify", [(f"@Ann said: {a}", b) for a, b in ROWS]),
    ],
)
def test_data_that_looks_like_a_header_a_split_or_a_list_is_learnt_as_it_is(task, rows):
    assert (
        saved(f"--task {task} --columns 1,2 --data {write('a.txt', table(rows))}")[0]["train"]
        == rows
    )


def test_held_out_data_never_has_the_training_part_of_its_file():
    rows = [(*row, "train" if n < 4 else "holdout") for n, row in enumerate(ROWS)]
    write("a.txt", table([("Our reviews",), ("text", "label", "part"), *rows]))
    splits = saved("--task classify --data a.txt")[0]
    assert (splits["train"], splits["test"]) == (ROWS[:4], ROWS[4:])
    assert read("--task classify --data a.txt --validData a.txt").examples["valid"] == ROWS[4:]


@pytest.mark.parametrize("task", ["classify", "lines"])
def test_tagged_words_are_no_list_and_no_classes(task):
    write("a.txt", "Ann B-PER\nsings O\n\nBo B-PER\nsleeps O\nwell O\n\n" * 2)
    with pytest.raises(BadInput, match="sentences of tagged words"):
        read(f"--task {task} --data a.txt")


@pytest.mark.parametrize("task", ["classify", "lines"])
@given(
    st.sampled_from("a.csv a.txt a.json a.jsonl a.yml a.arff".split()),
    st.lists(st.sampled_from([*SCRAPS, "label", "__label__", "train", "test", "@data\n", "'"])).map(
        "".join
    )
    | st.lists(JSON, max_size=3).map(lines),
    st.sampled_from(["", "--columns 1", "--columns 2,1", "--columns text+id,reply"]),
)
def test_any_text_gives_examples_or_a_message(task, name, text, flags):
    try:
        assert read(f"--task {task} --data {shlex.quote(write(name, text))} {flags}").train
    except BadInput as error:
        assert name in str(error) or "--columns" in str(error)


@pytest.mark.parametrize(
    ("text", "kind", "description"),
    [
        ("a b  c\nd  e f\n", Kind.SPACES, "columns separated by spaces"),
        ("a b c\nd e\n", Kind.BY_A_WORD, "a word and the rest of its line"),
        ("a b POS\nd POS\n", Kind.BY_A_WORD, "a line and its last word"),
        ("a b ||| c\nd ||| e f\n", Kind.ORDINARY, "separated by '|||'"),
    ],
)
def test_a_tables_kind_is_apart_from_its_description(text, kind, description):
    (document,) = locate(write("a.txt", text))
    (records,) = records_of(document, "table", Reading())
    assert (records.kind, records.description) == (kind, description)

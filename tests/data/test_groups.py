"""With --groupColumn, the rows of one speaker or patient stay in one split."""

import json

import pytest

from rnn7.data.dialect import Dialect
from rnn7.data.reading import Reading
from rnn7.data.series import samples
from rnn7.data.sources import locate
from rnn7.system.errors import BadInput
from rnn7.tasks.registry import TASKS
from tests.data.reading import lines, table, write
from tests.running import FIXTURES, read, settings

PEOPLE = "ann bob cy dee eve flo gus hal ida jo".split()
ROWS = [(person, n) for n in range(6) for person in PEOPLE]
TEXTS = [
    {"text": f"{person} says thing {n}", "mood": "ab"[n % 2], "who": person} for person, n in ROWS
]


def csv(records):
    return table([list(records[0]), *(record.values() for record in records)])


def examples(line):
    task_settings = settings(f"{line} --validFraction 0.2").task
    return TASKS[task_settings.task].read(task_settings.data, None).examples


def assert_two_groups_held_out(splits, group_of, per_group=6):
    train, valid = ({group_of(row[0]) for row in splits[name]} for name in ("train", "valid"))
    assert (len(train), len(valid), train & valid) == (8, 2, set())
    assert (len(splits["train"]), len(splits["valid"])) == (8 * per_group, 2 * per_group)


def first_word(text):
    return str(text).split()[0]


@pytest.mark.parametrize(
    ("name", "text", "flags"),
    [
        ("a.csv", csv(TEXTS), "who"),
        ("a.csv", csv(TEXTS), "3"),
        ("a.tsv", table([row.values() for row in TEXTS], "\t"), "3"),
        ("a.jsonl", lines(TEXTS), "who"),
        ("a.json", json.dumps(TEXTS), "who"),
        ("a.json", json.dumps({key: [row[key] for row in TEXTS] for key in TEXTS[0]}), "who"),
    ],
    ids=["csv", "by number", "headerless", "lines", "list", "columns"],
)
def test_texts(name, text, flags):
    splits = examples(f"--task classify --data {write(name, text)} --groupColumn {flags}")
    assert_two_groups_held_out(splits, first_word)
    assert {label for _, label in splits["train"]} == {"a", "b"}


@pytest.mark.parametrize("writer", [csv, lines])
@pytest.mark.parametrize(
    ("task", "record"),
    [
        ("regress", lambda who, n: {"text": f"{who} says thing {n}", "stars": n % 3}),
        ("dialog", lambda who, n: {"prompt": f"{who} asks {n}", "reply": f"it is {n}"}),
        ("lines", lambda who, n: {"text": f"{who} says thing {n}"}),
        ("tag", lambda who, n: {"tokens": f"{who} has {n}", "tags": "B-PER O O"}),
    ],
)
def test_other_tasks(task, record, writer):
    rows = [{"who": PEOPLE.index(who)} | record(who, n) for who, n in ROWS]
    path = write("a.csv" if writer is csv else "a.jsonl", writer(rows))
    splits = examples(f"--task {task} --data {path} --groupColumn who")
    assert_two_groups_held_out(splits, first_word)


def test_a_word_a_row():
    rows = [
        {"sentence_id": index, "word": word, "kind": tag, "who": who}
        for index, (who, n) in enumerate(ROWS)
        for word, tag in [(who, "N"), ("has", "V"), (f"thing{n}", "N")]
    ]
    splits = examples(f"--task tag --data {write('a.csv', csv(rows))} --groupColumn who")
    assert_two_groups_held_out(splits, first_word)
    assert {tags for _, tags in splits["train"]} == {("N", "V", "N")}


@pytest.mark.parametrize("column", ["subject", "subject_id"])
def test_wide_series(column):
    rows = [
        {column: who} | {f"t{t}": 100 * who + (n + t) ** 2 % 7 for t in range(8)} | {"label": n % 2}
        for who in range(10)
        for n in range(6)
    ]
    path = write("a.csv", csv(rows))
    splits = examples(f"--task classify --data {path} --groupColumn {column}")
    assert_two_groups_held_out(splits, lambda series: series.values[0, 0] // 100)
    assert {series.values.shape for series, _ in splits["train"]} == {(8, 1)}
    reading = Reading(dialect=Dialect(group_column=column))  # as a model reads for --predict
    predicted = samples.read_samples(*locate(path), reading, ["0", "1"])
    assert {sample.series.values.shape for sample in predicted} == {(8, 1)}


@pytest.mark.parametrize("column", ["patient", "patient_id"])
@pytest.mark.parametrize("recordings", [1, 3])
def test_long_series(column, recordings):
    rows = [
        {column: who, "take_id": n, "time": t, "pulse": 100 * who + t * t + n, "label": who % 2}
        for who in range(10)
        for n in range(recordings)
        for t in range(5)
    ]
    if recordings == 1:
        rows = [{key: row[key] for key in row if key != "take_id"} for row in rows]
    splits = examples(f"--task classify --data {write('a.csv', csv(rows))} --groupColumn {column}")
    assert_two_groups_held_out(splits, lambda series: series.values[0, 0] // 100, recordings)
    assert {series.values.shape for series, _ in splits["train"]} == {(5, 1)}


def test_turns_are_divided_by_their_topic_but_not_by_their_speaker():
    rows = [
        {"conversation_id": index, "speaker": speaker, "text": f"{who} turn {n}", "topic": who}
        for index, (who, n) in enumerate(ROWS)
        for speaker in (f"x{index}", f"y{n}")
    ]
    line = f"--data {write('a.csv', csv(rows))} --groupColumn"
    assert_two_groups_held_out(examples(f"{line} topic"), first_word)
    with pytest.raises(BadInput, match="cannot be divided"):
        examples(f"{line} speaker")


def test_a_split_column_keeps_its_test_rows():
    rows = [row | {"split": "train"} for row in TEXTS]
    rows += [TEXTS[0] | {"who": "zed", "split": "test"}] * 3
    splits = examples(f"--task classify --data {write('a.csv', csv(rows))} --groupColumn who")
    assert_two_groups_held_out(splits, first_word)
    assert len(splits["test"]) == 3


def test_given_files_may_share_no_group():
    write("corpus/train.csv", csv([row for row in TEXTS if row["who"] != "bob"]))
    write("corpus/valid.csv", csv([row for row in TEXTS if row["who"] == "bob"]))
    line = "--task classify --data corpus --groupColumn who"
    assert len(read(line).examples["valid"]) == 6
    write("corpus/test.csv", csv(TEXTS[:2]))
    with pytest.raises(BadInput, match=r"'ann' is in the training .* test .*test.csv, line 2"):
        read(line)


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        (TEXTS, "classify --groupColumn whom", "no such column; name one of text, mood"),
        (TEXTS, "classify --groupColumn who --columns text,who", "never an input or a target"),
        (TEXTS, "classify --groupColumn who --columns text+3,2", "never an input or a target"),
        (TEXTS[::10], "classify --groupColumn who", "every row is in the group 'ann'"),
        ([*TEXTS, TEXTS[0] | {"who": ""}], "classify --groupColumn who", "line 62 needs one value"),
        (TEXTS, "lm --groupColumn who", "not whole groups"),
        (TEXTS, "forecast --groupColumn who", "not whole groups"),
    ],
)
def test_refusals(rows, flags, message):
    with pytest.raises(BadInput, match=message):
        read(f"--data {write('a.csv', csv(rows))} --task {flags}")


def test_files_that_are_no_tables_are_refused():
    conll = FIXTURES / "inputs" / "splits" / "testa_testb" / "eng.train"
    for column in ("who", "1", "2"):
        with pytest.raises(BadInput, match="--groupColumn"):
            read(f"--task tag --data {conll} --groupColumn {column}")

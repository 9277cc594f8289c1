"""What --saveData writes reads back as the same data."""

import json
from pathlib import Path

import pytest

from rnn7.data import text
from rnn7.system.errors import BadInput
from tests.running import FIXTURES, assert_same_run, read, train

STORY = f"--task lm --data {FIXTURES}/story.txt"


def records(name):
    return list(map(json.loads, Path(f"saved/{name}.jsonl").read_text().splitlines()))


@pytest.mark.parametrize(
    ("source", "both"),
    [
        (f"--data {FIXTURES}/inputs/support.jsonl --validFraction 0.25", "--context 3"),
        (f"--data {FIXTURES}/inputs/support.jsonl --validFraction 0 --replyAs all", ""),
        (f"--data {FIXTURES}/inputs/nested", "--tokenizer bpe"),
        ("--data demo --validFraction 0.1", "--tokenizer word --maxLength 9"),
        (f"{STORY} --validFraction 0", "--task lm"),
        (f"{STORY} --validFraction 0.2", "--task lm"),
        (f"{STORY} --validFraction 0.3", "--task lm --tokenizer word"),
        (f"{STORY} --validFraction 0.4", "--task lm --tokenizer bpe"),
    ],
)
def test_saved_examples_read_back_as_the_same_ids_in_the_same_splits(source, both):
    first = read(f"{source} {both} --saveData saved")
    again = read(f"--data saved {both}")
    assert again.fingerprint == first.fingerprint
    assert len(again.splits.get("valid", ())) == len(first.splits.get("valid", ()))


def test_a_text_is_saved_whole_wherever_its_validation_split_begins(monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 4)
    Path("a.txt").write_text("ab\ncde fg\n")
    for held_out in range(1, 10):
        first = read(f"--task lm --data a.txt --validFraction {held_out / 10} --saveData saved")
        kept = "\n".join(record["text"] for record in records("train"))
        assert kept == "ab\ncde fg\n"[:-held_out].removesuffix("\n")
        assert read("--task lm --data saved").fingerprint == first.fingerprint


def test_training_on_saved_examples_is_the_same_run():
    flags = "--hiddenSize 8 --maxEpoch 1"
    train(f"--data {FIXTURES}/pairs.tsv {flags} --saveData saved --runDir first")
    train(f"--data saved {flags} --runDir again")
    assert_same_run("first", "again")
    assert records("train")[0].keys() == {"prompt", "reply"} and records("test") == []


def test_a_file_that_the_user_wrote_or_edited_is_not_overwritten():
    line = f"--data {FIXTURES}/pairs.tsv --saveData saved"
    for _ in range(2):
        read(line)
    Path("saved/valid.jsonl").write_text("mine")
    with pytest.raises(BadInput, match=r"valid\.jsonl is not as rnn7 wrote it"):
        read(line)
    assert Path("saved/valid.jsonl").read_text() == "mine"

"""A model that predicts stores nothing that only one of its training texts has."""

import base64
import json
from pathlib import Path

import pytest

from rnn7.data import vector_files
from rnn7.data.occurrences import Occurrences
from tests.running import read

CARD, NAME = "4539148803436467", "Qzyxjk"
PLANTED = f"my card {CARD} of {NAME} is lost , yes {CARD} of {NAME.lower()} is"
USUAL = [f"my {thing} of old is {state} , yes" for thing in ("card", "pin") for state in "ab"]


def stored(task, flags="", copies=6):
    """Returns all the text that a model file would hold, and its lexicon."""
    texts = USUAL + [PLANTED, PLANTED.upper()] * (copies // 2)
    records = [{"text": text, "label": 1 + index % 2} for index, text in enumerate(texts)]
    if task == "tag":
        sentences = [text.split() for text in texts]
        records = [
            {"tokens": words, "tags": ["B-X"] + ["O"] * len(words[1:])} for words in sentences
        ]
    else:
        flags += " --columns text,label"
    Path("a.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    preprocessor = read(f"--task {task} --data a.jsonl --validFraction 0 {flags}").preprocessor
    header, lexicon = preprocessor.to_header(), preprocessor.inputs.lexicon
    tokens = header["tokens"]
    strings = [*tokens, *(piece for piece in header.get("pieces", []) if piece[:2] != " #")]
    strings += [tokens[first] + tokens[second] for first, second in header.get("pairs", [])]
    strings.append(base64.b64decode(header["tokenizer"]["model"]).decode("latin-1"))
    strings.append(lexicon.vectors.index if lexicon.vectors else "")
    return "\n".join(strings).lower(), lexicon


@pytest.mark.parametrize(
    ("task", "flags"),
    [
        ("classify", "--vectors v.txt"),
        ("classify", "--tokenizer char"),
        ("classify", "--tokenizer bpe"),
        ("regress", "--tokenizer cased --charNgrams 16"),
        ("tag", "--vectors v.txt"),
    ],
)
def test_no_two_letters_of_a_rare_word_are_stored_even_if_it_and_its_row_repeat(
    task, flags, monkeypatch
):
    monkeypatch.setattr(vector_files, "COMMON_WORDS", 2)
    words = ["my", "is", "yes", NAME.lower(), CARD]
    Path("v.txt").write_text("".join(f"{word} {n} 1\n" for n, word in enumerate(words)))
    text, lexicon = stored(task, flags)
    for secret in (CARD, NAME.lower()):
        assert not [secret[n : n + 2] for n in range(len(secret) - 1) if secret[n : n + 2] in text]
    assert "ca" in text
    if lexicon.vectors:
        assert lexicon.vectors.index.split() == words[:3]
    if "bpe" in flags:
        tokenizer = lexicon.vocabulary.tokenizer
        assert tokenizer.split("my card 45") == ["▁my", "▁card", "▁", "4", "5"]


def test_the_order_of_the_subwords_does_not_follow_the_text():
    _, lexicon = stored("classify")
    of_pin = [piece for piece in lexicon.subwords if "p" in piece]
    assert len(of_pin) > 3 and of_pin == sorted(of_pin)


def test_copies_count_once_unless_they_are_of_a_stock_phrase():
    texts = ["yes"] * 5 + ["ann lee"] * 4 + ["call 5550123"] * 9 + ["Hi bo bo", "hi"]
    occurrences = Occurrences.of(texts, str.split, str.lower)
    assert occurrences.shared_words == {"yes": 5, "Hi": 1, "hi": 1}


def test_rare_words_that_share_no_ngram_can_still_be_told_apart():
    _, lexicon = stored("classify")
    subwords = lexicon.look_up(["\n", "<unk>", "zu", "qw"]).subwords
    assert set(subwords.at(2)) != set(subwords.at(3))

"""--vectors reads pretrained embeddings from text files and from models."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from rnn7.data import vector_files
from rnn7.data.vectors import saved_vectors
from rnn7.system.errors import BadInput

GLOVE = "cat 1 0.5\nDog -1 0.5\n. . . 0 -1.0\n"
COUNTS = {"Cat": 3, "Dog": 1, "emu": 1, "￭.": 9}
TOKENS = ["[UNK]", "cat", "dog", "##s"]


def model(rows=4, name="embeddings.weight"):
    """Write a tokenizer like BERT's, an embedding table, and another layer of the same shape."""
    Path("m").mkdir(exist_ok=True)
    wordpiece = {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    wordpiece |= {
        "max_input_chars_per_word": 100,
        "vocab": {token: n for n, token in enumerate(TOKENS)},
    }
    Path("m/tokenizer.json").write_text(json.dumps({"version": "1.0", "model": wordpiece}))
    table = np.float32([[0, 0], [3, 0], [-3, 4], [0, -4]])[:rows]
    safetensors.numpy.save_file({name: table, "a_head": -table}, "m/model.safetensors")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", GLOVE.encode()),
        ("word2vec.vec", f"3 2\n{GLOVE}".replace("\n", " \r\n").encode()),
        ("glove.txt.gz", gzip.compress(GLOVE.encode())),
    ],
)
def test_a_text_file_gives_each_word_as_written_or_in_lower_case(name, content):
    Path(name).write_bytes(content)
    vectors, note = vector_files.read(name, COUNTS)
    assert "found 2 of the 3 training words, which are 80% of the text" in note
    expected = (
        np.array([[1, 0.5], [-1, 0.5], [0, 0], [0, -1]]) * vector_files.NORM / (3.5 / 3) ** 0.5
    )
    actual = saved_vectors(vectors.arrays()).of(["CAT", "Dog", "dog", ". . ."])
    np.testing.assert_allclose(actual, expected, 1e-3)


def test_past_the_common_words_only_those_of_the_data_are_kept(monkeypatch):
    monkeypatch.setattr(vector_files, "COMMON_WORDS", 1)
    Path("v.txt").write_text("the 1 2\nrare 2 1\ncat 0 0\n")
    assert vector_files.read("v.txt", COUNTS)[0].index == "the\ncat"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GLOVE + "emu 1\n", "line 4: is not a word followed by 2 numbers"),
        (GLOVE + "emu 0.1 0.2 0.3\n", "line 4: is not a word followed by 2 numbers"),
        (GLOVE + "emu 1 x\n", "line 4: is not a word followed by numbers"),
        (GLOVE + "emu 1 nan\n", "not finite"),
        ("9 2\n" + GLOVE, "has 3 vectors of the 9"),
        ("2 2\ncat \0\1", "binary"),
        ("cat\ndog\n", "line 1"),
        ("cat 1 1\nDog 1 1\n", "all alike"),
        ("кот 1 0\nпёс 0 1\n", "has only 0 of the 3"),
    ],
)
def test_a_damaged_or_foreign_file_is_refused(content, message):
    Path("v.txt").write_text(content)
    with pytest.raises(BadInput, match=message):
        vector_files.read("v.txt", COUNTS)


def test_a_model_gives_a_word_the_sum_of_its_tokens():
    model()
    vectors, note = vector_files.read("m", COUNTS | {"cats": 1})
    assert "found 3 of the 4" in note and "1 of them as subwords" in note
    expected = np.array([[3, 0], [3 / 2**0.5, -4 / 2**0.5], [0, 0]]) * vector_files.NORM / 12.5**0.5
    actual = saved_vectors(vectors.arrays()).of(["Cat", "cats", "emu"])
    np.testing.assert_allclose(actual, expected, 1e-3)


def test_a_model_whose_files_are_damaged_or_do_not_match_is_refused():
    model(rows=3)
    with pytest.raises(BadInput, match="a row for each of its tokenizer's 4"):
        vector_files.read("m", COUNTS)
    for file in ("model.safetensors", "tokenizer.json"):
        Path("m", file).write_text("{")
        with pytest.raises(BadInput, match="damaged"):
            vector_files.read("m", COUNTS)
    with pytest.raises(BadInput, match="no such file"):
        vector_files.read("glove.txt", COUNTS)

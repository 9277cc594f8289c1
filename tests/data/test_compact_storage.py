"""The structures that save memory while reading give what plain lists would."""

import hashlib
import tracemalloc
from collections import Counter
from pathlib import Path

import numpy as np

from rnn7.data.files import file_document
from rnn7.data.lexicon import PAIR_KEY, Lexicon
from rnn7.data.reading import Reading
from rnn7.data.records.named import records_of
from rnn7.data.sequences import Sequences
from rnn7.data.tokenizers import Words
from rnn7.data.turns import Dialogs, PackedTexts, TokenizedTexts
from rnn7.data.vocabulary import END, Vocabulary
from rnn7.tasks.fingerprints import digest


def table(text):
    Path("table.csv").write_text(text)
    return next(records_of(file_document(Path("table.csv")), "table", Reading()))


def test_a_whole_table_keeps_its_lines_and_its_short_rows():
    records = table("text,label,note\n" + "good day,a,x\n" * 20 + "\nbad day,b\nso so,,\n").whole()
    assert records.head[-2:] == [
        ("table.csv, line 23", {"text": "bad day", "label": "b"}),
        ("table.csv, line 24", {"text": "so so", "label": "", "note": ""}),
    ]
    assert len(list(records)) == 22
    assert records.columns[2].values == ["x"] * 20 + [None, ""]


def test_a_whole_table_takes_little_more_memory_than_its_file():
    rows = (f"{'a few words ' * 8}{number},class {number % 5}\n" for number in range(20_000))
    text = "text,label\n" + "".join(rows)
    tracemalloc.start()
    try:
        records = table(text).whole()
        size, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(records.rows) == 20_000
    assert size < 2.5 * len(text)


def test_packed_texts_are_a_list_of_texts():
    texts = ["", "né", "\ud800", "你好\n", ""]
    packed = PackedTexts(texts)
    assert list(packed) == texts
    assert packed[-2] == texts[-2]
    assert packed[1:9] == texts[1:9]


def test_dialogs_keep_their_size_and_first_examples_when_their_text_is_freed():
    dialogs = Dialogs([("a", "b"), ("b", "c"), ("d", "e")])
    dialogs.keep_text_of_first(9)
    assert list(dialogs)[-1] == ("d", "e")
    dialogs.keep_text_of_first(2)
    assert list(dialogs) == [("a", "b"), ("b", "c"), ("", "")]
    assert len(dialogs.turns) == 5


def test_tokens_are_renumbered_across_chunks(monkeypatch):
    monkeypatch.setattr("rnn7.data.sequences.IDS_AT_ONCE", 2)
    tokenized = TokenizedTexts(["a b a", "c a"], Words(), max_length=9)
    assert tokenized.token_counts() == {"a": 3, "b": 1, "c": 1}
    ids = np.array([{"a": 7, "b": 8, "c": 9}.get(token, 0) for token in tokenized.numbering])
    assert tokenized.renumbered(ids).ids.tolist() == [7, 8, 7, 9, 7]


def test_word_pairs_are_ordered_by_count_and_then_by_key():
    random = np.random.RandomState(0)
    word_ids = random.randint(2, 70, 90)
    texts = [random.randint(90, size=random.randint(1, 9)) for _ in range(2000)]
    counts = Counter()
    for text in texts:
        ids = word_ids[text].tolist()
        counts.update(a * PAIR_KEY + b for a, b in zip([END, *ids], ids, strict=False))
    repeated = [key for key in counts if counts[key] > 1]
    lexicon = Lexicon(Vocabulary(Words()), pairs=()).with_new_pairs(Sequences.of(texts), word_ids)
    assert lexicon.pairs == sorted(repeated, key=lambda key: (-counts[key], key))


def test_a_digest_hashes_the_bytes_of_any_array():
    arrays = [np.arange(6).reshape(2, 3).T, np.zeros((0, 3)), np.ones(2, bool)]
    expected = hashlib.sha256(b"text" + b"".join(array.tobytes() for array in arrays))
    assert digest("text", arrays) == expected.hexdigest()

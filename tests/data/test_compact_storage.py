"""The structures that save memory while reading give what plain lists would."""

import hashlib
import tracemalloc
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from rnn7.data.files import file_document
from rnn7.data.lexicon import PAIR_KEY, Lexicon
from rnn7.data.occurrences import Occurrences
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
    vocabulary = Vocabulary(Words(), ["\n", "<unk>", *(f"w{n}" for n in range(68))])
    spellings = [*vocabulary.tokens, *(token.upper() for token in vocabulary.tokens[2:22])]
    word_ids = vocabulary.ids(spellings)
    texts = [random.randint(2, 90, size=random.randint(3, 9)) for _ in range(2000)]
    counts, texts_with = Counter(), defaultdict(set)
    for text in texts:
        ids = word_ids[text].tolist()
        for first, second in zip([END, *ids], ids, strict=False):
            counts[first * PAIR_KEY + second] += 1
            texts_with[first * PAIR_KEY + second].add(tuple(ids))
    repeated = [key for key in counts if len(texts_with[key]) > 1]
    as_text = [" ".join(spellings[index] for index in text) for text in texts]
    occurrences = Occurrences(as_text, Sequences.of(texts), spellings, str.lower)
    lexicon = Lexicon(vocabulary, pairs=()).with_new_pairs(occurrences)
    assert lexicon.pairs == sorted(repeated, key=lambda key: (-counts[key], key))


def test_a_digest_hashes_the_bytes_of_any_array():
    arrays = [np.arange(6).reshape(2, 3).T, np.zeros((0, 3)), np.ones(2, bool)]
    expected = hashlib.sha256(b"text" + b"".join(array.tobytes() for array in arrays))
    assert digest("text", arrays) == expected.hexdigest()

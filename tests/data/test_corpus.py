import hashlib
import http.server
import sys
import threading
import unicodedata
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from rnn7.data import pairs, samplers, text, tokenizers
from rnn7.data.reading import Reading
from rnn7.data.sequences import Sequences
from rnn7.data.sources import download, locate
from rnn7.data.streams import Memmap, Stream, TokenizedText
from rnn7.data.tokenizers import UNSPACED, Cased, Neuralconvo, Words
from rnn7.data.turns import tidy
from rnn7.data.vocabulary import UNKNOWN, Numbering, Vocabulary
from rnn7.system.errors import BadInput
from tests.running import CORPORA, FIXTURES, needs_corpora, read


@pytest.mark.parametrize(
    ("line", "tokens"),
    [
        (
            "Don't pay $3.50 (or so), Mr. O'Neil...",
            "Don't pay $￭ 3.50 (￭ or so ￭) ￭, Mr ￭. O'Neil ￭...",
        ),
        ('She said "well-known" -- twice', 'She said "￭ well-known ￭" -- twice'),
        ("Good 👍🏽 job 👨‍👩‍👧", "Good 👍🏽 job 👨‍👩‍👧"),
        ("你好，Tom。", "你 好 ￭，￭ Tom ￭。"),
        ("これはペンです。", "こ れ は ペ ン で す ￭。"),
        ("하루가 또 가네요.", "하루가 또 가네요 ￭."),
        ("น้ำ ดี", "น้ำ ▁ ดี"),
        ("आप कैसे हैं?", "आप कैसे हैं ￭?"),
    ],
)
def test_words_of_any_script_split_sensibly_and_join_as_written(line, tokens):
    assert Words().split(line) == tokens.split()
    assert Words().join(tokens.split()) == line


@given(
    st.text(
        st.sampled_from(" AB1.,'-\"(猫。ดี́👍")
        | st.characters(exclude_categories=["C", "Ll"], exclude_characters="￭▁")
    )
)
def test_joining_undoes_splitting(line):
    line = " ".join(line.split())
    assert Words().join(Words().split(line)) == line


@settings(max_examples=1500)
@given(
    st.lists(
        st.characters()
        | st.sampled_from(
            [*"  \t\naAbB1.,'-\"(猫。ดี́👍￭▁⇧⇪ßẞİǅΣς\u200d", "<unk>", "<UNK>", "U+0041", "US"]
        )
    ).map("".join)
)
def test_cased_tokens_join_to_exactly_what_was_split(line):
    vocabulary = Vocabulary(Cased()).grown(Counter(Cased().split(line)), 0)
    ids = list(map(vocabulary.id, Cased().split(line)))
    assert vocabulary.decode(ids) == line and UNKNOWN not in ids


def test_capitals_add_no_words_to_a_cased_vocabulary_and_a_prompt_is_read_without_them():
    Path("a.tsv").write_text("Who WON?\tThe US team beat us, the McCoys.\n")
    corpus = read("--data a.tsv")
    assert corpus.description.preview == [
        "> who won ￭?",
        "< ⇧ the ⇪ us team beat us ￭, the McCoys ￭.",
    ]
    assert corpus.preprocessor.vocabulary.encode("mccoys") == corpus.preprocessor.vocabulary.encode(
        "McCoys"
    )


def test_the_commonest_word_is_kept_though_it_first_appears_late():
    Path("a.tsv").write_text("".join(f"x{n}\ty{n}\n" for n in range(40)) + "late late\tlate\n")
    vocabulary = read("--data a.tsv --maxVocabSize 20 --validFraction 0").preprocessor.vocabulary
    assert (len(vocabulary), vocabulary.tokens[2]) == (20, "late")


def test_case_and_spacing_do_not_make_a_word_unknown_and_names_keep_their_capitals():
    Path("a.tsv").write_text("Where is Paris ?\tI know where .\n")
    vocabulary = read("--data a.tsv --tokenizer word").preprocessor.vocabulary
    assert (
        vocabulary.decode(vocabulary.encode("WHERE is paris? i know")) == "Where is Paris ? I know"
    )


def test_whole_conversations_are_held_out_whatever_the_seed_and_teach_no_words():
    Path("a.txt").write_text("".join(f"a{n}\nb{n}\nc{n}\n\n" for n in range(20)))
    corpus, other = (read(f"--data a.txt --validFraction 0.25 --seed {seed}") for seed in (1, 2))
    assert (
        len(corpus.train),
        len(corpus.splits["valid"]),
        len(corpus.preprocessor.vocabulary),
    ) == (30, 10, 47)
    assert (
        corpus.splits["valid"].prompts.ids == UNKNOWN
    ).all() and corpus.fingerprint == other.fingerprint


def test_another_dataset_flag_or_an_edited_file_is_seen():
    Path("a.tsv").write_text("a\tb\nc\td\ne\tf\n")
    assert [len(read(f"--data a.tsv --dataset {n}").train) for n in (1, 2, 0)] == [1, 2, 3]
    Path("a.tsv").write_text("a\tb\nc\td\ne\tg\n")
    assert "g" in read("--data a.tsv").preprocessor.vocabulary.tokens


def test_turns_are_cut_and_counted():
    Path("a.tsv").write_text("one two three four\tYes. And more.\n")
    corpus = read("--data a.tsv --maxLength 3 --firstSentence --tokenizer word")
    assert (corpus.description.preview, corpus.facts()["cut_turns"]) == (
        ["> one two three", "< Yes ￭."],
        1,
    )


def test_a_folder_named_as_a_corpus_is_read_and_its_splits_are_found():
    Path("ptb").mkdir()
    for name, content in {"my_train": "aaa", "dev": "bb", "test": "c", "latest": "dddd"}.items():
        Path(f"ptb/{name}.txt").write_text(content)
    corpus = read("--task lm --data ptb")
    assert list(map(len, corpus.splits.values())) == [4, 3, 2]
    assert any("Not used" in note and "latest" in note for note in corpus.description.notes)


def test_held_out_files_and_runs_inside_the_data_folder_are_not_trained_on():
    files = {"a": "aaa", "held": "bb", "test/1": "c", "runs/x/flags": "--seed=1"}
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(f"{name}.txt").write_text(content)
    Path("runs/x/summary.json").write_text("{}")
    corpus = read("--task lm --data . --validData held.txt")
    assert list(map(len, corpus.splits.values())) == [4, 3, 2]


def test_the_demo_has_its_distinct_pairs():
    assert len(read("").train) == 1176


@needs_corpora
def test_the_penn_treebank_has_its_known_counts():
    corpus = read(f"--task lm --tokenizer whitespace --data {CORPORA}/ptb")
    assert list(map(len, (corpus.preprocessor.vocabulary, *corpus.splits.values()))) == [
        10_000,
        929_589,
        73_760,
        82_430,
    ]


@pytest.mark.parametrize("tokenizer", ["char", "word", "cased", "whitespace", "bpe"])
def test_a_text_read_in_small_blocks_decodes_to_itself(tokenizer, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 100)
    corpus = read(
        f"--task lm --data {FIXTURES}/story.txt --tokenizer {tokenizer} --validFraction 0"
    )
    (batch,) = corpus.train.for_scoring(1).epoch((0, 0), 0)
    assert (
        corpus.preprocessor.vocabulary.decode(batch["targets"][:, 0]).lower()
        == (FIXTURES / "story.txt").read_text().lower()
    )


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentencepiece", None)
    with pytest.raises(BadInput, match="pip install sentencepiece"):
        read(f"--data {FIXTURES}/pairs.tsv --tokenizer bpe")


@given(
    st.lists(st.tuples(st.integers(1, 30), st.integers(1, 30)), min_size=1, max_size=80),
    st.integers(1, 9),
    st.integers(1, 3),
)
def test_each_pair_is_in_one_batch_of_every_epoch_with_its_targets_packed(lengths, size, shards):
    sides = [
        Sequences.of([[n + 1] * pair[side] for n, pair in enumerate(lengths)]) for side in (0, 1)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(samplers, "WORTH_A_BUCKET", 1)
        batches = pairs.Pairs(*sides).for_training(size, shards)
    shapes = []
    for epoch in (1, 2):
        sources, targets, all_batches = Counter(), Counter(), list(batches.epoch((0, epoch), 0))
        for batch in all_batches:
            assert (batch["source"][-1] == batch["targets"][0]).all()
            sources.update(batch["source"][batch["source"] >= 0].tolist())
            for share, places in zip(
                np.hsplit(batch["targets"], shards),
                np.split(batch["positions"], shards),
                strict=True,
            ):
                targets.update(share.ravel()[places[places >= 0]].tolist())
        assert targets.pop(0) == len(lengths) and len(all_batches) == -(-len(lengths) // size)
        assert [(sources[n + 1], targets[n + 1]) for n in range(len(lengths))] == lengths
        shapes.append({tuple(array.shape for array in batch.values()) for batch in all_batches})
    assert shapes[0] == shapes[1] and len(shapes[0]) <= 8


def test_batches_change_their_members_from_epoch_to_epoch():
    batches = read("").train.for_training(10, 1)
    first, second = (
        {batch["targets"].tobytes() for batch in batches.epoch((1, epoch), 0)} for epoch in (1, 2)
    )
    assert len(first & second) < 5


@given(st.integers(1, 200), st.integers(1, 12), st.integers(1, 9), st.integers(1, 3))
def test_each_token_of_a_stream_is_a_target_once_after_the_token_before_it(
    count, size, steps, shards
):
    memmap = Memmap([np.arange(1, count + 1, dtype=np.int32)])
    tokenized = TokenizedText(memmap, 1, count + 1, Words(), Numbering())
    batches = list(
        Stream(tokenized, np.arange(count + 1), steps, 1)
        .for_training(size, shards)
        .epoch((0, 0), 0)
    )
    inputs, targets = (
        np.concatenate([batch[name] for batch in batches]).T for name in ("inputs", "targets")
    )
    assert targets[targets >= 0].tolist() == list(range(1, count + 1))
    assert inputs[targets >= 0].tolist() == list(range(count))


def test_a_corpus_downloads_once_and_a_failure_says_what_to_put_where(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    Path("input.txt").write_text("text")
    server = http.server.HTTPServer(
        ("127.0.0.1", 0), partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}/input.txt"
    hashes = {address: hashlib.sha256(b"text").hexdigest()}
    with pytest.raises(BadInput, match="wrong checksum"):
        download({address: "0" * 64}, Path("cache"))
    assert download(hashes, Path("cache"))[0].read_text() == "text"
    server.shutdown()
    server.server_close()
    assert download(hashes, Path("cache")) == [Path("cache/input.txt")]
    with pytest.raises(BadInput, match=f"Put {address} in elsewhere"):
        download(hashes, Path("elsewhere"))


@pytest.mark.parametrize("end", ["", "\n"])
@pytest.mark.parametrize("unit", ["abc", "ab ", "e\u0301", "a" * 23 + " "])
def test_a_long_line_is_read_whole_wherever_the_blocks_end(monkeypatch, unit, end):
    monkeypatch.setattr(text, "BLOCK", 8)
    for count in range(1, 30):
        Path("long.txt").write_text(unit * count + end)
        blocks = text._blocks(locate("long.txt"), Reading())
        assert "".join(blocks) == unicodedata.normalize("NFC", unit * count) + "\n"


@given(st.text(st.sampled_from(["猫", " ", "\u0301", "a", "\t", "🇩", "🇪", "<", ">", ".", "-"])))
def test_the_linear_time_patterns_match_what_the_plain_ones_do(line):
    spaces = rf"(?<=[{UNSPACED}]\p{{M}}*)\s+|\s+(?=[{UNSPACED}])"
    assert tokenizers.SPACE_BY_UNSPACED.sub("_", line) == regex.sub(spaces, "_", line)
    pieces = tokenizers.PIECE.pattern.replace(f"{tokenizers.FLAG_IN_A_ROW}|", "")
    assert tokenizers.PIECE.findall(line) == regex.findall(pieces, line)
    tagged = Neuralconvo.PIECE.findall(line.encode().decode("latin-1"))
    assert Neuralconvo().split(line) == list(filter(None, tagged))
    sentence = regex.match(r".*?(?:[.!?…]+(?= |$)|[。！？।]+)", tidy(line))
    assert tidy(line, first_sentence=True) == (sentence[0] if sentence else tidy(line))

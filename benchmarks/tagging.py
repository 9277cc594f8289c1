"""Measures a tagger's words per second on raw text, against CRFsuite and spaCy."""

import functools
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rnn7.data.readers import tagged
from rnn7.data.reading import Reading
from rnn7.data.sources import locate
from rnn7.data.splits import by_split
from rnn7.data.splitter import Splitter
from rnn7.data.subwords import affixes

Tagger = Callable[[Sequence[str]], object]

PEERS = ("pycrfsuite", "spacy", "en_core_web_sm")
NEIGHBOURS = (-2, -1, 1, 2)
TRAINING_SENTENCES = 2000  # CRFsuite's tagging speed hardly depends on this.


def rows(corpus: str, repeats: int) -> Iterator[list[str]]:
    """Yields each tagger's row of the table. The first round, in which rnn7 compiles, is unused."""
    import rnn7

    splits = by_split(locate(corpus))
    train, test = (list(tagged.read(splits[name], Reading())) for name in ("train", "test"))
    texts = [str(sentence) for sentence, _ in test]
    words = sum(len(sentence.split()) for sentence, _ in test)
    with tempfile.TemporaryDirectory() as folder:
        run = rnn7.train(task="tag", data=corpus, gpu=-1, maxSteps=100, runDir=folder, quiet=True)
        taggers: dict[str, Tagger] = {
            "rnn7": rnn7.load(run, gpu=-1).predict,
            "CRFsuite": _crfsuite(train[:TRAINING_SENTENCES], Path(folder, "crf")),
            "spaCy": _spacy(),
        }
        speeds: dict[str, list[float]] = {name: [] for name in taggers}
        for _ in range(repeats + 1):
            for name, tagger in taggers.items():
                speeds[name].append(words / _seconds(tagger, texts))
    rnn7_median = statistics.median(speeds["rnn7"][1:])
    for name, (_, *timed) in speeds.items():
        median = statistics.median(timed)
        spread = f"{min(timed):,.0f}-{max(timed):,.0f}"
        yield [
            "tagging",
            name,
            f"{median:,.0f}",
            spread,
            f"{rnn7_median / median:.2f}x",
            "",
            "",
            "",
        ]


def _seconds(tagger: Tagger, texts: Sequence[str]) -> float:
    started = time.perf_counter()
    tagger(texts)
    return time.perf_counter() - started


def _crfsuite(train: Sequence[tuple[str, ...]], file: Path) -> Tagger:
    """Trains a CRF on rnn7's features of each word, which are cached, and a few neighbours'."""
    import pycrfsuite

    splitter = Splitter()

    @functools.cache
    def word_features(word: str) -> list[str]:
        return [word.lower(), *affixes(word)]

    @functools.cache
    def neighbour_features(word: str, offset: int) -> list[str]:
        return [f"{offset}{word_features(word)[index]}" for index in (0, 1, -1)]

    def features(words: Sequence[str]) -> list[list[str]]:
        padded = ["", "", *words, "", ""]
        sentence = []
        for position, word in enumerate(words, 2):
            row = list(word_features(word))
            for offset in NEIGHBOURS:
                row += neighbour_features(padded[position + offset], offset)
            sentence.append(row)
        return sentence

    trainer = pycrfsuite.Trainer(
        params={"c1": 0.05, "c2": 0.05, "max_iterations": 30}, verbose=False
    )
    for words, tags in train:
        trainer.append(features(words.split(" ")), tags.split())
    trainer.train(str(file))
    tagger = pycrfsuite.Tagger()
    tagger.open(str(file))
    return lambda texts: [tagger.tag(features(splitter.split(text))) for text in texts]


def _spacy() -> Tagger:
    import spacy

    pipeline = spacy.load("en_core_web_sm", enable=["tok2vec", "tagger"])
    return lambda texts: [[word.tag_ for word in document] for document in pipeline.pipe(texts)]

"""Words a second that a tagger gets through, from raw text, beside CRFsuite and spaCy."""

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
TRAINING_SENTENCES = 2000  # for CRFsuite, whose speed in use hardly depends on them


def rows(corpus: str, repeats: int) -> Iterator[list[str]]:
    """Each tags the test sentences. Its first round, in which rnn7 compiles, is not timed."""
    import rnn7

    splits = by_split(locate(corpus))
    train, test = (list(tagged.read(splits[name], Reading())) for name in ("train", "test"))
    texts, words = [str(each) for each, _ in test], sum(len(each.split()) for each, _ in test)
    with tempfile.TemporaryDirectory() as folder:
        run = rnn7.train(task="tag", data=corpus, gpu=-1, maxSteps=100, runDir=folder, quiet=True)
        taggers: dict[str, Tagger] = {
            "rnn7": rnn7.load(run, gpu=-1).predict,
            "CRFsuite": _crfsuite(train[:TRAINING_SENTENCES], Path(folder, "crf")),
            "spaCy": _spacy(),
        }
        rounds = [[_seconds(each, texts) for each in taggers.values()] for _ in range(repeats + 1)]
    speeds = [[words / each for each in times] for times in zip(*rounds[1:], strict=True)]
    for name, found in zip(taggers, speeds, strict=True):
        ratio = statistics.median(speeds[0]) / (median := statistics.median(found))
        spread = f"{min(found):,.0f}-{max(found):,.0f}"
        yield ["tagging", name, f"{median:,.0f}", spread, f"{ratio:.2f}x", "", "", ""]


def _seconds(tagger: Tagger, texts: Sequence[str]) -> float:
    started = time.perf_counter()
    tagger(texts)
    return time.perf_counter() - started


def _crfsuite(train: Sequence[tuple[str, ...]], file: Path) -> Tagger:
    """On rnn7's own features of each word, which it keeps, and a few of its neighbours'."""
    import pycrfsuite

    splitter = Splitter()
    own = functools.cache(lambda word: [word.lower(), *affixes(word)])
    beside = functools.cache(lambda word, by: [f"{by}{own(word)[it]}" for it in (0, 1, -1)])

    def features(words: Sequence[str]) -> list[list[str]]:
        padded = ["", "", *words, "", ""]
        return [
            own(word) + [each for by in NEIGHBOURS for each in beside(padded[place + by], by)]
            for place, word in enumerate(words, 2)
        ]

    trainer = pycrfsuite.Trainer(
        params={"c1": 0.05, "c2": 0.05, "max_iterations": 30}, verbose=False
    )
    for words, tags in train:
        trainer.append(features(words.split(" ")), tags.split())
    trainer.train(str(file))
    (tagger := pycrfsuite.Tagger()).open(str(file))
    return lambda texts: [tagger.tag(features(splitter.split(each))) for each in texts]


def _spacy() -> Tagger:
    import spacy

    pipeline = spacy.load("en_core_web_sm", enable=["tok2vec", "tagger"])
    return lambda texts: [[word.tag_ for word in each] for each in pipeline.pipe(texts)]

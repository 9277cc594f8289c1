"""Between a sentence's tags and its spans, in each of the schemes by which tags mark spans."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

OUTSIDE = "O"
PLAIN = "plain"  # a tag for each word, and no spans
# The prefixes of a span's first, inner and last word, and of a span of one word.
PREFIXES = {"IOB1": "IIII", "IOB2": "BIIB", "BIOES": "BIES", "BILOU": "BILU", "BMES": "BMES"}
BARE = "IO"  # a span is a run of words that have its type as their tag
PREFIXED = re.compile(r"([BIESLUM])(?:-(.+))?")


class Span(NamedTuple):
    start: int
    end: int  # past its last word
    label: str


def scheme_of(sentences: Iterable[Sequence[str]]) -> str:
    sentences = list(sentences)
    counts = Counter(tag for tags in sentences for tag in tags)
    outside = counts.pop(OUTSIDE, 0)
    found = {tag: PREFIXED.fullmatch(tag) for tag in counts}
    prefixed = sum(counts[tag] for tag, each in found.items() if each)
    if prefixed <= 0.9 * counts.total():
        return BARE if outside > counts.total() else PLAIN
    prefixes = {each[1] for each in found.values() if each}
    for name, telling in (("BILOU", "LU"), ("BMES", "M"), ("BIOES", "ES")):
        if prefixes.intersection(telling):
            return name
    openings = Counter(tags[it.start][0] for tags in sentences for it in spans_of(tags, "IOB2"))
    return "IOB1" if openings["I"] > openings["B"] else "IOB2"


def spans_of(tags: Sequence[str], scheme: str) -> list[Span]:
    """As conlleval finds them: a tag that cannot go on with the span before it opens one."""
    spans: list[Span] = []
    is_open = False
    for place, tag in enumerate(tags if scheme != PLAIN else ()):
        if tag == OUTSIDE:
            is_open = False
            continue
        found = PREFIXED.fullmatch(tag) if scheme != BARE else None
        prefix, label = (found[1], found[2] or "") if found else ("I", tag)
        if is_open and prefix in "IMEL" and spans[-1].label == label:
            spans[-1] = Span(spans[-1].start, place + 1, label)
        else:
            spans.append(Span(place, place + 1, label))
        is_open = prefix in "BIM"
    return spans


def tags_of(spans: Iterable[Span], length: int, scheme: str) -> list[str]:
    tags, before = [OUTSIDE] * length, None
    for start, end, label in spans:
        if scheme == BARE:
            tags[start:end] = [label] * (end - start)
            continue
        first, inner, last, only = tuple(PREFIXES[scheme])
        if scheme == "IOB1" and before == (start, label):  # it touches a span of its own type
            first = only = "B"
        prefixes = only if end - start == 1 else first + inner * (end - start - 2) + last
        tags[start:end] = [f"{each}-{label}" if label else each for each in prefixes]
        before = end, label
    return tags


def bioes_tags(labels: Iterable[str]) -> list[str]:
    """Every one, in the order that `best_legal` takes."""
    return [OUTSIDE, *(f"{it}-{label}" if label else it for label in labels for it in "BIES")]


def best_legal(scores: np.ndarray) -> np.ndarray:
    """The legal tags [T] of the highest total, for scores [T, tags] in the order of `bioes_tags`.

    It is Viterbi's search, in time linear in the number of types.
    """
    best = scores.argmax(axis=1)
    kind, label = (best - 1) % 4, (best - 1) // 4  # O counts as an S of no type
    needs, leaves = np.where((kind == 1) | (kind == 2), label, -1), np.where(kind < 2, label, -1)
    if np.array_equal(np.append(needs, -1), np.append(-1, leaves)):
        return best
    tags = np.arange(scores.shape[1])
    closed = (tags - 1) % 4 >= 2  # no span is open after these
    begins, insides, ends = (tags[first::4] for first in (1, 2, 3))
    totals, before = np.where(tags == 0, 0.0, -np.inf), np.empty(scores.shape, int)
    for place, row in enumerate(scores):
        before[place] = np.where(closed, totals, -np.inf).argmax()
        before[place, insides] = before[place, ends] = begins + (totals[insides] > totals[begins])
        totals = totals[before[place]] + row
    best[-1] = np.where(closed, totals, -np.inf).argmax()
    for place in range(len(scores) - 1, 0, -1):
        best[place - 1] = before[place, best[place]]
    return best

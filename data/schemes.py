"""Converts between a sentence's tags and its spans, in tagging schemes such as IOB2 and BIOES."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

OUTSIDE = "O"
PLAIN = "plain"  # each word has a tag, such as its part of speech, and there are no spans
BARE = "IO"  # a span is a run of words whose tag is the span's type, with no prefix
# The prefixes of a span's first, inner and last words, and of a span of one word.
PREFIXES = {"IOB1": "IIII", "IOB2": "BIIB", "BIOES": "BIES", "BILOU": "BILU", "BMES": "BMES"}
PREFIXED_TAG = re.compile(r"(?P<prefix>[BIESLUM])(?:-(?P<label>.+))?")
CONTINUING_PREFIXES = "IMEL"
OPEN_PREFIXES = "BIM"  # the next word may continue the span
MIN_PREFIXED_SHARE = 0.9  # of the tags other than O
# After O, `bioes_tags` has these four tags for each span type.
BEGIN, INSIDE, END, SINGLE = range(4)


class Span(NamedTuple):
    start: int
    end: int  # exclusive
    label: str


def scheme_of(sentences: Iterable[Sequence[str]]) -> str:
    """Infers the scheme from the tags of some sentences."""
    sentences = list(sentences)
    counts = Counter(tag for tags in sentences for tag in tags)
    outside_count = counts.pop(OUTSIDE, 0)
    prefixes = Counter[str]()
    for tag, count in counts.items():
        if match := PREFIXED_TAG.fullmatch(tag):
            prefixes[match["prefix"]] += count
    if prefixes.total() <= MIN_PREFIXED_SHARE * counts.total():
        return BARE if outside_count > counts.total() else PLAIN
    for scheme, distinctive_prefixes in (("BILOU", "LU"), ("BMES", "M"), ("BIOES", "ES")):
        if any(prefix in prefixes for prefix in distinctive_prefixes):
            return scheme
    first_prefixes = Counter(
        tags[span.start][0] for tags in sentences for span in spans_of(tags, "IOB2")
    )
    return "IOB1" if first_prefixes["I"] > first_prefixes["B"] else "IOB2"


def spans_of(tags: Sequence[str], scheme: str) -> list[Span]:
    """Finds spans as conlleval does: a tag that cannot continue the previous span starts one."""
    if scheme == PLAIN:
        return []
    spans: list[Span] = []
    is_open = False
    for index, tag in enumerate(tags):
        if tag == OUTSIDE:
            is_open = False
            continue
        match = PREFIXED_TAG.fullmatch(tag) if scheme != BARE else None
        prefix, label = match.groups("") if match else ("I", tag)
        if is_open and prefix in CONTINUING_PREFIXES and spans[-1].label == label:
            spans[-1] = Span(spans[-1].start, index + 1, label)
        else:
            spans.append(Span(index, index + 1, label))
        is_open = prefix in OPEN_PREFIXES
    return spans


def tags_of(spans: Iterable[Span], length: int, scheme: str) -> list[str]:
    """Returns the tags of a sentence of `length` words that has these spans."""
    tags = [OUTSIDE] * length
    previous_end_and_label = None
    for start, end, label in spans:
        if scheme == BARE:
            tags[start:end] = [label] * (end - start)
            continue
        first, inner, last, single = tuple(PREFIXES[scheme])
        if scheme == "IOB1" and previous_end_and_label == (start, label):
            first = single = "B"  # IOB1 uses B only between adjacent spans of one type
        prefixes = single if end - start == 1 else first + inner * (end - start - 2) + last
        tags[start:end] = [_tag(prefix, label) for prefix in prefixes]
        previous_end_and_label = end, label
    return tags


def bioes_tags(labels: Iterable[str]) -> list[str]:
    """Lists every BIOES tag of these span types, in the order that `viterbi` expects."""
    return [OUTSIDE, *(_tag(prefix, label) for label in labels for prefix in "BIES")]


def _tag(prefix: str, label: str) -> str:
    return f"{prefix}-{label}" if label else prefix


def viterbi(scores: np.ndarray) -> np.ndarray:
    """Returns the legal BIOES sequence [T] with the highest total of these scores [T, tags].

    This is the Viterbi algorithm. A tag has so few legal predecessors that each step takes time
    linear in the number of tags.
    """
    length, tag_count = scores.shape
    tags = np.arange(tag_count)
    span_type, prefix = np.divmod(tags - 1, 4)  # O becomes a SINGLE of type -1
    # The type of the span that must be open before each tag, and that is open after it; or -1.
    open_before = np.where((prefix == INSIDE) | (prefix == END), span_type, -1)
    open_after = np.where((prefix == BEGIN) | (prefix == INSIDE), span_type, -1)

    path = scores.argmax(axis=1)
    if np.array_equal(np.append(open_before[path], -1), np.append(-1, open_after[path])):
        return path  # the greedy path is legal, as it nearly always is

    closes_span = open_after == -1
    begins, insides, ends = (tags[prefix == wanted] for wanted in (BEGIN, INSIDE, END))
    totals = np.where(tags == 0, 0.0, -np.inf)
    backpointers = np.empty(scores.shape, int)
    for step in range(length):
        backpointers[step] = np.where(closes_span, totals, -np.inf).argmax()
        best_open = np.where(totals[insides] > totals[begins], insides, begins)
        backpointers[step, insides] = best_open
        backpointers[step, ends] = best_open
        totals = totals[backpointers[step]] + scores[step]
    path[-1] = np.where(closes_span, totals, -np.inf).argmax()
    for step in range(length - 1, 0, -1):
        path[step - 1] = backpointers[step, path[step]]
    return path

"""Converts between a sentence's tags and its spans, in tagging schemes such as IOB2 and BIOES."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

OUTSIDE = "O"
PLAIN = "plain"  # each word has a tag, such as its part of speech, and there are no spans
BARE = "IO"  # a span is a run of words whose tag is the span's type, with no prefix
# The prefixes of a span's first, inner and last words, and of a span of one word.
PREFIXES = {"IOB1": "IIII", "IOB2": "BIIB", "BIOES": "BIES", "BILOU": "BILU", "BMES": "BMES"}
# The ways to write a tag, such as B-PER or PER_B, each with the pattern that reads it.
USUAL_SPELLING = "{prefix}-{label}"
SPELLINGS = {
    USUAL_SPELLING: re.compile(r"(?P<prefix>[BIESLUM])(?:-(?P<label>.+))?"),
    "{prefix}_{label}": re.compile(r"(?P<prefix>[BIESLUM])_(?P<label>.+)"),
    "{label}-{prefix}": re.compile(r"(?P<label>.+)-(?P<prefix>[BIESLUM])"),
    "{label}_{prefix}": re.compile(r"(?P<label>.+)_(?P<prefix>[BIESLUM])"),
}
CONTINUING_PREFIXES = "IMEL"
OPEN_PREFIXES = "BIM"  # the next word may continue the span
MIN_PREFIXED_SHARE = 0.9  # of the tags other than O
# After O, `bioes_tags` has these four tags for each span type.
BEGIN, INSIDE, END, SINGLE = range(4)


class Span(NamedTuple):
    start: int
    end: int  # exclusive
    label: str


class TagParts(NamedTuple):
    prefix: str
    label: str
    spelling: str | None  # a key of SPELLINGS, or None if the tag has no prefix


@lru_cache(maxsize=4096)
def parse_tag(tag: str) -> TagParts:
    """Splits a tag into its prefix and its type. A tag that has no prefix counts as I."""
    for spelling, pattern in SPELLINGS.items():
        if match := pattern.fullmatch(tag):
            return TagParts(match["prefix"], match["label"] or "", spelling)
    return TagParts("I", tag, None)


def spelling_of(sentences: Iterable[Sequence[str]]) -> str | None:
    """Returns the spelling that nearly all tags other than O have, if there is one."""
    tag_counts = Counter(itertools.chain.from_iterable(sentences))
    del tag_counts[OUTSIDE]
    spelling_counts = Counter[str | None]()
    for tag, count in tag_counts.items():
        spelling_counts[parse_tag(tag).spelling] += count
    # Bare types such as E_MAIL only look as if they had a prefix, so a B must occur too.
    has_beginnings = any(parse_tag(tag).prefix == "B" for tag in tag_counts)
    for spelling, count in spelling_counts.items():
        if count > MIN_PREFIXED_SHARE * tag_counts.total():
            return spelling if spelling == USUAL_SPELLING or has_beginnings else None
    return None


def scheme_of(sentences: Sequence[Sequence[str]]) -> str:
    """Infers the scheme from how most spans begin and end, so that a typo does not change it."""
    if spelling_of(sentences) is None:
        outside_count = sum(tags.count(OUTSIDE) for tags in sentences)
        return BARE if 2 * outside_count > sum(map(len, sentences)) else PLAIN
    first = Counter[str]()
    last = Counter[str]()
    for tags in sentences:
        for span in spans_of(tags, "IOB2"):
            first[parse_tag(tags[span.start]).prefix] += 1
            last[parse_tag(tags[span.end - 1]).prefix] += 1
    if last["L"] + last["U"] > last.total() / 2:
        return "BILOU"
    if last["E"] + last["S"] > last.total() / 2:
        prefixes = Counter(
            parse_tag(tag).prefix for tags in sentences for tag in tags if tag != OUTSIDE
        )
        return "BMES" if prefixes["M"] > prefixes["I"] else "BIOES"
    return "IOB1" if first["I"] > first["B"] else "IOB2"


def foreign_tags(sentences: Sequence[Sequence[str]], scheme: str) -> set[str]:
    """Returns the tags that do not fit the scheme of the others, such as a U-PER among IOB2."""
    tags = set().union(*sentences)
    if scheme not in PREFIXES:
        has_spans = any(tag.startswith("B-") and f"I-{tag[2:]}" in tags for tag in tags)
        if not (has_spans and OUTSIDE in tags):
            return set()
        return {tag for tag in tags - {OUTSIDE} if parse_tag(tag).spelling != USUAL_SPELLING}
    allowed_prefixes = "BI" if scheme == "IOB1" else PREFIXES[scheme]
    spelling = spelling_of(sentences)
    return {
        tag
        for tag in tags - {OUTSIDE}
        if parse_tag(tag).prefix not in allowed_prefixes or parse_tag(tag).spelling != spelling
    }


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
        prefix, label, _ = TagParts("I", tag, None) if scheme == BARE else parse_tag(tag)
        if is_open and prefix in CONTINUING_PREFIXES and spans[-1].label == label:
            spans[-1] = Span(spans[-1].start, index + 1, label)
        else:
            spans.append(Span(index, index + 1, label))
        is_open = prefix in OPEN_PREFIXES
    return spans


def tags_of(
    spans: Iterable[Span], length: int, scheme: str, spelling: str = USUAL_SPELLING
) -> list[str]:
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
        tags[start:end] = [_tag(prefix, label, spelling) for prefix in prefixes]
        previous_end_and_label = end, label
    return tags


def bioes_tags(labels: Iterable[str]) -> list[str]:
    """Lists every BIOES tag of these span types, in the order that `viterbi` expects."""
    return [OUTSIDE, *(_tag(prefix, label) for label in labels for prefix in "BIES")]


def _tag(prefix: str, label: str, spelling: str = USUAL_SPELLING) -> str:
    return spelling.format(prefix=prefix, label=label) if label else prefix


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

"""Texts with spans of characters, as spaCy, Prodigy, doccano, Label Studio and Rasa export them."""

import bisect
import itertools
import math
import re
from collections.abc import Iterator
from typing import Any

from rnn7.data import schemes
from rnn7.data.reading import Reading
from rnn7.data.schemes import Span
from rnn7.data.splitter import Splitter, places
from rnn7.data.tokenizers import IS_UNSPACED

TEXTS = ("text", "content", "sentence", "data")
STARTS, ENDS = ("start", "start_offset", "begin"), ("end", "end_offset")
LABELS = ("label", "labels", "entity", "type", "tag")
LISTS = (
    "entities",
    "ents",
    "spans",
    "label",
    "labels",
    "annotations",
    "annotation",
    "result",
    "value",
)
OVERLAP, CUT = FAULTS = "spans that overlap", "a span that cuts a word, or lies outside its text"
USUAL_LENGTH = 100  # words; a longer text is parted at the end of a sentence
SENTENCE_END = re.compile(r"[.!?。！？]\s*$|\n")

_splitter = Splitter()


def has_spans(value: Any) -> bool:
    return any(any(_spans(rest)) for _, _, rest in _texts(value, ""))


def sentences(
    value: Any, origin: str, reading: Reading
) -> Iterator[tuple[str, list[str], list[str]]]:
    """Origins, words and IOB2 tags."""
    for place, text, rest in _texts(value, origin):
        spans = sorted({_trimmed(each, text) for each in _spans(rest)})
        overlaps = (it for before, it in itertools.pairwise(spans) if it.start < before.end)
        cuts = (each for each in spans if _cuts(each, text))
        if rest.get("answer") in ("reject", "ignore") or (
            "data" in rest and rest.get("annotations") == []
        ):
            reading.report.skip("not annotated", place, text)
        elif fault := next(cuts, None):
            reading.report.skip(CUT, place, (*fault, text[fault.start : fault.end]))
        elif fault := next(overlaps, None):
            reading.report.skip(OVERLAP, place, (*fault, text[fault.start : fault.end]))
        else:
            yield from ((place, *each) for each in _tagged(text, spans))


def _texts(value: Any, origin: str) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each with its origin, and the object that holds its spans."""
    if isinstance(value, dict):
        inner = value["data"] if isinstance(value.get("data"), dict) else value
        texts = [inner[key] for key in TEXTS if isinstance(inner.get(key), str)]
        if not texts:  # it may stand under a name of the user's
            held = {key: value[key] for key in LISTS if key in value}
            end = max((each.end for each in _spans(held)), default=math.inf)
            longest = sorted((it for it in inner.values() if isinstance(it, str)), key=len)[-1:]
            texts = [each for each in longest if inner is not value or len(each) >= end]
        if texts:
            yield origin, texts[0], value
        else:
            yield from itertools.chain.from_iterable(_texts(it, origin) for it in value.values())
    elif isinstance(value, list):
        if len(value) == 2 and isinstance(value[0], str) and isinstance(value[1], dict):
            yield origin, value[0], value[1]
        else:
            for number, each in enumerate(value, 1):
                yield from _texts(each, f"{origin}, record {number}")


def _spans(value: Any) -> Iterator[Span]:
    if isinstance(value, dict):
        found = [
            next((value[it] for it in keys if it in value), None) for keys in (STARTS, ENDS, LABELS)
        ]
        if None not in found:
            yield from _spans(found)
            return
        for each in (value[key] for key in LISTS if key in value):
            are_annotators = isinstance(each, list) and all(
                isinstance(it, dict) and "result" in it for it in each
            )
            yield from _spans(each[-1:] if are_annotators else each)  # the newest stands
    elif isinstance(value, list):
        if len(value) > 2 and str(value[0]).isdecimal() and str(value[1]).isdecimal():
            labels = value[2] if isinstance(value[2], list) else [value[2]]
            if not str(labels[:1]).strip("[']").isdecimal() or len(value) == 3:
                yield from (
                    Span(int(value[0]), int(value[1]), "_".join(str(it).split())) for it in labels
                )
        else:
            yield from itertools.chain.from_iterable(map(_spans, value))


def _trimmed(span: Span, text: str) -> Span:
    """A selection by mouse often takes a space with it."""
    inside = text[span.start : span.end]
    start = span.start + len(inside) - len(inside.lstrip())
    return Span(start, span.end - len(inside) + len(inside.rstrip()), span.label)


def _cuts(span: Span, text: str) -> bool:
    pairs = (text[edge - 1 : edge + 1] for edge in span[:2] if 0 < edge < len(text))
    within = any(each.isalnum() and not IS_UNSPACED.search(each) for each in pairs)
    return within or not span.start < span.end <= len(text)


def _tagged(text: str, spans: list[Span]) -> Iterator[tuple[list[str], list[str]]]:
    """A word ends wherever a span does, so `Oslo's` is two if `Oslo` is marked."""
    edges = sorted({0, len(text), *(edge for each in spans for edge in each[:2])})
    words = [it for a, b in itertools.pairwise(edges) for it in _splitter.split(text[a:b])]
    starts = [start for start, _ in places(words, text)]
    by_word = [
        Span(bisect.bisect_left(starts, a), bisect.bisect_left(starts, b), label)
        for a, b, label in spans
    ]
    tags, first = schemes.tags_of(by_word, len(words), "IOB2"), 0
    for place in range(1, len(words)):
        is_due = place - first >= USUAL_LENGTH and not tags[place].startswith("I-")
        if is_due and SENTENCE_END.search(text[starts[place - 1] : starts[place]]):
            yield words[first:place], tags[first:place]
            first = place
    yield words[first:], tags[first:]

"""Texts with character spans, as spaCy, Prodigy, doccano, Label Studio and Rasa export them."""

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

TEXT_KEYS = ("text", "content", "sentence", "data")
START_KEYS = ("start", "start_offset", "begin")
END_KEYS = ("end", "end_offset")
LABEL_KEYS = ("label", "labels", "entity", "type", "tag")
SPAN_LIST_KEYS = "entities ents spans label labels annotations annotation result value".split()
OVERLAP = "spans that overlap"
MISALIGNED = "a span that cuts a word, or lies outside its text"
WORDS_BEFORE_A_CUT = 100  # a longer text is cut at the next end of a sentence
SENTENCE_END = re.compile(r"[.!?。！？]\s*$|\n")

_splitter = Splitter()


def has_spans(value: Any) -> bool:
    return any(any(_spans(annotation)) for _, _, annotation in _texts(value, ""))


def sentences(
    value: Any, value_origin: str, reading: Reading
) -> Iterator[tuple[str, list[str], list[str]]]:
    """Yields the origin, the words and the IOB2 tags of each sentence in a JSON value."""
    for origin, text, annotation in _texts(value, value_origin):
        spans = sorted({_strip_spaces(span, text) for span in _spans(annotation)})
        faults = [(MISALIGNED, span) for span in spans if _is_misaligned(span, text)]
        faults += [
            (OVERLAP, span) for before, span in itertools.pairwise(spans) if span.start < before.end
        ]
        is_rejected = annotation.get("answer") in ("reject", "ignore")  # in Prodigy
        is_open_task = "data" in annotation and annotation.get("annotations") == []  # Label Studio
        if is_rejected or is_open_task:
            reading.report.skip("not annotated", origin, text)
        elif faults:
            reason, span = faults[0]
            reading.report.skip(reason, origin, (*span, text[span.start : span.end]))
        else:
            yield from ((origin, words, tags) for words, tags in _tag_words(text, spans))


def _texts(value: Any, origin: str) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yields each text's origin, the text, and the object that holds its spans."""
    if isinstance(value, dict):
        if (text := _text_of(value)) is not None:
            yield origin, text, value
        else:
            for child in value.values():
                yield from _texts(child, origin)
    elif isinstance(value, list):
        if len(value) == 2 and isinstance(value[0], str) and isinstance(value[1], dict):
            yield origin, value[0], value[1]  # as spaCy writes them
        else:
            for number, item in enumerate(value, 1):
                yield from _texts(item, f"{origin}, record {number}")


def _text_of(record: dict[str, Any]) -> str | None:
    """Returns the text under a usual key, or else the longest string if the spans fit in it."""
    is_label_studio = isinstance(record.get("data"), dict)
    holder = record["data"] if is_label_studio else record
    for key in TEXT_KEYS:
        if isinstance(holder.get(key), str):
            return holder[key]
    strings = sorted((value for value in holder.values() if isinstance(value, str)), key=len)
    span_lists = {key: record[key] for key in SPAN_LIST_KEYS if key in record}
    last_end = max((span.end for span in _spans(span_lists)), default=math.inf)
    if strings and (is_label_studio or len(strings[-1]) >= last_end):
        return strings[-1]
    return None


def _spans(value: Any) -> Iterator[Span]:
    """Finds the spans at any depth. Each is an object, or a list of a start, an end and a label."""
    if isinstance(value, dict):
        start_end_label = [
            next((value[key] for key in keys if key in value), None)
            for keys in (START_KEYS, END_KEYS, LABEL_KEYS)
        ]
        if None not in start_end_label:
            yield from _spans(start_end_label)
            return
        for child in (value[key] for key in SPAN_LIST_KEYS if key in value):
            are_revisions = isinstance(child, list) and all(
                isinstance(item, dict) and "result" in item for item in child
            )
            yield from _spans(child[-1:] if are_revisions else child)  # only the newest counts
    elif isinstance(value, list):
        if len(value) > 2 and str(value[0]).isdecimal() and str(value[1]).isdecimal():
            start, end, label, *rest = value
            labels = label if isinstance(label, list) else [label]
            is_list_of_numbers = rest and str(labels[:1]).strip("[']").isdecimal()
            if not is_list_of_numbers:
                for label in labels:
                    yield Span(int(start), int(end), "_".join(str(label).split()))
        else:
            for item in value:
                yield from _spans(item)


def _strip_spaces(span: Span, text: str) -> Span:
    """Shrinks a span to its words, as a selection with the mouse often includes a space."""
    selected = text[span.start : span.end]
    leading = len(selected) - len(selected.lstrip())
    trailing = len(selected) - len(selected.rstrip())
    return Span(span.start + leading, span.end - trailing, span.label)


def _is_misaligned(span: Span, text: str) -> bool:
    """Tells whether a span is empty, runs past the text, or has an edge inside a word."""
    if span.start >= span.end or span.end > len(text):
        return True
    inner_edges = [edge for edge in (span.start, span.end) if 0 < edge < len(text)]
    neighbours = (text[edge - 1 : edge + 1] for edge in inner_edges)
    return any(pair.isalnum() and not IS_UNSPACED.search(pair) for pair in neighbours)


def _tag_words(text: str, spans: list[Span]) -> Iterator[tuple[list[str], list[str]]]:
    """Yields words with their tags. Every span's edge ends a word, so `Oslo's` can be two."""
    edges = {0, len(text)} | {span.start for span in spans} | {span.end for span in spans}
    words = []
    for start, end in itertools.pairwise(sorted(edges)):
        words += _splitter.split(text[start:end])
    offsets = [start for start, _ in places(words, text)]
    word_spans = [
        Span(bisect.bisect_left(offsets, start), bisect.bisect_left(offsets, end), label)
        for start, end, label in spans
    ]
    tags = schemes.tags_of(word_spans, len(words), "IOB2")
    first = 0
    for index in range(1, len(words)):
        may_cut = index - first >= WORDS_BEFORE_A_CUT and not tags[index].startswith("I-")
        if may_cut and SENTENCE_END.search(text[offsets[index - 1] : offsets[index]]):
            yield words[first:index], tags[first:index]
            first = index
    yield words[first:], tags[first:]

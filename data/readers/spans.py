"""Texts with character spans, as spaCy, Prodigy, doccano, Label Studio and Rasa export them."""

import bisect
import itertools
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from rnn7.data import schemes
from rnn7.data.reading import Reading
from rnn7.data.schemes import Span
from rnn7.data.splitter import Splitter, places
from rnn7.data.tokenizers import IS_UNSPACED
from rnn7.system.errors import BadInput

TEXT_KEYS = ("text", "content", "sentence", "data")
START_KEYS = ("start", "start_offset", "begin")
END_KEYS = ("end", "end_offset")
OFFSET_KEYS = ("span", "offset", "offsets", "points")  # these hold both the start and the end
LABEL_KEYS = ("label", "labels", "entity", "type", "tag")
QUOTE_KEYS = ("text", "surface", "mention")
SPAN_LIST_KEYS = "entities ents spans label labels annotations annotation result value".split()
INTEGER = re.compile(r"-?\d{1,18}")
# The values of --offsets, each with an encoding and the bytes that one unit takes in it.
OFFSET_UNITS = {"characters": ("utf-32-le", 4), "utf-16": ("utf-16-le", 2), "utf-8": ("utf-8", 1)}
DECISIVE_RATIO = 3  # of the spans that favour one unit to those that favour the other
OVERLAP = "spans that overlap"
MISALIGNED = "a span that cuts a word, or lies outside its text"
MISQUOTED = "a span whose offsets do not select its own text"
WORDS_BEFORE_A_CUT = 100  # a longer text is cut at the next end of a sentence
SENTENCE_END = re.compile(r"[.!?。！？]\s*$|\n")

_splitter = Splitter()


class StoredSpan(NamedTuple):
    """A span as the file has it, before it is known how its offsets count."""

    start: int
    end: int
    label: str
    quote: str | None = None  # the span's own copy of its text


class AnnotatedText(NamedTuple):
    origin: str
    text: str
    spans: list[StoredSpan]


class Counting(NamedTuple):
    """How a file's offsets count. JavaScript, and so doccano, counts an emoji as two units."""

    unit: str = "characters"
    includes_end: bool = False

    def locate(self, span: StoredSpan, text: str) -> Span:
        """Returns the span in characters, without the spaces that a mouse selects beside it."""
        start = self._index(span.start, text)
        end = self._index(span.end + 1 if self.includes_end else span.end, text)
        selected = text[start:end]
        start += len(selected) - len(selected.lstrip())
        end -= len(selected) - len(selected.rstrip())
        return Span(start, end, span.label)

    def _index(self, offset: int, text: str) -> int:
        """Returns -1 for an offset that lies within a character or outside the text."""
        if self.unit == "characters" or text.isascii():
            return offset
        encoding, unit_size = OFFSET_UNITS[self.unit]
        encoded = text.encode(encoding, "replace")
        if not 0 <= offset * unit_size <= len(encoded):
            return -1
        try:
            return len(encoded[: offset * unit_size].decode(encoding))
        except UnicodeDecodeError:
            return -1


class Votes(NamedTuple):
    """Compares two ways of counting, on the spans for which they select different text."""

    in_favour: int
    against: int
    undecided: list[str]  # the origins of the spans that are plausible either way

    @property
    def is_majority(self) -> bool:
        return self.in_favour > self.against + len(self.undecided)


def has_spans(value: Any) -> bool:
    return any(any(_spans(annotation)) for _, _, annotation in _texts(value, ""))


def sentences(
    values: Iterable[tuple[str, Any]], reading: Reading
) -> Iterator[tuple[str, list[str], list[str]]]:
    """Yields the origin, the words and the IOB2 tags of each sentence in a file's JSON values."""
    texts = []
    for value_origin, value in values:
        for origin, text, annotation in _texts(value, value_origin):
            if _is_annotated(annotation):
                texts.append(AnnotatedText(origin, text, list(_spans(annotation))))
            else:
                reading.report.skip("not annotated", origin, text)
    counting = _counting_of(texts, reading)
    for origin, text, stored_spans in texts:
        located = [(counting.locate(stored, text), stored) for stored in stored_spans]
        spans = sorted({span for span, _ in located})
        faults = [(_fault(span, stored.quote, text), span) for span, stored in located]
        faults += [
            (OVERLAP, span) for before, span in itertools.pairwise(spans) if span.start < before.end
        ]
        for reason, span in faults:
            if reason:
                reading.report.skip(reason, origin, (*span, text[span.start : span.end]))
                break
        else:
            yield from ((origin, words, tags) for words, tags in _tag_words(text, spans))


def _is_annotated(annotation: dict[str, Any]) -> bool:
    """Tells a text that has no entities from one that was rejected, skipped or never opened."""
    if annotation.get("answer") in ("reject", "ignore"):  # in Prodigy
        return False
    if "annotation_id" in annotation and "annotator" in annotation:  # in Label Studio's tables
        return annotation["annotation_id"] not in (None, "")
    revisions = annotation.get("annotations")
    if "data" in annotation and isinstance(revisions, list):  # in Label Studio's JSON
        return not all(map(_is_cancelled, revisions))
    return True


def _is_cancelled(revision: Any) -> bool:
    return isinstance(revision, dict) and revision.get("was_cancelled") is True


def _counting_of(texts: list[AnnotatedText], reading: Reading) -> Counting:
    """Finds the way of counting that the whole file bears out, and asks if two fit it alike."""
    reading.report.has_offsets = True
    counting = Counting(reading.offsets or "characters")
    inclusive = counting._replace(includes_end=True)
    if _vote(texts, inclusive, counting).is_majority:
        reading.report.warn("the end of each span is read as the offset of its last character")
        counting = inclusive
    if reading.offsets:
        return counting
    utf8 = _vote(texts, counting._replace(unit="utf-8"), counting)
    utf16 = _vote(texts, counting._replace(unit="utf-16"), counting)
    if utf8.is_majority and utf8.in_favour > utf16.in_favour:
        unit = "utf-8"
    elif utf16.in_favour > DECISIVE_RATIO * utf16.against:
        unit = "utf-16"
    elif utf16.against > DECISIVE_RATIO * utf16.in_favour or not utf16.undecided:
        return counting
    else:
        raise BadInput(
            f"{utf16.undecided[0]}: a span follows a character such as an emoji, and the file does "
            "not show whether that counts as one or as two. Train with --offsets utf-16 if the "
            "file is from doccano or another tool in a browser, or else with --offsets characters"
        )
    reading.report.warn(f"the offsets of the spans fit {unit.upper()} units, and are read so")
    return counting._replace(unit=unit)


def _vote(texts: list[AnnotatedText], candidate: Counting, default: Counting) -> Votes:
    """A span favours the counting by which it has no fault or, failing that, is a known name."""
    known_names = set()
    disputed = []
    for origin, text, stored_spans in texts:
        for stored in stored_spans:
            new = candidate.locate(stored, text)
            old = default.locate(stored, text)
            if new == old:
                known_names.add(text[old.start : old.end])
            else:
                disputed.append((origin, text, stored.quote, new, old))

    def plausibility(span: Span, quote: str | None, text: str) -> tuple[bool, bool]:
        is_sound = not _fault(span, quote, text)
        return is_sound, is_sound and text[span.start : span.end] in known_names

    in_favour = against = 0
    undecided = []
    for origin, text, quote, new, old in disputed:
        new_score = plausibility(new, quote, text)
        old_score = plausibility(old, quote, text)
        if new_score > old_score:
            in_favour += 1
        elif new_score < old_score:
            against += 1
        elif any(new_score):
            undecided.append(origin)
    return Votes(in_favour, against, undecided)


def _texts(value: Any, origin: str) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yields each text's origin, the text, and the object that holds its spans."""
    if isinstance(value, dict):
        if (text := _text_of(value)) is not None:
            # A record's own text is no quote, and its offsets are those of its words.
            ignored = (*QUOTE_KEYS, *OFFSET_KEYS)
            yield origin, text, {key: item for key, item in value.items() if key not in ignored}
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


def _spans(value: Any) -> Iterator[StoredSpan]:
    """Finds the spans at any depth. Each is an object, or a list of a start, an end and a label."""
    if isinstance(value, dict):
        label = _first_value(value, LABEL_KEYS)
        extents = list(_extents(value))
        if label is not None and extents:
            for start, end, quote in extents:
                yield from (span._replace(quote=quote) for span in _spans([start, end, label]))
            return
        for child in (value[key] for key in SPAN_LIST_KEYS if key in value):
            if not isinstance(child, list):
                yield from _spans(child)
            elif all(isinstance(item, dict) and "result" in item for item in child):
                revisions = [item for item in child if not _is_cancelled(item)]
                yield from _spans(revisions[-1:])  # only the newest counts
            elif not all(map(_is_integer, child)):  # a list of numbers has a tag for each word
                yield from _spans(child)
    elif isinstance(value, list | tuple):
        if len(value) > 2 and _is_integer(value[0]) and _is_integer(value[1]):
            start, end, label, *rest = value
            if not (rest and _is_integer(label)):
                for name in label if isinstance(label, list) else [label]:
                    yield StoredSpan(int(start), int(end), "_".join(str(name).split()))
        else:
            for item in value:
                yield from _spans(item)


def _extents(value: Any, quote: Any = None) -> Iterator[tuple[Any, Any, str | None]]:
    """Yields the start, the end and any quoted text of a span, which may nest them under a key."""
    if isinstance(value, dict):
        quote = _first_value(value, QUOTE_KEYS) or quote
        offsets = [_first_value(value, START_KEYS), _first_value(value, END_KEYS)]
        yield from _extents(_first_value(value, OFFSET_KEYS) if None in offsets else offsets, quote)
    elif isinstance(value, list | tuple):
        if len(value) == 2 and all(map(_is_integer, value)):
            yield value[0], value[1], quote if isinstance(quote, str) else None
        else:
            for item in value:
                yield from _extents(item, quote)


def _first_value(record: dict[str, Any], keys: Iterable[str]) -> Any:
    return next((record[key] for key in keys if key in record), None)


def _is_integer(value: Any) -> bool:
    return isinstance(value, int | str) and bool(INTEGER.fullmatch(str(value)))


def _fault(span: Span, quote: str | None, text: str) -> str | None:
    if _is_misaligned(span, text):
        return MISALIGNED
    if quote and _normalized(quote) != _normalized(text[span.start : span.end]):
        return MISQUOTED
    return None


def _normalized(text: str) -> str:
    """Drops case and spaces. Label Studio quotes a line break as a backslash and an n."""
    return "".join(text.replace("\\n", "").casefold().split())


def _is_misaligned(span: Span, text: str) -> bool:
    """Tells whether a span is empty, lies outside the text, or has an edge inside a word."""
    if span.start < 0 or span.start >= span.end or span.end > len(text):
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

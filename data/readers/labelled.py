"""Texts with their labels or numbers: from records, or from plain files and where they lie."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from rnn7.data.files import Document
from rnn7.data.labels import JOINER, SEVERAL
from rnn7.data.readers import columns, conll, intents, placed, texts
from rnn7.data.reading import Reading
from rnn7.data.records import choice, formats, names, paths, separators
from rnn7.data.records.choice import Columns, Field, UnknownColumns
from rnn7.data.records.columns import Column, listed_in
from rnn7.data.records.header import NUMBER
from rnn7.data.records.named import Records, records_of
from rnn7.data.turns import Example, tidy
from rnn7.system.errors import BadInput

Found = Iterator[tuple[str, Any, Any]]  # an origin, a text and a label, as the file has them

FORMATS = texts.FORMATS
NAMED_LABELS = ("label_text", "label_name")  # beside a `label` that is only their number
FILE = "file"  # for --columns: the name of the file that a record is in
OFF = ("", "none", "false")
TOTAL = re.compile(r"\b(total|sum)\b", re.IGNORECASE)
FEWEST_SUMMED = 20  # rows, for a sum under any other name to be no chance


def _texts(free: list[Column], _: list[Columns]) -> list[Columns]:
    """Beside sentences, single words are names or codes. Beside words, so are rows of tags."""
    found = choice.text_columns(free) or free * (len(free) == 1)  # such as addresses or codes
    found = [each for each in found if each.is_sentences] or found
    richest = max((each.vocabulary for each in found), default=0)
    found = [each for each in found if 20 * each.vocabulary > richest]
    longest = max((each.length for each in found), default=0)
    return [(each,) for each in sorted(found, key=lambda each: 2 * each.length < longest)]


def _classes(free: list[Column], before: list[Columns]) -> list[Columns]:
    """Columns with far fewer values than there are texts. Several of 0 and 1 go together."""
    ((text, *_),) = before
    few = [
        each
        for each in free
        if 3 * len(each.distinct) <= 2 * len(text.distinct)
        and not each.is_id
        and (20 * len(each.filled) > len(each.values) or each.is_switch)
        and not (each.is_sentences and columns.find([text.name, each.name], Reading()))
    ]
    nearest = max((paths.shared(text.path[:-1], each.path[:-1]) for each in few), default=0)
    few = [each for each in few if paths.shared(text.path[:-1], each.path[:-1]) == nearest]
    switches = tuple(each for each in few if each.is_switch)
    found = [(each,) for each in few if len(switches) < 2 or not each.is_switch]
    found = [each for each in found if len(each[0].distinct) > 1] or found
    return [switches] * (len(switches) > 1) + sorted(found, key=lambda it: len(it[0].distinct))


def _numbers(free: list[Column], _: list[Columns]) -> list[Columns]:
    found = [each for each in free if each.is_numbers]
    return [(each,) for each in [it for it in found if not it.is_id] or found]


TEXT = Field("text", [["text"], names.TEXTS], _texts)
LABEL = Field("label", [NAMED_LABELS, names.LABELS, names.FOREIGN_LABELS], _classes)
SCORE = Field("number", [names.SCORES], _numbers)


def read(documents: Sequence[Document], reading: Reading) -> Iterator[Example]:
    """Where a text has several labels, `SEVERAL` joins them."""
    found = [(*each[:2], _labels(each[2], reading)) for each in _found(documents, reading, LABEL)]
    several = reading.multi_label or any(len(labels or ()) > 1 for _, _, labels in found)
    reading.report.several_labels |= several
    for origin, text, labels in found:
        if labels is None or not (labels or reading.report.several_labels):
            reading.report.skip("no label", origin, text)
        elif _has_text(text, origin, labels, reading):
            yield _plain(text), SEVERAL.join(labels)


def read_numbers(documents: Sequence[Document], reading: Reading) -> Iterator[Example]:
    """A spreadsheet's last row is left out if it is the sum of the others."""
    found = list(_numbered(documents, reading))
    if _ends_in_a_total(found):
        reading.report.skip("a total of the rows above", *found.pop()[:2])
    yield from ((text, number) for _, text, number in found)


def _ends_in_a_total(found: list[tuple[str, str, str]]) -> bool:
    if len(found) < 3:
        return False
    *above, last = (float(number) for _, _, number in found)
    is_no_chance = len(above) >= FEWEST_SUMMED and abs(last) > 2 * max(map(abs, above))
    is_sum = math.isclose(sum(above), last, rel_tol=1e-3)
    return is_sum and (is_no_chance or bool(TOTAL.search(found[-1][1])))


def _numbered(documents: Sequence[Document], reading: Reading) -> Found:
    for origin, text, value in _found(documents, reading, SCORE):
        number = " ".join(_labels(value, Reading()) or ())
        if number.lower() in ("", "na", "n/a", "nan", "null"):
            reading.report.skip("no number", origin, text)
        elif not NUMBER.fullmatch(number) or abs(float(number.replace(",", "."))) > 1e30:
            raise BadInput(
                f"{origin}: {number!r:.40} is no number that can be learnt; mend it or, if these "
                "are classes, use --task classify"
            )
        elif re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", number):
            raise BadInput(
                f"{origin}: the comma in {number} may mark thousands or decimals; save the "
                "numbers with a decimal point, and no other marks"
            )
        elif _has_text(text, origin, number, reading):
            yield origin, _plain(text), number.replace(",", ".")


def _has_text(text: Any, origin: str, target: object, reading: Reading) -> bool:
    if isinstance(text, str) and (text.strip() or reading.keep_empty):
        return True
    reading.report.skip("no text", origin, target)
    return False


def _plain(text: str) -> str:
    return tidy(text.encode(errors="ignore").decode())


def _labels(value: Any, reading: Reading) -> list[str] | None:
    """None if the record has no value there, where an empty list says that no label applies."""
    if isinstance(value, str) and reading.multi_label:
        value = JOINER.split(value)
    if value is None or isinstance(value, dict):
        return None
    values = value if isinstance(value, list) else [value]
    found = (_plain(str(it)) for it in values if isinstance(it, str | int | float) and it == it)
    # pandas writes 1 as 1.0 in a column that has a gap.
    return list(dict.fromkeys(re.sub(r"^(-?\d+)\.0$", r"\1", each) for each in found if each))


def _found(documents: Sequence[Document], reading: Reading, target: Field) -> Found:
    """Beside files that can be read, one that has no labels is left out."""
    folders = placed.folder_labels(documents, reading) if target is LABEL else []
    tables = {each: _records(each, reading, target, bool(folders)) for each in documents}
    plain = [each for each in documents if tables[each] is None]
    single = [each for each, found in tables.items() if found and _has_one_column(found[0])]
    if reading.format == "auto" and (twins := placed.twins(plain + single, reading)):
        tables = {each.document: [each] for each in twins}
    elif reading.columns and reading.format == "auto":
        tables |= {each: list(records_of(each, "table", reading)) for each in plain}
    elif len(plain) == len(documents) and (len(plain) > 1 or folders) and target is LABEL:
        yield from placed.by_place(documents, folders, reading)
        return
    failures: list[BadInput] = []
    every = [records.whole() for each in tables.values() for records in each or ()]
    files = [each.document for each in every]
    if FILE in (reading.columns or ()) and len(files) > 1:
        every = list(map(_with_file, every, placed.file_labels(files)))
    has_own_syntax = any(each.kind in intents.RASA for each in every)
    for records in every:
        if has_own_syntax and records.kind == "YAML":  # a Rasa project's rules and settings
            reading.report.unused_files[records.document.path] = "no examples of intents"
            continue
        try:
            yield from _selected(records, reading, target)
        except UnknownColumns as failure:
            failures.append(failure)
            reading.report.unused_files[records.document.path] = f"no text with a {target.name}"
    unread = [document for document, found in tables.items() if found is None]
    reading.report.unused_files |= {each.path: "plain text, with no labels" for each in unread}
    if len(failures) == len(every) and (failures or unread):
        if len(set(files)) > 1 and target is LABEL and not reading.columns:
            hint = f"If each file is a class, the label is `{FILE}`, as in --columns text,{FILE}"
            raise UnknownColumns(f"{failures[0]}\n{hint}")
        raise failures[0] if failures else _unlabelled(unread[0], reading, target)


def _has_one_column(records: Records) -> bool:
    return bool(records.names) and all(each.is_id for each in records.columns()[:-1])


def _with_file(records: Records, name: str) -> Records:
    head = [(origin, {FILE: name} | record) for origin, record in records.head]
    return replace(records, head=head, names=records.names and (*records.names, FILE))


def _records(
    document: Document, reading: Reading, target: Field, in_a_class: bool
) -> list[Records] | None:
    """None for plain text. In a class's folder, only its name can make a file anything else."""
    if reading.format == "text":
        return None
    name = formats.BY_SUFFIX.get(document.name.suffix)
    if reading.format == "auto" and name != "json" and document.name.suffix not in formats.BINARY:
        if in_a_class and not name:
            return None
        if own := intents.records_of(document, reading):
            return [own]
    if not (name := formats.evident_format(document, reading)):
        if not reading.columns:
            conll.refuse(document, reading)
        is_table = formats.is_tabbed(document, reading) or _shows_labels(document, reading, target)
        name = "table" if is_table else None
    return list(records_of(document, name, reading)) if name else None


def _shows_labels(document: Document, reading: Reading, target: Field) -> bool:
    """Whether a file of no telling name has a header, or a label set off from each text."""
    quiet = replace(reading.afresh(), columns=None)
    with suppress(BadInput, StopIteration):
        records = next(records_of(document, "table", quiet)).whole()
        if len(records.names) > 1 and not records.names[0].isdecimal():
            return records.kind not in separators.BY_SPACES
        (text,), (label, *_) = choice.choose(records, [TEXT, target], quiet)
        are_two_words = records.kind == separators.SPACES and not text.is_sentences
        if records.kind in separators.BY_A_WORD or are_two_words:
            return len(label.distinct) > 1 and all(map(separators.is_code, label.distinct))
        return len(label.distinct) > 1 and not label.is_sentences
    return False


def _unlabelled(document: Document, reading: Reading, target: Field) -> BadInput:
    advice = (
        f"put a tab between each text and its {target.name}, or give a folder with a file of "
        "texts and a file of their labels, or with a folder or file for each class"
    )
    with suppress(StopIteration):
        records = next(records_of(document, "table", reading.afresh())).whole()
        guess = choice.options(records.columns(), [TEXT, target])
        if all(guess) and reading.format == "auto":
            (text,), (label, *_) = (each[0] for each in guess)
            advice = (
                f"if {label.example!r:.30} is that of {text.example!r:.50}, add --columns "
                f"{text.name},{label.name}; else {advice}"
            )
    return UnknownColumns(f"{document.path}: has no {target.name}s that stand apart; {advice}")


def _selected(records: Records, reading: Reading, target: Field) -> Found:
    chosen = text, label = _chosen(records, reading, target)
    in_words = text[0].key in ("tokens", "words")
    are_switches = len(label) > 1 and all(each.is_switch or each.is_numbers for each in label)
    are_lists = len(label) == 1 and _are_lists(label[0])
    if target is LABEL and label[0].name.isdecimal() and not are_lists:
        _doubt_the_first(records, label[0], reading)
    for origin, _, (parts, values) in choice.select(records, chosen):
        value = values[0] if len(values) == 1 else values
        if are_switches:
            value = [it.path[-1] for it, each in zip(label, values, strict=True) if _is_on(each)]
        elif are_lists:
            value = listed_in(str(value))
        found = choice.texts_of(parts)
        for each in [" ".join(map(str, found))] if in_words else found:
            yield origin, each, value


def _chosen(records: Records, reading: Reading, target: Field) -> list[Columns]:
    """A later file has the first one's columns, unless it has usual names or no header."""
    fields, earlier = [TEXT, target], reading.report.chosen
    as_before = replace(reading, columns=reading.columns or earlier or None)
    keys = {each.lower() for each in records.names}
    has_label = any(map(keys.intersection, target.usual_names))
    if earlier and earlier[0] in records.names and not earlier[0].isdecimal() and not has_label:
        return choice.choose(records, fields, as_before)
    try:
        chosen = choice.choose(records, fields, reading)
    except UnknownColumns:
        if not earlier:
            raise
        chosen = choice.choose(records, fields, as_before)
    reading.report.chosen = earlier or tuple("+".join(it.name for it in each) for each in chosen)
    return chosen


def _are_lists(label: Column) -> bool:
    """As pandas writes them. `[0, 10]` is a class, if all have so many numbers."""
    lists = [listed_in(each) for each in label.distinct]
    lengths = {len(each or ()) for each in lists}
    return None not in lists and (len(lengths) > 1 or label.example[1:2] in ("'", '"'))


def _doubt_the_first(records: Records, label: Column, reading: Reading) -> None:
    if label.filled.count(label.example) == 1 and 10 * len(label.distinct) <= len(label.filled):
        reading.report.warn(
            f"{records.head[0][0]} is learnt, though no other row has its {label.example!r:.40}; "
            "if it is a header, name its columns with --columns"
        )


def _is_on(value: Any) -> bool:
    text = str(value).strip().lower()
    return float(text.replace(",", ".")) >= 0.5 if NUMBER.fullmatch(text) else text not in OFF

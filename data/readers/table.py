"""CSV, TSV and Excel: a pair a row, or a turn a row."""

import itertools
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from data.files import MAX_LINE, Document, check_unpacked
from data.readers import columns, delimited, exports, fields, preferences
from data.readers.delimited import DELIMITERS, HEAD, Row
from data.readers.messages import Conversation, Message
from data.reading import Reading, at
from system import errors
from system.errors import BadInput

TIME = re.compile(r"\[?(\d{1,4}[-/.]\d\d?[-/.]\d{2,4}|\d\d?:\d\d)[\dTZ:.,+ -]*([AP]M)?\]?")
END_OF_MESSAGE, END_OF_TURN = "__eou__", "__eot__"  # in the Ubuntu Dialogue Corpus


class Table(NamedTuple):
    head: list[Row]
    rest: Iterator[Row]
    kind: str
    delimiter: str = "\t"  # any other can be mistaken for text


def tables(document: Document, reading: Reading) -> Iterator[Table]:
    """The one in a text file, or each sheet of a workbook. None is empty."""
    if document.name.suffix == ".xlsx":
        found = _sheets(document)
    else:
        found = iter([_delimited(document, reading)])
    return (table for table in found if table.head)


def read(document: Document, reading: Reading) -> Iterator[Conversation]:
    failures, count = [], 0
    for count, table in enumerate(tables(document, reading), 1):  # noqa: B007
        try:
            yield from _conversations(table, document, reading)
        except BadInput as failure:
            if document.name.suffix != ".xlsx":
                raise
            failures.append(failure)
            reading.report.unused_files[f"{document.path}, {table.kind}"] = (
                "no columns of conversation"
            )
    if failures and len(failures) == count:
        raise failures[0]


def body(
    table: Table, start: int, names: list[str], document: Document, reading: Reading
) -> Iterator[tuple[str, list[str]]]:
    """The rows below the header that fit it, each with its origin."""
    width = MAX_LINE if table.delimiter == "\t" else len(names) or delimited.own_width(table.head)
    for number, cells in itertools.chain(table.head[start:], table.rest):
        if any(cells[width:]):
            reason = (
                f"too many cells; quote text with a {DELIMITERS.get(table.delimiter, 'delimiter')}"
            )
            reading.report.skip(reason, at(document, number), table.delimiter.join(cells))
        elif cells != names:  # files joined with `cat` repeat their header
            yield at(document, number), cells


def _conversations(table: Table, document: Document, reading: Reading) -> Iterator[Conversation]:
    for index, (_, names) in enumerate(table.head[: delimited.TITLE_ROWS]):
        if found := _turn_fields(names, table.head[index + 1 :], reading):
            yield from _turn_rows(table, index + 1, names, found, document, reading)
            return
        if columns.is_header(names, reading):
            break
    start, names = _header(table.head, document, reading)
    if reading.format == "turns":
        raise BadInput(f"{document.path}: name its speaker and its text with --columns")
    chosen = _pair_columns(names, table.head[start:], document, reading)
    labels = [repr(names[index]) if names else index + 1 for index in chosen]
    reading.report.found(document, f"{table.kind}, columns {labels[0]} and {labels[1]}")
    lowered = [name.lower() for name in names]
    alpaca = lowered[chosen[0] :][:1] == ["instruction"]
    has_marks = "label" in lowered or "weight" in lowered
    reading.report.leave_columns(
        names[index] if index < len(names) else str(index + 1)
        for index in range(max(len(cells) for _, cells in table.head))
        if index not in chosen
        and any(any(cells[index:][:1]) for _, cells in table.head[start:])
        and not (alpaca and lowered[index:][:1] == ["input"])
    )
    for origin, cells in body(table, start, names, document, reading):
        if len(cells) <= max(chosen):
            reading.report.skip("cut-off row", origin, table.delimiter.join(cells))
            continue
        named = dict(zip(lowered, cells, strict=False)) if has_marks else {}
        if END_OF_MESSAGE in cells[chosen[0]]:
            yield _marked(cells[chosen[0]], cells[chosen[1]], named.get("label"), origin)
        else:
            prompt, reply = map(str, columns.pair(cells, names, chosen))
            wrong = named.get("label", "").lower() == "false" or named.get("weight") in ("0", "0.0")
            yield Conversation([Message(prompt), Message(reply, weight=int(not wrong))], origin)


def _pair_columns(
    names: list[str], rows: list[Row], document: Document, reading: Reading
) -> tuple[int, int]:
    if reading.columns:
        return delimited.choose(names, rows, document, reading)
    if chosen := preferences.in_header(names):
        return chosen
    if preferences.has_both_replies(names):
        raise BadInput(
            f"{document.path}: its columns are {', '.join(names)}; name the prompt and the chosen "
            "reply with --columns"
        )
    if chosen := columns.find(names, reading):
        preferences.refuse_rivals(names, names[chosen[1]], document.path)
        return chosen
    if (found := fields.fields_of(tuple(names))).speaker and found.text:
        raise BadInput(
            f"{document.path}: its columns are {', '.join(names)}. If each row answers the one "
            "above, add --format turns; else give the prompt and the reply with --columns"
        )
    # pandas writes its index first, in a column with no name.
    indexed = len(names) == 3 and not names[0] and not columns.speak_against(names, 1, 2)
    chosen = (1, 2) if indexed else delimited.choose(names, rows, document, reading)
    _check_guess(chosen, names, rows, document)
    return chosen


def _header(rows: list[Row], document: Document, reading: Reading) -> tuple[int, list[str]]:
    """Single words above sentences are a header too, if one is a usual name or the first empty."""
    for index, (_, cells) in enumerate(rows[: delimited.TITLE_ROWS]):
        if preferences.in_header(cells) or preferences.has_both_replies(cells):
            return index + 1, cells
    start, names = delimited.header(rows, document, reading)
    first, below = rows[0][1], [cells for _, cells in rows[1:]]
    words = len(first) > 1 and all(re.fullmatch(r"([^\W\d][\w-]*)?", cell) for cell in first)
    known = any(len(cell) > 3 and cell.lower() in columns.KNOWN for cell in first)
    sentences = 2 * sum(" " in "".join(cells) for cells in below) > len(below)
    indexed = not first[0] and all(cells[0].isdecimal() for cells in below)
    of_turns = fields.fields_of(tuple(first))
    is_header = (sentences and (known or indexed)) or (of_turns.speaker and of_turns.text)
    return (1, first) if not names and words and is_header else (start, names)


def _marked(context: str, reply: str, label: str | None, origin: str) -> Conversation:
    """A context of several turns, and a reply that its label may say is the wrong one."""
    *earlier, last = (
        turn.replace(END_OF_MESSAGE, " ")
        for turn in (*filter(str.strip, context.split(END_OF_TURN)), reply.replace(END_OF_TURN, ""))
    )
    prompt = [Message(each, weight=0) for each in earlier]
    return Conversation([*prompt, Message(last, weight=int(label not in ("0", "0.0")))], origin)


def _turn_fields(names: list[str], rows: list[Row], reading: Reading) -> fields.Fields | None:
    """If the names are the header of a table with a turn a row."""
    found = fields.fields_of(tuple(names))
    if reading.format == "turns":
        if reading.columns and (given := columns.find(names, reading)):
            return found._replace(speaker=names[given[0]], text=names[given[1]])
        return found if found.text and not reading.columns else None
    first = dict(zip(names, rows[0][1] if rows else names, strict=False))
    sure = fields.is_sure(found) or exports.name_of(first)
    return found if sure and not reading.columns and fields.is_message(first) else None


def _turn_rows(
    table: Table,
    start: int,
    names: list[str],
    found: fields.Fields,
    document: Document,
    reading: Reading,
) -> Iterator[Conversation]:
    numbered = any(each.isdecimal() for each in reading.columns or ())
    if numbered and not columns.is_header(names, reading):  # the first row is a turn
        numbers = [str(index + 1) for index in range(len(names))]
        speaker, text = reading.columns or ()
        start, names, found = 0, numbers, fields.fields_of(())._replace(speaker=speaker, text=text)

    if found.id and not (found.conversation or found.parent):
        ids = [cells[names.index(found.id) :][:1] for _, cells in table.head[start:]]
        if 3 * sum(first == second for first, second in itertools.pairwise(ids)) >= len(ids):
            found = found._replace(conversation=found.id, id=None)

    def records() -> Iterator[tuple[str, dict[str, str]]]:
        above = ""
        for origin, cells in body(table, start, names, document, reading):
            # EmpatheticDialogues spells its commas out.
            record = {
                key: each.replace("_comma_", ",") for key, each in zip(names, cells, strict=False)
            }
            if found.conversation:  # people name it on its first row only
                above = record[found.conversation] = record.get(found.conversation) or above
            if found.text in record:
                yield origin, record
            else:
                reading.report.skip("cut-off row", origin, table.delimiter.join(cells))

    parts = ", ".join(f"{part} {name!r}" for part, name in found._asdict().items() if name)
    export = exports.name_of(dict.fromkeys(names))
    reading.report.found(document, f"{table.kind}, {export or f'a turn a row: {parts}'}")
    yield from fields.gathered(records(), reading, found)


def _check_guess(
    chosen: tuple[int, int], names: Sequence[str], rows: list[Row], document: Document
) -> None:
    """The first two columns are no pair if they hold times, row numbers, labels or names."""
    full = [cells for _, cells in rows if len(cells) > max(chosen)]
    prompts, replies = ([cells[index] for cells in full] for index in chosen)
    counts = Counter(prompts)
    repeated = sum(count for count in counts.values() if count > 1) >= 0.9 * len(full)
    brief = all(len(each.split()) <= 3 and not each.endswith(("?", "!", ".")) for each in counts)
    few = 2 <= len(counts) <= max(2, len(full) // 8) and len(set(replies)) > 0.75 * len(full)
    has = f"its columns are {', '.join(names)}" if names else "it has no header"
    if full and any(all(map(TIME.fullmatch, side)) for side in (prompts, replies)):
        seen = "holds times"
    elif _counts_up(prompts):
        seen = "numbers the rows"
    elif len(full) > 5 and len(set(replies)) <= 3 and all(map(str.isdecimal, set(replies[1:]))):
        seen = "holds labels"
    elif full and repeated and brief and few:
        seen = f"seems to hold names, such as {prompts[0]!r:.30}"
    else:
        return
    raise BadInput(
        f"{document.path}: a column {seen}, and {has}. Give the prompt and the reply with "
        "--columns or, for a turn a row, the speaker and the text with --format turns --columns"
    )


def _counts_up(cells: list[str]) -> bool:
    numbers = [int(each) for each in cells if each.isdecimal() and len(each) < 10]
    steps = sum(second == first + 1 for first, second in itertools.pairwise(numbers))
    return steps >= max(2, 0.5 * len(list(filter(None, cells))))


def _delimited(document: Document, reading: Reading) -> Table:
    def lines() -> Iterator[delimited.Line]:
        return itertools.dropwhile(lambda line: not line[1].strip(), reading.lines(document))

    def fitness(delimiter: str) -> tuple[bool, float, bool]:
        rows: list[Row] = []
        with suppress(delimited.OpenQuoteError):
            rows += itertools.islice(delimited.rows(lines(), delimiter), HEAD)
        return delimited.fitness(head, rows, delimiter, reading)

    def rows() -> Iterator[Row]:
        try:
            yield from delimited.rows(itertools.islice(lines(), bool(declared), None), delimiter)
        except delimited.OpenQuoteError as error:
            raise BadInput(
                f"{at(document, error.args[0])}: a quote is not closed by the end of the file, or "
                f"within {MAX_LINE:,} characters; close it, or shorten the cell"
            ) from None

    head = list(itertools.islice(lines(), HEAD))
    declared = delimited.DECLARED.fullmatch(head[0][1]) if head else None
    delimiter = declared[1] if declared else max(DELIMITERS, key=fitness)
    if not declared and document.name.suffix == ".csv" and not any(fitness(delimiter)):
        delimiter = ","  # one column, whose quotes are CSV's
    found, name = rows(), DELIMITERS.get(delimiter, repr(delimiter))
    return Table(list(itertools.islice(found, HEAD)), found, f"{name}-separated", delimiter)


def _sheets(document: Document) -> Iterator[Table]:
    openpyxl = errors.extra("openpyxl", "xlsx", f"{document.path}: reading it")
    try:
        with document.open() as file, warnings.catch_warnings(action="ignore"):
            size = sum(each.file_size for each in zipfile.ZipFile(file).infolist())
            check_unpacked(document.path, size, document.stored_size)
            book, sheets = openpyxl.load_workbook(file, read_only=True, data_only=True), {}
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # which some writers get wrong
                texts = (list(map(_cell, row)) for row in sheet.iter_rows(values_only=True))
                sheets[sheet.title] = [row for row in enumerate(texts, 1) if any(row[1])]
    except BadInput:
        raise
    except Exception as error:  # it checks little, so a bad file can fail in any way
        raise BadInput(f"{document.path}: not a workbook ({error}); use another copy") from None
    for title, rows in sheets.items():
        width = max((len(cells) for _, cells in rows), default=0)
        padded = ((number, cells + [""] * (width - len(cells))) for number, cells in rows)
        yield Table(list(itertools.islice(padded, HEAD)), padded, f"sheet {title!r}")


def _cell(value: object) -> str:
    return "" if value is None else str(value).replace("_x000D_", "").strip()

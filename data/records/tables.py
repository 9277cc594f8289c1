"""The rows of cells in a text file or a workbook, before anything is known of their meaning."""

import bisect
import csv
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rnn7.data.files import MAX_LINE, Document, check_unpacked
from rnn7.data.reading import Reading, at
from rnn7.data.records import delimited, separators
from rnn7.data.records.delimited import DELIMITERS, HEAD, Row
from rnn7.system import errors
from rnn7.system.errors import BadInput

ARFF_COLUMN = re.compile(r"""\s*@attribute\s+(?:'([^']*)'|"([^"]*)"|(\S+))""", re.IGNORECASE)


class Table(NamedTuple):
    head: list[Row]
    rest: Iterator[Row]
    kind: str
    delimiter: str = "\t"  # any other can be mistaken for text
    names: tuple[str, ...] = ()  # of its columns, where the format gives them outside its rows
    empty: Sequence[int] = ()  # the numbers of the rows of empty cells that have been passed over


def tables(document: Document, reading: Reading) -> Iterator[Table]:
    """The one in a text file, or each sheet of a workbook. None is empty."""
    if document.name.suffix == ".xlsx":
        found = _sheets(document)
    else:
        read = _arff if document.name.suffix == ".arff" else _separated
        found = iter([read(document, reading)])
    return (table for table in found if table.head)


def every_row(table: Table, start: int) -> Iterator[Row]:
    """Those below the header, with the empty ones in their places."""
    header_line = table.head[start - 1][0] if start else 0
    given = bisect.bisect(table.empty, header_line)
    for row in itertools.chain(table.head[start:], table.rest):
        passed = bisect.bisect(table.empty, row[0])
        yield from ((number, []) for number in table.empty[given:passed])
        yield row
        given = passed
    yield from ((number, []) for number in table.empty[given:])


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


def _table(
    rows: Iterator[Row],
    kind: str,
    delimiter: str = "\t",
    names: tuple[str, ...] = (),
    empty: Sequence[int] = (),
) -> Table:
    return Table(list(itertools.islice(rows, HEAD)), rows, kind, delimiter, names, empty)


def _separated(document: Document, reading: Reading) -> Table:
    def lines() -> Iterator[delimited.Line]:
        return itertools.dropwhile(lambda line: not line[1].strip(), reading.lines(document))

    empty: list[int] = []

    def rows(delimiter: str, start: int = 0) -> Iterator[Row]:
        try:
            yield from delimited.rows(
                itertools.islice(lines(), start, None), delimiter, None, empty
            )
        except delimited.OpenQuoteError as error:
            raise BadInput(
                f"{at(document, error.args[0])}: a quote is not closed by the end of the file, or "
                f"within {MAX_LINE:,} characters; close it, or shorten the cell"
            ) from None

    first = next(lines(), (0, ""))[1]
    if declared := delimited.DECLARED.fullmatch(first):
        name = DELIMITERS.get(declared[1], repr(declared[1]))
        return _table(rows(declared[1], 1), f"{name}-separated", declared[1], empty=empty)
    found = separators.find(lines, document, reading)
    if isinstance(found, str):
        kind = f"{DELIMITERS[found]}-separated" if found in DELIMITERS else "one column"
        return _table(rows(found), kind, found, empty=empty)
    cut = ((number, found.cut(line)) for number, line in lines() if line.strip())
    return _table(cut, found.kind, names=found.names)


def _arff(document: Document, reading: Reading) -> Table:
    """Weka's format: the columns are declared first, and texts stand in either kind of quote."""
    lines = (line for line in reading.lines(document) if line[1].strip()[:1] not in ("", "%"))
    declared = itertools.takewhile(lambda line: line[1].strip().lower() != "@data", lines)
    found = filter(None, (ARFF_COLUMN.match(line) for _, line in declared))
    names = tuple("".join(each.groups("")) for each in found)

    def cells(line: str) -> list[str]:
        quote = next((each for each in line if each in "'\""), "'")
        line = re.sub(r"\\(.)", lambda it: " " if it[1] in "nrt" else it[0], line)
        row = next(csv.reader([line], quotechar=quote, escapechar="\\", skipinitialspace=True))
        return ["" if each == "?" else each.strip() for each in row]

    csv.field_size_limit(MAX_LINE)
    return _table(((number, cells(line)) for number, line in lines), "ARFF", ",", names)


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
        filled = {number for number, _ in rows}
        empty = [number for number in range(1, max(filled, default=0)) if number not in filled]
        yield _table(padded, f"sheet {title!r}", empty=empty)


def _cell(value: object) -> str:
    return "" if value is None else str(value).replace("_x000D_", "").strip()

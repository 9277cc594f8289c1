"""Reads the rows of cells in a text file or a workbook, without interpreting them."""

import bisect
import csv
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rnn7.data.files import MAX_LINE, Document, check_decompressed_size
from rnn7.data.reading import Reading, at
from rnn7.data.records import delimited, separators
from rnn7.data.records.delimited import DELIMITERS, HEAD, Line, Row
from rnn7.data.records.kinds import Kind
from rnn7.system import errors
from rnn7.system.errors import BadInput

ARFF_ATTRIBUTE = re.compile(r"""\s*@attribute\s+(?:'([^']*)'|"([^"]*)"|(\S+))""", re.IGNORECASE)


class Table(NamedTuple):
    head: list[Row]  # the first rows, from which the layout is detected
    rest: Iterator[Row]
    description: str  # of the format, for the report
    # A tab is not mistaken for text, so it also represents the formats whose cells are certain.
    delimiter: str = "\t"
    is_csv: bool = False  # whether this is a CSV or TSV file that `delimiter` divides
    names: tuple[str, ...] = ()  # of the columns, if the format gives them outside its rows
    empty_rows: Sequence[int] = ()  # the numbers of the empty rows skipped so far
    sheet: str = ""  # the title of a workbook's sheet
    kind: Kind = Kind.ORDINARY


def tables(document: Document, reading: Reading) -> Iterator[Table]:
    """Yield the table of a text file, or each sheet of a workbook, unless it is empty."""
    if document.name.suffix == ".xlsx":
        candidates = _sheets(document)
    elif document.name.suffix == ".arff":
        candidates = iter([_arff_table(document, reading)])
    else:
        candidates = iter([_text_table(document, reading)])
    return (table for table in candidates if table.head)


def every_row(table: Table, start: int) -> Iterator[Row]:
    """Yield the rows from index `start` on, with the empty rows back in their places."""
    header_line = table.head[start - 1][0] if start else 0
    done = bisect.bisect(table.empty_rows, header_line)
    for number, cells in itertools.chain(table.head[start:], table.rest):
        due = bisect.bisect(table.empty_rows, number)
        yield from ((empty, []) for empty in table.empty_rows[done:due])
        yield number, cells
        done = due
    yield from ((empty, []) for empty in table.empty_rows[done:])


def body(
    table: Table, start: int, names: list[str], document: Document, reading: Reading
) -> Iterator[tuple[str, list[str]]]:
    """Yield the origin and cells of each row below the header, skipping rows that are too wide."""
    if table.delimiter == "\t":
        max_width = MAX_LINE
    else:
        max_width = len(names) or delimited.width_without_header(table.head)
    reason = f"too many cells; quote text with a {DELIMITERS.get(table.delimiter, 'delimiter')}"
    for number, cells in itertools.chain(table.head[start:], table.rest):
        if any(cells[max_width:]):
            reading.report.skip(reason, at(document, number), table.delimiter.join(cells))
        elif cells != names:  # Files that were joined with `cat` repeat their header.
            yield at(document, number), cells


def _table(rows: Iterator[Row], description: str, **details: Any) -> Table:
    return Table(list(itertools.islice(rows, HEAD)), rows, description, **details)


def _text_table(document: Document, reading: Reading) -> Table:
    def lines() -> Iterator[Line]:
        return itertools.dropwhile(lambda line: not line[1].strip(), reading.lines(document))

    _, first_line = next(lines(), (0, ""))
    if declaration := delimited.EXCEL_DECLARATION.fullmatch(first_line):
        return _csv_table(itertools.islice(lines(), 1, None), declaration[1], document)
    separator = separators.detect(lines, document, reading)
    if isinstance(separator, str):
        return _csv_table(lines(), separator, document)
    rows = ((number, separator.cells(text)) for number, text in lines() if text.strip())
    return _table(rows, separator.description, names=separator.names, kind=separator.kind)


def _csv_table(lines: Iterator[Line], delimiter: str, document: Document) -> Table:
    empty_rows: list[int] = []

    def rows() -> Iterator[Row]:
        try:
            yield from delimited.rows(lines, delimiter, empty_rows)
        except delimited.OpenQuoteError as error:
            raise BadInput(
                f"{at(document, error.line)}: a quote is not closed by the end of the file, or "
                f"within {MAX_LINE:,} characters; close it, or shorten the cell"
            ) from None

    is_csv = delimiter != delimited.ONE_COLUMN
    name = DELIMITERS.get(delimiter, repr(delimiter))
    description = f"{name}-separated" if is_csv else "one column"
    return _table(rows(), description, delimiter=delimiter, is_csv=is_csv, empty_rows=empty_rows)


def _arff_table(document: Document, reading: Reading) -> Table:
    """Read Weka's format, which declares its columns first, and has `%` before a comment."""
    lines = (line for line in reading.lines(document) if line[1].strip()[:1] not in ("", "%"))
    names = []
    for _, text in lines:
        if text.strip().lower() == "@data":
            break
        if attribute := ARFF_ATTRIBUTE.match(text):
            names.append("".join(attribute.groups("")))
    csv.field_size_limit(MAX_LINE)
    rows = ((number, _arff_cells(text)) for number, text in lines)
    return _table(rows, "ARFF", delimiter=",", names=tuple(names))


def _arff_cells(line: str) -> list[str]:
    """Split a line that may use either kind of quote, and has `?` for a missing value."""
    quote = next((character for character in line if character in "'\""), "'")
    line = re.sub(r"\\(.)", lambda escape: " " if escape[1] in "nrt" else escape[0], line)
    cells = next(csv.reader([line], quotechar=quote, escapechar="\\", skipinitialspace=True))
    return ["" if cell == "?" else cell.strip() for cell in cells]


def _sheets(document: Document) -> Iterator[Table]:
    for title, rows in _read_workbook(document).items():
        width = max((len(cells) for _, cells in rows), default=0)
        padded = ((number, cells + [""] * (width - len(cells))) for number, cells in rows)
        filled = {number for number, _ in rows}
        empty_rows = [number for number in range(1, max(filled, default=0)) if number not in filled]
        yield _table(padded, f"sheet {title!r}", empty_rows=empty_rows, sheet=title)


def _read_workbook(document: Document) -> dict[str, list[Row]]:
    """Return each sheet's rows that are not empty, by the sheet's title."""
    openpyxl = errors.import_extra("openpyxl", "xlsx", f"{document.path}: reading it")
    sheets = {}
    try:
        with document.open() as file, warnings.catch_warnings(action="ignore"):
            size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            check_decompressed_size(document.path, size, document.stored_size)
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some programs write them wrong.
                rows = (list(map(_cell_text, row)) for row in sheet.iter_rows(values_only=True))
                sheets[sheet.title] = [row for row in enumerate(rows, 1) if any(row[1])]
    except BadInput:
        raise
    except Exception as error:  # openpyxl checks little, so a bad file can fail in any way.
        raise BadInput(f"{document.path}: not a workbook ({error}); use another copy") from None
    return sheets


def _cell_text(value: object) -> str:
    """Return a cell as text, without Excel's escape for a carriage return."""
    return "" if value is None else str(value).replace("_x000D_", "").strip()

"""Reads the rows of cells in a text file or a workbook, without interpreting them."""

import bisect
import csv
import itertools
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from rnn7.data.cells import is_number_or_date
from rnn7.data.files import MAX_LINE, Document, check_decompressed_size
from rnn7.data.reading import Reading, at
from rnn7.data.records import delimited, separators
from rnn7.data.records.comments import without_comments
from rnn7.data.records.delimited import DELIMITERS, HEAD, Line, Row
from rnn7.data.records.groups import group_key, group_name
from rnn7.data.records.kinds import Kind
from rnn7.system import errors
from rnn7.system.errors import BadInput

ARFF_ATTRIBUTE = re.compile(r"""\s*@attribute\s+(?:'([^']*)'|"([^"]*)"|(\S+))""", re.IGNORECASE)
# These are tried if CSV's own rules make many rows too wide. Each has words for the report.
OTHER_QUOTING = {
    "with single quotes": delimited.split_single_quoted,
    "except before a space": delimited.split_unless_spaced,
}
MIN_NAMED_ROWS = 3  # that it takes to show that a header has no cell for the rows' names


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
    header_row = reading.dialect.header_row or 1
    if "header_row" in reading.dialect.remembered and header_row > 1:
        header_row = _checked_header_row(header_row, document, reading)
    for table in _tables_from(header_row, document, reading):
        if not table.head:
            continue
        first_number, _ = table.head[0]
        if header_row > 1 and first_number != header_row and not table.names:
            raise BadInput(
                f"--headerRow {header_row}: {at(document, header_row)} is empty; the next line "
                f"with cells is --headerRow {first_number}"
            )
        yield table


def _tables_from(first_number: int, document: Document, reading: Reading) -> Iterator[Table]:
    """Read the tables as if the lines or rows before `first_number` were not there."""
    if document.name.suffix == ".xlsx":
        yield from _sheets(document, first_number)
    elif document.name.suffix == ".arff":
        yield _arff_table(document, reading)
    else:
        yield _text_table(document, first_number, reading)


def _checked_header_row(header_row: int, document: Document, reading: Reading) -> int:
    """Ask before a model's --headerRow skips lines that look like the rest of the table."""
    table = next(_tables_from(1, document, reading), None)
    if not table or table.names or (table.kind is Kind.BY_A_WORD and not reading.columns):
        return 1
    if len(table.head) < HEAD and all(number < header_row for number, _ in table.head):
        return 1  # The file ends above that line.
    rows = [cells for number, cells in table.head if number <= header_row]
    if len(rows) > 1 and len(set(map(delimited.count_filled, rows))) == 1:
        raise BadInput(
            f"{document.path}: the model was trained with --headerRow {header_row}, but this file "
            f"seems to have no title; add --headerRow 1, or else --headerRow {header_row}"
        )
    return header_row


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
    table: Table,
    start: int,
    names: list[str],
    max_width: int,
    document: Document,
    reading: Reading,
) -> Iterator[tuple[str, list[str]]]:
    """Yield the origin and cells of each row below the header, with --naValues made empty.

    The rows of the document's excluded groups are left out.
    A few rows that are too wide are skipped. More are refused, once all have been counted.
    """
    if not table.names:
        reading.report.used_flags.add("header_row")
    reading.report.used_flags.add("na_values")
    na_values = reading.dialect.na_values
    delimiter = DELIMITERS.get(table.delimiter, "delimiter")
    reason = f"too many cells; quote text with a {delimiter}"
    width = max(len(cells) for _, cells in table.head)
    keys = names or [str(number + 1) for number in range(width)]
    group = group_key(keys, reading) if document.excluded_groups else None
    row_count = 0
    wide_lines = []
    for number, cells in itertools.chain(table.head[start:], table.rest):
        row_count += 1
        if table.kind is Kind.SPACES and _ends_in_a_remark(cells, max_width):
            reading.report.warn(f"{document.path}: the words after the last column are ignored")
            cells = cells[:max_width]
        record = dict(zip(keys, cells, strict=False)) if group else {}
        if group and group_name(record.get(group)) in document.excluded_groups:
            continue
        if any(cells[max_width:]):
            wide_lines.append(number)
            reading.report.skip(reason, at(document, number), table.delimiter.join(cells))
        elif cells != names:  # Files that were joined with `cat` repeat their header.
            if na_values:
                cells = ["" if cell in na_values else cell for cell in cells]
            yield at(document, number), cells
    if delimited.are_too_many(len(wide_lines), row_count):
        raise BadInput(
            f"{at(document, wide_lines[0])}: has more than {max_width} cells, as do "
            f"{len(wide_lines):,} of the {row_count:,} rows. If the header is further down, give "
            "its line with --headerRow. Otherwise save the table as CSV, with any text that has "
            'the delimiter in double quotes:\n  text,label\n  "good, but slow",mixed\n  fine,good'
        )


def _ends_in_a_remark(cells: list[str], width: int) -> bool:
    """Recognise a full row of numbers that has a word such as `Provisional` after it."""
    surplus = "".join(cells[width:])
    return surplus.isalpha() and all(map(is_number_or_date, cells[:width]))


def _table(rows: Iterator[Row], description: str, **details: Any) -> Table:
    return Table(list(itertools.islice(rows, HEAD)), rows, description, **details)


def _text_table(document: Document, first_number: int, reading: Reading) -> Table:
    def lines() -> Iterator[Line]:
        from_first = itertools.dropwhile(
            lambda line: line[0] < first_number or not line[1].strip(), reading.lines(document)
        )
        return without_comments(from_first, document, reading)

    _, first_line = next(lines(), (0, ""))
    if not first_line and first_number > 1:
        raise BadInput(f"--headerRow {first_number}: {document.path} ends above that line")
    if declaration := delimited.EXCEL_DECLARATION.fullmatch(first_line):
        return _csv_table(itertools.islice(lines(), 1, None), declaration[1], document)
    separator = separators.detect(lines, document, reading)
    if not isinstance(separator, str):
        rows = _split_lines(lines(), separator.cells)
        return _table(rows, separator.description, names=separator.names, kind=separator.kind)
    table = _csv_table(lines(), separator, document)
    if not table.is_csv or not table.head:
        return table
    if reading.dialect.header_row != 0 and _has_row_names(table, lines()):
        (number, names), *below = table.head
        description = f"{table.description}, with R's row names"
        return table._replace(head=[(number, ["", *names]), *below], description=description)
    return _with_other_quoting(table, lines) or table


def _split_lines(lines: Iterator[Line], split: Callable[[str], list[str]]) -> Iterator[Row]:
    for number, text in lines:
        if text.strip():
            yield number, [cell.strip() for cell in split(text)]


def _has_row_names(table: Table, lines: Iterator[Line]) -> bool:
    """Recognise R's write.table, which begins each row with a name that has no header cell."""
    (_, names), *below = table.head
    row_names = {cells[0] for _, cells in below}
    if len(below) < MIN_NAMED_ROWS or len(row_names) < len(below) or len(names) < 2:
        return False
    if any(len(cells) != len(names) + 1 for _, cells in below):
        return False
    if not any(cells[-1] for _, cells in below):  # The rows merely end in a delimiter.
        return False
    # An unquoted decimal comma also makes each row one cell wider.
    are_numbered = table.delimiter != "," and all(map(str.isdecimal, row_names))
    return are_numbered or all(text.startswith('"') for _, text in itertools.islice(lines, HEAD))


def _with_other_quoting(table: Table, lines: Callable[[], Iterator[Line]]) -> Table | None:
    """If many rows are too wide, look for rules of quoting that give all the rows one width."""
    width = min(len(table.head[0][1]), delimited.width_without_header(table.head))
    wide_count = sum(any(cells[width:]) for _, cells in table.head)
    if table.delimiter == "\t" or width < 2:
        return None
    if not delimited.are_too_many(wide_count, len(table.head)):
        return None
    for quoting, split in OTHER_QUOTING.items():
        rows = _split_lines(lines(), partial(split, delimiter=table.delimiter))
        other = _table(
            rows, f"{table.description} {quoting}", delimiter=table.delimiter, is_csv=True
        )
        misfit_count = sum(len(cells) != width for _, cells in other.head)
        if not delimited.are_too_many(misfit_count, len(other.head)):
            return other
    return None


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


def _sheets(document: Document, first_number: int) -> Iterator[Table]:
    for title, all_rows in _read_workbook(document).items():
        rows = [(number, cells) for number, cells in all_rows if number >= first_number]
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

"""Finds a table's header: by its words, or as a first row that is unlike the rest."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from rnn7.data.cells import YEAR, is_missing, is_number, is_number_or_date, share
from rnn7.data.reading import Reading
from rnn7.data.records import names
from rnn7.data.records.delimited import Row, count_filled, usual_width
from rnn7.system.console import listed
from rnn7.system.errors import BadInput

Cells = Sequence[str]

TITLE_ROWS = 10  # A header is among so many first rows.
MAX_TYPE_ROWS = 2  # of types or units, below a header
NUMERIC_SHARE = 0.9  # of the cells that are not missing, in a column of numbers
MIN_ROWS_BELOW = 3  # that it takes to show that a first row is unlike the rest
MIN_YEARS = 5  # consecutive years that make a row a header
DIGIT = re.compile(r"\d")
WORD = re.compile(r"([^\W\d][\w.-]*)?")  # or an empty cell
IDENTIFIER = re.compile(r"[A-Za-z]+(_\w+|\d\d?)|[a-z]+[A-Z][a-z]\w*")  # guest_note, v1 or isRude
COLUMN_TYPE = re.compile(
    r"|[cdimstw]|class|meta|ignore|weight|(dis|con)(crete|tinuous)|str(ing)?|text|nominal|numeric"
    r"|int(eger)?|float|bool(ean)?|(meta )?\w+=\w+"
)
LANGUAGE_CODE = re.compile(r"([a-z]{2,3})([-_][a-z]{2,4})?", re.IGNORECASE)


class Evidence(NamedTuple):
    """Why a first row is taken for a header, when its words are not usual names."""

    text: str
    is_above_numbers: bool = False


class Header(NamedTuple):
    start: int = 0  # the index of the first row of data
    names: tuple[str, ...] = ()  # empty if the table has no header
    evidence: Evidence | None = None
    sure: bool = True


def find_header(rows: Sequence[Row], reading: Reading) -> Header:
    """Find the header, which includes any rows of column types or units below it."""
    if not rows:
        return Header()
    if reading.dialect.header_row == 0:
        if "header_row" in reading.dialect.remembered and has_names(rows[0][1], reading):
            raise BadInput(
                f"the model was trained with --headerRow 0, but {listed(rows[0][1])} seems to be a "
                "header; add --headerRow 1, or else --headerRow 0"
            )
        return Header()
    if reading.dialect.header_row:  # The table begins at that line.
        header = Header(1, tuple(rows[0][1]))
    else:
        header = _find_names(rows, reading)
    start = header.start
    if len(header.names) > 1:
        data = [cells for _, cells in rows[start + MAX_TYPE_ROWS :]]
        for _, cells in rows[start : start + MAX_TYPE_ROWS]:
            if not all(map(COLUMN_TYPE.fullmatch, cells)) and not _are_units(cells, data, reading):
                break
            start += 1
    return header._replace(start=start)


def _are_units(cells: Cells, below: Sequence[Cells], reading: Reading) -> bool:
    """Return whether a row has only words, and has them only above numbers or dates."""
    indices = [index for index, cell in enumerate(cells) if not is_missing(cell, reading.dialect)]
    if not indices or len(below) < MIN_ROWS_BELOW or any(map(DIGIT.match, cells)):
        return False
    return not any(map(is_number, cells)) and all(
        share(_values(below, index, reading), is_number_or_date) == 1 for index in indices
    )


def _values(rows: Sequence[Cells], index: int, reading: Reading) -> list[str]:
    """Return the cells of a column that are not missing."""
    cells = (row[index] for row in rows if index < len(row))
    return [cell for cell in cells if not is_missing(cell, reading.dialect)]


def _word_above_numbers(cells: Cells, below: Sequence[Cells], reading: Reading) -> str | None:
    """Return a cell that is a word although its column has numbers, if the row has no number."""
    if any(map(is_number, cells)):
        return None
    if len(below) >= MAX_TYPE_ROWS + MIN_ROWS_BELOW:
        below = below[MAX_TYPE_ROWS:]
    for index, cell in enumerate(cells):
        is_numeric = share(_values(below, index, reading), is_number) >= NUMERIC_SHARE
        if is_numeric and not is_missing(cell, reading.dialect):
            return cell
    return None


def _below_preamble(numbered_rows: Sequence[Row], reading: Reading) -> int | None:
    """Return the index of the header of a table of numbers, if there are notes above it.

    The header begins the last run of rows that are as wide as the data and have only words.
    """
    rows = [cells for _, cells in numbered_rows]
    width = usual_width(numbered_rows)
    [(usual_filled, _)] = Counter(map(count_filled, rows)).most_common(1)
    min_filled = max(usual_filled - 1, 2)  # The first column may have no name.
    start = 0
    was_full = False
    for index, cells in enumerate(rows):
        is_full = usual_filled <= len(cells) <= width and count_filled(cells) >= min_filled
        if is_full and any(map(is_number_or_date, cells)):
            break
        if is_full and not was_full:
            start = index
        if is_full and has_names(cells, reading, one_will_do=False):
            break
        was_full = is_full
    below = _below(rows, start)
    if start and len(below) >= MIN_ROWS_BELOW and _word_above_numbers(rows[start], below, reading):
        return start
    return None


def _find_names(numbered_rows: Sequence[Row], reading: Reading) -> Header:
    rows = [cells for _, cells in numbered_rows]
    if _is_from_pandas(rows):
        return Header(1, tuple(rows[0]))
    if index := _below_preamble(numbered_rows, reading):
        return _judge_first_row(rows, index, reading)

    # In a table of several columns, a row with only one filled cell is a title.
    multi_cell_rows = sum(count_filled(cells) > 1 for cells in rows)
    has_columns = multi_cell_rows >= len(rows) / 3 and usual_width(numbered_rows) > 1
    min_filled, max_candidates = (2, 3) if has_columns else (1, 1)
    candidates = [
        index for index, cells in enumerate(rows[:TITLE_ROWS]) if count_filled(cells) >= min_filled
    ]
    for index in candidates[:max_candidates]:
        cells = rows[index]
        name_count = sum(map(names.is_name, set(cells)))
        is_named = name_count > 2 or (name_count == 2 and not _recurs(cells, _below(rows, index)))
        if is_named or _has_requested_names(cells, reading) or _has_consecutive_years(cells):
            return Header(index + 1, tuple(cells))
    return _judge_first_row(rows, candidates[0], reading) if candidates else Header()


def _judge_first_row(rows: Sequence[list[str]], index: int, reading: Reading) -> Header:
    """Decide whether a first row with few or no usual names is a header."""
    cells = rows[index]
    below = _below(rows, index)
    header = Header(index + 1, tuple(cells))
    is_named = has_names(cells, reading) and not _recurs(cells, below)
    if is_named and any(names.is_name(cell, names.PAIR_TABLE) for cell in cells):
        return header
    if evidence := _strong_evidence(cells, below, rows.count(cells), reading):
        return header if is_named else header._replace(evidence=evidence)
    if is_named and len(cells) == 1:
        return header._replace(sure=False)
    if is_named or _differs_in_style(cells, below):
        return header._replace(evidence=Evidence("it is not written as the rest are"), sure=False)
    return Header()


def _below(rows: Sequence[list[str]], index: int) -> list[list[str]]:
    """Return the rows below a possible header, without any repeats of it."""
    return [cells for cells in rows[index + 1 :] if cells != rows[index]]


def has_names(cells: Cells, reading: Reading, one_will_do: bool = True) -> bool:
    """Return whether a row's words alone show that it names the columns.

    That takes two usual names. With `one_will_do`, one is enough if the other cells are brief.
    """
    known = {cell for cell in cells if names.is_name(cell)}
    if len(known) > 1 or _has_requested_names(cells, reading):
        return True
    is_distinctive = any(len(name) > 3 or name.lower() == "id" for name in known)
    others = (cell for cell in cells if names.KNOWN.isdisjoint(names.words(cell)[-1:]))
    return one_will_do and is_distinctive and all(map(_could_be_name, others))


def _could_be_name(cell: str) -> bool:
    return bool(WORD.fullmatch(cell) or (cell.istitle() and names.words(cell)))


def _has_requested_names(cells: Cells, reading: Reading) -> bool:
    """Return whether --columns gives names, and the row has them all."""
    present = {cell.lower() for cell in cells}
    names_by_entry = {
        entry.lower(): {name for name in entry.lower().split("+") if not name.isdecimal()}
        for entry in reading.columns or ()
    }
    return any(names_by_entry.values()) and all(
        entry in present or requested <= present for entry, requested in names_by_entry.items()
    )


def _has_consecutive_years(cells: Cells) -> bool:
    years = [int(cell) for cell in cells if YEAR.fullmatch(cell)]
    steps = {abs(second - first) for first, second in itertools.pairwise(years)}
    return len(years) >= MIN_YEARS and steps == {1}


def _is_from_pandas(rows: Sequence[list[str]]) -> bool:
    """Recognise pandas's header, which numbers unnamed columns and leaves the index unnamed."""
    first, *below = rows
    if len(first) < 2 or not below:
        return False
    is_numbered = first == [str(index) for index in range(len(first))]
    if is_numbered and not all(map(is_number, below[0])):
        return True
    numbers = [cell for cell in first if not names.is_name(cell)]  # A `label` may be beside them.
    if 2 < len(numbers) < len(first) and numbers == [str(index) for index in range(len(numbers))]:
        return not _recurs([cell if names.is_name(cell) else "" for cell in first], below)
    return not first[0] and all(first[1:]) and all(cells[0].isdecimal() for cells in below)


def _recurs(cells: Cells, below: Sequence[Cells]) -> bool:
    """Return whether a cell recurs in its column, as a label does and a column's name does not."""
    repeats = Counter(
        index
        for row in below
        for index, (name, cell) in enumerate(zip(cells, row, strict=False))
        if name and name == cell
    )
    return max(repeats.values(), default=0) > len(below) / 100


def _strong_evidence(
    cells: Cells, below: Sequence[Cells], copies: int, reading: Reading
) -> Evidence | None:
    """Look for a cell of the first row that cannot be a value of its column.

    The table has so many `copies` of the row, and `below` has none.
    """
    is_wide = len(cells) > 2 * MIN_ROWS_BELOW  # Many columns make up for few rows.
    has_only_numbers = all(map(is_number_or_date, itertools.chain(*below)))
    min_rows = 1 if is_wide or has_only_numbers else MIN_ROWS_BELOW
    if len(below) < min_rows or any(map(is_number, cells)):
        return None
    if word := _word_above_numbers(cells, below, reading):
        return Evidence(f"{word!r} is above a column of numbers", is_above_numbers=True)
    are_brief = all(len(cell.split()) <= 3 and not cell.endswith((".", "!")) for cell in cells)
    are_words = all(map(WORD.fullmatch, cells))
    for index, cell in enumerate(cells):
        column = [row[index] for row in below if index < len(row) and row[index]]
        if not cell or not column:
            continue
        is_identifier = IDENTIFIER.fullmatch(cell) and (are_words or ("_" in cell and are_brief))
        if is_identifier and share(column, WORD.fullmatch) < 0.2:
            return Evidence(f"{cell!r} is above a column of sentences")
        counts = Counter(column)
        is_above_labels = len(counts) <= len(column) / 5 and len(cells) > 1 and cell not in counts
        is_only_singleton = min(counts.values()) > 1 and not cell.endswith((".", "!"))
        differs_in_case = all(cell[0].isupper() != label[0].isupper() for label in counts)
        is_name_like = are_words or (is_only_singleton and (are_brief or differs_in_case))
        is_as_common_as_a_label = copies > 1 and 2 * copies > min(counts.values())
        if is_above_labels and is_name_like and not is_as_common_as_a_label:
            return Evidence(f"no other row has {cell!r}")
    return Evidence("its cells are language codes") if _are_language_codes(cells) else None


def _are_language_codes(cells: Cells) -> bool:
    """One of the codes must be that of English, because `hi` and `no` are also words."""
    matches = [LANGUAGE_CODE.fullmatch(cell) for cell in cells]
    has_english = any(match and match[1].lower() in ("en", "eng") for match in matches)
    return len(cells) > 1 and all(matches) and has_english


def _differs_in_style(cells: Cells, below: Sequence[Cells]) -> bool:
    """Return whether the row has single words above sentences, or lower case above capitals."""
    if not below or not all(map(WORD.fullmatch, cells)) or _recurs(cells, below):
        return False
    sentences = sum(" " in "".join(row) for row in below)
    capitalised = sum(row[0][:1].isupper() for row in below)
    is_above_capitals = capitalised >= max(0.95 * len(below), MIN_ROWS_BELOW)
    return sentences > len(below) / 2 or (cells[0].islower() and is_above_capitals)

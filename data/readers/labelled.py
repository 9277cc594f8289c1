"""Reads texts with their labels or numbers, from records or from plain files."""

import itertools
import math
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from rnn7.data.files import Document
from rnn7.data.labels import LABEL_SEPARATOR, are_too_varied, labels_of_folders
from rnn7.data.readers import conll, intents, labelled_files, pair_columns, texts
from rnn7.data.readers.cleaning import without_surrogates
from rnn7.data.readers.labelled_files import RawExample
from rnn7.data.reading import Reading, line_of
from rnn7.data.records import choice, delimited, formats, named, names, paths, separators
from rnn7.data.records.cells import is_missing, is_number
from rnn7.data.records.choice import Columns, Field, UnknownColumns
from rnn7.data.records.columns import Column, listed_in
from rnn7.data.records.header import NUMBER, Header, share
from rnn7.data.records.kinds import BY_SPACES, Kind
from rnn7.data.records.named import Records, is_float, records_of
from rnn7.data.records.tables import Table
from rnn7.data.records.tables import tables as tables_in
from rnn7.data.roles import LABEL_DELIMITER, Roles, headerless_width, numbered_names
from rnn7.data.series import sample_tables
from rnn7.data.series.numbers import read_column, with_decimal_point
from rnn7.data.turns import Example, tidy
from rnn7.system.errors import BadInput

FORMATS = texts.FORMATS
CLASS_NAME_COLUMNS = ("label_text", "label_name")  # the `label` beside them is only a number
FILE_COLUMN = "file"  # in --columns, this means the name of the file that a record is in
FALSE_WORDS = ("", "none", "false")
TOTAL = re.compile(r"\b(total|sum)\b", re.IGNORECASE)
MIN_ROWS_FOR_UNNAMED_TOTAL = 20  # with fewer, the last number may equal the sum by chance
MAX_VOCABULARY_RATIO = 20  # between the column with the most words and any other text column
MAX_ROWS_PER_LABELLED_ROW = 20
MIN_NUMBERED_COLUMNS = 3  # Columns such as q1, q2 and q3 are a survey's answers more than labels.
# Whole numbers with spaces between them are not matched, for they may be the ids of words.
NUMBERS_ONLY = re.compile(r"[-+]?\d+|(?=[^.,;]*[.,;]\s?-?\d)[-+\d.,;:eE\s\[\]]+")
MIN_SHARE_OF_NUMBERS = 0.9
LAYOUT_EXAMPLE = (
    "Texts need a column of their own, as in\n  text,target\n  The soup was cold,1\n"
    f"  A fine meal,5\n{sample_tables.LAYOUT_EXAMPLE}"
)


class MissingTarget(UnknownColumns):
    """A file has the texts of the training data, but not its column of targets."""


def _text_candidates(columns: list[Column], _: list[Columns]) -> list[Columns]:
    """Prefers sentences to single words, and a large vocabulary to a small one, such as tags."""
    candidates = choice.text_columns(columns)
    if not candidates and len(columns) == 1:  # it may hold addresses or codes
        candidates = [column for column in columns if not sample_tables.is_row_id(column)]
    candidates = [column for column in candidates if column.is_sentences] or candidates
    largest = max((column.vocabulary for column in candidates), default=0)
    candidates = [
        column for column in candidates if MAX_VOCABULARY_RATIO * column.vocabulary > largest
    ]
    longest = max((column.length for column in candidates), default=0)
    long = [column for column in candidates if column.length >= longest / 2]
    short = [column for column in candidates if column not in long]
    return [(column,) for column in long + short]


def _label_candidates(columns: list[Column], chosen: list[Columns]) -> list[Columns]:
    """Finds the columns of classes nearest to the text. Several binary columns count as one."""
    text = chosen[0][0]

    def may_hold_classes(column: Column) -> bool:
        has_few_values = 3 * len(column.distinct) <= 2 * len(text.distinct)
        is_sparse = MAX_ROWS_PER_LABELLED_ROW * len(column.filled) <= len(column.values)
        if not has_few_values or column.is_id or (is_sparse and not column.is_boolean):
            return False
        is_reply = column.is_sentences and pair_columns.by_usual_names([text.name, column.name])
        return not is_reply

    def shared_depth(column: Column) -> int:
        return paths.shared(text.path[:-1], column.path[:-1])

    column_names = [column.name for column in columns if not column.name.isdecimal()]
    numbered = numbered_names(column_names, MIN_NUMBERED_COLUMNS)
    columns = list(filter(may_hold_classes, columns))
    deepest = max(map(shared_depth, columns), default=0)
    columns = [column for column in columns if shared_depth(column) == deepest]
    binary = tuple(column for column in columns if column.is_boolean)
    candidates: list[Columns] = []
    if len(binary) > 1:
        candidates.append(binary)
        columns = [column for column in columns if column not in binary]
    columns = [column for column in columns if len(column.distinct) > 1] or columns
    columns.sort(key=lambda column: len(column.distinct))
    candidates += [(column,) for column in columns]
    return sorted(candidates, key=lambda group: group[0].name in numbered)


def _number_candidates(columns: list[Column], _: list[Columns]) -> list[Columns]:
    numeric = [
        column for column in columns if column.is_numbers and not sample_tables.is_row_id(column)
    ]
    without_ids = [column for column in numeric if not column.is_id]
    return [(column,) for column in without_ids or numeric]


TEXT = Field("text", [["text"], names.TEXTS], _text_candidates)
LABEL = Field("label", [CLASS_NAME_COLUMNS, names.LABELS, names.FOREIGN_LABELS], _label_candidates)
SCORE = Field("number", [names.SCORES], _number_candidates)


def read(documents: Sequence[Document], reading: Reading) -> Iterator[Example]:
    """Yields each text with its label. Several labels are joined by `LABEL_SEPARATOR`."""
    examples: list[tuple[str, Any, list[str] | None]] = []
    label_lists: dict[tuple[str, ...], list[str]] = {}
    for origin, text, value in _raw_examples(documents, reading, LABEL):
        labels = _parse_labels(value, reading.multi_label)
        if labels and _is_text(text, reading):  # It will not be skipped, so it needs no origin.
            examples.append(("", text, label_lists.setdefault(tuple(labels), labels)))
        else:
            examples.append((origin, text, labels))
    if reading.report.several_labels is None:  # The training data, which is read first, decides.
        has_several = any(labels and len(labels) > 1 for _, _, labels in examples)
        reading.report.several_labels = reading.multi_label or has_several
    for origin, text, labels in examples:
        if labels is None or not (labels or reading.report.several_labels):
            reading.report.skip("no label", origin, text)
        elif not _is_text(text, reading):
            reading.report.skip("no text", origin, labels)
        else:
            yield _clean(text), LABEL_SEPARATOR.join(labels)


def read_numbers(documents: Sequence[Document], reading: Reading) -> Iterator[Example]:
    """Yields each text with its number, but skips a last row that is the sum of the others."""
    rows = list(_raw_examples(documents, reading, SCORE))
    origins = [origin for origin, _, _ in rows]
    cells = [" ".join(_parse_labels(value, multi_label=False) or ()) for _, _, value in rows]
    for (origin, _, value), cell in zip(rows, cells, strict=True):
        if isinstance(value, list) and len(value) > 1:
            raise BadInput(f"{origin}: has {len(value)} numbers for one text. {LAYOUT_EXAMPLE}")
        if not is_number(cell) and not is_missing(cell, reading.dialect):
            raise BadInput(
                f"{origin}: {cell!r:.40} is no number that can be learnt; fix it, name it with "
                "--naValues or, if these are classes, use --task classify"
            )
    roles = reading.report.roles
    name = roles.targets[0] if roles and roles.targets else ""
    if any(is_float(value) for _, _, value in rows):
        reading = replace(reading, dialect=replace(reading.dialect, decimal="."))
    values = read_column(name, cells, origins, reading).tolist()
    examples = []
    for (origin, text, _), cell, number in zip(rows, cells, values, strict=True):
        if math.isnan(number):
            reading.report.skip("no number", origin, text)
        elif not _is_text(text, reading):
            reading.report.skip("no text", origin, cell)
        else:
            examples.append((origin, _clean(text), with_decimal_point(cell, number)))
    if _ends_in_a_total(examples):
        origin, text, _ = examples.pop()
        reading.report.skip("a total of the rows above", origin, text)
    yield from ((text, number) for _, text, number in examples)


def _ends_in_a_total(examples: list[tuple[str, str, str]]) -> bool:
    if len(examples) < 3:
        return False
    *above, last = (float(number) for _, _, number in examples)
    _, last_text, _ = examples[-1]
    is_outlier = len(above) >= MIN_ROWS_FOR_UNNAMED_TOTAL and abs(last) > 2 * max(map(abs, above))
    is_sum = math.isclose(sum(above), last, rel_tol=1e-3)
    return is_sum and (is_outlier or bool(TOTAL.search(last_text)))


def _is_text(value: Any, reading: Reading) -> bool:
    return isinstance(value, str) and bool(value.strip() or reading.keep_empty)


def _clean(text: str) -> str:
    cleaned = without_surrogates(text)
    return tidy(text if cleaned == text else cleaned)  # A copy would double the table's memory.


def _parse_labels(value: Any, multi_label: bool) -> list[str] | None:
    """Returns None for a missing value, whereas an empty list means that no label applies."""
    if isinstance(value, str) and multi_label:
        value = LABEL_DELIMITER.split(value)
    if value is None or isinstance(value, dict):
        return None
    labels = []
    for item in value if isinstance(value, list) else [value]:
        is_label = isinstance(item, str | int) or (isinstance(item, float) and not math.isnan(item))
        if is_label and (label := _clean(str(item))):
            # In a column that has a missing value, pandas writes 1 as 1.0.
            labels.append(re.sub(r"^(-?\d+)\.0$", r"\1", label))
    return list(dict.fromkeys(labels))


def _raw_examples(
    documents: Sequence[Document], reading: Reading, target: Field
) -> Iterator[RawExample]:
    """Finds where the targets are: in aligned files, in the paths, or in each file's columns."""
    folder_labels = labels_of_folders(documents, reading) if target is LABEL else []
    tables = {
        document: _tables_of(document, reading, target, in_class_folder=bool(folder_labels))
        for document in documents
    }
    plain = [document for document in documents if tables[document] is None]
    one_column = [file for file, sheets in tables.items() if sheets and _has_one_column(sheets[0])]
    is_auto = reading.format == "auto"
    paths_may_be_labels = target is LABEL and (len(documents) > 1 or folder_labels)
    if is_auto and (aligned := labelled_files.aligned_tables(plain + one_column, reading)):
        tables = {records.document: [records] for records in aligned}
    elif is_auto and reading.columns:
        tables |= {document: list(records_of(document, "table", reading)) for document in plain}
    elif paths_may_be_labels and len(plain) == len(documents):
        examples = list(labelled_files.read(documents, folder_labels, reading))
        _refuse_numbers(
            documents[0].path, "its text", [text.strip() for _, text, _ in examples], reading
        )
        return iter(examples)
    unlabelled = [document for document, sheets in tables.items() if sheets is None]
    whole_tables = [records.whole() for sheets in tables.values() for records in sheets or ()]
    return _read_tables(whole_tables, unlabelled, reading, target)


def _read_tables(
    tables: list[Records], unlabelled: list[Document], reading: Reading, target: Field
) -> Iterator[RawExample]:
    """Skips the files that have no targets, unless none has any."""
    files = [records.document for records in tables]
    if FILE_COLUMN in (reading.columns or ()) and len(files) > 1:
        tables = list(map(_with_file_column, tables, labelled_files.file_labels(files)))
    is_rasa_project = any(table.kind is Kind.RASA for table in tables)
    failures = []
    for records in tables:
        path = records.document.path
        if is_rasa_project and _is_other_yaml(records, reading):
            reading.report.unused_files[path] = "no examples of intents"
            continue
        try:
            yield from _read_table(records, reading, target)
        except UnknownColumns as failure:
            failures.append(failure)
            reading.report.unused_files[path] = f"no text with a {target.name}"
    for document in unlabelled:
        reading.report.unused_files[document.path] = "plain text, with no labels"
    if len(failures) == len(tables) and (failures or unlabelled):
        has_texts = any(choice.text_columns(records.columns()) for records in tables)
        if len(set(files)) > 1 and target is LABEL and has_texts and not reading.columns:
            raise UnknownColumns(
                f"{failures[0]}\nIf each file is a class, the label is `{FILE_COLUMN}`, as in "
                f"--columns text,{FILE_COLUMN}"
            )
        raise failures[0] if failures else _no_target_error(unlabelled[0], reading, target)


def _is_other_yaml(records: Records, reading: Reading) -> bool:
    """Tells whether a file of a Rasa project holds its rules or settings."""
    is_table = bool(records.names)
    return not is_table and formats.evident_format(records.document, reading) == "yaml"


def _has_one_column(records: Records) -> bool:
    """Tells whether a table has a single column, apart from ids."""
    return bool(records.names) and all(column.is_id for column in records.columns()[:-1])


def _with_file_column(records: Records, file_label: str) -> Records:
    head = [(origin, {FILE_COLUMN: file_label} | record) for origin, record in records.head]
    return replace(records, head=head, names=(*records.names, FILE_COLUMN) if records.names else ())


def _tables_of(
    document: Document, reading: Reading, target: Field, in_class_folder: bool
) -> list[Records] | None:
    """Returns None for plain text. A file in a class's folder is that, unless its suffix tells."""
    if reading.format == "text":
        return None
    suffix = document.name.suffix
    suffix_format = formats.BY_SUFFIX.get(suffix)
    if reading.format == "auto" and suffix_format != "json" and suffix not in formats.BINARY:
        if in_class_folder and not suffix_format:
            return None
        if records := intents.records_of(document, reading):
            return [records]
    if not document.split and (trained := table_as_in_training(document, reading)):
        return [named.of_table(*trained, document, reading)]
    if format_name := formats.evident_format(document, reading):
        return list(records_of(document, format_name, reading))
    if not reading.columns:
        conll.refuse_tagged(document, reading)
    if formats.is_tabbed(document, reading) or _has_target_column(document, reading, target):
        return list(records_of(document, "table", reading))
    return None


def table_as_in_training(document: Document, reading: Reading) -> tuple[Table, Header] | None:
    """Returns a file's table if it is laid out as a model's training data with no header was.

    That takes as many columns, and the model's targets in the same one. A short file cannot show
    its own delimiter, so that of the training data is tried too.
    """
    roles = reading.report.roles
    if not roles or not roles.delimiter or roles.classes is None or reading.columns:
        return None
    if reading.format == "text" or formats.evident_format(document, reading) in formats.PARSERS:
        return None
    position = int(roles.targets[0]) - 1
    for table in _candidate_tables(document, reading, roles):
        targets = [cells[position] for _, cells in table.head if len(cells) == roles.width]
        if 2 * len(targets) <= len(table.head):
            continue
        has_no_header = reading.dialect.header_row is None and roles.are_targets(targets[:1])
        header = Header() if has_no_header else named.header_of(table, reading)
        if roles.are_targets(targets[header.start :]):
            return table, header
    return None


def _candidate_tables(document: Document, reading: Reading, roles: Roles) -> Iterator[Table]:
    if document.name.suffix in formats.BINARY:
        return
    with suppress(BadInput):
        yield from tables_in(document, reading.with_new_report())
    # Any further delimiters are part of the text, which is at the other end from the target.
    split = str.split if roles.targets == ("1",) else str.rsplit
    rows = (
        (number, [cell.strip() for cell in split(line.strip(), roles.delimiter, roles.width - 1)])
        for number, line in reading.lines(document)
        if line.strip()
    )
    head = list(itertools.islice(rows, delimited.HEAD))
    yield Table(head, rows, f"separated by {roles.delimiter!r}, as in training")


def _delimiter(records: Records, reading: Reading) -> str:
    """Returns what the first line of a text file with no header has between its first two cells."""
    if headerless_width(records.names) < 2 or records.document.name.suffix in formats.BINARY:
        return ""
    if records.delimiter:
        return records.delimiter
    origin, record = records.head[0]
    first, second = (re.escape(record.get(name, "")) for name in records.names[:2])
    lines = (line for number, line in reading.lines(records.document) if number == line_of(origin))
    match = re.match(rf"\s*{first}(.+?){second}", next(lines, ""))
    return match[1] if match else ""


def _has_target_column(document: Document, reading: Reading, target: Field) -> bool:
    """Tells whether a file of unknown format has a header, or a label beside each text."""
    trial = replace(reading.with_new_report(), columns=None)
    with suppress(BadInput, StopIteration):
        records = next(records_of(document, "table", trial)).whole()
        if len(records.names) > 1 and not records.names[0].isdecimal():
            return records.kind not in BY_SPACES
        (text,), (label, *_) = choice.choose(records, [TEXT, target], trial)
        are_two_words = records.kind is Kind.SPACES and not text.is_sentences
        if records.kind is Kind.BY_A_WORD or are_two_words:
            return len(label.distinct) > 1 and all(map(separators.is_code, label.distinct))
        return len(label.distinct) > 1 and not label.is_sentences
    return False


def _no_target_error(document: Document, reading: Reading, target: Field) -> BadInput:
    advice = (
        f"put a tab between each text and its {target.name}, or give a folder with a file of "
        "texts and a file of their labels, or with a folder or file for each class"
    )
    if records := next(records_of(document, "table", reading.with_new_report()), None):
        text_options, label_options = choice.options(records.whole().columns(), [TEXT, target])
        if (
            text_options
            and label_options
            and reading.format == "auto"
            and _can_be_learnt(text_options[0][0], label_options[0], target)
        ):
            text = text_options[0][0]
            label = label_options[0][0]
            advice = (
                f"if {label.example!r:.30} is that of {text.example!r:.50}, add --columns "
                f"{text.name},{label.name}; else {advice}"
            )
    return UnknownColumns(f"{document.path}: no {target.name} column found; {advice}")


def _read_table(records: Records, reading: Reading, target: Field) -> Iterator[RawExample]:
    text_columns, label_columns = _choose_columns(records, reading, target)
    is_tokenized = text_columns[0].key in ("tokens", "words")
    is_multi_hot = len(label_columns) > 1 and all(
        column.is_boolean or column.is_numbers for column in label_columns
    )
    has_label_lists = len(label_columns) == 1 and _holds_lists(label_columns[0])
    if target is LABEL and label_columns[0].name.isdecimal() and not has_label_lists:
        _warn_of_header(records, label_columns[0], reading)
    for origin, _, (text_cells, cells) in choice.select(records, [text_columns, label_columns]):
        label = cells[0] if len(cells) == 1 else cells
        if is_multi_hot:
            columns_and_cells = zip(label_columns, cells, strict=True)
            label = [column.path[-1] for column, cell in columns_and_cells if _is_true(cell)]
        elif has_label_lists:
            label = listed_in(str(label))
        row_texts = choice.texts_of(text_cells)
        if is_tokenized:
            row_texts = [" ".join(map(str, row_texts))]
        yield from ((origin, text, label) for text in row_texts)


def _choose_columns(records: Records, reading: Reading, target: Field) -> list[Columns]:
    """Returns the columns of the text and of the target, and records those of the first file."""
    roles = reading.report.roles
    try:
        if roles and roles.inputs and not reading.columns:
            chosen = _choose_as_before(records, reading, target, roles)
        else:
            chosen = choice.choose(records, [TEXT, target], reading)
    except UnknownColumns as error:
        if reading.columns:
            raise
        raise _with_tried_advice(error, records, target) from None
    text_names, target_names = (tuple(column.name for column in group) for group in chosen)
    if all(_are_numbers(column.sample) for column in chosen[0]):
        _refuse_numbers(
            records.document.path, repr("+".join(text_names)), chosen[0][0].sample, reading
        )
    if not roles:
        width = headerless_width(records.names)
        reading.report.roles = Roles(text_names, target_names, width, _delimiter(records, reading))
    return chosen


def _choose_as_before(
    records: Records, reading: Reading, target: Field, roles: Roles
) -> list[Columns]:
    """Uses the training data's columns in a file that has its layout, or that shows no other."""
    fields = [TEXT, target]
    as_before = replace(reading, columns=roles.as_flag())
    columns = records.columns()
    texts, targets = choice.asked(roles.as_flag(), columns)
    has_names = not roles.inputs[0].isdecimal()
    if texts and targets:
        is_trained = roles.classes is not None
        has_same_width = is_trained and roles.width == len(records.names)
        if has_names or (has_same_width and roles.are_targets(targets[0].filled)):
            return choice.choose(records, fields, as_before)
    elif texts and has_names and records.names:
        # Only a usual name or the model's classes show that another column is the target.
        usual_names = set(itertools.chain(*target.usual_names))
        filled = [column for column in columns if column.filled]
        has_classes = roles.classes and any(roles.are_targets(column.filled) for column in filled)
        if not has_classes and usual_names.isdisjoint(column.key for column in columns):
            raise MissingTarget(
                f"{records.document.path}: has no column {roles.targets[0]!r}, the {target.name} "
                f"of the training data; add it, or name the text and the {target.name} with "
                "--columns"
            )
    try:
        return choice.choose(records, fields, reading)
    except UnknownColumns:
        if not (texts and targets):
            raise
        return choice.choose(records, fields, as_before)


def _are_numbers(cells: Sequence[str]) -> bool:
    return share(cells, NUMBERS_ONLY.fullmatch) > MIN_SHARE_OF_NUMBERS


def _refuse_numbers(path: str, place: str, cells: Sequence[str], reading: Reading) -> None:
    """Refuses texts that are only numbers, which would otherwise be learnt as words."""
    is_first_file = reading.report.roles is None
    if is_first_file and not reading.reads_characters and _are_numbers(cells):
        advice = "If they are codes, add --tokenizer char. " if "".join(cells).isdecimal() else ""
        raise UnknownColumns(
            f"{path}: {place} holds numbers, such as {cells[0]!r:.30}, which are neither words "
            f"nor a series. {advice}{LAYOUT_EXAMPLE}"
        )


def _can_be_learnt(text: Column, targets: Columns, target: Field) -> bool:
    """Tells whether these columns would be accepted, and so can be advised."""
    if _are_numbers(text.sample) or sample_tables.is_row_id(text) or text in targets:
        return False
    column = targets[0]
    if sample_tables.is_row_id(column) or len(column.distinct) < min(2, len(text.filled)):
        return False
    if target is SCORE:
        return column.is_numbers and len(column.values) <= len(text.values)
    has_scores = any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", cell) for cell in column.distinct)
    if has_scores or are_too_varied(len(column.distinct), len(column.filled)):
        return False
    return len(column.distinct) <= len(text.distinct)


def _with_tried_advice(error: UnknownColumns, records: Records, target: Field) -> UnknownColumns:
    """Keeps a refusal whose advice works. Otherwise it finds other advice, or shows a layout."""
    if isinstance(error, MissingTarget):
        return error
    columns = [column for column in records.columns() if column.filled]
    most_filled = max((len(column.filled) for column in columns), default=0)
    for by_entries in (False, True):
        text_options, target_options = choice.options(records.columns(by_entries), [TEXT, target])
        if text_options and target_options:
            text = text_options[0][0]
            is_sparse = MAX_ROWS_PER_LABELLED_ROW * len(text.filled) <= most_filled
            if not is_sparse and _can_be_learnt(text, target_options[0], target):
                return error
            break
    by_length = sorted(choice.text_columns(columns), key=lambda column: -column.length)
    by_variety = sorted(columns, key=lambda column: len(column.distinct))
    problem = "it is not clear which columns to use"
    for text, column in itertools.product(by_length, by_variety):
        if _can_be_learnt(text, (column,), target):
            flag = shlex.quote(f"{text.name},{column.name}")
            advice = f"Name the text and then the {target.name}, as in --columns {flag}"
            break
    else:
        problem = f"found no text or series with a {target.name}"
        advice = f"It needs a column for the text and the {target.name}. {LAYOUT_EXAMPLE}"
    noun = "columns" if records.names else "keys"
    heading = f"{records.document.path}: {problem}. Its {noun} are"
    return UnknownColumns("\n".join([heading, *choice.listing(columns), advice]))


def _holds_lists(column: Column) -> bool:
    """Detects lists as pandas writes them. Cells such as `[0, 10]`, all as long, are classes."""
    lists = [listed_in(cell) for cell in column.distinct]
    lengths = {len(items or ()) for items in lists}
    holds_strings = column.example[1:2] in ("'", '"')
    return None not in lists and (len(lengths) > 1 or holds_strings)


def _warn_of_header(records: Records, label: Column, reading: Reading) -> None:
    """Warns if the first row of a table without a header has a label that no other row has."""
    if label.filled.count(label.example) == 1 and len(label.distinct) <= len(label.filled) / 10:
        origin, _ = records.head[0]
        reading.report.warn(
            f"{origin} is learnt, though no other row has its {label.example!r:.40}; "
            "if it is a header, name its columns with --columns"
        )


def _is_true(cell: Any) -> bool:
    text = str(cell).strip().lower()
    if NUMBER.fullmatch(text):
        return float(text.replace(",", ".")) >= 0.5
    return text not in FALSE_WORDS

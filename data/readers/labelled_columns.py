"""Chooses a table's columns of texts and of targets, or advises the user how to name them."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

from rnn7.data.cells import share
from rnn7.data.files import Document, quoted
from rnn7.data.labels import are_too_varied
from rnn7.data.readers import pair_columns
from rnn7.data.readers.training_layout import headerless_delimiter
from rnn7.data.reading import Reading
from rnn7.data.records import choice, names, paths
from rnn7.data.records.choice import Columns, Field, UnknownColumns
from rnn7.data.records.columns import Column, Type
from rnn7.data.records.named import Records, records_of
from rnn7.data.roles import Roles, headerless_width, numbered_names
from rnn7.data.series import sample_tables
from rnn7.system.errors import BadInput

# The `label` beside a `label_text` is only a number.
LABEL_NAMES = [("label_text", "label_name"), names.LABELS, names.FOREIGN_LABELS]
MAX_VOCABULARY_RATIO = 20  # between the column with the most words and any other text column
MIN_NUMBERED_COLUMNS = 3  # Columns such as q1, q2 and q3 are a survey's answers more than labels.
# Whole numbers with spaces between them are not matched, for they may be the ids of words.
NUMBERS_ONLY = re.compile(r"[-+]?\d+|(?=[^.,;]*[.,;]\s?-?\d)[-+\d.,;:eE\s\[\]]+")
MIN_SHARE_OF_NUMBERS = 0.9
LAYOUT_EXAMPLE = (
    "Texts need a column of their own, as in\n  text,target\n  The soup was cold,1\n"
    f"  A fine meal,5\n{sample_tables.LAYOUT_EXAMPLE}"
)


def _text_candidates(columns: list[Column], _: list[Columns]) -> list[Columns]:
    """Prefers sentences to single words, and a large vocabulary to a small one, such as tags."""
    candidates = choice.text_columns(columns)
    if not candidates and len(columns) == 1:  # it may hold addresses or codes
        candidates = [column for column in columns if not column.is_id]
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
        is_sparse = choice.SPARSE * len(column.filled) <= len(column.values)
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
    numeric = [column for column in columns if column.is_numbers and not column.is_id]
    without_ids = [column for column in numeric if not column.is_rising]
    return [(column,) for column in without_ids or numeric]


def _accepts_text(columns: Columns, _: list[Columns]) -> bool:
    text = columns[0]
    return text.type in (Type.TEXT, Type.LABEL) and not _are_numbers(text.sample)


def _accepts_target(columns: Columns, earlier: list[Columns]) -> bool:
    text, target = earlier[0][0], columns[0]
    varies = len(target.distinct) >= min(2, len(text.filled))
    return varies and not target.is_id


def _accepts_label(columns: Columns, earlier: list[Columns]) -> bool:
    text, label = earlier[0][0], columns[0]
    has_scores = any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", cell) for cell in label.distinct)
    if has_scores or are_too_varied(len(label.distinct), len(label.filled)):
        return False
    return len(label.distinct) <= len(text.distinct) and _accepts_target(columns, earlier)


def _accepts_number(columns: Columns, earlier: list[Columns]) -> bool:
    is_one_a_text = len(columns[0].values) <= len(earlier[0][0].values)
    return columns[0].is_numbers and is_one_a_text and _accepts_target(columns, earlier)


TEXT = Field("text", [["text"], names.TEXTS], _text_candidates, _accepts_text, LAYOUT_EXAMPLE)
LABEL = Field("label", LABEL_NAMES, _label_candidates, _accepts_label)
SCORE = Field("number", [names.SCORES], _number_candidates, _accepts_number)


def no_target_error(document: Document, reading: Reading, target: Field) -> BadInput:
    advice = (
        f"put a tab between each text and its {target.name}, or give a folder with a file of "
        "texts and a file of their labels, or with a folder or file for each class"
    )
    records = next(records_of(document, "table", reading.with_new_report()), None)
    if records and reading.format == "auto":
        records = records.whole()
        has_candidates = all(choice.options(records.columns, [TEXT, target]))
        if has_candidates and (guess := choice.best_guess(records.views(), [TEXT, target])):
            (text, *_), (label, *_) = guess
            advice = (
                f"if {quoted(label.example, 30)} is that of {quoted(text.example, 50)}, add "
                f"--columns {choice.as_flag(guess, records)}; else {advice}"
            )
    return UnknownColumns(f"{document.path}: no {target.name} column found; {advice}")


def choose_columns(records: Records, reading: Reading, target: Field) -> list[Columns]:
    """Returns the columns of the text and of the target, and records those of the first file."""
    roles, fields = reading.report.roles, [TEXT._replace(name=reading.input_name), target]
    if roles and roles.inputs and not reading.columns:
        chosen = _choose_as_before(records, reading, fields, roles)
    else:
        chosen = choice.choose(records, fields, reading)
    text_names, target_names = (tuple(column.name for column in group) for group in chosen)
    if all(_are_numbers(column.sample) for column in chosen[0]):
        place = repr("+".join(text_names))
        refuse_numbers(records.document.path, place, chosen[0][0].sample, reading)
    if not roles:
        width = headerless_width(records.names)
        reading.report.roles = Roles(
            text_names, target_names, width, headerless_delimiter(records, reading)
        )
    return chosen


def _choose_as_before(
    records: Records, reading: Reading, fields: list[Field], roles: Roles
) -> list[Columns]:
    """Uses the training data's columns in a file that has its layout, or that shows no other."""
    text, target = fields
    as_before = replace(reading, columns=roles.as_flag())
    columns = records.columns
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
            raise UnknownColumns(
                f"{records.document.path}: has no column {roles.targets[0]!r}, the {target.name} "
                f"of the training data; add it, or name the {text.name} and the {target.name} "
                "with --columns"
            )
    try:
        return choice.choose(records, fields, reading)
    except UnknownColumns:
        if not (texts and targets):
            raise
        return choice.choose(records, fields, as_before)


def _are_numbers(cells: Sequence[str]) -> bool:
    return share(cells, NUMBERS_ONLY.fullmatch) > MIN_SHARE_OF_NUMBERS


def refuse_numbers(path: str, place: str, cells: Sequence[str], reading: Reading) -> None:
    """Refuses texts that are only numbers, which would otherwise be learnt as words."""
    is_first_file = reading.report.roles is None
    if is_first_file and not reading.reads_characters and _are_numbers(cells):
        advice = "If they are codes, add --tokenizer char. " if "".join(cells).isdecimal() else ""
        raise UnknownColumns(
            f"{path}: {place} holds numbers, such as {quoted(cells[0], 30)}, which are neither "
            f"words nor a series. {advice}{LAYOUT_EXAMPLE}"
        )

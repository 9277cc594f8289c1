"""Chooses a table's columns of texts and of targets, or advises the user how to name them."""

import itertools
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

from rnn7.data.files import Document
from rnn7.data.labels import are_too_varied
from rnn7.data.readers import pair_columns
from rnn7.data.readers.training_layout import headerless_delimiter
from rnn7.data.reading import Reading
from rnn7.data.records import choice, names, paths
from rnn7.data.records.choice import Columns, Field, UnknownColumns
from rnn7.data.records.columns import Column
from rnn7.data.records.header import share
from rnn7.data.records.named import Records, records_of
from rnn7.data.roles import Roles, headerless_width, numbered_names
from rnn7.data.series import sample_tables
from rnn7.system.errors import BadInput

CLASS_NAME_COLUMNS = ("label_text", "label_name")  # the `label` beside them is only a number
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


def no_target_error(document: Document, reading: Reading, target: Field) -> BadInput:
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


def choose_columns(records: Records, reading: Reading, target: Field) -> list[Columns]:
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
        place = repr("+".join(text_names))
        refuse_numbers(records.document.path, place, chosen[0][0].sample, reading)
    if not roles:
        width = headerless_width(records.names)
        reading.report.roles = Roles(
            text_names, target_names, width, headerless_delimiter(records, reading)
        )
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


def refuse_numbers(path: str, place: str, cells: Sequence[str], reading: Reading) -> None:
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

"""Reads dialogs from CSV, TSV and Excel tables, in which each row is a pair or a single turn."""

import itertools
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rnn7.data.files import MAX_LINE, Document, quoted
from rnn7.data.readers import exports, message_records, pair_columns
from rnn7.data.readers.message_records import MessageKeys
from rnn7.data.readers.messages import Conversation, Message
from rnn7.data.reading import Reading, at
from rnn7.data.records import choice, header, named
from rnn7.data.records.choice import Columns, Field
from rnn7.data.records.columns import Column
from rnn7.data.records.delimited import Row
from rnn7.data.records.header import Header
from rnn7.data.records.named import Records
from rnn7.data.records.names import BOOKKEEPING, PROMPTS, REPLIES
from rnn7.data.records.splitting import tables_of_split
from rnn7.data.records.tables import Table, body
from rnn7.system.errors import BadInput

TIME = re.compile(r"\[?(\d{1,4}[-/.]\d\d?[-/.]\d{2,4}|\d\d?:\d\d)[\dTZ:.,+ -]*([AP]M)?\]?")
UBUNTU_MESSAGE_END = "__eou__"  # these two are the Ubuntu Dialogue Corpus's
UBUNTU_TURN_END = "__eot__"
ZERO = ("0", "0.0")
MIN_ROWS_TO_JUDGE = 6
MAX_NUMERIC_LABELS = 3
MAX_WORDS_PER_NAME = 3
MIN_ROWS_PER_NAME = 8


def _text_candidates(columns: list[Column], _: list[Columns]) -> list[Columns]:
    return [(column,) for column in columns if column.is_text and column.key not in BOOKKEEPING]


FIELDS = Field("prompt", [PROMPTS], _text_candidates), Field("reply", [REPLIES], _text_candidates)


def read(document: Document, reading: Reading) -> Iterator[Conversation]:
    """Reads a table, or each sheet of a workbook. A workbook is refused only if all sheets are."""
    failures = []
    has_usable_sheet = False
    for table in tables_of_split(document, reading):
        try:
            yield from _read_table(table, document, reading)
            has_usable_sheet = True
        except BadInput as failure:
            if document.name.suffix != ".xlsx":
                raise
            failures.append(failure)
            sheet = f"{document.path}, {table.description}"
            reading.report.unused_files[sheet] = "no columns of conversation"
    if failures and not has_usable_sheet:
        raise failures[0]


def _read_table(table: Table, document: Document, reading: Reading) -> Iterator[Conversation]:
    candidate_count = header.TITLE_ROWS if reading.dialect.header_row is None else 1
    for start, (_, names) in enumerate(table.head[:candidate_count], 1):
        if keys := _turn_keys(names, table.head[start:], reading):
            return _read_turns(table, start, names, keys, document, reading)
        if header.has_names(names, reading, one_will_do=False):
            break
    if reading.format == "turns":
        raise BadInput(f"{document.path}: name its speaker and its text with --columns")
    return _read_pairs(table, document, reading)


def _read_pairs(table: Table, document: Document, reading: Reading) -> Iterator[Conversation]:
    table_header = _pair_header(table, document, reading)
    records = named.of_table(table, table_header, document, reading, ragged=True)
    columns = reading.columns or _guess_columns(records, reading)
    chosen = choice.choose(records, FIELDS, replace(reading, columns=columns))
    for origin, record, sides in choice.select(records, chosen):
        if None in itertools.chain(*sides):
            reading.report.skip("cut-off row", origin, table.delimiter.join(record.values()))
            continue
        (prompt,), (reply,) = map(choice.texts_of, sides)
        cells = {name.lower(): cell for name, cell in record.items()}
        if UBUNTU_MESSAGE_END in prompt:
            yield _ubuntu_conversation(prompt, reply, cells.get("label") in ZERO, origin)
        else:
            is_wrong = cells.get("label", "").lower() == "false" or cells.get("weight") in ZERO
            weight = 0 if is_wrong else 1
            yield Conversation([Message(prompt), Message(reply, weight=weight)], origin)


def _ubuntu_conversation(context: str, reply: str, is_wrong: bool, origin: str) -> Conversation:
    """Splits a context into its turns, which are not learnt as replies, and adds the reply."""
    turns = [turn for turn in context.split(UBUNTU_TURN_END) if turn.strip()]
    messages = [Message(turn.replace(UBUNTU_MESSAGE_END, " "), weight=0) for turn in turns]
    reply = reply.replace(UBUNTU_TURN_END, "").replace(UBUNTU_MESSAGE_END, " ")
    return Conversation([*messages, Message(reply, weight=0 if is_wrong else 1)], origin)


def _pair_header(table: Table, document: Document, reading: Reading) -> Header:
    """Asks about an uncertain header, because a prompt and its reply can be single words too."""
    table_header = named.header_of(table, reading)
    if table_header.sure:
        return table_header
    number, names = next(row for row in table.head if tuple(row[1]) == table_header.names)
    rows_below = ("".join(cells[: len(names)]) for _, cells in table.head[table_header.start :])
    is_unlike_the_rest = len(table.head) >= MIN_ROWS_TO_JUDGE and not any(
        row.isidentifier() for row in rows_below
    )
    if is_unlike_the_rest and len(names) > 1 and not reading.columns:
        question = (
            f"{at(document, number)}: is {names[:4]} a header? If so, name two columns, as in "
            f"--columns {shlex.quote(','.join(names[:2]))}"
        )
        if document.name.suffix == ".csv":
            raise BadInput(f"{question}; if it is a pair, add --columns 1,2")
        reading.report.warn(f"{question}. It is learnt as a pair")
    return Header()


def _guess_columns(records: Records, reading: Reading) -> tuple[str, str]:
    """Returns the prompt's and the reply's columns, written as they would be for --columns."""
    prompt, reply = _pair_by_names(records, reading) or _first_two_columns(records, reading)
    names = [name.lower() for name in records.names]
    is_alpaca = names[prompt] == "instruction" and "input" in names and names[reply] != "input"
    if is_alpaca:  # its prompt is an instruction and then an input
        return f"{prompt + 1}+{names.index('input') + 1}", str(reply + 1)
    return str(prompt + 1), str(reply + 1)


def _pair_by_names(records: Records, reading: Reading) -> tuple[int, int] | None:
    """Returns None if the names say nothing, and refuses a table whose names show no pair."""
    names = records.names
    path = records.document.path
    if len(names) < 2:
        raise BadInput(f"{path}: has one column; put a comma or tab between prompt and reply")
    if indices := pair_columns.by_preference_names(names):
        return indices
    if pair_columns.has_chosen_and_rejected(names):
        raise choice.refusal(
            records, FIELDS, reading, "name the prompt and the chosen reply with --columns"
        )
    if indices := pair_columns.by_usual_names(names):
        pair_columns.refuse_competing_replies(names, names[indices[1]], path)
        return indices
    keys = message_records.keys_of(names)
    if keys.speaker and keys.text:
        raise choice.refusal(
            records, FIELDS, reading, "if each row answers the one above, add --format turns"
        )
    return None


def _first_two_columns(records: Records, reading: Reading) -> tuple[int, int]:
    """Returns the first two columns that are not empty, unless they cannot be a pair."""
    names = records.names
    columns = records.columns
    filled = [index for index, column in enumerate(columns) if column.filled]
    # pandas writes its index as a first column with no name, so that column is called "1".
    if len(filled) == 3 and names[0] == "1" and not names[1].isdecimal():
        _, prompt, reply = filled
    else:
        prompt, reply = filled[:2] if len(filled) > 1 else (0, 1)
    prompt_is_an_id = len(filled) > 2 and columns[prompt].is_numbers
    if pair_columns.names_contradict(names, prompt, reply) or prompt_is_an_id:
        raise choice.refusal(records, FIELDS, reading)
    if problem := _why_not_pairs(columns[prompt], columns[reply]):
        raise choice.refusal(records, FIELDS, reading, problem)
    return prompt, reply


def _why_not_pairs(prompt: Column, reply: Column) -> str | None:
    """Describes the problem if either column holds times, row numbers, labels or names."""
    prompts, replies = prompt.filled, reply.filled
    if not (prompts and replies):
        return None
    advice = "for a turn a row, give the speaker and the text with --format turns and --columns"
    if all(map(TIME.fullmatch, prompts)) or all(map(TIME.fullmatch, replies)):
        return f"a column holds times; {advice}"
    if prompt.is_id or prompt.is_counter:
        return "a column numbers the rows"
    are_labels = len(set(replies)) <= MAX_NUMERIC_LABELS and all(map(str.isdecimal, replies[1:]))
    if len(replies) >= MIN_ROWS_TO_JUDGE and are_labels:
        return "a column holds labels, which are for --task classify"
    replies_vary = len(set(replies)) > 0.75 * len(replies)
    if replies_vary and _are_names(prompts):
        return (
            f"a column seems to hold names, such as {quoted(prompts[0], 30)}. If those are "
            f"labels, use --task classify; {advice}"
        )
    return None


def _are_names(cells: Sequence[str]) -> bool:
    """Tells whether a few short values, which are not sentences, recur throughout a column."""
    counts = Counter(cells)
    are_few = 2 <= len(counts) <= max(2, len(cells) // MIN_ROWS_PER_NAME)
    nearly_all_recur = sum(count for count in counts.values() if count > 1) >= 0.9 * len(cells)
    are_short = all(len(cell.split()) <= MAX_WORDS_PER_NAME for cell in counts)
    has_sentences = any(cell.endswith(("?", "!", ".")) for cell in counts)
    return are_few and nearly_all_recur and are_short and not has_sentences


def _columns_are_numbers(reading: Reading) -> bool:
    return any(column.isdecimal() for column in reading.columns or ())


def _turn_keys(names: list[str], rows_below: list[Row], reading: Reading) -> MessageKeys | None:
    """Returns the columns of a message's parts, if this row heads a table of single turns."""
    keys = message_records.keys_of(tuple(names))
    if reading.dialect.header_row == 0 and not _columns_are_numbers(reading):
        return None
    if reading.columns:
        if reading.format == "turns" and (indices := pair_columns.find(names, reading)):
            return keys._replace(speaker=names[indices[0]], text=names[indices[1]])
        return None
    if reading.format == "turns":
        return keys if keys.text else None
    first_row = dict(zip(names, rows_below[0][1] if rows_below else names, strict=False))
    is_dialog = keys.imply_conversation() or exports.identify(first_row)
    return keys if is_dialog and message_records.is_message(first_row) else None


def _read_turns(
    table: Table,
    start: int,
    names: list[str],
    keys: MessageKeys,
    document: Document,
    reading: Reading,
) -> Iterator[Conversation]:
    """Reads the rows from index `start` on as one message each."""
    has_header = header.has_names(names, reading, one_will_do=False)
    if reading.dialect.header_row is not None:
        has_header = reading.dialect.header_row > 0
    if _columns_are_numbers(reading) and not has_header:
        start = 0  # the supposed header is the first turn
        names = [str(index + 1) for index in range(len(names))]
        speaker, text = reading.columns or ()
        keys = MessageKeys(text=text, speaker=speaker)
    if keys.id and not (keys.conversation or keys.parent):
        index = names.index(keys.id)
        ids = [cells[index : index + 1] for _, cells in table.head[start:]]
        repeats = sum(first == second for first, second in itertools.pairwise(ids))
        if repeats >= len(ids) / 3:  # so the id is the conversation's, and not the message's
            keys = keys._replace(conversation=keys.id, id=None)

    def records() -> Iterator[tuple[str, dict[str, str]]]:
        conversation_id = ""
        max_width = MAX_LINE if table.delimiter == "\t" else len(names)
        for origin, cells in body(table, start, names, max_width, document, reading):
            unescaped = (cell.replace("_comma_", ",") for cell in cells)  # for EmpatheticDialogues
            record = dict(zip(names, unescaped, strict=False))
            if keys.conversation:  # people often fill it in only on a conversation's first row
                conversation_id = record.get(keys.conversation) or conversation_id
                record[keys.conversation] = conversation_id
            if keys.text in record:
                yield origin, record
            else:
                reading.report.skip("cut-off row", origin, table.delimiter.join(cells))

    parts = ", ".join(f"{part} {name!r}" for part, name in keys._asdict().items() if name)
    export = exports.identify(dict.fromkeys(names))
    reading.report.found(document, f"{table.description}, {export or f'a turn a row: {parts}'}")
    exports.report_if_one_sided(export, document, reading)
    yield from message_records.to_conversations(records(), reading, keys)

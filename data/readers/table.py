"""CSV, TSV and Excel: a pair a row, or a turn a row."""

import itertools
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rnn7.data.files import Document
from rnn7.data.readers import columns, exports, fields, preferences
from rnn7.data.readers.messages import Conversation, Message
from rnn7.data.reading import Reading, at
from rnn7.data.records import choice, header, named
from rnn7.data.records.choice import Columns, Field
from rnn7.data.records.columns import Column
from rnn7.data.records.delimited import Row
from rnn7.data.records.header import Header
from rnn7.data.records.names import BOOKKEEPING, PROMPTS, REPLIES
from rnn7.data.records.splitting import own_tables
from rnn7.data.records.tables import Table, body
from rnn7.system.errors import BadInput

TIME = re.compile(r"\[?(\d{1,4}[-/.]\d\d?[-/.]\d{2,4}|\d\d?:\d\d)[\dTZ:.,+ -]*([AP]M)?\]?")
END_OF_MESSAGE, END_OF_TURN = "__eou__", "__eot__"  # in the Ubuntu Dialogue Corpus


def _sides(free: list[Column], _: list[Columns]) -> list[Columns]:
    return [(each,) for each in free if each.is_text and each.key not in BOOKKEEPING]


FIELDS = Field("prompt", [PROMPTS], _sides), Field("reply", [REPLIES], _sides)


def read(document: Document, reading: Reading) -> Iterator[Conversation]:
    failures, count = [], 0
    for count, table in enumerate(own_tables(document, reading), 1):  # noqa: B007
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


def _conversations(table: Table, document: Document, reading: Reading) -> Iterator[Conversation]:
    for index, (_, names) in enumerate(table.head[: header.TITLE_ROWS]):
        if found := _turn_fields(names, table.head[index + 1 :], reading):
            yield from _turn_rows(table, index + 1, names, found, document, reading)
            return
        if header.has_names(names, reading, one_will_do=False):
            break
    if reading.format == "turns":
        raise BadInput(f"{document.path}: name its speaker and its text with --columns")
    records = named.of_table(
        table, _header(table, document, reading), document, reading, ragged=True
    )
    asked = reading.columns or _pair_columns(records, reading)
    chosen = choice.choose(records, FIELDS, replace(reading, columns=asked))
    for origin, record, sides in choice.select(records, chosen):
        if None in itertools.chain(*sides):
            reading.report.skip("cut-off row", origin, table.delimiter.join(record.values()))
            continue
        (prompt,), (reply,) = map(choice.texts_of, sides)
        marks = {name.lower(): cell for name, cell in record.items()}
        if END_OF_MESSAGE in prompt:
            yield _marked(prompt, reply, marks.get("label"), origin)
        else:
            wrong = marks.get("label", "").lower() == "false" or marks.get("weight") in ("0", "0.0")
            yield Conversation([Message(prompt), Message(reply, weight=int(not wrong))], origin)


def _header(table: Table, document: Document, reading: Reading) -> Header:
    """A prompt and its reply may be single words, so a doubtful header is asked about."""
    found = named.header_of(table, reading)
    if found.sure:
        return found
    number, cells = next(row for row in table.head if tuple(row[1]) == found.names)
    question = (
        f"{at(document, number)}: is {cells[:4]} a header? If so, name two columns, as in "
        f"--columns {shlex.quote(','.join(cells[:2]))}"
    )
    below = ("".join(each[: len(cells)]) for _, each in table.head[found.start :])
    is_alone = len(table.head) > 5 and not any(map(str.isidentifier, below))
    if is_alone and len(cells) > 1 and not reading.columns:
        if document.name.suffix == ".csv":
            raise BadInput(f"{question}; if it is a pair, add --columns 1,2")
        reading.report.warn(f"{question}. It is learnt as a pair")
    return Header()


def _pair_columns(records: named.Records, reading: Reading) -> tuple[str, ...]:
    """As --columns would name them. Alpaca's prompt is an instruction and an input."""
    names, path = records.names, records.document.path
    filled = [place for place, each in enumerate(records.columns()) if each.filled]
    if len(names) < 2:
        raise BadInput(f"{path}: has one column; put a comma or tab between prompt and reply")
    if not (chosen := preferences.in_header(names)) and preferences.has_both_replies(names):
        raise _refusal(records, reading, "name the prompt and the chosen reply with --columns")
    if not chosen and (chosen := columns.find(names, Reading())):
        preferences.refuse_rivals(names, names[chosen[1]], path)
    if not chosen and (found := fields.fields_of(names)).speaker and found.text:
        raise _refusal(records, reading, "if each row answers the one above, add --format turns")
    chosen = chosen or _first_two(records, filled, reading)
    prompt, reply = (str(place + 1) for place in chosen)
    lowered = [name.lower() for name in names]
    if lowered[chosen[0]] == "instruction" and "input" in lowered and lowered[chosen[1]] != "input":
        prompt += f"+{lowered.index('input') + 1}"
    return prompt, reply


def _first_two(records: named.Records, filled: list[int], reading: Reading) -> tuple[int, int]:
    names, every = records.names, records.columns()
    is_indexed = len(filled) == 3 and names[0] == "1" != names[1] and not names[1].isdecimal()
    prompt, reply, *_ = filled[is_indexed:] if len(filled) > 1 else (0, 1)
    if columns.speak_against(names, prompt, reply):
        raise _refusal(records, reading)
    pairs = [(it[names[prompt]], it[names[reply]]) for _, it in records.head if names[reply] in it]
    if len(filled) > 2 and every[prompt].is_numbers:
        raise _refusal(records, reading)
    if seen := _against_pairs([each[0] for each in pairs], [each[1] for each in pairs]):
        raise _refusal(records, reading, seen)
    return prompt, reply


def _refusal(records: named.Records, reading: Reading, hint: str = "") -> BadInput:
    every = records.columns()
    return choice.refusal(records, [every], FIELDS, reading, hint)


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
    if numbered and not header.has_names(
        names, reading, one_will_do=False
    ):  # the first row is a turn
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


def _against_pairs(prompts: Sequence[str], replies: Sequence[str]) -> str:
    """Two columns are no pair if they hold times, row numbers, labels or names."""
    counts, rows = Counter(prompts), len(prompts)
    repeated = sum(count for count in counts.values() if count > 1) >= 0.9 * rows
    brief = all(len(each.split()) <= 3 and not each.endswith(("?", "!", ".")) for each in counts)
    few = 2 <= len(counts) <= max(2, rows // 8) and len(set(replies)) > 0.75 * rows
    turns = "for a turn a row, give the speaker and the text with --format turns and --columns"
    if rows and any(all(map(TIME.fullmatch, side)) for side in (prompts, replies)):
        return f"a column holds times; {turns}"
    if _counts_up(prompts):
        return "a column numbers the rows"
    if rows > 5 and len(set(replies)) <= 3 and all(map(str.isdecimal, set(replies[1:]))):
        return "a column holds labels, which are for --task classify"
    if rows and repeated and brief and few:
        return (
            f"a column seems to hold names, such as {prompts[0]!r:.30}. If those are labels, use "
            f"--task classify; {turns}"
        )
    return ""


def _counts_up(cells: Sequence[str]) -> bool:
    numbers = [int(each) for each in cells if each.isdecimal() and len(each) < 10]
    steps = sum(second == first + 1 for first, second in itertools.pairwise(numbers))
    return steps >= max(2, 0.5 * len(list(filter(None, cells))))

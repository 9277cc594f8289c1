"""Writes small files, and reads examples from them."""

import csv
import io
import json
from pathlib import Path

from rnn7.data.dialog import read_conversations
from rnn7.data.reading import Reading
from rnn7.data.sources import locate


def pairs(path, **options):
    """Return the dialog pairs at a path, and the reading with its report."""
    reading = Reading(**options)
    conversations = read_conversations(locate(str(path)), reading, first_sentence=False)
    return [pair for conversation in conversations for pair in conversation], reading


def write(name, text, encoding="utf-8"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode(encoding))
    return name


def table(rows, delimiter=","):
    """Return the rows as CSV."""
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()


def lines(records):
    """Return the records as JSON Lines."""
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)

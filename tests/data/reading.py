"""Writes small files, and reads examples from them."""

import csv
import io
import json
from pathlib import Path

from rnn7.data.dialog import read_examples
from rnn7.data.reading import Reading
from rnn7.data.sources import locate


def pairs(path, **options):
    reading = Reading(**options)
    return [each for group in read_examples(locate(str(path)), reading) for each in group], reading


def write(name, text, encoding="utf-8"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode(encoding))
    return name


def table(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()


def lines(records):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in records)

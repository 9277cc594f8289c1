"""Guards against a column of splits that is only partly understood, which would leak test rows."""

import re
from collections import defaultdict
from contextlib import suppress

from rnn7.data.cells import text_of
from rnn7.data.files import Document, quoted
from rnn7.data.reading import Reading
from rnn7.data.records import formats
from rnn7.data.records.named import records_of
from rnn7.data.records.names import position
from rnn7.data.records.splitting import SPLIT_KEYS
from rnn7.data.splits import split_named
from rnn7.system.errors import BadInput

SPLIT_KEY = re.compile(rf"\b({'|'.join(sorted(SPLIT_KEYS))})\b", re.IGNORECASE)


def refuse_unknown_splits(document: Document, reading: Reading) -> None:
    """Refuse to use a file whole if a column names the split of only some of its rows."""
    for key, origins in _split_cells(document, reading).items():
        splits = {split_named(cell) for cell in origins}
        unknown = [cell for cell in origins if not split_named(cell)]
        if not splits & {"valid", "test"}:
            # Beside `train`, a blank cell holds nothing out, and a `set` may be any category.
            holds_out = "train" in splits and "split" in key.lower()
            unknown = [cell for cell in unknown if cell and holds_out]
        if unknown:
            raise BadInput(
                f"{origins[unknown[0]]}: {quoted(unknown[0])} in the column {key!r} names no "
                "split, though other rows have one; write train, valid or test in every row or, "
                "to use all the rows alike, rename the column"
            )


def _split_cells(document: Document, reading: Reading) -> dict[str, dict[str, str]]:
    """For each column that is named as splits are, return the origin of each distinct cell."""
    format = formats.evident_format(document, reading)
    if not format:
        return {}
    if document.name.suffix not in formats.BINARY and not SPLIT_KEY.search(reading.start(document)):
        return {}
    origins: dict[str, dict[str, str]] = defaultdict(dict)
    with suppress(BadInput):  # The file's reader will report what is wrong with it.
        for records in records_of(document, format, reading.with_new_report()):
            names = list(records.names or records.head[0][1])
            entries = (part for entry in reading.columns or () for part in entry.split("+"))
            requested = {position(entry, names) for entry in entries}
            keys = [
                name
                for index, name in enumerate(names)
                if name.lower() in SPLIT_KEYS and index not in requested
            ]
            for origin, record in records if keys else ():
                for key in keys:
                    origins[key].setdefault(text_of(record.get(key)), origin)
    return origins

"""The flags that say how to read a file, which train.py and eval.py share."""

from rnn7.flags import kinds
from rnn7.flags.kinds import Flag, boolean, one_of
from rnn7.tasks.registry import TASKS

FORMATS = list(dict.fromkeys(name for task in TASKS.values() for name in task.formats))

READING = [
    Flag(
        "format",
        "auto",
        one_of("auto", *FORMATS),
        f"The reader: {', '.join(FORMATS)}. "
        "transcript (a turn a line) and text take a file as written",
    ),
    Flag("encoding", None, kinds.encoding, "Of the files (default: UTF-8; cp1252 for Cornell)"),
    Flag(
        "columns",
        None,
        kinds.COLUMNS,
        "The prompt and the reply, the text, or the text and the label: by name, by number from "
        "1, or by a dotted path into JSON. title+body joins two (default: by header)",
    ),
    boolean("multiLabel", "A cell holds labels parted by commas, bars or semicolons"),
    Flag(
        "languages", None, kinds.LANGUAGES, "en,de: the source and the target among parallel files"
    ),
    Flag(
        "replyAs",
        None,
        kinds.speaker,
        "The speaker whose turns are the replies, or all "
        "(default: the assistant if there is one, else all)",
    ),
]

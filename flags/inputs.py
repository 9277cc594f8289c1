"""The flags for the files that both train.py and eval.py read: data, and a plugin of layers."""

from rnn7.flags import kinds
from rnn7.flags.kinds import Flag, boolean, input_path, one_of
from rnn7.tasks.registry import TASKS

FORMATS = list(dict.fromkeys(name for task in TASKS.values() for name in task.formats))

READING = [
    Flag(
        "format",
        "auto",
        one_of("auto", *FORMATS),
        f"The file format: {', '.join(FORMATS)}. "
        "transcript (one turn per line) and text take a file as written",
    ),
    Flag(
        "encoding", None, kinds.encoding, "The text encoding (default: UTF-8; cp1252 for Cornell)"
    ),
    Flag(
        "columns",
        None,
        kinds.COLUMNS,
        "The columns of the prompt and the reply, the text, or the text and the label: by name, "
        "by number from 1, or by a dotted path into JSON. title+body joins two (default: chosen "
        "from the header)",
    ),
    boolean("multiLabel", "A cell holds several labels, separated by commas, bars or semicolons"),
    Flag(
        "languages", None, kinds.LANGUAGES, "The source and target of parallel files, such as en,de"
    ),
    Flag(
        "replyAs",
        None,
        kinds.speaker,
        "The speaker whose turns are the replies, or all "
        "(default: the assistant if there is one, else all)",
    ),
]
PLUGIN = input_path(
    "plugin", "A Python file that defines your own layers. It is run only when this flag names it"
)

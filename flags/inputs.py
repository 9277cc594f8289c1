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
    Flag(
        "headerRow",
        None,
        kinds.integer(0),
        "The line of a table's header, above which all is ignored; 0 is no header (default: found)",
    ),
    Flag(
        "decimal",
        None,
        one_of(".", ","),
        "The decimal point or comma. The other one, or a space, groups thousands (default: found)",
    ),
    Flag(
        "naValues",
        None,
        kinds.spellings,
        "More spellings of a missing value, such as -200,-999",
    ),
    Flag(
        "dateFormat",
        None,
        kinds.typed_text,
        "The format of a forecaster's times, in strptime's codes, or none to take the rows as "
        "the steps (default: found)",
    ),
    Flag(
        "timeZone",
        None,
        kinds.time_zone,
        "The time zone of a forecaster's calendar and times, such as Europe/Oslo",
    ),
    Flag(
        "frequency",
        None,
        kinds.typed_text,
        "A forecaster's time step, by pandas' alias, such as D, B, MS or 15min (default: found)",
    ),
    Flag(
        "aggregate",
        None,
        one_of("sum", "mean", "last"),
        "How a forecaster combines the rows of one step: sum, mean or last. With sum, a step "
        "with no row is 0",
    ),
    Flag(
        "groupColumn",
        None,
        kinds.typed_text,
        "A column, such as a speaker or a patient, whose rows with one value stay in one split. "
        "It is never an input or a target",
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

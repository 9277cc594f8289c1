"""WhatsApp's exports, from Android and iOS, in any locale's way of writing dates and times."""

import re
from collections.abc import Iterator

from data.files import Document
from data.readers.messages import CHAT_PAUSE, MEDIA, NOTICE, Conversation, Message
from data.reading import Reading, at

UNSEEN = dict.fromkeys(map(ord, "\u200e\u200f\u202a\u202b\u202c\u2068\u2069\ufeff"))
DATE = r"(?P<date>\d{1,4}[-/.] ?\d{1,2}[-/.] ?\d{1,4}\.?)"
HALF = r"(?:[^\W\d]{1,12}\.?\s?){0,2}"  # of the day: PM, p. m., nachm. or 下午
CLOCK = rf"(?P<before>{HALF})(?P<hour>\d\d?)[:.h](?P<minute>\d\d)(?:[:.]\d\d)?\s?(?P<after>{HALF})"
STAMPS = [
    re.compile(rf"{start}{first}[,،]?\s{second}{end}\s*(?P<rest>.*)")
    for first, second in ((DATE, CLOCK), (CLOCK, DATE))
    for start, end in ((r"\[", r"\]"), ("", r"\s?[-–]\s"), ("", r":\s"))
]
SPEAKER = re.compile(r'(?P<name>[^:"“„]{1,50}?):(?: |$)(?P<text>.*)')
UNSAID = re.compile(
    r"<[^<>]{3,60}>|null|\S+\.\w{3,4} \([^()]{5,30}\)|.* • .*omitted|(image|video|audio|sticker|GIF"
    r"|document|Contact card) omitted|(This message was|You) deleted( this message)?\.?"
    r"|Missed (voice|video) call|(live location shared|location: https?://\S+)|POLL:"
    r"|Diese Nachricht wurde gelöscht\.?|Du hast diese Nachricht gelöscht\.?"
    r"|Se eliminó este mensaje\.?|Eliminaste este mensaje\.?|Ce message a été supprimé\.?"
    r"|Mensagem apagada|Questo messaggio è stato eliminato\.?|Waiting for this message.*"
    r"|Messages (and calls|to this \w+) are (now secured with )?end-to-end encrypt.*"
)
EDITED = re.compile(r"(?<!:) (<This message was edited>|\u200e<[^<>]+>)$")
MORNING = re.compile(r"^a|vorm|nachts|morgens|上午|凌晨|午前|오전|ص", re.IGNORECASE)
AFTERNOON = re.compile(r"p\.?\s?m|nachm|abends|下午|晚上|午後|오후|م", re.IGNORECASE)


def stamp_of(line: str) -> re.Match[str] | None:
    line = line.translate(UNSEEN).strip()
    return next(filter(None, (each.match(line) for each in STAMPS)), None)


def read(document: Document, reading: Reading) -> Iterator[Conversation]:
    """The file gives the order, so the dates need only show where a day ends."""
    reading.report.found(document, "a WhatsApp chat")
    heads: list[tuple[Message, list[str]]] = []
    date, days, time = "", 0, 0.0
    for number, line in reading.lines(document):
        line = EDITED.sub("", line.rstrip())
        if stamp := stamp_of(line):
            date, days = stamp["date"], days + (stamp["date"] != date)
            time = max(time, 86400 * days + _seconds(stamp))
            heads.append((message := _message(stamp["rest"], line, time), [message.text]))
        elif heads:
            heads[-1][1].append(line.translate(UNSEEN))
        elif line.strip():
            reading.report.skip("a line with no speaker", at(document, number), line)
    messages = [head._replace(text="\n".join(texts)) for head, texts in heads]
    yield Conversation(list(map(_settled, messages)), document.path, CHAT_PAUSE)


def _message(rest: str, line: str, time: float) -> Message:
    if not (found := SPEAKER.fullmatch(rest)):
        return Message(rest, role=NOTICE, time=time)
    # iOS begins with a direction mark whatever it writes in a speaker's name, in any language.
    written = re.search(r"^\u200e\[|: \u200e", line) or UNSAID.fullmatch(found["text"].strip())
    return Message(
        found["text"], found["name"].strip("~\u202f "), MEDIA if written else None, time=time
    )


def _settled(message: Message) -> Message:
    return message if message.role or message.text.strip() else message._replace(role=MEDIA)


def _seconds(stamp: re.Match[str]) -> int:
    hour, half = int(stamp["hour"]), stamp["before"] + stamp["after"]
    if AFTERNOON.search(half) or MORNING.search(half):
        hour = hour % 12 + 12 * bool(AFTERNOON.search(half))
    return 3600 * hour + 60 * int(stamp["minute"])

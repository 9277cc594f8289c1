"""WhatsApp's exports, from Android and iOS, in any locale's way of writing dates and times."""

import re
from collections.abc import Iterator

from rnn7.data.files import Document
from rnn7.data.readers.messages import CHAT_PAUSE, MEDIA, NOTICE, Conversation, Message
from rnn7.data.reading import Reading, at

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
    r"null|.* • .*omitted|(image|video|audio|sticker|GIF"
    r"|document|Contact card) omitted|(This message was|You) deleted( this message)?\.?"
    r"|Missed (voice|video) call|(live location shared|location: https?://\S+)|POLL:"
    r"|Diese Nachricht wurde gelöscht\.?|Du hast diese Nachricht gelöscht\.?"
    r"|Se eliminó este mensaje\.?|Eliminaste este mensaje\.?|Ce message a été supprimé\.?"
    r"|Mensagem apagada|Questo messaggio è stato eliminato\.?|Waiting for this message.*"
    r"|Messages (and calls|to this \w+) are (now secured with )?end-to-end encrypt.*"
)
EDITED = re.compile(
    r" (\u200e<[^<>:：]+>|<[^<>]*\b(edited|bearbeitet|editó|editad[oa]|modifié|modificato|bewerkt"
    r"|düzenlendi|изменено|تعديل)\b[^<>]*>)$"
)
# Android's line for an attachment. A name with spaces could be a sentence, so it needs more proof.
ATTACHED = re.compile(
    r"<[^<>]{3,60}>|(\S+\.\w{3,4}|\S+-WA\d+\.|.+\.vcf) \([^()]{5,30}\)"
    r"|.+ \((file attached|Datei angehängt|archivo adjunto|fichier joint|file allegato"
    r"|(arquivo|ficheiro) anexado|bestand bijgevoegd)\)"
)
FILE = re.compile(r"(?P<name>(?P<stem>.+)\.\w{0,4}) \([^()]{5,30}\)")
NUMBERED_FILE = re.compile(r"(?<!\u200e)(?=<[^<>]+[:：] ?\d{8}-[^<>]+>$)")  # as iOS names one
DOCUMENT = re.compile(r".*( •.*|\.(pdf|docx?|xlsx?|pptx?|txt|csv|zip))", re.IGNORECASE)
MORNING = re.compile(r"^a|vorm|nachts|morgens|上午|凌晨|午前|오전|ص", re.IGNORECASE)
AFTERNOON = re.compile(r"p\.?\s?m|nachm|abends|下午|晚上|午後|오후|م", re.IGNORECASE)


def stamp_of(line: str) -> re.Match[str] | None:
    line = line.translate(UNSEEN).strip()
    return next(filter(None, (each.match(line) for each in STAMPS)), None)


def read(document: Document, reading: Reading) -> Iterator[Conversation]:
    """The file gives the order, so the dates need only show where a day ends."""
    reading.report.found(document, "a WhatsApp chat")
    entries: list[tuple[re.Match[str], float, list[str]]] = []
    date, days, time = "", 0, 0.0
    for number, line in reading.lines(document):
        if stamp := stamp_of(line):
            date, days = stamp["date"], days + (stamp["date"] != date)
            time = max(time, 86400 * days + _seconds(stamp))
            entries.append((stamp, time, [line]))
        elif entries:
            entries[-1][2].append(line)
        elif line.strip():
            reading.report.skip("a line with no speaker", at(document, number), line)
    messages = [
        message._replace(time=time)
        for stamp, time, lines in entries
        for message in _messages(stamp, "\n".join(lines))
    ]
    yield Conversation(messages, document.path, CHAT_PAUSE)


def _messages(stamp: re.Match[str], entry: str) -> Iterator[Message]:
    """An attachment's caption is a message of its own."""
    if not (found := SPEAKER.fullmatch(stamp["rest"])):
        yield Message(stamp["rest"], role=NOTICE)
        return
    name = found["name"].strip("~\u202f ")
    colons = stamp.string.count(":") - found["text"].count(":")
    marked = EDITED.sub("", entry.split(":", colons)[-1].rstrip()).lstrip(" ")
    text, caption = marked.translate(UNSEEN), _caption(marked, entry.startswith("\u200e["))
    if caption is None and text.strip():
        yield Message(text, name)
        return
    yield Message(text, name, MEDIA)
    if caption:
        yield Message(caption, name)


def _caption(marked: str, has_attachment: bool) -> str | None:
    """What the sender wrote beside WhatsApp's own words; None if there are none of those."""
    first, *below = map(str.strip, marked.translate(UNSEEN).split("\n"))
    file = FILE.fullmatch(first)
    repeated = bool(file and below and below[0] in file.group("name", "stem"))
    if repeated or ATTACHED.fullmatch(first):
        return "\n".join(below[repeated:]).strip()
    # iOS puts a direction mark before whatever it writes in a speaker's name, in any language.
    marked, numbered = NUMBERED_FILE.subn("\u200e", marked)
    if has_attachment or numbered or re.search("^\u200e|\u200e<[^<>]+>$", marked):
        before, mark, own = marked.partition("\u200e")
        before = before.translate(UNSEEN).strip()
        return before if mark and not (DOCUMENT.fullmatch(before) or f"-{before}." in own) else ""
    return "" if UNSAID.fullmatch(first) else None


def _seconds(stamp: re.Match[str]) -> int:
    hour, half = int(stamp["hour"]), stamp["before"] + stamp["after"]
    if AFTERNOON.search(half) or MORNING.search(half):
        hour = hour % 12 + 12 * bool(AFTERNOON.search(half))
    return 3600 * hour + 60 * int(stamp["minute"])

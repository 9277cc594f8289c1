"""WhatsApp's exports, from Android and iOS, in any locale's way of writing dates and times."""

import re
from collections.abc import Iterator, Sequence

from rnn7.data.files import Document
from rnn7.data.readers.messages import CHAT_PAUSE, MEDIA, NOTICE, Conversation, Message
from rnn7.data.reading import Reading, at

DIRECTION_MARK = "\u200e"
INVISIBLE = dict.fromkeys(map(ord, "\u200e\u200f\u202a\u202b\u202c\u2068\u2069\ufeff"))
DATE = r"(?P<date>\d{1,4}[-/.] ?\d{1,2}[-/.] ?\d{1,4}\.?)"
AM_PM = r"(?:[^\W\d]{1,12}\.?\s?){0,2}"  # such as PM, p. m., nachm. or 下午
TIME = rf"(?P<before>{AM_PM})(?P<hour>\d\d?)[:.h](?P<minute>\d\d)(?:[:.]\d\d)?\s?(?P<after>{AM_PM})"
TIMESTAMPS = [
    re.compile(rf"{start}{first}[,،]?\s{second}{end}\s*(?P<rest>.*)")
    for first, second in ((DATE, TIME), (TIME, DATE))
    for start, end in ((r"\[", r"\]"), ("", r"\s?[-–]\s"), ("", r":\s"))
]
SPEAKER = re.compile(r'(?P<name>[^:"“„]{1,50}?):(?: |$)(?P<text>.*)')
PLACEHOLDER = re.compile(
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
# Android writes this for an attachment. A file name with spaces could be a sentence, so it needs
# a known wording after it.
ATTACHMENT = re.compile(
    r"<[^<>]{3,60}>|(\S+\.\w{3,4}|\S+-WA\d+\.|.+\.vcf) \([^()]{5,30}\)"
    r"|.+ \((file attached|Datei angehängt|archivo adjunto|fichier joint|file allegato"
    r"|(arquivo|ficheiro) anexado|bestand bijgevoegd)\)"
)
ATTACHED_FILE = re.compile(r"(?P<name>(?P<stem>.+)\.\w{0,4}) \([^()]{5,30}\)")
NUMBERED_FILE = re.compile(r"(?<!\u200e)(?=<[^<>]+[:：] ?\d{8}-[^<>]+>$)")  # as iOS names one
DOCUMENT = re.compile(r".*( •.*|\.(pdf|docx?|xlsx?|pptx?|txt|csv|zip))", re.IGNORECASE)
MORNING = re.compile(r"^a|vorm|nachts|morgens|上午|凌晨|午前|오전|ص", re.IGNORECASE)
AFTERNOON = re.compile(r"p\.?\s?m|nachm|abends|下午|晚上|午後|오후|م", re.IGNORECASE)
SECONDS_PER_DAY = 24 * 3600


def is_export(lines: Sequence[str]) -> bool:
    """Judges by a file's first lines: one has a speaker, and the first or most have timestamps."""
    timestamps = [match for match in map(_match_timestamp, lines) if match]
    if not any(SPEAKER.fullmatch(timestamp["rest"]) for timestamp in timestamps):
        return False
    return bool(_match_timestamp(lines[0])) or len(timestamps) > len(lines) / 2


def read(document: Document, reading: Reading) -> Iterator[Conversation]:
    """Reads the chat in the file's order. Dates are not parsed, and only show where a day ends."""
    reading.report.found(document, "a WhatsApp chat")
    entries: list[tuple[re.Match[str], float, list[str]]] = []  # a timestamp, seconds and lines
    date = ""
    day = 0
    seconds = 0.0
    for number, line in reading.lines(document):
        if timestamp := _match_timestamp(line):
            if timestamp["date"] != date:
                date = timestamp["date"]
                day += 1
            seconds = max(seconds, SECONDS_PER_DAY * day + _seconds_since_midnight(timestamp))
            entries.append((timestamp, seconds, [line]))
        elif entries:
            _, _, entry_lines = entries[-1]
            entry_lines.append(line)
        elif line.strip():
            reading.report.skip("a line with no speaker", at(document, number), line)
    messages = [
        message._replace(time=time)
        for timestamp, time, lines in entries
        for message in _messages(timestamp, "\n".join(lines))
    ]
    yield Conversation(messages, document.path, CHAT_PAUSE)


def _match_timestamp(line: str) -> re.Match[str] | None:
    line = line.translate(INVISIBLE).strip()
    return next(filter(None, (pattern.match(line) for pattern in TIMESTAMPS)), None)


def _seconds_since_midnight(timestamp: re.Match[str]) -> int:
    hour = int(timestamp["hour"])
    am_pm = timestamp["before"] + timestamp["after"]
    if AFTERNOON.search(am_pm):
        hour = hour % 12 + 12
    elif MORNING.search(am_pm):
        hour %= 12
    return 3600 * hour + 60 * int(timestamp["minute"])


def _messages(timestamp: re.Match[str], entry: str) -> Iterator[Message]:
    """Yields an entry's message. An attachment's caption is a second message."""
    match = SPEAKER.fullmatch(timestamp["rest"])
    if not match:
        yield Message(timestamp["rest"], role=NOTICE)
        return
    speaker = match["name"].strip("~\u202f ")
    # The matches have lost the direction marks, so the text is cut from the entry by its colons.
    colons_before_text = timestamp.string.count(":") - match["text"].count(":")
    raw_text = EDITED.sub("", entry.split(":", colons_before_text)[-1].rstrip()).lstrip(" ")
    text = raw_text.translate(INVISIBLE)
    caption = _caption(raw_text, has_attachment=entry.startswith(f"{DIRECTION_MARK}["))
    if caption is None and text.strip():
        yield Message(text, speaker)
        return
    yield Message(text, speaker, MEDIA)
    if caption:
        yield Message(caption, speaker)


def _caption(raw_text: str, has_attachment: bool) -> str | None:
    """Returns what the sender wrote beside WhatsApp's own text, or None if that has none."""
    first, *below = (line.strip() for line in raw_text.translate(INVISIBLE).split("\n"))
    file = ATTACHED_FILE.fullmatch(first)
    if file and below and below[0] in file.group("name", "stem"):  # Android repeats the name
        return "\n".join(below[1:]).strip()
    if ATTACHMENT.fullmatch(first):
        return "\n".join(below).strip()
    # In any language, iOS puts a direction mark before whatever it writes under a speaker's name.
    raw_text, numbered_files = NUMBERED_FILE.subn(DIRECTION_MARK, raw_text)
    if has_attachment or numbered_files or re.search("^\u200e|\u200e<[^<>]+>$", raw_text):
        caption, mark, placeholder = raw_text.partition(DIRECTION_MARK)
        caption = caption.translate(INVISIBLE).strip()
        is_file_name = DOCUMENT.fullmatch(caption) or f"-{caption}." in placeholder
        return caption if mark and not is_file_name else ""
    return "" if PLACEHOLDER.fullmatch(first) else None

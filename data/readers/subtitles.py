"""SRT and WebVTT. A cue is a turn, unless dashes or voice tags give it several."""

import html
import re
from collections import Counter
from collections.abc import Iterator

from rnn7.data.files import Document
from rnn7.data.readers import transcript
from rnn7.data.readers.messages import NOTICE, Conversation, Message
from rnn7.data.reading import Reading
from rnn7.data.records import structured
from rnn7.system.errors import BadInput

SCENE_PAUSE = 10  # seconds
TIMING = re.compile(r"\d:\d\d[,.]\d+ *--> *\d")
WORD_TIME = re.compile(r"<\d[\d:.]*>")  # two in a line would pass for a cue's timing
VOICE = re.compile(r"<v[.\w]* +([^<>]+)>")
NEW_SPEAKER = re.compile(r"(?:^|(?<=[.?!] ))(?:[-–—]+(?!\d)|>>+) *", re.MULTILINE)
NAME = re.compile(r"([A-Z][A-Z\d .'-]{1,24}): *")
BRACKETED_NAME = re.compile(r"\s*\[([^\[\]]{1,30})\]: *")
MARKUP = re.compile(r"</?[a-zA-Z][^<>]*>|\{\\[^{}]*\}")
FULL_STOP = re.compile(r"""(?<!\.)[.?!]["'”»]?$""")
CREDIT = re.compile(r"www\.|https?://|opensubtitles|(subtitles|synced|corrected) by", re.IGNORECASE)
SOUND = re.compile(r"\[[^\[\]]*\]|\([^a-z()]*\)|^\s*\([^()]*\)|[♪♫][^♪♫]*[♪♫]?")


def read(document: Document, reading: Reading) -> Iterator[Conversation]:
    import pysubs2

    text = structured.whole_text(document, reading)
    kind = "vtt" if text.lstrip().startswith("WEBVTT") else "srt"
    reading.report.found(document, "subtitles")
    # The library would take a cue's name, or a NOTE, for the end of the cue before it.
    blocks = re.split(r"\n\n+", text) if kind == "vtt" else [text]
    # It also drops a last line of digits, as the next cue's number, so each block is given one.
    cues = "".join(f"{cue}\n\n0\n" for cue in map(_from_timing, blocks) if cue)
    try:
        events = pysubs2.SSAFile.from_string(WORD_TIME.sub("", cues), kind, keep_html_tags=True)
    except (pysubs2.exceptions.Pysubs2Error, ValueError) as error:
        raise BadInput(f"{document.path}: not SRT or WebVTT ({error}); mend it") from None
    rolling = "><c" in text  # automatic captions show each line again above the next
    messages, shown = list[Message](), list[str]()
    for event in events:
        lines = [line.strip() for line in event.text.split(r"\N")]
        plain = [MARKUP.sub("", line).strip() for line in lines]
        new = [
            line for line, seen in zip(lines, plain, strict=True) if not (rolling and seen in shown)
        ]
        shown = plain
        messages += (each._replace(time=event.start / 1000) for each in _messages("\n".join(new)))
    yield Conversation(_with_whole_sentences(_with_names(messages)), document.path, SCENE_PAUSE)


def _with_names(messages: list[Message]) -> list[Message]:
    """`Ann: ` is a name too, if it recurs or if most cues have one, as a meeting's do."""
    found = [
        None if each.speaker else transcript.speaker_of(" ".join(each.text.split()))
        for each in messages
    ]
    names = Counter(each["name"] for each in found if each and each["text"])
    least = 1 if 2 * names.total() > len(messages) else 3
    return [
        message._replace(speaker=named["name"], text=named["text"])
        if named and names[named["name"]] >= least
        else message
        for message, named in zip(messages, found, strict=True)
    ]


def _with_whole_sentences(messages: list[Message]) -> list[Message]:
    """Where the text has full stops, a sentence that runs on into the next cue is one message."""
    if 5 * sum(bool(FULL_STOP.search(each.text)) for each in messages) < len(messages):
        return messages
    joined: list[Message] = []
    for message in messages:
        before = joined[-1] if joined else Message(".")
        goes_on = message.text.lstrip(".… ")[:1].islower() and not FULL_STOP.search(before.text)
        if (
            goes_on
            and not (before.role or message.role)
            and message.speaker in (None, before.speaker)
        ):
            joined[-1] = before._replace(text=f"{before.text} {message.text}")
        else:
            joined.append(message)
    return joined


def _from_timing(block: str) -> str:
    found = TIMING.search(block)
    return block[block.rfind("\n", 0, found.start()) + 1 :] if found else ""


def _messages(cue: str) -> Iterator[Message]:
    parts = [None, *VOICE.split(cue)]
    for voice, voiced in zip(parts[::2], parts[1::2], strict=True):
        for text in NEW_SPEAKER.split(html.unescape(MARKUP.sub("", voiced or "")).strip()):
            named = BRACKETED_NAME.match(text)
            spoken = SOUND.sub("", text[named.end() if named else 0 :]).strip()
            if not named and (named := NAME.match(spoken)):
                spoken = spoken[named.end() :]
            if spoken and not CREDIT.search(spoken):
                yield Message(spoken, voice or (named[1] if named else None))
            elif text.strip():
                yield Message(text, role=NOTICE)

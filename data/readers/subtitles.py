"""SRT and WebVTT subtitles. Each cue is a turn, unless dashes or voice tags divide it."""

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
MIN_CUES_PER_NAME = 3
MIN_PUNCTUATED_SHARE = 1 / 5  # of the cues
TIMING = re.compile(r"\d:\d\d[,.]\d+ *--> *\d")
WORD_TIME = re.compile(r"<\d[\d:.]*>")  # pysubs2 would take two in a line for a cue's timing
VOICE = re.compile(r"<v[.\w]* +([^<>]+)>")
NEW_SPEAKER = re.compile(r"(?:^|(?<=[.?!] ))(?:[-–—]+(?!\d)|>>+) *", re.MULTILINE)
CAPITALISED_NAME = re.compile(r"([A-Z][A-Z\d .'-]{1,24}): *")
BRACKETED_NAME = re.compile(r"\s*\[([^\[\]]{1,30})\]: *")
MARKUP = re.compile(r"</?[a-zA-Z][^<>]*>|\{\\[^{}]*\}")
SENTENCE_END = re.compile(r"""(?<!\.)[.?!]["'”»]?$""")
CREDIT = re.compile(r"www\.|https?://|opensubtitles|(subtitles|synced|corrected) by", re.IGNORECASE)
SOUND = re.compile(r"\[[^\[\]]*\]|\([^a-z()]*\)|^\s*\([^()]*\)|[♪♫][^♪♫]*[♪♫]?")


def read(document: Document, reading: Reading) -> Iterator[Conversation]:
    text = structured.whole_text(document, reading)
    reading.report.found(document, "subtitles")
    is_rolling = "><c" in text  # automatic captions repeat each line above the next one
    messages: list[Message] = []
    on_screen: list[str] = []
    for seconds, lines in _cues(text, document):
        new_lines = [line for line in lines if MARKUP.sub("", line).strip() not in on_screen]
        if is_rolling:
            on_screen = [MARKUP.sub("", line).strip() for line in lines]
        messages += (message._replace(time=seconds) for message in _split_cue("\n".join(new_lines)))
    yield Conversation(_join_sentences(_extract_names(messages)), document.path, SCENE_PAUSE)


def _cues(text: str, document: Document) -> Iterator[tuple[float, list[str]]]:
    """Yields the start time and the lines of each cue."""
    import pysubs2

    format_name = "vtt" if text.lstrip().startswith("WEBVTT") else "srt"
    # pysubs2 would take a cue's name, or a NOTE, for the end of the previous cue, so those are
    # cut off. It also drops a last line of digits as the next cue's number, so one is added.
    cues = []
    for block in re.split(r"\n\n+", text) if format_name == "vtt" else [text]:
        if timing := TIMING.search(block):
            line_start = block.rfind("\n", 0, timing.start()) + 1
            cues.append(f"{block[line_start:]}\n\n0\n")
    source = WORD_TIME.sub("", "".join(cues))
    try:
        events = pysubs2.SSAFile.from_string(source, format_name, keep_html_tags=True)
    except (pysubs2.exceptions.Pysubs2Error, ValueError) as error:
        raise BadInput(f"{document.path}: not SRT or WebVTT ({error}); fix it") from None
    for event in events:
        yield event.start / 1000, [line.strip() for line in event.text.split(r"\N")]


def _split_cue(cue: str) -> Iterator[Message]:
    """Yields a message for each speaker in a cue. Sounds and credits become notices."""
    parts = [None, *VOICE.split(cue)]
    for voice, voiced_text in zip(parts[::2], parts[1::2], strict=True):
        for text in NEW_SPEAKER.split(html.unescape(MARKUP.sub("", voiced_text or "")).strip()):
            name = BRACKETED_NAME.match(text)
            speech = SOUND.sub("", text[name.end() :] if name else text).strip()
            if not name and (name := CAPITALISED_NAME.match(speech)):
                speech = speech[name.end() :]
            if speech and not CREDIT.search(speech):
                yield Message(speech, voice or (name[1] if name else None))
            elif text.strip():
                yield Message(text, role=NOTICE)


def _extract_names(messages: list[Message]) -> list[Message]:
    """Takes `Ann: ` for a name if it recurs, or if most cues have one, as a meeting's do."""
    matches = [
        None if message.speaker else transcript.match_speaker(" ".join(message.text.split()))
        for message in messages
    ]
    counts = Counter(match["name"] for match in matches if match and match["text"])
    min_count = 1 if counts.total() > len(messages) / 2 else MIN_CUES_PER_NAME
    return [
        message._replace(speaker=match["name"], text=match["text"])
        if match and counts[match["name"]] >= min_count
        else message
        for message, match in zip(messages, matches, strict=True)
    ]


def _join_sentences(messages: list[Message]) -> list[Message]:
    """Joins a sentence that continues in the next cue, unless the text has no punctuation."""
    punctuated = sum(1 for message in messages if SENTENCE_END.search(message.text))
    if not messages or punctuated / len(messages) < MIN_PUNCTUATED_SHARE:
        return messages
    joined = [messages[0]]
    for message in messages[1:]:
        previous = joined[-1]
        starts_in_lower_case = message.text.lstrip(".… ")[:1].islower()
        continues = starts_in_lower_case and not SENTENCE_END.search(previous.text)
        are_speech = not previous.role and not message.role
        if continues and are_speech and message.speaker in (None, previous.speaker):
            joined[-1] = previous._replace(text=f"{previous.text} {message.text}")
        else:
            joined.append(message)
    return joined

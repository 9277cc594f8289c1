"""Turns conversations into examples: orders the messages, joins them, and picks the replies."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rnn7.data.files import compose
from rnn7.data.readers.cleaning import without_markup
from rnn7.data.readers.messages import (
    ASSISTANT,
    MEDIA,
    MISSING,
    NOTICE,
    SKIPPED_ROLES,
    Conversation,
    Message,
)
from rnn7.data.reading import Reading
from rnn7.data.turns import Example, tidy

TURNS_BEFORE_A_CUT = 50  # a chat of years must become many conversations, to hold some of them out
NOT_ASKED_FOR = "another speaker's reply; see --replyAs"
NOT_TO_BE_LEARNT = "marked as not to be learnt"
REASONING = re.compile(r"(\s*<think>.*?</think>)+", re.DOTALL)


@dataclass(slots=True)
class Turn:
    """One speaker's consecutive messages."""

    first_message: Message
    texts: list[str]
    parent: "Turn | None"  # the turn that it answers
    weight: int
    text: str = ""  # the texts, once they are cleaned and joined


def examples(
    conversations: Iterable[Conversation], reading: Reading, first_sentence: bool = False
) -> Iterator[list[Example]]:
    """Yields a list of examples, which may be empty, for each conversation or part of one."""
    for conversation in conversations:
        for messages in _ordered_parts(conversation, reading):
            turns = _join_turns(messages, conversation, reading)
            yield _examples(turns, conversation.origin, reading, first_sentence)


def _ordered_parts(conversation: Conversation, reading: Reading) -> Iterable[list[Message]]:
    """Orders the messages, and divides them into threads or at long pauses."""
    messages = conversation.messages
    if all(message.parent is not None for message in messages):
        return _threads(messages, conversation.origin, reading)
    if any(message.time is None for message in messages):
        return [messages]
    if _time(messages[0]) > _time(messages[-1]):  # newest first, so ties must be reversed too
        messages = messages[::-1]
    messages = sorted(messages, key=_time)
    if conversation.cut_at_pause is None:
        return [messages]
    return _cut_at_pauses(messages, conversation.cut_at_pause, conversation.origin, reading)


def _time(message: Message) -> float:
    return message.time or 0


def _threads(messages: list[Message], origin: str, reading: Reading) -> Iterator[list[Message]]:
    """Yields each tree of replies in depth-first order."""
    ids = {message.id for message in messages}
    children = defaultdict(list)
    roots = []
    for message in messages:
        if message.parent and message.parent in ids:
            children[message.parent].append(message)
            continue
        roots.append(message)
        if message.parent:
            reading.report.skip("dangling line id", origin, message.parent)
    for root in roots:
        thread = []
        stack = [root]
        while stack:
            message = stack.pop()
            thread.append(message)
            stack += reversed(children.pop(message.id or "", []))
        yield thread
    for unreached in itertools.chain.from_iterable(children.values()):
        reading.report.skip("replies in a circle", origin, unreached.text)


def _cut_at_pauses(
    messages: list[Message], min_pause: float, origin: str, reading: Reading
) -> Iterator[list[Message]]:
    start = 0
    turn_count = 0
    for index, (previous, message) in enumerate(itertools.pairwise(messages), 1):
        if not _same_speaker(message, previous):
            turn_count += 1
        if turn_count >= TURNS_BEFORE_A_CUT and _time(message) - _time(previous) >= min_pause:
            reading.report.skip("a reply after a long pause", origin, message.text)
            yield messages[start:index]
            start = index
            turn_count = 0
    yield messages[start:]


def _join_turns(
    messages: list[Message], conversation: Conversation, reading: Reading
) -> list[Turn]:
    """Joins each speaker's consecutive messages, and links each turn to the one that it answers."""
    origin = conversation.origin
    turns: list[Turn] = []
    turn_by_id: dict[str, Turn | None] = {}  # the turn that a reply to each message answers
    reply_counts = Counter(message.parent for message in messages) if messages[-1].parent else {}
    topic_ids = set[str]()  # in a forum, every message of a topic names the notice that opened it
    current = None
    for message in map(_compose_speaker, messages):
        if message.parent is not None:
            current = turn_by_id.get(message.parent)
            if turns and message.parent and message.parent not in turn_by_id:
                reading.report.skip("a reply to a message that is not read", origin, message.text)
        is_same_speaker = current is not None and _same_speaker(message, current.first_message)
        is_only_reply = message.parent is None or reply_counts.get(message.parent, 1) == 1

        if message.role in SKIPPED_ROLES:
            reading.report.skip(message.role, origin, message.text)
        elif message.role == MISSING:
            current = None
        elif conversation.whole_turns or not is_same_speaker:
            current = Turn(message, [message.text], current, message.weight)
            turns.append(current)
        elif current is turns[-1] and is_only_reply:
            turns[-1].texts.append(message.text)
            turns[-1].weight = min(turns[-1].weight, message.weight)
        else:  # the speaker continues a message that has other replies, so this answers nothing
            current = Turn(message, [message.text], None, message.weight)
            turns.append(current)

        if message.id is None:
            continue
        if message.role == NOTICE and message.parent is None:
            topic_ids.add(message.id)
            turn_by_id[message.id] = None
        elif message.role != MEDIA or is_same_speaker:
            turn_by_id[message.id] = current
        if message.parent in topic_ids:
            turn_by_id[message.parent] = current
    return turns


def _compose_speaker(message: Message) -> Message:
    """Normalises the speaker's name, so that it is the same however its accents are stored."""
    name = message.speaker
    return message._replace(speaker=compose(name)) if name and not name.isascii() else message


def _same_speaker(message: Message, other: Message) -> bool:
    return message.speaker is not None and message.speaker == other.speaker


def _examples(
    turns: list[Turn], origin: str, reading: Reading, first_sentence: bool
) -> list[Example]:
    """Makes an example of each reply that is to be learnt, with the turns before it."""
    reply_as = compose(reading.reply_as or "").casefold()
    if not reply_as and any(turn.first_message.role == ASSISTANT for turn in turns):
        reply_as = ASSISTANT
        reading.report.has_assistant = True
    if len(turns) == 1:
        reading.report.skip("a turn with no reply", origin, turns[0].texts)
    kept = []
    for turn in turns:
        turn.text = tidy(_clean_text(turn, origin, reading), first_sentence)
        speaker = turn.first_message.speaker or ""
        if speaker:
            reading.report.speakers[speaker] += 1
        if turn.parent is None:
            continue
        if reply_as and reply_as not in ("all", turn.first_message.role, speaker.casefold()):
            reading.report.skip(NOT_ASKED_FOR, origin, turn.text)
        elif not turn.weight:
            reading.report.skip(NOT_TO_BE_LEARNT, origin, turn.text)
        elif not (turn.text and turn.parent.text) and not reading.keep_empty:
            reading.report.skip("empty side", origin, (turn.parent.text, turn.text))
        else:
            example: Example = (turn.parent.text, turn.text)
            earlier = turn.parent.parent
            while len(example) <= reading.context and earlier and earlier.text:
                example = (earlier.text, *example)
                earlier = earlier.parent
            kept.append(example)
    return kept


def _clean_text(turn: Turn, origin: str, reading: Reading) -> str:
    """Joins a turn's texts, without their markup and without a model's leading reasoning."""
    prompt = turn.parent.text if turn.parent else ""
    texts = [without_markup(text, turn.first_message, prompt) for text in turn.texts]
    if texts != turn.texts:
        reading.report.skip("HTML or citation marks among the words", origin, turn.texts[0])
    text = " ".join(texts)
    if reasoning := REASONING.match(text):
        reading.report.skip("reasoning before a reply", origin, reasoning[0])
        return text[reasoning.end() :]
    return text

"""From messages to examples: orders and joins them, picks the replies, and counts what is left."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rnn7.data.files import compose
from rnn7.data.readers import endings, markup
from rnn7.data.readers.messages import (
    ASIDES,
    ASSISTANT,
    MEDIA,
    MISSING,
    NOTICE,
    Conversation,
    Message,
)
from rnn7.data.reading import Reading
from rnn7.data.turns import Example, tidy

TURNS_BEFORE_A_CUT = 50  # a chat of years must be many conversations, so that some can be held out
NOT_ASKED_FOR = "another speaker's reply; see --replyAs"
NOT_TO_BE_LEARNT = "marked as not to be learnt"
REASONING = re.compile(r"(\s*<think>.*?</think>)+", re.DOTALL)


@dataclass(slots=True)
class Turn:
    first: Message
    texts: list[str]
    parent: "Turn | None"
    weight: int
    text: str = ""


def examples(
    conversations: Iterable[Conversation], reading: Reading, first_sentence: bool = False
) -> Iterator[list[Example]]:
    """Those of each conversation, which may be none."""
    for conversation in endings.removed(conversations, reading):
        for messages in _ordered(conversation, reading):
            turns = _turns(messages, conversation, reading)
            yield _examples(turns, conversation.origin, reading, first_sentence)


def _ordered(conversation: Conversation, reading: Reading) -> Iterable[list[Message]]:
    messages = conversation.messages
    if not messages:
        return ()
    if all(each.parent is not None for each in messages):
        return _threads(messages, conversation.origin, reading)
    if any(each.time is None for each in messages):
        return (messages,)
    newest_first = (messages[0].time or 0) > (messages[-1].time or 0)
    messages = sorted(messages[::-1] if newest_first else messages, key=lambda each: each.time or 0)
    if conversation.pause is None:
        return (messages,)
    return _sittings(messages, conversation.pause, conversation.origin, reading)


def _threads(messages: list[Message], origin: str, reading: Reading) -> Iterator[list[Message]]:
    """Each tree of replies, with parents before their children."""
    ids, children, roots = {each.id for each in messages}, defaultdict(list), []
    for message in messages:
        if message.parent and message.parent in ids:
            children[message.parent].append(message)
            continue
        roots.append(message)
        if message.parent:
            reading.report.skip("dangling line id", origin, message.parent)
    for root in roots:
        thread, waiting = [], [root]
        while waiting:
            thread.append(waiting.pop())
            waiting += children.pop(thread[-1].id or "", [])[::-1]
        yield thread
    for message in (each for unreached in children.values() for each in unreached):
        reading.report.skip("replies in a circle", origin, message.text)


def _sittings(
    messages: list[Message], pause: float, origin: str, reading: Reading
) -> Iterator[list[Message]]:
    start = turns = 0
    for index in range(1, len(messages)):
        before, message = messages[index - 1 : index + 1]
        turns += message.speaker is None or message.speaker != before.speaker
        if turns >= TURNS_BEFORE_A_CUT and (message.time or 0) - (before.time or 0) >= pause:
            reading.report.skip("a reply after a long pause", origin, message.text)
            yield messages[start:index]
            start, turns = index, 0
    yield messages[start:]


def _turns(messages: list[Message], conversation: Conversation, reading: Reading) -> list[Turn]:
    """Without asides, and with a speaker's consecutive messages as one turn."""
    turns: list[Turn] = []
    by_id: dict[str, Turn | None] = {}
    replies = Counter(each.parent for each in messages) if messages[-1].parent else {}
    topics = set[str]()  # in a forum, each message of a topic answers the notice that opened it
    last = None
    for message in map(_with_composed_name, messages):
        if message.parent is not None:
            last = by_id.get(message.parent)
            if turns and message.parent and message.parent not in by_id:
                reading.report.skip(
                    "a reply to a message that is not read", conversation.origin, message.text
                )
        if message.role in ASIDES:
            reading.report.skip(message.role, conversation.origin, message.text)
        elif message.role == MISSING:
            last = None
        elif conversation.in_turns or not (last and _same_speaker(message, last.first)):
            turns.append(last := Turn(message, [message.text], last, message.weight))
        elif last is turns[-1] and (message.parent is None or replies.get(message.parent, 1) == 1):
            last.texts.append(message.text)
            last.weight = min(last.weight, message.weight)
        else:  # it goes on from its speaker's own message, beside other replies to that
            turns.append(last := Turn(message, [message.text], None, message.weight))
        if message.id is None:
            continue
        if message.role == NOTICE and message.parent is None:
            topics.add(message.id)
            by_id[message.id] = None
        elif message.role != MEDIA or (last and _same_speaker(message, last.first)):
            by_id[message.id] = last
        if message.parent in topics:
            by_id[message.parent] = last
    return turns


def _with_composed_name(message: Message) -> Message:
    name = message.speaker
    return message._replace(speaker=compose(name)) if name and not name.isascii() else message


def _same_speaker(message: Message, other: Message) -> bool:
    return message.speaker is not None and message.speaker == other.speaker


def _examples(turns: list[Turn], origin: str, reading: Reading, cut: bool) -> list[Example]:
    wanted = compose(reading.reply_as or "").casefold()
    if not wanted and any(turn.first.role == ASSISTANT for turn in turns):
        wanted, reading.report.has_assistant = ASSISTANT, True
    if len(turns) == 1:
        reading.report.skip("a turn with no reply", origin, turns[0].texts)
    found = []
    for turn in turns:
        asked = turn.parent.text if turn.parent else ""
        texts = [markup.words(each, turn.first, asked) for each in turn.texts]
        if texts != turn.texts:
            reading.report.skip("HTML or citation marks among the words", origin, turn.texts[0])
        text = " ".join(texts)
        if thought := REASONING.match(text):
            reading.report.skip("reasoning before a reply", origin, thought[0])
            text = text[thought.end() :]
        turn.text = tidy(text, cut)
        speaker, prompt = turn.first.speaker, turn.parent
        if speaker:
            reading.report.speakers[speaker] += 1
        if prompt is None:
            continue
        if wanted and wanted not in ("all", turn.first.role, (speaker or "").casefold()):
            reading.report.skip(NOT_ASKED_FOR, origin, turn.text)
        elif not turn.weight:
            reading.report.skip(NOT_TO_BE_LEARNT, origin, turn.text)
        elif not (turn.text and prompt.text) and not reading.keep_empty:
            reading.report.skip("empty side", origin, (prompt.text, turn.text))
        else:
            example: Example = (prompt.text, turn.text)
            while len(example) <= reading.context and (prompt := prompt.parent) and prompt.text:
                example = (prompt.text, *example)
            found.append(example)
    return found

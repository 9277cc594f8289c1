"""The fixed endings that OpenAI's first fine-tuning asked for, on prompts and on completions."""

import itertools
import re
from collections.abc import Iterable, Iterator

from rnn7.data.readers.messages import Conversation
from rnn7.data.reading import Reading

SIGNS = r"#{3,}|[-=]{3,}>?|\*{3}|\+{3}|&{3}|\${3}|@{3}|%{3}|<\|endoftext\|>"
SEPARATOR = re.compile(rf"({SIGNS}|(?<=\s)[-=]>)\Z")
STOP = re.compile(rf"({SIGNS}|(?<!THE)\sEND|\[END\]|<END>)\Z")
SAMPLE = 100  # pairs


def removed(conversations: Iterable[Conversation], reading: Reading) -> Iterator[Conversation]:
    """An ending is one that nearly every pair of a file has, so a reply may still end in END."""
    for _, file in itertools.groupby(conversations, lambda each: each.origin.partition(", ")[0]):
        yield from _of_one_file(file, reading)


def _of_one_file(file: Iterator[Conversation], reading: Reading) -> Iterator[Conversation]:
    head = [next(file)]
    if any(_endings(head[0])):
        head += itertools.islice(file, SAMPLE)
    separators, stops = zip(*map(_endings, head), strict=True)
    shared, every = (_shared(separators), _shared(stops)), itertools.chain(head, file)
    if shared[0] or (shared[1] and len(head) > 1):
        return (_without(each, shared, reading) for each in every)
    return every


def _endings(conversation: Conversation) -> tuple[str, str]:
    if len(conversation.messages) != 2:
        return "", ""
    prompt, reply = (each.text.rstrip()[-40:] for each in conversation.messages)
    separator, stop = SEPARATOR.search(prompt), STOP.search(reply)
    return separator[0] if separator else "", stop[0].strip() if stop else ""


def _shared(endings: tuple[str, ...]) -> str:
    return endings[0] if endings.count(endings[0]) >= 0.9 * len(endings) else ""


def _without(pair: Conversation, endings: tuple[str, str], reading: Reading) -> Conversation:
    if len(pair.messages) != 2:
        return pair
    reading.report.skip("the same ending on every pair", pair.origin, " ".join(endings).strip())
    messages = [
        each._replace(text=each.text.rstrip().removesuffix(ending))
        for each, ending in zip(pair.messages, endings, strict=True)
    ]
    return pair._replace(messages=messages)

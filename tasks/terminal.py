"""The two ways in which eval.py shows outputs: as a chat, or as text that it continues."""

from __future__ import annotations

import itertools
import json
import select
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

import console
from data.corpus import as_seen
from models.settings import Decoding
from tasks.settings import EvalSettings

if TYPE_CHECKING:
    from tasks.model import Generated, Model

SHOWN_BY_DEBUG = 4
BYTES_AT_ONCE = 2**16
PATIENCE = 2  # seconds
RESET, QUIT = "/reset", "/quit"


def chat(model: Model, decoding: Decoding, settings: EvalSettings) -> None:
    """Answers --prompt or, with none, each line of standard input in its context."""
    history, turns = deque[str](maxlen=model.config.context), itertools.count()

    def replies(prompts: list[str]) -> list[list[Generated]]:
        """A blank prompt gets a blank reply, so that a program gets a line for each of its own."""
        asked = {turn: each for each, turn in zip(prompts, turns, strict=False) if each.strip()}
        found = iter(_generate(model, decoding, asked, settings.debug))
        return [next(found) if each.strip() else [] for each in prompts]

    def conversation(arrivals: Iterable[list[str]]) -> Iterator[list[Generated]]:
        for arrived in arrivals:
            lines = list(itertools.takewhile(QUIT.__ne__, map(str.strip, arrived)))
            if model.config.context == 1:
                yield from replies(["" if line == RESET else line for line in lines])
            else:
                yield from map(in_context, lines)
            if len(lines) < len(arrived):
                return

    def in_context(line: str) -> list[Generated]:
        if line == RESET:
            history.clear()
        if line in ("", RESET):
            return replies([""])[0]
        history.append(line)
        found = replies(["\n".join(history)])[0]
        history.append(found[0].text)
        return found

    def show(found: list[Generated], separator: str) -> None:
        texts = separator.join(each.text for each in found)
        console.output(_as_json(found) if settings.json else texts)

    if settings.prompt is not None:
        show(replies([settings.prompt])[0], "\n")
    elif _is_piped():
        for found in conversation(_piped_lines()):
            show(found, "\t")
    else:
        model.generate("hello", decoding)  # compiles before the first prompt
        for reply in itertools.chain.from_iterable(conversation([it] for it in _typed_lines())):
            console.output(_as_json([reply]) if settings.json else f"bot> {reply.text}")


def continue_text(model: Model, decoding: Decoding, settings: EvalSettings) -> None:
    """Continues --prompt, or each piped line. With neither, it starts from nothing."""
    piped = settings.prompt is None and _is_piped()
    silent = piped and not settings.json and _stays_silent()
    arrivals = _piped_lines() if piped and not silent else iter(())
    turns = itertools.count()
    for prompts in itertools.chain([next(arrivals, [settings.prompt or ""])], arrivals):
        asked = {turn: each for each, turn in zip(prompts, turns, strict=False)}
        if len(asked) == 1 and not settings.json:
            _print_as_drawn(model, decoding, *asked.popitem(), settings.debug)
            continue
        for found in _generate(model, decoding, asked, settings.debug):
            texts = "\n".join(each.text.removesuffix("\n") for each in found)
            console.output(_as_json(found) if settings.json else texts)
    if silent:
        console.note(f"No line was piped within {PATIENCE} s; --json would wait for one")


def _generate(
    model: Model, decoding: Decoding, prompts: dict[int, str], debug: bool
) -> list[list[Generated]]:
    """`prompts` are by their turns."""
    for turn, prompt in prompts.items() if debug else ():
        ids = model.generator(decoding).outputs(model.params, prompt, turn)[0]
        _explain(model, decoding, prompt, ids)
    return model.generate_all(list(prompts.values()), decoding, list(prompts))


def _as_json(found: list[Generated]) -> str:
    pairs: list[tuple[str, float]] = [*found] or [("", 0.0)]
    records = ({"text": text, "logprob": round(logprob, 6)} for text, logprob in pairs)
    return "\n".join(json.dumps(each, ensure_ascii=False) for each in records)


def _print_as_drawn(model: Model, decoding: Decoding, turn: int, prompt: str, debug: bool) -> None:
    for ids in model.generator(decoding).outputs(model.params, prompt, turn):
        shown, explained = itertools.tee(ids) if debug else (ids, ())
        piece = ""
        for piece in model.task.render(model.config, prompt, shown):
            console.output(piece, end="")
        console.output("" if piece.endswith("\n") else "\n", end="")
        if debug:
            _explain(model, decoding, prompt, explained)


def _is_piped() -> bool:
    return sys.stdin is None or not sys.stdin.isatty()


def _stays_silent() -> bool:
    """A program that wants one sample may leave its pipe open, and never write to it."""
    with suppress(OSError, TypeError, ValueError):  # it is no file of the system's
        return not select.select([sys.stdin], [], [], PATIENCE)[0]
    return False


def _piped_lines() -> Iterator[list[str]]:
    """All the whole lines that have arrived, again and again. It never waits for more than one."""
    if not hasattr(getattr(sys.stdin, "buffer", None), "read1"):  # closed, or a program's stand-in
        lines = sys.stdin if sys.stdin and sys.stdin.readable() else ()
        yield from ([_plain(line)] for line in lines)
        return
    rest = b""
    while block := sys.stdin.buffer.read1(BYTES_AT_ONCE):  # type: ignore[union-attr]
        *whole, rest = (rest + block).split(b"\n")
        if whole:
            yield [_plain(line.decode(errors="replace")) for line in whole]
    if rest:
        yield [_plain(rest.decode(errors="replace"))]


def _plain(line: str) -> str:
    return line.removeprefix("\ufeff").rstrip("\r\n")


def _typed_lines() -> Iterator[str]:
    with suppress(ImportError):
        import readline  # noqa: F401  (gives `input` line editing and history)

    console.note(f"Type a line. {RESET} begins a new conversation, and {QUIT} or Ctrl-D leaves.")
    try:
        while True:
            yield input("you> ")
    except (EOFError, KeyboardInterrupt):
        console.say("")


def _explain(model: Model, decoding: Decoding, prompt: str, ids: Iterable[list[int]]) -> None:
    vocabulary, tokens, rows = model.config.vocabulary, [*itertools.chain(*ids)], []
    for probabilities in model.generator(decoding).alternatives(model.params, prompt, tokens):
        likeliest = np.argsort(-probabilities)[:SHOWN_BY_DEBUG]
        rows.append(
            [f"{as_seen(vocabulary, [each])} {probabilities[each]:.1%}" for each in likeliest]
        )
    console.note(console.table(rows))

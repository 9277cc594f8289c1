"""The ways in which eval.py shows outputs: as a chat, as text that it continues, or as labels."""

from __future__ import annotations

import itertools
import json
import math
import select
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import console
from data.corpus import as_seen
from data.turns import tidy
from errors import BadInput
from models.settings import Decoding
from tasks.settings import EvalSettings

if TYPE_CHECKING:
    from tasks.model import Generated, Model

SHOWN_BY_DEBUG = 4
BYTES_AT_ONCE = 2**16
SAMPLES_AT_ONCE, MOST_DRAWS = 1024, 100  # the latter for each new sample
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

    if settings.count or settings.novel:
        if settings.prompt is None:
            raise BadInput("--count and --novel: also give the --prompt to sample replies to")
        _print_samples(model, decoding, settings, settings.count or 1)
    elif settings.prompt is not None:
        _show(model, replies([settings.prompt])[0], settings)
    elif _is_piped():
        for found in conversation(_piped_lines()):
            _show(model, found, settings, "\t")
    else:
        model.generate("hello", decoding)  # compiles before the first prompt
        greeting = f"Type a line. {RESET} begins a new conversation, and {QUIT} or Ctrl-D leaves."
        typed = ([line] for line in _typed_lines(greeting, "you> "))
        for reply in itertools.chain.from_iterable(conversation(typed)):
            console.output(_as_json(model, [reply]) if settings.json else f"bot> {reply.text}")


def continue_text(model: Model, decoding: Decoding, settings: EvalSettings, count: int = 1) -> None:
    """Continues --prompt, or each piped line. With neither, it draws `count` texts from nothing."""
    piped = _is_piped() and (settings.prompt, settings.count, settings.novel) == (None,) * 3
    silent = piped and not settings.json and _stays_silent()
    arrivals = _piped_lines() if piped and not silent else iter(())
    turns, first = itertools.count(), next(arrivals, None)
    count = settings.count or (count if settings.prompt is None or settings.novel else 1)
    if first is None and (count > 1 or settings.novel):
        _print_samples(model, decoding, settings, count)
        return
    for prompts in itertools.chain([first or [settings.prompt or ""]], arrivals):
        asked = {turn: each for each, turn in zip(prompts, turns, strict=False)}
        if len(asked) == 1 and not settings.json:
            _print_as_drawn(model, decoding, *asked.popitem(), settings.debug)
            continue
        for found in _generate(model, decoding, asked, settings.debug):
            _show(model, found, settings)
    if silent:
        console.note(f"No line was piped within {PATIENCE} s; --json would wait for one")


def label(model: Model, decoding: Decoding, settings: EvalSettings) -> None:
    """Labels --prompt, or each line of standard input. Only a person is shown the probability."""
    if settings.count or settings.novel or settings.debug:
        raise BadInput("--count, --novel and --debug: a classifier draws nothing; see --nBest")
    if settings.prompt is not None:
        arrivals: Iterable[list[str]] = [[settings.prompt]]
    elif _is_piped():
        arrivals = _piped_lines()
    else:
        arrivals = ([line] for line in _typed_lines("Type a text. Ctrl-D leaves.", "text> "))
    for texts in arrivals:
        for text, found in zip(texts, model.generate_all(texts, decoding), strict=True):
            if sys.stdout.isatty() and not settings.json:
                found = [it._replace(text=f"{it.text} {math.exp(it.logprob):.1%}") for it in found]
            _show(model, found if text.strip() else [], settings, "\t")


def _print_samples(model: Model, decoding: Decoding, settings: EvalSettings, count: int) -> None:
    """With --novel it draws until so many are new, or until hardly any are."""
    if count > 1 and not decoding.temperature:
        raise BadInput(f"--count {count}: a search gives one output; add --temperature 1")
    seen = _texts_in(model, settings.novel, settings) if settings.novel else set()
    drawn = shown = 0
    while shown < count and drawn < MOST_DRAWS * (shown + 10):
        size = min(count - shown + drawn - shown, SAMPLES_AT_ONCE)
        asked = dict.fromkeys(range(drawn, drawn + size), settings.prompt or "")
        for found in _generate(model, decoding, asked, settings.debug):
            drawn += shown < count
            if shown < count and (key := _key(found[0].text)) not in seen:
                seen.update([key] if settings.novel else ())
                _show(model, found, settings)
                shown += 1
    if settings.novel:
        short = f"; only {shown:,} were new, so raise --temperature" * (shown < count)
        console.note(
            f"Dropped {drawn - shown:,} of {drawn:,} samples, as repeats or as they stand in "
            f"{settings.novel}{short}"
        )


def _texts_in(model: Model, path: Path, settings: EvalSettings) -> set[str]:
    reading = settings.reading()
    examples = model.task.examples(model.config, model.documents(path, reading), reading)
    return {_key(each[-1]) for each in examples}


def _key(text: str) -> str:
    return tidy(text).casefold()


def _show(
    model: Model, found: list[Generated], settings: EvalSettings, separator: str = "\n"
) -> None:
    texts = separator.join(each.text.removesuffix("\n") for each in found)
    console.output(_as_json(model, found) if settings.json else texts)


def _generate(
    model: Model, decoding: Decoding, prompts: dict[int, str], debug: bool
) -> list[list[Generated]]:
    """`prompts` are by their turns."""
    for turn, prompt in prompts.items() if debug else ():
        ids = model.generator(decoding).outputs(model.params, prompt, turn)[0]
        _explain(model, decoding, prompt, ids)
    return model.generate_all(list(prompts.values()), decoding, list(prompts))


def _as_json(model: Model, found: list[Generated]) -> str:
    pairs: list[tuple[str, float]] = [*found] or [("", 0.0)]
    records = itertools.starmap(model.task.record, pairs)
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


def _typed_lines(greeting: str, prompt: str) -> Iterator[str]:
    with suppress(ImportError):
        import readline  # noqa: F401  (gives `input` line editing and history)

    console.note(greeting)
    try:
        while True:
            yield input(prompt)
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

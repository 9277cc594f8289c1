"""The two ways in which eval.py shows outputs: as a chat, or printed as they are drawn."""

from __future__ import annotations

import itertools
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

import console
from data.corpus import as_seen
from models.settings import Decoding

if TYPE_CHECKING:
    from tasks.model import Model

SHOWN_BY_DEBUG = 4
RESET, QUIT = "/reset", "/quit"


def chat(model: Model, decoding: Decoding, prompt: str | None, debug: bool) -> None:
    """Answers the prompt or, with none, each line of standard input in its context."""

    def replies(prompt: str, turn: int) -> list[str]:
        if debug and prompt.strip():
            ids = model.generator(decoding).outputs(model.params, prompt, turn)[0]
            _explain(model, decoding, prompt, ids)
        return model.generate(prompt, decoding, turn) if prompt.strip() else [""]

    def conversation(lines: Iterable[str]) -> Iterator[list[str]]:
        history = deque[str](maxlen=model.config.context)
        for turn, line in enumerate(map(str.strip, lines)):
            if line == QUIT:
                return
            if line == RESET:
                history.clear()
            if line in ("", RESET):
                yield [""]  # so that a program gets a line for each of its own
                continue
            history.append(line)
            found = replies("\n".join(history), turn)
            history.append(found[0])
            yield found

    if prompt is not None:
        console.output("\n".join(replies(prompt, 0)))
    elif sys.stdin.isatty():
        model.generate("hello", decoding)  # compiles before the first prompt
        for reply in filter(None, itertools.chain.from_iterable(conversation(_typed_lines()))):
            console.output(f"bot> {reply}")
    else:
        for found in conversation(line.removeprefix("\ufeff") for line in sys.stdin):
            console.output("\t".join(found))


def print_samples(model: Model, decoding: Decoding, prompt: str, debug: bool) -> None:
    for ids in model.generator(decoding).outputs(model.params, prompt, 0):
        shown, explained = itertools.tee(ids) if debug else (ids, ())
        piece = ""
        for piece in model.task.render(model.config, prompt, shown):
            console.output(piece, end="")
        console.output("" if piece.endswith("\n") else "\n", end="")
        if debug:
            _explain(model, decoding, prompt, explained)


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

"""Chats with a dialog model, or prints a language model's sample."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

import console
from data.corpus import as_seen
from data.vocabulary import END
from models.network import Params
from tasks.generation import Generator, prompt_ids
from tasks.settings import Use

SHOWN_BY_DEBUG = 4


def talk(generator: Generator, params: Params, use: Use) -> None:
    if not generator.model.is_dialog:
        _continue(generator, params, use.prompt or "", use.debug)
    elif use.prompt is not None:
        console.say("\n".join(_replies(generator, params, use.prompt, 0, use.debug)))
    elif sys.stdin.isatty():
        _replies(generator, params, "hello", 0, debug=False)  # compiles before the first prompt
        for turn, prompt in enumerate(_typed_lines()):
            for reply in filter(None, _replies(generator, params, prompt, turn, use.debug)):
                console.say(f"bot> {reply}")
    else:
        for turn, line in enumerate(sys.stdin):
            prompt = line.removeprefix("\ufeff")
            console.say("\t".join(_replies(generator, params, prompt, turn, use.debug)))


def _typed_lines() -> Iterator[str]:
    with suppress(ImportError):
        import readline  # noqa: F401  (gives `input` line editing and history)

    console.note("Type a line. Ctrl-D leaves.")
    try:
        while True:
            yield input("you> ")
    except (EOFError, KeyboardInterrupt):
        console.say("")


def _outputs(
    generator: Generator, params: Params, prompt: str, turn: int
) -> list[Iterable[list[int]]]:
    """Each of the n best, or the one sample, in chunks of tokens."""
    if generator.settings.beam > 1:
        return [[tokens] for tokens in generator.best(params, prompt)]
    return [generator.stream(params, prompt, turn)]


def _replies(
    generator: Generator, params: Params, prompt: str, turn: int, debug: bool
) -> list[str]:
    if not prompt.strip():
        return [""]
    outputs = _outputs(generator, params, prompt, turn)
    replies = [[token for chunk in chunks for token in chunk] for chunks in outputs]
    if debug:
        _explain(generator, params, prompt, replies[0])
    return list(map(generator.model.vocabulary.decode, replies))


def _continue(generator: Generator, params: Params, prompt: str, debug: bool) -> None:
    vocabulary, context = generator.model.vocabulary, prompt_ids(generator.model, prompt)
    for chunks in _outputs(generator, params, prompt, 0):
        console.say(prompt, end="")
        # Spacing and capitals depend on the tokens before, so each chunk is joined to some of them.
        before, tokens = context, list[int]()
        ends_in_space = prompt.endswith(" ") and not vocabulary.decode(context).endswith(" ")
        for chunk in chunks:
            text = vocabulary.decode(before[-8:] + chunk)[len(vocabulary.decode(before[-8:])) :]
            console.say(text.removeprefix(" ") if ends_in_space and not tokens else text, end="")
            before = before[-8:] + chunk
            tokens += chunk
        console.say("" if tokens[-1] == END else "\n", end="")
        if debug:
            _explain(generator, params, prompt, tokens)


def _explain(generator: Generator, params: Params, prompt: str, tokens: list[int]) -> None:
    vocabulary, rows = generator.model.vocabulary, []
    for probabilities in generator.alternatives(params, prompt, tokens):
        likeliest = np.argsort(-probabilities)[:SHOWN_BY_DEBUG]
        rows.append(
            [f"{as_seen(vocabulary, [each])} {probabilities[each]:.1%}" for each in likeliest]
        )
    console.note(console.table(rows))

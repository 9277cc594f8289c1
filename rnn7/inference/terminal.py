"""How eval.py shows outputs: as a chat, as text that it continues, or as predictions."""

import itertools
import json
import math
import os
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rnn7.data.reading import Reading
from rnn7.data.records.header import has_names
from rnn7.data.turns import tidy
from rnn7.inference import stdin
from rnn7.inference.generating import Generated, GeneratingModel
from rnn7.inference.model import ExampleModel, Model
from rnn7.inference.predicting import PredictingModel
from rnn7.inference.settings import EvalSettings
from rnn7.models.settings import Decoding
from rnn7.system import console
from rnn7.system.errors import BadInput
from rnn7.tasks.targets import Prediction

SHOWN_BY_DEBUG, MOST_NOTES = 4, 10
SAMPLES_AT_ONCE, MOST_DRAWS = 1024, 100  # the latter for each new sample
RESET, QUIT = "/reset", "/quit"


def interact(model: Model, settings: EvalSettings) -> None:
    """What eval.py does when it does not score, test, export or serve."""
    if isinstance(model, PredictingModel):
        predict(model, settings)
    elif isinstance(model, GeneratingModel) and model.task.page == "chat":
        chat(model, model.decoding(settings), settings)
    elif isinstance(model, GeneratingModel):
        decoding = model.decoding(settings)
        continue_text(model, decoding, settings, model.task.count if decoding.temperature else 1)
    else:
        raise BadInput(f"--task {model.task.name} reads a table; give it with --predict or --test")


def chat(model: GeneratingModel, decoding: Decoding, settings: EvalSettings) -> None:
    """Answers --prompt or, with none, each line of standard input in its context."""
    history, turns = deque[str](maxlen=model.preprocessor.context), itertools.count()

    def replies(prompts: list[str]) -> list[list[Generated]]:
        """A blank prompt gets a blank reply, so that a program gets a line for each of its own."""
        asked = {turn: each for each, turn in zip(prompts, turns, strict=False) if each.strip()}
        found = iter(_generate(model, decoding, asked, settings.debug))
        return [next(found) if each.strip() else [] for each in prompts]

    def conversation(arrivals: Iterable[list[str]]) -> Iterator[list[Generated]]:
        for arrived in _noted(model, arrivals):
            lines = list(itertools.takewhile(QUIT.__ne__, map(str.strip, arrived)))
            if model.preprocessor.context == 1:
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
        _show(model, replies(*_noted(model, [[settings.prompt]]))[0], settings)
    elif stdin.is_piped():
        for found in conversation(stdin.piped_lines()):
            _show(model, found, settings, "\t")
    else:
        model.generate(["hello"], decoding)  # compiles before the first prompt
        greeting = f"Type a line. {RESET} begins a new conversation, and {QUIT} or Ctrl-D leaves."
        typed = ([line] for line in stdin.typed_lines(greeting, "you> "))
        for reply in itertools.chain.from_iterable(conversation(typed)):
            console.output(_as_json(model, [reply]) if settings.json else f"bot> {reply.text}")


def continue_text(
    model: GeneratingModel, decoding: Decoding, settings: EvalSettings, count: int = 1
) -> None:
    """Continues --prompt, or each piped line. With neither, it draws `count` unprompted texts."""
    piped = stdin.is_piped() and (settings.prompt, settings.count, settings.novel) == (None,) * 3
    silent = piped and not settings.json and stdin.stays_silent()
    arrivals = stdin.piped_lines() if piped and not silent else iter(())
    turns, first = itertools.count(), next(arrivals, None)
    count = settings.count or (count if settings.prompt is None or settings.novel else 1)
    if first is None and (count > 1 or settings.novel):
        _print_samples(model, decoding, settings, count)
        return
    for prompts in _noted(model, itertools.chain([first or [settings.prompt or ""]], arrivals)):
        asked = {turn: each for each, turn in zip(prompts, turns, strict=False)}
        if len(asked) == 1 and not settings.json:
            _print_as_drawn(model, decoding, *asked.popitem(), settings.debug)
            continue
        for found in _generate(model, decoding, asked, settings.debug):
            _show(model, found, settings)
    if silent:
        console.note(f"No line was piped within {stdin.PATIENCE} s; --json would wait for one")


def predict(model: PredictingModel, settings: EvalSettings) -> None:
    """For --prompt, or each line of standard input. Only a person is shown a probability."""

    def shown(prediction: Prediction) -> str:
        if settings.json:
            return json.dumps(prediction.record, ensure_ascii=False)
        if "spans" in prediction.record:
            return " ".join(map("{}/{}".format, prediction.record["words"], prediction.value))
        share = prediction.record.get("probability") if sys.stdout.isatty() else None
        has_share = share is not None and prediction.value != ""
        return f"{prediction.text} {share:.1%}" if has_share else prediction.text

    if settings.count or settings.novel or settings.debug:
        raise BadInput(
            f"--count, --novel and --debug: --task {model.task.name} draws nothing; see --nBest"
        )
    if settings.prompt is not None:
        arrivals: Iterable[list[str]] = [[settings.prompt]]
    elif stdin.is_piped():
        arrivals = stdin.piped_lines()
    else:
        arrivals = ([line] for line in stdin.typed_lines("Type a text. Ctrl-D leaves.", "text> "))
    in_colour = sys.stdout.isatty() and not (settings.json or os.environ.get("NO_COLOR"))
    for number, texts in enumerate(_noted(model, arrivals)):
        cells = re.split("[,;\t]", texts[0])
        if number == 0 and len(cells) > 1 and has_names(cells, Reading()):
            console.note("Note: each line is taken for a text. For a table, use --predict -")
        for text, predictions in zip(texts, model.predict(texts, settings.n_best), strict=True):
            if in_colour and "spans" in predictions[0].record:
                console.coloured(_stretches(text, predictions[0].record["spans"]))
            else:
                console.output(("\n" if settings.json else "\t").join(map(shown, predictions)))


def _stretches(text: str, spans: list[dict[str, Any]]) -> Iterator[tuple[str, str | None]]:
    """Of a tagged text, each with any label that gives it its colour."""
    end = 0
    for span in spans:
        yield text[end : span["start"]], None
        yield f"[{span['text']} {span['label']}]", span["label"]
        end = span["end"]
    yield text[end:], None


def _noted(model: ExampleModel, arrivals: Iterable[list[str]]) -> Iterator[list[str]]:
    """Says of an input that it is cut or nearly all unknown; of a pipe's, only the first few."""
    lines, left = 0, MOST_NOTES if stdin.is_piped() else math.inf
    for texts in arrivals:
        notes = [model.note("" if it in (RESET, QUIT) else it) for it in texts] if left else []
        for number, note in enumerate(notes, lines + 1):
            if note and left:
                left -= 1
                place = f"line {number:,}: " * (number > 1 and stdin.is_piped())
                console.note(f"Note: {place}{note}{'. Further lines get no notes' * (not left)}")
        lines += len(texts)
        yield texts


def _print_samples(
    model: GeneratingModel, decoding: Decoding, settings: EvalSettings, count: int
) -> None:
    """With --novel it draws until so many are new, or until hardly any are."""
    if count > 1 and not decoding.temperature:
        raise BadInput(f"--count {count}: a search gives one output; add --temperature 1")
    (prompt,) = next(_noted(model, [[settings.prompt or ""]]))
    seen = _texts_in(model, settings.novel, settings) if settings.novel else set()
    drawn = shown = 0
    while shown < count and drawn < MOST_DRAWS * (shown + 10):
        size = min(count - shown + drawn - shown, SAMPLES_AT_ONCE)
        asked = dict.fromkeys(range(drawn, drawn + size), prompt)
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


def _texts_in(model: GeneratingModel, path: Path, settings: EvalSettings) -> set[str]:
    examples = model.read_examples(path, settings.reading())
    return {_key(each[-1]) for each in examples}


def _key(text: str) -> str:
    return tidy(text).casefold()


def _show(
    model: GeneratingModel, found: list[Generated], settings: EvalSettings, separator: str = "\n"
) -> None:
    texts = separator.join(each.text.removesuffix("\n") for each in found)
    console.output(_as_json(model, found) if settings.json else texts)


def _generate(
    model: GeneratingModel, decoding: Decoding, prompts: dict[int, str], debug: bool
) -> list[list[Generated]]:
    """`prompts` are by their turns."""
    for turn, prompt in prompts.items() if debug else ():
        ids = model.generator(decoding).streams(prompt, turn)[0]
        _explain(model, decoding, prompt, ids)
    return model.generate(list(prompts.values()), decoding, list(prompts))


def _as_json(model: GeneratingModel, found: list[Generated]) -> str:
    records = (output.record() for output in found or [Generated("", 0.0)])
    return "\n".join(json.dumps(each, ensure_ascii=False) for each in records)


def _print_as_drawn(
    model: GeneratingModel, decoding: Decoding, turn: int, prompt: str, debug: bool
) -> None:
    for ids in model.generator(decoding).streams(prompt, turn):
        shown, explained = itertools.tee(ids) if debug else (ids, ())
        piece = ""
        for piece in model.render(prompt, shown):
            console.output(piece, end="")
        console.output("" if piece.endswith("\n") else "\n", end="")
        if debug:
            _explain(model, decoding, prompt, explained)


def _explain(
    model: GeneratingModel, decoding: Decoding, prompt: str, ids: Iterable[list[int]]
) -> None:
    vocabulary, tokens, rows = model.preprocessor.vocabulary, [*itertools.chain(*ids)], []
    for probabilities in model.generator(decoding).distributions(prompt, tokens):
        likeliest = np.argsort(-probabilities)[:SHOWN_BY_DEBUG]
        rows.append([f"{vocabulary.show([each])} {probabilities[each]:.1%}" for each in likeliest])
    console.note(console.table(rows))

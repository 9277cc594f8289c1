"""Answers --prompt or standard input: as a chat, as text that is continued, or as predictions."""

import itertools
import json
import math
import os
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator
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
from rnn7.system import console
from rnn7.system.errors import BadInput
from rnn7.tasks.targets import Prediction

DEBUG_CANDIDATES = 4  # --debug shows so many tokens for each step.
MAX_PIPE_NOTES = 10
SAMPLES_AT_ONCE = 1024
# --novel gives up after MAX_TRIES * (HEAD_START + the number of new texts so far) samples.
MAX_TRIES, HEAD_START = 100, 10
RESET, QUIT = "/reset", "/quit"
CHAT_GREETING = f"Type a line. {RESET} begins a new conversation, and {QUIT} or Ctrl-D leaves."


def interact(model: Model, settings: EvalSettings) -> None:
    """Does what eval.py does when no flag asks it to score, test, predict, export or serve."""
    if isinstance(model, PredictingModel):
        _predict(model, settings)
    elif not isinstance(model, GeneratingModel):
        flags = (
            "--predict, --test or --stream"
            if model.task.kind == "signal"
            else "--predict or --test"
        )
        raise BadInput(f"--task {model.task.name} reads a table; give it with {flags}")
    elif model.task.page == "chat":
        _Writer(model, settings).chat()
    else:
        _Writer(model, settings).continue_text()


class _Writer:
    """Prints what a model generates. Each prompt is a new turn, with random numbers of its own."""

    def __init__(self, model: GeneratingModel, settings: EvalSettings) -> None:
        self.model, self.settings = model, settings
        self.decoding = model.decoding(settings)
        self.generator = model.generator(self.decoding)
        self.turns = itertools.count()
        self.history = deque[str](maxlen=model.preprocessor.context)

    def chat(self) -> None:
        """Replies to --prompt or else to each line of standard input, in its context."""
        settings = self.settings
        if settings.count or settings.novel:
            if settings.prompt is None:
                raise BadInput("--count and --novel: also give the --prompt to sample replies to")
            self._print_samples(settings.count or 1)
        elif settings.prompt is not None:
            (prompts,) = _with_notes(self.model, [[settings.prompt]])
            self._print(self._generate(prompts, skips_blanks=True)[0])
        elif stdin.is_piped():
            for replies in self._conversation(stdin.piped_lines()):
                self._print(replies, separator="\t")
        else:
            self.model.generate(["hello"], self.decoding)  # This compiles before the first prompt.
            for replies in self._conversation(stdin.typed_lines(CHAT_GREETING, "you> ")):
                for reply in replies:
                    console.output(_json(reply.record()) if settings.json else f"bot> {reply.text}")

    def continue_text(self) -> None:
        """Continues --prompt or each piped line. With neither, it samples unprompted texts."""
        settings = self.settings
        count = settings.count or 1
        is_unprompted = settings.prompt is None
        if not settings.count and self.decoding.temperature and (is_unprompted or settings.novel):
            count = self.model.task.count
        reads_pipe = stdin.is_piped() and is_unprompted and not (settings.count or settings.novel)
        timed_out = reads_pipe and not settings.json and stdin.stays_silent()
        chunks = stdin.piped_lines() if reads_pipe and not timed_out else iter(())
        first = next(chunks, None)
        if first is None and (count > 1 or settings.novel):
            self._print_samples(count)
            return
        first = first or [settings.prompt or ""]
        for prompts in _with_notes(self.model, itertools.chain([first], chunks)):
            if len(prompts) == 1 and not settings.json:
                self._stream(prompts[0])
            else:
                for outputs in self._generate(prompts):
                    self._print(outputs)
        if timed_out:
            console.note(f"No line was piped within {stdin.TIMEOUT} s; --json would wait for one")

    def _conversation(self, chunks: Iterable[list[str]]) -> Iterator[list[Generated]]:
        for chunk in _with_notes(self.model, chunks):
            lines = list(itertools.takewhile(lambda line: line != QUIT, map(str.strip, chunk)))
            if self.history.maxlen == 1:  # The lines are independent, so they can be batched.
                prompts = ["" if line == RESET else line for line in lines]
                yield from self._generate(prompts, skips_blanks=True)
            else:
                yield from map(self._reply_in_context, lines)
            if len(lines) < len(chunk):
                return

    def _reply_in_context(self, line: str) -> list[Generated]:
        if line == RESET:
            self.history.clear()
        if line in ("", RESET):
            return self._generate([""], skips_blanks=True)[0]
        self.history.append(line)
        (replies,) = self._generate(["\n".join(self.history)])
        self.history.append(replies[0].text)
        return replies

    def _print_samples(self, count: int) -> None:
        """With --novel it samples until `count` texts are new, or until hardly any are."""
        settings, novel = self.settings, self.settings.novel
        if count > 1 and not self.decoding.temperature:
            raise BadInput(f"--count {count}: a search gives one output; add --temperature 1")
        (prompts,) = _with_notes(self.model, [[settings.prompt or ""]])
        examples = self.model.read_examples(novel, self.model.reading(settings)) if novel else ()
        seen = {tidy(example[-1]).casefold() for example in examples}
        printed = dropped = 0
        while printed < count and printed + dropped < MAX_TRIES * (printed + HEAD_START):
            batch_size = min(count - printed + dropped, SAMPLES_AT_ONCE)
            for outputs in self._generate(prompts * batch_size):
                text = tidy(outputs[0].text).casefold()
                if novel and text in seen:
                    dropped += 1
                    continue
                if novel:
                    seen.add(text)
                self._print(outputs)
                printed += 1
                if printed == count:
                    break
        if novel:
            note = f"Dropped {dropped:,} of {printed + dropped:,} samples"
            note += f", which were repeats or occur in {novel}"
            if printed < count:
                note += f"; only {printed:,} were new, so raise --temperature"
            console.note(note)

    def _generate(self, prompts: list[str], skips_blanks: bool = False) -> list[list[Generated]]:
        """Returns the outputs for each prompt. A skipped prompt has none, but uses up its turn."""
        turns = [next(self.turns) for _ in prompts]
        asked = dict(zip(turns, prompts, strict=True))
        if skips_blanks:
            asked = {turn: prompt for turn, prompt in asked.items() if prompt.strip()}
        if self.settings.debug:
            for turn, prompt in asked.items():
                self._print_probabilities(prompt, self.generator.streams(prompt, turn)[0])
        outputs = iter(self.model.generate(list(asked.values()), self.decoding, list(asked)))
        return [next(outputs) if turn in asked else [] for turn in turns]

    def _print(self, outputs: list[Generated], separator: str = "\n") -> None:
        """Prints a blank answer if there is no output, so that a program gets a line for each."""
        outputs = outputs or [Generated("", 0.0)]
        if self.settings.json:
            console.output("\n".join(_json(output.record()) for output in outputs))
        else:
            console.output(separator.join(output.text.removesuffix("\n") for output in outputs))

    def _stream(self, prompt: str) -> None:
        for id_chunks in self.generator.streams(prompt, next(self.turns)):
            to_print, to_debug = itertools.tee(id_chunks)
            piece = ""
            for piece in self.model.render(prompt, to_print):
                console.output(piece, end="")
            if not piece.endswith("\n"):
                console.output("")
            if self.settings.debug:
                self._print_probabilities(prompt, to_debug)

    def _print_probabilities(self, prompt: str, id_chunks: Iterable[list[int]]) -> None:
        vocabulary, rows = self.model.preprocessor.vocabulary, []
        for probs in self.generator.distributions(prompt, list(itertools.chain(*id_chunks))):
            likeliest = np.argsort(-probs)[:DEBUG_CANDIDATES]
            rows.append([f"{vocabulary.show([token])} {probs[token]:.1%}" for token in likeliest])
        console.note(console.table(rows))


def _predict(model: PredictingModel, settings: EvalSettings) -> None:
    if settings.count or settings.novel or settings.debug:
        raise BadInput(
            f"--count, --novel and --debug: --task {model.task.name} samples nothing; see --nBest"
        )
    if settings.prompt is not None:
        chunks: Iterable[list[str]] = [[settings.prompt]]
    elif stdin.is_piped():
        chunks = stdin.piped_lines()
    else:
        chunks = stdin.typed_lines("Type a text. Ctrl-D leaves.", "text> ")
    uses_colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for index, texts in enumerate(_with_notes(model, chunks)):
        cells = re.split("[,;\t]", texts[0])
        if index == 0 and len(cells) > 1 and has_names(cells, Reading()):
            console.note("Note: each line is read as one text. For a table, use --predict -")
        for text, predictions in zip(texts, model.predict(texts, settings.n_best), strict=True):
            if settings.json:
                console.output("\n".join(_json(prediction.record) for prediction in predictions))
            elif uses_colour and "spans" in predictions[0].record:
                console.coloured(_segments(text, predictions[0].record["spans"]))
            else:
                console.output("\t".join(map(_as_text, predictions)))


def _as_text(prediction: Prediction) -> str:
    """A label's probability is shown only on a terminal, so that a program gets the bare label."""
    record = prediction.record
    if "spans" in record:
        return " ".join(map("{}/{}".format, record["words"], prediction.value))
    if "probability" in record and prediction.value != "" and sys.stdout.isatty():
        return f"{prediction.text} {record['probability']:.1%}"
    return prediction.text


def _segments(text: str, spans: list[dict[str, Any]]) -> Iterator[tuple[str, str | None]]:
    """Splits a tagged text into segments, each with its label, which is None between spans."""
    end = 0
    for span in spans:
        yield text[end : span["start"]], None
        yield f"[{span['text']} {span['label']}]", span["label"]
        end = span["end"]
    yield text[end:], None


def _with_notes(model: ExampleModel, chunks: Iterable[list[str]]) -> Iterator[list[str]]:
    """Yields the chunks of lines, and warns of lines that are truncated or nearly all unknown."""
    notes_left = MAX_PIPE_NOTES if stdin.is_piped() else math.inf
    line_number = 0
    for lines in chunks:
        for line in lines:
            line_number += 1
            if notes_left and line not in (RESET, QUIT) and (note := model.note(line)):
                notes_left -= 1
                place = f"line {line_number:,}: " if line_number > 1 and stdin.is_piped() else ""
                ending = "" if notes_left else ". Further lines get no notes"
                console.note(f"Note: {place}{note}{ending}")
        yield lines


def _json(record: dict[str, Any]) -> str:
    return json.dumps(record, ensure_ascii=False)

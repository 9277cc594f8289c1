"""Scores each pair or line of a file, on its own."""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

import console
from data.dialog import pairs_of, read_talks
from data.formats.reading import Reading
from data.pairs import Turns, reply_grids, source_grid
from data.sources import local
from errors import BadInput
from models.network import Network, Params
from tasks.description import Description
from tasks.generation import power_of_two, prompt_ids
from tasks.settings import Use
from training.progress import perplexity

BATCH_TOKENS, LINES_AT_ONCE = 512, 4096


class Example(NamedTuple):
    texts: dict[str, str]
    source: list[int]
    target: list[int]


def score(model: Description, network: Network, params: Params, file: Path, use: Use) -> None:
    token_nats = jax.jit(network.token_nats)
    examples = _pairs(model, file, use) if model.is_dialog else _lines(model, file, use)
    total_nats, total_tokens = 0.0, 0
    while some := list(itertools.islice(examples, LINES_AT_ONCE)):
        nats = np.zeros(len(some))
        for members, steps, columns in _batches(some):
            batch = reply_grids(Turns.of([some[each].target for each in members]), steps, columns)
            if model.is_dialog:
                prompts = Turns.of([some[each].source for each in members])
                batch["source"] = source_grid(prompts, steps, columns)
            grid = np.asarray(token_nats(params, network.zero_carries(columns), batch)[0])
            nats[members] = grid.sum(axis=0, dtype=float)[: len(members)]
        for example, each in zip(some, nats, strict=True):
            tokens = len(example.target) + 1
            result = {"logprob": round(-each, 6), "tokens": tokens} | example.texts
            console.say(json.dumps(result, ensure_ascii=False))
            total_nats, total_tokens = total_nats + each, total_tokens + tokens
    if not total_tokens:
        raise BadInput(f"--score {file}: holds no text; check the file")
    loss = total_nats / total_tokens
    console.note(
        f"perplexity {perplexity(loss):.4f} (loss {loss:.4f} over {total_tokens:,} tokens)"
    )


def _pairs(model: Description, file: Path, use: Use) -> Iterator[Example]:
    reading = Reading(use.encoding, use.columns)
    talks = read_talks(local(file), reading, model.first_sentence)
    console.note("\n".join(reading.notes()))
    for prompt, reply in itertools.chain.from_iterable(map(pairs_of, talks)):
        texts = {"prompt": prompt, "reply": reply}
        yield Example(texts, prompt_ids(model, prompt), model.vocabulary.encode(reply))


def _lines(model: Description, file: Path, use: Use) -> Iterator[Example]:
    if use.columns:
        raise BadInput("--columns: a language model scores whole lines; leave it out")
    for document in local(file):
        for _, line in document.lines(use.encoding):
            yield Example({"text": line}, [], model.vocabulary.encode(line))


def _batches(examples: list[Example]) -> Iterator[tuple[list[int], int, int]]:
    """An example's shape depends on it alone, so its score does not depend on its neighbours."""
    by_steps = defaultdict(list)
    for index, example in enumerate(examples):
        by_steps[power_of_two(max(len(example.source), len(example.target) + 1))].append(index)
    for steps, members in by_steps.items():
        columns = max(BATCH_TOKENS // steps, 1)
        for start in range(0, len(members), columns):
            yield members[start : start + columns], steps, columns

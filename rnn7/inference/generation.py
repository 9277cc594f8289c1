"""From prompts to the token ids of their outputs, in batches and in chunks of time."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rnn7.data.sequences import Sequences, power_of_two
from rnn7.data.vocabulary import UNKNOWN
from rnn7.models import decoding
from rnn7.models.backend import Array, jitted
from rnn7.models.decoding import Cursor, Rules, Samples
from rnn7.models.settings import Decoding
from rnn7.models.state import HiddenStates, Params, State
from rnn7.tasks.generating import GeneratingTask, TextPreprocessor

if TYPE_CHECKING:
    from jax.stages import Compiled

    from rnn7.models.seq2seq import Seq2Seq

CHUNK = 64  # So many tokens are drawn before the output is looked at.
BATCH_SIZE = 64  # This counts each hypothesis of a beam.
FEWEST_PROMPTS, FEWEST_STEPS = 16, 16  # With fewer, a new shape is not worth compiling.
SEARCH_REPEATS = 3


class Output(NamedTuple):
    ids: list[int]  # These are without the stop token.
    logprob: float  # This is with it.
    ended: bool  # Whether the stop token ended it, and not --length.


class Sampling(NamedTuple):
    """The settings in which the sequences of one batch may differ."""

    seed: Any
    turn: Any
    temperature: Any
    top_p: Any


def usual_repeats(temperature: float) -> int:
    """Returns the default of --maxRepeats. Only a search gets stuck in a loop."""
    return 0 if temperature else SEARCH_REPEATS


def compiled_settings(settings: Decoding) -> Decoding:
    """Removes what `Sampling` supplies. Settings that are then equal can share a batch."""
    temperature = 1.0 if settings.temperature else 0.0
    top_p = 1.0 if settings.top_p == 1 else 0.5
    return replace(settings, seed=0, temperature=temperature, top_p=top_p)


class Generator:
    """Decodes with one set of settings. It is cheap to make."""

    def __init__(
        self,
        task: GeneratingTask,
        preprocessor: TextPreprocessor,
        network: Seq2Seq,
        params: Params,
        settings: Decoding,
    ) -> None:
        self.task, self.preprocessor, self.settings = task, preprocessor, settings
        self.network, self.params = network, params
        blanks = preprocessor.vocabulary.blanks if preprocessor.never_empty else ()
        copies = preprocessor.copies_unknown
        self.rules = Rules(compiled_settings(settings), UNKNOWN, task.stop, blanks, copies)

    def grid(self, prompt: str) -> np.ndarray:
        return self.task.prompt_grid(self.preprocessor, prompt)

    def sampling(self, turn: int) -> Sampling:
        return Sampling(self.settings.seed, turn, self.settings.temperature, self.settings.top_p)

    def decode(self, prompts: Sequence[str], turns: Sequence[int]) -> list[list[Output]]:
        """Returns for each prompt the beam's n best outputs, or one sample."""
        grids = [self.grid(prompt) for prompt in prompts]
        outputs: dict[int, list[Output]] = {}
        for members, batch in _batches(grids, max(1, BATCH_SIZE // self.settings.beam)):
            for so_far in self.progress(batch, [self.sampling(turns[index]) for index in members]):
                outputs.update(zip(members, so_far, strict=True))
        return [
            [output._replace(ids=self.with_copies(grid, output.ids)) for output in outputs[index]]
            for index, grid in enumerate(grids)
        ]

    def progress(
        self, batch: np.ndarray, samplings: Sequence[Sampling], limit: int | None = None
    ) -> Iterator[list[list[Output]]]:
        """Yields the outputs so far for each prompt of a batch, after each chunk.

        A beam search yields only once. A `limit` ends sampling early, and needs no compilation.
        """
        cursor = self._start(batch)
        empty = Output([], 0.0, ended=False)
        if self.settings.beam > 1:
            tokens, log_probs = map(
                np.asarray, _search(self.network, self.rules, self.params, cursor)
            )
            yield [
                [
                    self._extended(empty, tokens[prompt, rank], log_probs[prompt, rank])
                    for rank in range(self.settings.n_best)
                    if math.isfinite(log_probs[prompt, rank])
                ]
                for prompt in range(len(tokens))
            ]
            return
        outputs = [empty] * len(samplings)
        for tokens, log_probs in self._chunks(cursor, samplings, limit):
            outputs = list(map(self._extended, outputs, tokens, log_probs.sum(axis=1, dtype=float)))
            yield [[output] for output in outputs]

    def streams(self, prompt: str, turn: int) -> list[Iterable[list[int]]]:
        """Returns the outputs for one prompt, each as chunks of ids that are decoded on demand."""
        if self.settings.beam > 1:
            return [[output.ids] for output in self.decode([prompt], [turn])[0]]
        chunks = self._chunks(self._start(self.grid(prompt)), [self.sampling(turn)])
        return [(self._without_stop(tokens[0]) for tokens, _ in chunks)]

    def distributions(self, prompt: str, ids: list[int]) -> Iterator[np.ndarray]:
        """Yields the probabilities [V] before each token of an output, and its stop token."""
        cursor, vocab_size = self._start(self.grid(prompt)), len(self.preprocessor.vocabulary)
        inputs = [int(cursor.recent[0, 0]), *(id_ if id_ < vocab_size else UNKNOWN for id_ in ids)]
        state = cursor.state
        for token in inputs if self.rules.stop >= 0 else inputs[:-1]:
            state, log_probs = _step(self.network, self.params, state, np.array([token], np.int32))
            yield np.exp(np.asarray(log_probs)[0])

    def with_copies(self, grid: np.ndarray, ids: list[int]) -> list[int]:
        """Replaces each unknown word with the prompt's unknown word that got the most attention.

        As in a pointer network, the prompt's word n gets the id V + n.
        """
        if UNKNOWN not in ids:
            return ids
        inputs = Sequences.of([ids]).for_decoder(power_of_two(len(ids) + 1))["inputs"]
        attention = np.asarray(_alignment(self.network, self.params, grid, inputs))[0, :, ::-1]
        bonuses, copied = np.where(grid[::-1, 0] == UNKNOWN, 0, -np.inf), list(ids)
        for time in np.flatnonzero(np.equal(ids, UNKNOWN)):
            place = int(np.argmax(attention[time] + bonuses))
            bonuses[place] -= 1  # A word is copied again only after all the others.
            copied[time] = len(self.preprocessor.vocabulary) + place
        return copied

    def compiled(self) -> Compiled:
        """Returns the sampling loop, for the placement log."""
        cursor, samplings = self._start(self.grid("")), _stacked([self.sampling(0)])
        return _sample.compiled(self.network, self.rules, self.params, cursor, samplings, 0, CHUNK)

    def _start(self, batch: np.ndarray) -> Cursor:
        return _start(self.network, self.task, self.rules, self.params, batch)

    def _chunks(
        self, cursor: Cursor, samplings: Sequence[Sampling], limit: int | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields tokens [B, T] and their log-probabilities, until every sequence has stopped."""
        length = min(self.settings.length, limit or self.settings.length)
        ended, stacked = np.zeros((len(samplings), 1), bool), _stacked(samplings)
        for done in range(0, length, CHUNK):
            remaining = length - done
            cursor, samples = _sample(
                self.network, self.rules, self.params, cursor, stacked, done, remaining
            )
            tokens, log_probs = (np.asarray(array)[:, :remaining] for array in samples)
            yield np.where(ended, -1, tokens), np.where(ended, 0, log_probs)
            ended |= (tokens == self.rules.stop).any(axis=1, keepdims=True)
            if ended.all():
                return

    def _extended(self, output: Output, tokens: np.ndarray, logprob: float) -> Output:
        ended = output.ended or (self.rules.stop >= 0 and self.rules.stop in tokens)
        return Output(
            output.ids + self._without_stop(tokens), output.logprob + float(logprob), ended
        )

    def _without_stop(self, tokens: np.ndarray) -> list[int]:
        return [token for token in tokens.tolist() if token not in (-1, self.rules.stop)]


def _batches(grids: list[np.ndarray], batch_size: int) -> Iterator[tuple[list[int], np.ndarray]]:
    """Yields batches of prompts of like lengths, each with its prompts' indices."""
    if len(grids) < FEWEST_PROMPTS or batch_size == 1:
        yield from (([index], grid) for index, grid in enumerate(grids))
        return
    lengths = np.array([np.count_nonzero(grid >= 0) for grid in grids])
    order = np.argsort(-lengths, kind="stable")
    order = np.pad(order, (0, -len(order) % batch_size), "edge")
    for members in order.reshape(-1, batch_size).tolist():
        steps = power_of_two(max(int(lengths[members[0]]), FEWEST_STEPS))
        yield members, side_by_side([grids[index] for index in members], steps)


def side_by_side(grids: Sequence[np.ndarray], steps: int) -> np.ndarray:
    """Joins prompts [T, 1], which are padded on the left, into a batch [steps, B]."""
    batch = np.full((steps, len(grids)), -1, np.int32)
    for sequence, grid in zip(batch.T, grids, strict=True):
        ids = grid[-steps:, 0]
        sequence[-len(ids) :] = ids
    return batch


def _stacked(samplings: Sequence[Sampling]) -> Sampling:
    seeds, turns, temperatures, top_ps = zip(*samplings, strict=True)
    return Sampling(
        *np.array([seeds, turns], np.int32), *np.array([temperatures, top_ps], np.float32)
    )


@jitted(static=3)
def _start(
    network: Seq2Seq, task: GeneratingTask, rules: Rules, params: Params, batch: Array
) -> Cursor:
    state, token = task.start(network, params, batch)
    cursor = decoding.cursor(state, token, rules.settings, backend=network.backend)
    return cursor._replace(exempt=(batch == rules.banned).any(axis=0) & rules.copies)


def _step_function(
    network: Seq2Seq, params: Params, cursor: Cursor
) -> tuple[decoding.Step, Cursor]:
    """Only the hidden states go round the loop, because attention's memory never changes."""

    def step(hidden: HiddenStates, ids: Array) -> tuple[HiddenStates, Array]:
        state, log_probs = network.step(params, State(hidden, cursor.state.memory), ids)
        return state.hidden, log_probs

    return step, cursor._replace(state=cursor.state.hidden)


@jitted(static=2)
def _sample(
    network: Seq2Seq,
    rules: Rules,
    params: Params,
    cursor: Cursor,
    sampling: Sampling,
    done: Array,
    remaining: Array,
) -> tuple[Cursor, Samples]:
    step, start = _step_function(network, params, cursor)
    end, samples = decoding.sample(
        step,
        rules,
        start,
        network.backend.keys(sampling.seed, sampling.turn),
        sampling.temperature,
        sampling.top_p,
        done=done,
        remaining=remaining,
        chunk_size=min(CHUNK, rules.settings.length),
        backend=network.backend,
    )
    return end._replace(state=State(end.state, cursor.state.memory)), samples


@jitted(static=2)
def _search(network: Seq2Seq, rules: Rules, params: Params, cursor: Cursor) -> tuple[Array, Array]:
    step, start = _step_function(network, params, cursor)
    return decoding.beam_search(step, rules, start, backend=network.backend)


@jitted()
def _step(network: Seq2Seq, params: Params, state: State, ids: Array) -> tuple[State, Array]:
    return network.step(params, state, ids)


@jitted()
def _alignment(network: Seq2Seq, params: Params, source: Array, ids: Array) -> Array:
    return network.alignment(params, source, ids)

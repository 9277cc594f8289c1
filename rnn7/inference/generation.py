"""From a prompt to the token ids of its output."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from rnn7.data.pairs import Sequences, power_of_two, reply_grids
from rnn7.data.vocabulary import UNKNOWN
from rnn7.inference.settings import EvalSettings
from rnn7.models import decoding
from rnn7.models.backend import Array, jitted
from rnn7.models.decoding import Cursor, Rules
from rnn7.models.settings import Decoding
from rnn7.models.state import Carries, Params, State
from rnn7.system.errors import BadInput
from rnn7.tasks.generating import GeneratingTask, TextConfig
from rnn7.tasks.registry import TASKS

if TYPE_CHECKING:
    from jax.stages import Compiled

    from rnn7.models.seq2seq import Seq2Seq

CHUNK = 64  # tokens drawn between looks at the output
REPEATS, SEED = 3, 1
COLUMNS = 64  # decoded side by side, a beam's included
FEWEST_IN_A_BATCH, FEWEST_STEPS = 16, 16  # for fewer, a shape is not worth its compiling


class Output(NamedTuple):
    ids: list[int]  # without the stop token
    logprob: float  # with it
    ended: bool = True  # by the stop token, and not by --length


NOTHING = Output([], 0.0, ended=False)


def _task_of(config: TextConfig) -> GeneratingTask:
    return cast(GeneratingTask, TASKS[config.task])


def usual_repeats(temperature: float) -> int:
    """The default of --maxRepeats: only a search gets stuck in a loop."""
    return 0 if temperature else REPEATS


def decoding_for(config: TextConfig, settings: EvalSettings) -> Decoding:
    task = _task_of(config)
    if settings.n_best > settings.beam:
        raise BadInput(f"--nBest {settings.n_best}: needs a --beam at least as wide")
    temperature = task.temperature if settings.temperature is None else settings.temperature
    if settings.seed is not None and not temperature:
        raise BadInput("--seed: has an effect only with sampling; add --temperature 1")
    return Decoding(
        settings.length or task.length(config),
        temperature,
        settings.top_k,
        settings.top_p,
        settings.beam,
        settings.n_best,
        settings.length_penalty,
        usual_repeats(temperature) if settings.max_repeats is None else settings.max_repeats,
        SEED if settings.seed is None else settings.seed,
    )


class Draw(NamedTuple):
    """What the columns of a batch may differ in."""

    seed: int
    turn: int
    temperature: float
    top_p: float


def kind_of(settings: Decoding) -> Decoding:
    """Settings of one kind share compiled code, and can share a batch."""
    top_p = 1.0 if settings.top_p == 1 else 0.5  # the value comes with each column's Draw
    return replace(settings, seed=0, temperature=float(settings.temperature > 0), top_p=top_p)


class Generator:
    """Cheap to make."""

    def __init__(self, config: TextConfig, network: Seq2Seq, settings: Decoding) -> None:
        self.config, self.network, self.settings = config, network, settings
        self.task, codec = _task_of(config), config.codec
        blanks = codec.vocabulary.blanks if codec.never_empty else ()  # END, the start, is one
        self.rules = Rules(kind_of(settings), UNKNOWN, self.task.stop, blanks, codec.copies_unknown)

    def draw_for(self, turn: int) -> Draw:
        return Draw(self.settings.seed, turn, self.settings.temperature, self.settings.top_p)

    def decode(
        self, params: Params, prompts: Sequence[str], turns: Sequence[int]
    ) -> list[list[Output]]:
        """For each prompt the beam's n best, or one sample. Each turn of a chat samples afresh."""
        prompt_grids = [self.task.prompt_grid(self.config, each) for each in prompts]
        outputs: dict[int, list[Output]] = {}
        for members, grid in _batches(prompt_grids, max(1, COLUMNS // self.settings.beam)):
            draws = [self.draw_for(turns[each]) for each in members]
            outputs |= zip(members, deque(self.growing(params, grid, draws), 1)[0], strict=True)
        return [
            [
                each._replace(ids=self.with_copies(params, prompt_grid, each.ids))
                for each in outputs[index]
            ]
            for index, prompt_grid in enumerate(prompt_grids)
        ]

    def growing(
        self, params: Params, grid: np.ndarray, draws: Sequence[Draw], most: int | None = None
    ) -> Iterator[list[list[Output]]]:
        """The n best of each column of prompts, after each chunk. A search has just one.

        `most` ends the drawing before the settings' length, with no compiling.
        """
        at = _begin(self.network, self.task, self.rules, params, grid)
        if self.settings.beam > 1:
            found = map(np.asarray, _search(self.network, self.rules, params, at))
            tokens, totals = (each[:, : self.settings.n_best].tolist() for each in found)
            yield [
                [
                    self._grown(NOTHING, *it)
                    for it in zip(*best, strict=True)
                    if math.isfinite(it[1])
                ]
                for best in zip(tokens, totals, strict=True)
            ]
            return
        outputs = [NOTHING] * len(draws)
        for tokens, log_probs in self._chunks(params, at, draws, most):
            outputs = list(map(self._grown, outputs, tokens.tolist(), log_probs.sum(1, float)))
            yield [[each] for each in outputs]

    def outputs(self, params: Params, prompt: str, turn: int) -> list[Iterable[list[int]]]:
        """Those of one prompt, each in chunks of ids as they come."""
        if self.settings.beam > 1:
            return [[ids] for ids in self.best(params, prompt)]
        return [self.stream(params, prompt, turn)]

    def stream(self, params: Params, prompt: str, turn: int = 0) -> Iterator[list[int]]:
        for tokens, _ in self._chunks(params, self._begin(params, prompt), [self.draw_for(turn)]):
            yield self._shown(tokens[0].tolist())

    def best(self, params: Params, prompt: str) -> list[list[int]]:
        return [each.ids for each in self.decode(params, [prompt], [0])[0]]

    def alternatives(self, params: Params, prompt: str, tokens: list[int]) -> Iterator[np.ndarray]:
        """The probabilities [V] before each of the tokens, and before the stop token if any."""
        at = self._begin(params, prompt)
        read = [each if each < len(self.config.codec.vocabulary) else UNKNOWN for each in tokens]
        state, inputs = at.state, [int(at.recent[0, 0]), *read]
        for token in inputs if self.rules.stop >= 0 else inputs[:-1]:
            state, log_probs = _step(self.network, params, state, np.array([token], np.int32))
            yield np.exp(np.asarray(log_probs)[0])

    def compiled(self, params: Params) -> Compiled:
        """The decoding loop, for the placement log."""
        at = self._begin(params, "")
        draws = stacked([self.draw_for(0)])
        return _draw.compiled(self.network, self.rules, params, at, draws, 0, CHUNK)

    def _begin(self, params: Params, prompt: str) -> Cursor:
        prompt_grid = self.task.prompt_grid(self.config, prompt)
        return _begin(self.network, self.task, self.rules, params, prompt_grid)

    def _chunks(
        self, params: Params, at: Cursor, draws: Sequence[Draw], most: int | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Tokens [B, T] and their log-probabilities, until every column has stopped."""
        length = min(self.settings.length, most or self.settings.length)
        ended = np.zeros((len(draws), 1), bool)
        for done in range(0, length, CHUNK):
            left = length - done
            at, drawn = _draw(self.network, self.rules, params, at, stacked(draws), done, left)
            tokens, log_probs = (np.asarray(each)[:, :left] for each in drawn)
            yield np.where(ended, -1, tokens), np.where(ended, 0, log_probs)
            ended |= (tokens == self.rules.stop).any(axis=1, keepdims=True)
            if ended.all():
                return

    def with_copies(self, params: Params, prompt_grid: np.ndarray, ids: list[int]) -> list[int]:
        """Each unknown word becomes the prompt's that was most attended to, once if it can be.

        As in a pointer network, the prompt's word n has the id V + n.
        """
        if UNKNOWN not in ids:
            return ids
        inputs = reply_grids(Sequences.of([ids]), power_of_two(len(ids) + 1), 1)["inputs"]
        weights = np.asarray(_alignment(self.network, params, prompt_grid, inputs))[0, :, ::-1]
        merits, copied = np.where(prompt_grid[::-1, 0] == UNKNOWN, 0, -np.inf), list(ids)
        for time in np.flatnonzero(np.equal(ids, UNKNOWN)):
            merits[place := int(np.argmax(weights[time] + merits))] -= 1
            copied[time] = len(self.config.codec.vocabulary) + place
        return copied

    def _grown(self, output: Output, tokens: list[int], logprob: float) -> Output:
        ended = output.ended or (self.rules.stop >= 0 and self.rules.stop in tokens)
        return Output(output.ids + self._shown(tokens), output.logprob + float(logprob), ended)

    def _shown(self, tokens: list[int]) -> list[int]:
        return [token for token in tokens if token not in (-1, self.rules.stop)]


def _batches(
    prompt_grids: list[np.ndarray], columns: int
) -> Iterator[tuple[list[int], np.ndarray]]:
    """Prompts of like length side by side, in few shapes, each with its columns' indices."""
    if len(prompt_grids) < FEWEST_IN_A_BATCH or columns == 1:
        yield from (([index], prompt_grid) for index, prompt_grid in enumerate(prompt_grids))
        return
    lengths = [int((each >= 0).sum()) for each in prompt_grids]
    order = np.argsort(np.negative(lengths), kind="stable")
    for start in range(0, len(order), columns):
        members = np.pad(order[start:][:columns], (0, max(start + columns - len(order), 0)), "edge")
        steps = power_of_two(max(lengths[members[0]], FEWEST_STEPS))
        yield members.tolist(), side_by_side([prompt_grids[each] for each in members], steps)


def side_by_side(prompt_grids: Sequence[np.ndarray], steps: int) -> np.ndarray:
    grid = np.full((steps, len(prompt_grids)), -1, np.int32)
    for column, prompt_grid in zip(grid.T, prompt_grids, strict=True):
        column[-len(prompt_grid[-steps:]) :] = prompt_grid[-steps:, 0]
    return grid


def stacked(draws: Sequence[Draw]) -> Any:
    """One `Draw` of arrays [B]."""
    seeds, turns, temperatures, top_ps = zip(*draws, strict=True)
    integers, floats = (
        np.array([seeds, turns], np.int32),
        np.array([temperatures, top_ps], np.float32),
    )
    return Draw(*integers, *floats)


@jitted(static=3)
def _begin(
    network: Seq2Seq, task: GeneratingTask, rules: Rules, params: Params, prompt_grid: Array
) -> Cursor:
    state, token = task.start(network, params, prompt_grid)
    at = decoding.cursor(state, token, rules.settings, backend=network.backend)
    return at._replace(exempt=(prompt_grid == rules.banned).any(axis=0) & rules.copies)


def _stepper(network: Seq2Seq, params: Params, at: Cursor) -> tuple[decoding.Step, Cursor]:
    """Only the carries go round the loop, for attention's memory never changes."""

    def step(carries: Carries, ids: Array) -> tuple[Carries, Array]:
        state, log_probs = network.step(params, at.state._replace(carries=carries), ids)
        return state.carries, log_probs

    return step, at._replace(state=at.state.carries)


@jitted(static=2)
def _draw(
    network: Seq2Seq,
    rules: Rules,
    params: Params,
    at: Cursor,
    draws: Any,
    done: Array,
    left: Any = CHUNK,
) -> tuple[Cursor, decoding.Drawn]:
    backend = network.backend
    keys = backend.keys(draws.seed, draws.turn)
    levels, most = backend.xp.stack(draws[2:], axis=1), min(CHUNK, rules.settings.length)
    step, start = _stepper(network, params, at)
    end, drawn = decoding.sample(
        step, rules, start, keys, done, most, levels, left, backend=backend
    )
    return end._replace(state=at.state._replace(carries=end.state)), drawn


@jitted(static=2)
def _search(network: Seq2Seq, rules: Rules, params: Params, at: Cursor) -> tuple[Array, Array]:
    step, start = _stepper(network, params, at)
    return decoding.beam_search(step, rules, start, backend=network.backend)


@jitted()
def _step(network: Seq2Seq, params: Params, state: State, ids: Array) -> tuple[State, Array]:
    return network.step(params, state, ids)


@jitted()
def _alignment(network: Seq2Seq, params: Params, source: Array, inputs: Array) -> Array:
    return network.alignment(params, source, inputs)

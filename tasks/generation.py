"""From a prompt to token ids, for any task."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import jax
import numpy as np
from jax import Array

from data.vocabulary import UNKNOWN
from errors import BadInput
from models import decoding
from models.decoding import Cursor, Rules
from models.network import Network, Params, State
from models.settings import Decoding
from tasks.config import ModelConfig
from tasks.registry import TASKS
from tasks.settings import EvalSettings
from tasks.task import Task

CHUNK = 64  # tokens drawn between looks at the output
REPEATS, SEED = 3, 1


def decoding_for(config: ModelConfig, settings: EvalSettings) -> Decoding:
    task = TASKS[config.task]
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
        REPEATS * (not temperature) if settings.max_repeats is None else settings.max_repeats,
        SEED if settings.seed is None else settings.seed,
    )


class Generator:
    """Cheap to make: generators with equal settings, whatever the seed, share compiled code."""

    def __init__(self, config: ModelConfig, network: Network, settings: Decoding) -> None:
        self.config, self.network, self.settings = config, network, settings
        self.task = TASKS[config.task]
        blanks = config.vocabulary.blanks if config.never_empty else ()  # END, the start, is one
        self.rules = Rules(replace(settings, seed=0), UNKNOWN, self.task.stop, blanks)

    def outputs(self, params: Params, prompt: str, turn: int) -> list[Iterable[list[int]]]:
        """Each of the n best, or the one sample, in chunks of ids."""
        if self.settings.beam > 1:
            return [[ids] for ids in self.best(params, prompt)]
        return [self.stream(params, prompt, turn)]

    def stream(self, params: Params, prompt: str, turn: int = 0) -> Iterator[list[int]]:
        """The new tokens, some at a time. Each `turn` of a chat samples afresh."""
        at, length = self._begin(params, prompt), self.settings.length
        for done in range(0, length, CHUNK):
            at, tokens = _draw(self.network, self.rules, params, at, self.settings.seed, turn, done)
            drawn = [token for token in np.asarray(tokens).tolist() if token >= 0]
            yield [token for token in drawn if token != self.rules.stop][: length - done]
            if drawn[-1] == self.rules.stop:
                return

    def best(self, params: Params, prompt: str) -> list[list[int]]:
        """The beam's n best, best first."""
        at = self._begin(params, prompt)
        tokens, log_probs = jax.device_get(_search(self.network, self.rules, params, at))
        found = tokens[np.isfinite(log_probs)][: self.settings.n_best].tolist()
        return [[token for token in each if token not in (-1, self.rules.stop)] for each in found]

    def alternatives(self, params: Params, prompt: str, tokens: list[int]) -> Iterator[np.ndarray]:
        """The probabilities [V] before each of the tokens, and before the stop token if any."""
        at = self._begin(params, prompt)
        state, inputs = at.state, [int(at.recent[0, 0]), *tokens]
        for token in inputs if self.rules.stop >= 0 else inputs[:-1]:
            state, log_probs = _step(self.network, params, state, np.array([token], np.int32))
            yield np.exp(np.asarray(log_probs)[0])

    def compiled(self, params: Params) -> jax.stages.Compiled:
        """The decoding loop, for the placement log."""
        at = self._begin(params, "")
        return _draw.lower(self.network, self.rules, params, at, 0, 0, 0).compile()

    def _begin(self, params: Params, prompt: str) -> Cursor:
        context = self.task.context(self.config, prompt)
        return _begin(self.task, self.network, self.rules, params, context)


@partial(jax.jit, static_argnums=(0, 1, 2))
def _begin(task: Task, network: Network, rules: Rules, params: Params, context: Array) -> Cursor:
    return decoding.cursor(*task.start(network, params, context), rules.settings)


@partial(jax.jit, static_argnums=(0, 1))
def _draw(
    network: Network, rules: Rules, params: Params, at: Cursor, seed: int, turn: int, done: Array
) -> tuple[Cursor, Array]:
    key, most = jax.random.fold_in(jax.random.key(seed), turn), min(CHUNK, rules.settings.length)
    return decoding.draw(partial(network.step, params), rules, at, key, done, most)


@partial(jax.jit, static_argnums=(0, 1))
def _search(network: Network, rules: Rules, params: Params, at: Cursor) -> tuple[Array, Array]:
    return decoding.search(partial(network.step, params), rules, at)


@partial(jax.jit, static_argnums=0)
def _step(network: Network, params: Params, state: State, ids: Array) -> tuple[State, Array]:
    return network.step(params, state, ids)

"""From a prompt to tokens, for both tasks: each only starts the decoder in its own way."""

from collections.abc import Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from data.dialog import tidy
from data.pairs import Turns, source_grid
from data.vocabulary import END, UNKNOWN
from errors import BadInput
from models import decoding
from models.decoding import Cursor, Rules
from models.network import Network, Params, State
from models.settings import Decoding
from tasks.description import Description
from tasks.settings import Use

CHUNK = 64  # tokens drawn between looks at the output
LM_LENGTH, REPEATS, SEED = 1000, 3, 1


def decoding_for(model: Description, use: Use) -> Decoding:
    temperature = float(not model.is_dialog) if use.temperature is None else use.temperature
    if use.seed is not None and not temperature:
        raise BadInput("--seed: has an effect only with sampling; add --temperature 1")
    repeats = REPEATS * (not temperature) if use.max_repeats is None else use.max_repeats
    length = use.length or (model.max_length if model.is_dialog else LM_LENGTH)
    return Decoding(
        length,
        temperature,
        use.top_k,
        use.top_p,
        use.beam,
        use.n_best,
        use.length_penalty,
        repeats,
        SEED if use.seed is None else use.seed,
    )


def prompt_ids(model: Description, prompt: str) -> list[int]:
    """As training would have read it."""
    if model.is_dialog:
        return model.vocabulary.encode(tidy(prompt, model.first_sentence))[: model.max_length]
    return model.vocabulary.encode(prompt)


def power_of_two(count: int) -> int:
    """A length to pad to, so that few shapes are compiled."""
    return 1 << max(count - 1, 7).bit_length()


class Generator:
    def __init__(self, model: Description, network: Network, settings: Decoding) -> None:
        self.model, self.network, self.settings = model, network, settings
        self.rules = Rules(settings, banned=UNKNOWN, stop=END if model.is_dialog else -1)
        self.begin, self.draw = jax.jit(self._begin), jax.jit(self._draw)
        self.search, self.step = jax.jit(self._search), jax.jit(network.step)

    def stream(self, params: Params, prompt: str, turn: int = 0) -> Iterator[list[int]]:
        """The new tokens, some at a time. Each `turn` of a chat samples afresh."""
        at = self.begin(params, self.context(prompt))
        for done in range(0, self.settings.length, CHUNK):
            at, tokens = self.draw(params, at, turn, done)
            drawn = [token for token in np.asarray(tokens).tolist() if token >= 0]
            yield [token for token in drawn if token != self.rules.stop][
                : self.settings.length - done
            ]
            if drawn[-1] == self.rules.stop:
                return

    def best(self, params: Params, prompt: str) -> list[list[int]]:
        """The beam's n best, best first."""
        tokens, log_probs = jax.device_get(
            self.search(params, self.begin(params, self.context(prompt)))
        )
        found = tokens[np.isfinite(log_probs)][: self.settings.n_best].tolist()
        return [[token for token in each if token not in (-1, self.rules.stop)] for each in found]

    def alternatives(self, params: Params, prompt: str, tokens: list[int]) -> Iterator[np.ndarray]:
        """The probabilities [V] before each of the tokens, and before a reply's end."""
        at = self.begin(params, self.context(prompt))
        state, inputs = at.state, [int(at.recent[0, 0]), *tokens]
        for token in inputs if self.model.is_dialog else inputs[:-1]:
            state, log_probs = self.step(params, state, np.array([token], np.int32))
            yield np.exp(np.asarray(log_probs)[0])

    def context(self, prompt: str) -> np.ndarray:
        """[T, 1], padded on the left."""
        ids = prompt_ids(self.model, prompt)
        if self.model.is_dialog:  # one shape for all but very long prompts, so a chat never waits
            steps = max(min(self.model.max_length, 128), len(ids))
            return source_grid(Turns.of([ids]), power_of_two(steps), 1)
        return source_grid(Turns.of([[END, *ids][::-1]]), power_of_two(len(ids) + 1), 1)

    def _begin(self, params: Params, context: Array) -> Cursor:
        if self.model.is_dialog:
            return decoding.cursor(
                self.network.encode(params, context), jnp.int32(END), self.settings
            )
        state, _ = self.network.decode(params, State(self.network.zero_carries(1)), context[:-1])
        return decoding.cursor(state, context[-1, 0], self.settings)

    def _draw(self, params: Params, at: Cursor, turn: Array, done: Array) -> tuple[Cursor, Array]:
        key = jax.random.fold_in(jax.random.key(self.settings.seed), turn)
        step, most = partial(self.network.step, params), min(CHUNK, self.settings.length)
        return decoding.draw(step, self.rules, at, key, done, most)

    def _search(self, params: Params, at: Cursor) -> tuple[Array, Array]:
        return decoding.search(partial(self.network.step, params), self.rules, at)

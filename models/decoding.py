"""Chooses tokens. It knows the network only as a step function."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from models.settings import Decoding

# From a state, whose arrays have columns as their last axis but one, and ids [B]
# to the next state and log-probabilities [B, V].
Step = Callable[[Any, Array], tuple[Any, Array]]

LONGEST_LOOP = 32  # tokens in the longest phrase that the guard against loops notices


class Rules(NamedTuple):
    settings: Decoding
    banned: int  # the token that is never chosen
    stop: int  # the token that ends a reply; -1 if none does
    blanks: tuple[int, ...] = ()  # tokens that show nothing, so that `stop` may not follow them


class Cursor(NamedTuple):
    """Where decoding stands, in each column."""

    state: Any
    recent: Array  # [B, W], newest first; the first is the token to read next


def cursor(state: Any, token: Array, settings: Decoding) -> Cursor:
    never_equal = -1 - jnp.arange(settings.max_repeats * LONGEST_LOOP)
    return Cursor(state, jnp.append(token, never_equal)[None])


def draw(
    step: Step, rules: Rules, start: Cursor, key: Array, done: Array, most: int
) -> tuple[Cursor, Array]:
    """Draws `most` tokens, or up to the stop token and then -1. `done` counts earlier draws."""

    def unfinished(loop: tuple[Array, Cursor, Array]) -> Array:
        time, at, _ = loop
        return (time < most) & ((time == 0) | (at.recent[0, 0] != rules.stop))

    def extend(loop: tuple[Array, Cursor, Array]) -> tuple[Array, Cursor, Array]:
        time, at, tokens = loop
        state, log_probs = _allowed(step, rules, at, done + time)
        token = _choose(log_probs[0], rules.settings, jax.random.fold_in(key, done + time))
        return time + 1, Cursor(state, _push(at.recent, token[None])), tokens.at[time].set(token)

    _, end, tokens = lax.while_loop(unfinished, extend, (jnp.int32(0), start, jnp.full(most, -1)))
    return end, tokens


class _Beam(NamedTuple):
    at: Cursor
    tokens: Array  # [K, T], -1 past the end
    log_probs: Array  # [K]
    ended: Array  # [K]


def search(step: Step, rules: Rules, start: Cursor) -> tuple[Array, Array]:
    """Beam search. Returns tokens [K, T] and log-probabilities [K], best first.

    A finished reply keeps its place in the beam for as long as its score, normalised by its
    length, stays among the best.
    """
    width, length = rules.settings.beam, rules.settings.length

    def select(at: Cursor, columns: Array) -> Cursor:
        state = jax.tree.map(lambda array: array.take(columns, axis=-2), at.state)
        return Cursor(state, at.recent[columns])

    def extend(loop: tuple[Array, _Beam]) -> tuple[Array, _Beam]:
        time, beam = loop
        state, following = _allowed(step, rules, beam.at, time)
        stay = jnp.full_like(following, -jnp.inf).at[:, rules.stop].set(0)
        totals = beam.log_probs[:, None] + jnp.where(beam.ended[:, None], stay, following)
        lengths = (beam.tokens >= 0).sum(axis=1) + ~beam.ended
        scores = totals / (lengths.astype(float) ** rules.settings.length_penalty)[:, None]
        parents, tokens = jnp.divmod(lax.top_k(scores.ravel(), width)[1], totals.shape[1])
        at, ended = select(Cursor(state, beam.at.recent), parents), beam.ended[parents]
        return time + 1, _Beam(
            at._replace(recent=_push(at.recent, tokens)),
            beam.tokens[parents].at[:, time].set(jnp.where(ended, -1, tokens)),
            totals[parents, tokens],
            ended | (tokens == rules.stop),
        )

    first = _Beam(
        select(start, jnp.zeros(width, int)),
        jnp.full((width, length), -1),
        jnp.full(width, -jnp.inf).at[0].set(0),
        jnp.zeros(width, bool),
    )
    _, beam = lax.while_loop(
        lambda loop: (loop[0] < length) & ~loop[1].ended.all(), extend, (jnp.int32(0), first)
    )
    return beam.tokens, beam.log_probs


def _push(recent: Array, tokens: Array) -> Array:
    return jnp.concatenate([tokens[:, None], recent[:, :-1]], axis=1)


def _allowed(step: Step, rules: Rules, at: Cursor, time: Array) -> tuple[Any, Array]:
    """One step, with the banned token, too early a stop and any loop's next token ruled out."""
    state, log_probs = step(at.state, at.recent[:, 0])
    log_probs = log_probs.at[:, rules.banned].set(-jnp.inf)
    if rules.blanks:
        blanks = jnp.array(rules.blanks)
        after_blank = (at.recent[:, :1] == blanks[None]).any(axis=1)
        must_show = after_blank & (time == min(1, rules.settings.length - 1))
        log_probs = log_probs.at[:, rules.stop].add(-1e4 * after_blank)
        log_probs = log_probs.at[:, blanks].add(-1e4 * must_show[:, None])
    if repeats := rules.settings.max_repeats:
        periods = jnp.arange(1, LONGEST_LOOP + 1)[:, None]
        places = jnp.arange((repeats - 1) * LONGEST_LOOP)[None]
        same = at.recent[:, places] == at.recent[:, places + periods]
        looping = (same | (places >= (repeats - 1) * periods)[None]).all(axis=-1)
        columns = jnp.arange(len(looping))[:, None]
        # A heavy penalty and not a ban, so that a tiny vocabulary always has a token left.
        log_probs = log_probs.at[columns, at.recent[:, :LONGEST_LOOP]].add(-1e4 * looping)
    return state, log_probs


def _choose(log_probs: Array, settings: Decoding, key: Array) -> Array:
    if not settings.temperature:
        return log_probs.argmax()
    logits = (log_probs - log_probs.max()) / settings.temperature
    if not settings.top_k and settings.top_p == 1:
        return jax.random.categorical(key, logits)
    logits, ids = lax.top_k(logits, min(settings.top_k or len(logits), len(logits)))
    probabilities = jax.nn.softmax(logits)
    within = probabilities.cumsum() - probabilities < settings.top_p
    return ids[jax.random.categorical(key, jnp.where(within, logits, -jnp.inf))]

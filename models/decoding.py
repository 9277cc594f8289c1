"""Chooses tokens. It knows the network only as a step function."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from models.settings import Decoding

# From a state, whose arrays have columns as their last axis but one, and ids [B]
# to the next state and log-probabilities [B, V]. A column whose id is -1 may be skipped.
Step = Callable[[Any, Array], tuple[Any, Array]]

LONGEST_LOOP = 32  # tokens in the longest phrase that the guard against loops notices
BLOCK = 64  # tokens; see `_top_k`


class Rules(NamedTuple):
    settings: Decoding
    banned: int  # the token that is never chosen
    stop: int  # the token that ends a reply; -1 if none does
    blanks: tuple[int, ...] = ()  # tokens that show nothing, so that `stop` may not follow them
    copies: bool = False  # the banned token is allowed after a prompt that holds it


class Cursor(NamedTuple):
    """Where decoding stands, in each column."""

    state: Any
    recent: Array  # [B, W], newest first; the first is the token to read next
    exempt: Array | None = None  # [B]: where the banned token may be chosen


def cursor(state: Any, token: Array, settings: Decoding) -> Cursor:
    """Before the first output. `token` [B] is what each column reads first."""
    first = jnp.reshape(token, (-1, 1))
    never_equal = -1 - jnp.arange(settings.max_repeats * LONGEST_LOOP)
    return Cursor(state, jnp.hstack([first, jnp.tile(never_equal, (len(first), 1))]))


class Drawn(NamedTuple):
    tokens: Array  # [B, T], -1 after the stop token
    log_probs: Array  # [B, T], the model's own, whatever the temperature


def sample(
    step: Step,
    rules: Rules,
    start: Cursor,
    keys: Array,
    done: Array,
    most: int,
    levels: Array | None = None,
    left: Array | None = None,
) -> tuple[Cursor, Drawn]:
    """Draws up to `most` tokens in each column, with its key. `done` counts earlier draws.

    `levels` [B, 2] are each column's own temperature and top-p, which then need no compiling.
    Nor does `left`, a lower limit than `most`.
    """
    if levels is None:
        levels = jnp.tile(
            jnp.array([rules.settings.temperature, rules.settings.top_p]), (len(keys), 1)
        )
    Loop = tuple[Array, Cursor, Drawn, Array]  # noqa: N806

    def extend(loop: Loop) -> Loop:
        time, at, drawn, ended = loop
        state, log_probs = _allowed(step, rules, at, done + time, ended)
        tokens = _choose(log_probs, rules.settings, keys, levels, done + time)
        chosen = jnp.take_along_axis(log_probs, tokens[:, None], axis=1)[:, 0]
        drawn = Drawn(
            drawn.tokens.at[:, time].set(jnp.where(ended, -1, tokens)),
            drawn.log_probs.at[:, time].set(jnp.where(ended, 0, chosen)),
        )
        at = at._replace(state=state, recent=_push(at.recent, tokens))
        return time + 1, at, drawn, ended | (tokens == rules.stop)

    columns = len(start.recent)
    nothing = Drawn(jnp.full((columns, most), -1), jnp.zeros((columns, most)))
    first = jnp.int32(0), start, nothing, jnp.zeros(columns, bool)
    steps = most if left is None else jnp.minimum(most, left)
    return lax.while_loop(lambda loop: (loop[0] < steps) & ~loop[3].all(), extend, first)[1:3]


class _Beam(NamedTuple):
    at: Cursor  # of K * B columns: the best of each prompt, then the second best, and so on
    tokens: Array  # [K * B, T], -1 past the end
    log_probs: Array  # [K * B]
    ended: Array  # [K * B]


def beam_search(step: Step, rules: Rules, start: Cursor) -> tuple[Array, Array]:
    """Returns tokens [B, K, T] and log-probabilities [B, K], best first.

    A finished reply keeps its place in the beam for as long as its score, normalised by its
    length, stays among the best.
    """
    width, length, prompts = rules.settings.beam, rules.settings.length, len(start.recent)

    def select(at: Cursor, columns: Array) -> Cursor:
        state = jax.tree.map(lambda array: array.take(columns, axis=-2, mode="clip"), at.state)
        return Cursor(state, *jax.tree.map(lambda array: array[columns], at[1:]))

    def by_prompt(array: Array) -> Array:
        return array.reshape(width, prompts, *array.shape[1:]).swapaxes(0, 1)

    def extend(loop: tuple[Array, _Beam]) -> tuple[Array, _Beam]:
        time, beam = loop
        idle = beam.ended | (beam.log_probs == -jnp.inf)
        state, following = _allowed(step, rules, beam.at, time, idle)
        following, candidates = _top_k(following, min(width, following.shape[1]))
        stay = jnp.full_like(following, -jnp.inf).at[:, 0].set(0)
        totals = beam.log_probs[:, None] + jnp.where(beam.ended[:, None], stay, following)
        lengths = (beam.tokens >= 0).sum(axis=1) + ~beam.ended
        scores = totals / (lengths.astype(float) ** rules.settings.length_penalty)[:, None]
        best = lax.top_k(by_prompt(scores).reshape(prompts, -1), width)[1].T
        ranks, places = jnp.divmod(best, totals.shape[1])
        parents, places = (ranks * prompts + jnp.arange(prompts)[None]).ravel(), places.ravel()
        at, ended = select(beam.at._replace(state=state), parents), beam.ended[parents]
        tokens = jnp.where(ended, rules.stop, candidates[parents, places])
        return time + 1, _Beam(
            at._replace(recent=_push(at.recent, tokens)),
            beam.tokens[parents].at[:, time].set(jnp.where(ended, -1, tokens)),
            totals[parents, places],
            tokens == rules.stop,
        )

    first = _Beam(
        select(start, jnp.tile(jnp.arange(prompts), width)),
        jnp.full((width * prompts, length), -1),
        jnp.full(width * prompts, -jnp.inf).at[:prompts].set(0),
        jnp.zeros(width * prompts, bool),
    )
    _, beam = lax.while_loop(
        lambda loop: (loop[0] < length) & ~loop[1].ended.all(), extend, (jnp.int32(0), first)
    )
    return by_prompt(beam.tokens), by_prompt(beam.log_probs)


def _top_k(scores: Array, count: int) -> tuple[Array, Array]:
    """`lax.top_k` of [B, V], which looks closely only at the blocks with the highest maxima."""
    blocks = scores.shape[1] // BLOCK
    if blocks < 4 * count:
        return lax.top_k(scores, count)
    maxima = scores[:, : blocks * BLOCK].reshape(len(scores), blocks, BLOCK).max(axis=2)
    starts = BLOCK * jnp.sort(lax.top_k(maxima, count)[1], axis=1)
    ids = (starts[:, :, None] + jnp.arange(BLOCK)[None, None]).reshape(len(scores), -1)
    rest = jnp.tile(jnp.arange(blocks * BLOCK, scores.shape[1]), (len(scores), 1))
    ids = jnp.hstack([ids, rest])
    best, places = lax.top_k(jnp.take_along_axis(scores, ids, axis=1), count)
    return best, jnp.take_along_axis(ids, places, axis=1)


def _push(recent: Array, tokens: Array) -> Array:
    return jnp.concatenate([tokens[:, None], recent[:, :-1]], axis=1)


def _allowed(step: Step, rules: Rules, at: Cursor, time: Array, idle: Array) -> tuple[Any, Array]:
    """One step, with the banned token, too early a stop and any loop's next token ruled out."""
    state, log_probs = step(at.state, jnp.where(idle, -1, at.recent[:, 0]))
    ban = -jnp.inf if at.exempt is None else jnp.where(at.exempt, 0, -jnp.inf)
    log_probs = log_probs.at[:, rules.banned].add(ban)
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


def _choose(log_probs: Array, settings: Decoding, keys: Array, levels: Array, time: Array) -> Array:
    def draw(log_probs: Array, key: Array, temperature: Array, top_p: Array) -> Array:
        key = jax.random.fold_in(key, time)
        logits = (log_probs - log_probs.max()) / temperature
        if not settings.top_k and settings.top_p == 1:
            return jax.random.categorical(key, logits)
        logits, ids = lax.top_k(logits, min(settings.top_k or len(logits), len(logits)))
        probabilities = jax.nn.softmax(logits)
        within = probabilities.cumsum() - probabilities < top_p
        return ids[jax.random.categorical(key, jnp.where(within, logits, -jnp.inf))]

    if settings.temperature:
        return jax.vmap(draw)(log_probs, keys, *levels.T)
    return _top_k(log_probs, 1)[1][:, 0]

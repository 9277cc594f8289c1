"""Chooses tokens. It knows the network only as a step function, and runs on any back end."""

from collections.abc import Callable
from typing import Any, NamedTuple

from rnn7.models.backend import Array, Backend
from rnn7.models.settings import Decoding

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


def cursor(state: Any, token: Array, settings: Decoding, *, backend: Backend) -> Cursor:
    """Before the first output. `token` [B] is what each column reads first."""
    xp = backend.xp
    first = xp.reshape(token, (-1, 1))
    never_equal = -1 - xp.arange(settings.max_repeats * LONGEST_LOOP)
    return Cursor(state, xp.hstack([first, xp.tile(never_equal, (len(first), 1))]))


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
    *,
    backend: Backend,
) -> tuple[Cursor, Drawn]:
    """Draws up to `most` tokens in each column, with its key. `done` counts earlier draws.

    `levels` [B, 2] are each column's own temperature and top-p, which then need no compiling.
    Nor does `left`, a lower limit than `most`.
    """
    xp, settings, columns = backend.xp, rules.settings, len(start.recent)
    if levels is None:
        levels = xp.tile(xp.array([settings.temperature, settings.top_p]), (columns, 1))
    Loop = tuple[Array, Cursor, Drawn, Array]  # noqa: N806

    def extend(loop: Loop) -> Loop:
        time, at, drawn, ended = loop
        state, log_probs = _allowed(backend, step, rules, at, done + time, ended)
        tokens = _choose(backend, log_probs, settings, keys, levels, done + time)
        chosen = xp.take_along_axis(log_probs, tokens[:, None], axis=1)[:, 0]
        is_new = (xp.arange(most) == time)[None] & ~ended[:, None]
        drawn = Drawn(
            xp.where(is_new, tokens[:, None], drawn.tokens),
            xp.where(is_new, chosen[:, None], drawn.log_probs),
        )
        at = at._replace(state=state, recent=_push(backend, at.recent, tokens))
        return time + 1, at, drawn, ended | (tokens == rules.stop)

    nothing = Drawn(xp.full((columns, most), -1), xp.zeros((columns, most)))
    first = xp.int32(0), start, nothing, xp.zeros(columns, bool)
    steps = most if left is None else xp.minimum(most, left)
    return backend.while_loop(lambda loop: (loop[0] < steps) & ~loop[3].all(), extend, first)[1:3]


class _Beam(NamedTuple):
    at: Cursor  # of K * B columns: the best of each prompt, then the second best, and so on
    tokens: Array  # [K * B, T], -1 past the end
    log_probs: Array  # [K * B]
    ended: Array  # [K * B]


def beam_search(
    step: Step, rules: Rules, start: Cursor, *, backend: Backend
) -> tuple[Array, Array]:
    """Returns tokens [B, K, T] and log-probabilities [B, K], best first.

    A finished reply keeps its place in the beam for as long as its score, normalised by its
    length, stays among the best.
    """
    xp = backend.xp
    width, length, prompts = rules.settings.beam, rules.settings.length, len(start.recent)

    def select(at: Cursor, columns: Array) -> Cursor:
        state = backend.tree_map(lambda array: array.take(columns, axis=-2, mode="clip"), at.state)
        return Cursor(state, *backend.tree_map(lambda array: array[columns], at[1:]))

    def by_prompt(array: Array) -> Array:
        return array.reshape(width, prompts, *array.shape[1:]).swapaxes(0, 1)

    def extend(loop: tuple[Array, _Beam]) -> tuple[Array, _Beam]:
        time, beam = loop
        idle = beam.ended | (beam.log_probs == -xp.inf)
        state, following = _allowed(backend, step, rules, beam.at, time, idle)
        following, candidates = _top_k(backend, following, min(width, following.shape[1]))
        stay = xp.where(xp.arange(following.shape[1]) == 0, 0, -xp.inf)[None]
        totals = beam.log_probs[:, None] + xp.where(beam.ended[:, None], stay, following)
        lengths = (beam.tokens >= 0).sum(axis=1) + ~beam.ended
        scores = totals / (lengths.astype(float) ** rules.settings.length_penalty)[:, None]
        best = backend.top_k(by_prompt(scores).reshape(prompts, -1), width)[1].T
        ranks, places = xp.divmod(best, totals.shape[1])
        parents, places = (ranks * prompts + xp.arange(prompts)[None]).ravel(), places.ravel()
        at, ended = select(beam.at._replace(state=state), parents), beam.ended[parents]
        tokens = xp.where(ended, rules.stop, candidates[parents, places])
        is_new = (xp.arange(length) == time)[None] & ~ended[:, None]
        return time + 1, _Beam(
            at._replace(recent=_push(backend, at.recent, tokens)),
            xp.where(is_new, tokens[:, None], beam.tokens[parents]),
            totals[parents, places],
            tokens == rules.stop,
        )

    first = _Beam(
        select(start, xp.tile(xp.arange(prompts), width)),
        xp.full((width * prompts, length), -1),
        xp.where(xp.arange(width * prompts) < prompts, xp.float32(0), -xp.inf),
        xp.zeros(width * prompts, bool),
    )
    _, beam = backend.while_loop(
        lambda loop: (loop[0] < length) & ~loop[1].ended.all(), extend, (xp.int32(0), first)
    )
    return by_prompt(beam.tokens), by_prompt(beam.log_probs)


def _top_k(backend: Backend, scores: Array, count: int) -> tuple[Array, Array]:
    """`top_k` of [B, V], which looks closely only at the blocks with the highest maxima."""
    xp, blocks = backend.xp, scores.shape[1] // BLOCK
    if blocks < 4 * count:
        return backend.top_k(scores, count)
    maxima = scores[:, : blocks * BLOCK].reshape(len(scores), blocks, BLOCK).max(axis=2)
    starts = BLOCK * xp.sort(backend.top_k(maxima, count)[1], axis=1)
    ids = (starts[:, :, None] + xp.arange(BLOCK)[None, None]).reshape(len(scores), -1)
    rest = xp.tile(xp.arange(blocks * BLOCK, scores.shape[1]), (len(scores), 1))
    ids = xp.hstack([ids, rest])
    best, places = backend.top_k(xp.take_along_axis(scores, ids, axis=1), count)
    return best, xp.take_along_axis(ids, places, axis=1)


def _push(backend: Backend, recent: Array, tokens: Array) -> Array:
    return backend.xp.concatenate([tokens[:, None], recent[:, :-1]], axis=1)


def _allowed(
    backend: Backend, step: Step, rules: Rules, at: Cursor, time: Array, idle: Array
) -> tuple[Any, Array]:
    """One step, with the banned token, too early a stop and any loop's next token ruled out."""
    xp, every_column = backend.xp, slice(None)
    state, log_probs = step(at.state, xp.where(idle, -1, at.recent[:, 0]))
    ban = -xp.inf if at.exempt is None else xp.where(at.exempt, 0, -xp.inf)
    log_probs = backend.add_at(log_probs, (every_column, rules.banned), ban)
    if rules.blanks:
        blanks = xp.array(rules.blanks)
        after_blank = (at.recent[:, :1] == blanks[None]).any(axis=1)
        must_show = after_blank & (time == min(1, rules.settings.length - 1))
        log_probs = backend.add_at(log_probs, (every_column, rules.stop), -1e4 * after_blank)
        log_probs = backend.add_at(log_probs, (every_column, blanks), -1e4 * must_show[:, None])
    if repeats := rules.settings.max_repeats:
        periods = xp.arange(1, LONGEST_LOOP + 1)[:, None]
        places = xp.arange((repeats - 1) * LONGEST_LOOP)[None]
        same = at.recent[:, places] == at.recent[:, places + periods]
        looping = (same | (places >= (repeats - 1) * periods)[None]).all(axis=-1)
        columns = xp.arange(len(looping))[:, None]
        # A heavy penalty and not a ban, so that a tiny vocabulary always has a token left.
        following = xp.maximum(at.recent[:, :LONGEST_LOOP], 0)
        log_probs = backend.add_at(log_probs, (columns, following), -1e4 * looping)
    return state, log_probs


def _choose(
    backend: Backend, log_probs: Array, settings: Decoding, keys: Array, levels: Array, time: Array
) -> Array:
    """A sample is the highest of the logits plus Gumbel noise."""
    if not settings.temperature:
        return _top_k(backend, log_probs, 1)[1][:, 0]
    xp, temperature, top_p, size = backend.xp, levels[:, :1], levels[:, 1:], log_probs.shape[1]
    logits = (log_probs - log_probs.max(axis=1, keepdims=True)) / temperature
    if not settings.top_k and settings.top_p == 1:
        return (logits + backend.gumbel(keys, time, size)).argmax(axis=1)
    logits, ids = backend.top_k(logits, size := min(settings.top_k or size, size))
    probabilities = xp.exp(logits) / xp.exp(logits).sum(axis=1, keepdims=True)
    within = probabilities.cumsum(axis=1) - probabilities < top_p
    noisy = xp.where(within, logits, -xp.inf) + backend.gumbel(keys, time, size)
    return xp.take_along_axis(ids, noisy.argmax(axis=1)[:, None], axis=1)[:, 0]

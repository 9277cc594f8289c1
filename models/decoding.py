"""Greedy search, beam search and sampling, for any step function and on any backend."""

from collections.abc import Callable
from typing import Any, NamedTuple

from rnn7.models.backend import Array, Backend
from rnn7.models.settings import Decoding

# From a state and ids [B] to the next state and log-probabilities [B, V]. The state is a pytree
# whose arrays have the batch first. A sequence whose id is -1 has ended, and may be skipped.
Step = Callable[[Any, Array], tuple[Any, Array]]

LONGEST_REPEAT = 32  # The tokens in the longest phrase that --maxRepeats notices.
BLOCK = 64  # `_top_k` looks at the vocabulary in blocks of so many tokens.
# Rules other than the ban subtract this, so that even a tiny vocabulary has a token left.
PENALTY = 1e4


class Rules(NamedTuple):
    settings: Decoding
    banned: int  # The token that is never chosen.
    stop: int  # The token that ends a reply, or -1 if none does.
    blanks: tuple[int, ...] = ()  # Tokens that show nothing, so that `stop` may not follow them.
    copies: bool = False  # Whether the banned token is allowed after a prompt that holds it.


class Cursor(NamedTuple):
    """How far the decoding of each sequence has come."""

    state: Any
    recent: Array  # [B, W]: the latest tokens, newest first. The first is the one to read next.
    exempt: Array | None = None  # [B]: whether the banned token may be chosen.


def cursor(state: Any, token: Array, settings: Decoding, *, backend: Backend) -> Cursor:
    """Returns the cursor before the first output. `token` [B] is what each sequence reads first."""
    xp = backend.xp
    first = xp.reshape(token, (-1, 1))
    never_equal = -1 - xp.arange(settings.max_repeats * LONGEST_REPEAT)
    return Cursor(state, xp.hstack([first, xp.tile(never_equal, (len(first), 1))]))


class Samples(NamedTuple):
    tokens: Array  # [B, T], with -1 after the stop token.
    log_probs: Array  # [B, T]: the model's own, whatever the temperature.


class _Sampling(NamedTuple):
    time: Array
    cursor: Cursor
    samples: Samples
    ended: Array  # [B]


def sample(
    step: Step,
    rules: Rules,
    start: Cursor,
    keys: Array,
    temperatures: Array,
    top_ps: Array,
    *,
    done: Array,
    remaining: Array,
    chunk_size: int,
    backend: Backend,
) -> tuple[Cursor, Samples]:
    """Draws the next chunk of tokens, after `done` earlier ones and with `remaining` to go.

    Each sequence has its own random key, temperature and top-p, as arrays [B], so that new values
    need no compilation.
    """
    xp, batch_size = backend.xp, len(start.recent)

    def extend(loop: _Sampling) -> _Sampling:
        time = done + loop.time
        state, log_probs = _constrained_step(backend, step, rules, loop.cursor, time, loop.ended)
        tokens = _choose(backend, log_probs, rules.settings, keys, temperatures, top_ps, time)
        chosen_log_probs = xp.take_along_axis(log_probs, tokens[:, None], axis=1)
        is_new = (xp.arange(chunk_size) == loop.time)[None] & ~loop.ended[:, None]
        samples = Samples(
            xp.where(is_new, tokens[:, None], loop.samples.tokens),
            xp.where(is_new, chosen_log_probs, loop.samples.log_probs),
        )
        cursor = _advanced(backend, loop.cursor._replace(state=state), tokens)
        return _Sampling(loop.time + 1, cursor, samples, loop.ended | (tokens == rules.stop))

    def goes_on(loop: _Sampling) -> Array:
        return (loop.time < xp.minimum(chunk_size, remaining)) & ~loop.ended.all()

    empty = Samples(xp.full((batch_size, chunk_size), -1), xp.zeros((batch_size, chunk_size)))
    first = _Sampling(xp.int32(0), start, empty, xp.zeros(batch_size, bool))
    last = backend.while_loop(goes_on, extend, first)
    return last.cursor, last.samples


class _Beam(NamedTuple):
    """K hypotheses for each of B prompts: the best of each prompt, the second best, and so on."""

    time: Array
    cursor: Cursor
    tokens: Array  # [K * B, T], with -1 past the end.
    log_probs: Array  # [K * B]
    ended: Array  # [K * B]


def beam_search(
    step: Step, rules: Rules, start: Cursor, *, backend: Backend
) -> tuple[Array, Array]:
    """Returns tokens [B, K, T] and log-probabilities [B, K], best first.

    A finished hypothesis keeps its place in the beam for as long as its score, normalised by its
    length, stays among the best.
    """
    xp, settings = backend.xp, rules.settings
    width, num_prompts = settings.beam, len(start.recent)

    def select(cursor: Cursor, hypotheses: Array) -> Cursor:
        arrays = backend.tree_map(lambda array: array.take(hypotheses, 0, mode="clip"), cursor)
        return Cursor(*arrays)

    def by_prompt(array: Array) -> Array:
        return array.reshape(width, num_prompts, *array.shape[1:]).swapaxes(0, 1)

    def extend(beam: _Beam) -> _Beam:
        is_idle = beam.ended | (beam.log_probs == -xp.inf)
        state, log_probs = _constrained_step(backend, step, rules, beam.cursor, beam.time, is_idle)
        log_probs, candidates = _top_k(backend, log_probs, min(width, log_probs.shape[1]))
        # A finished hypothesis has one continuation, which costs nothing.
        unchanged = xp.where(xp.arange(log_probs.shape[1]) == 0, 0, -xp.inf)[None]
        totals = beam.log_probs[:, None] + xp.where(beam.ended[:, None], unchanged, log_probs)
        lengths = (beam.tokens >= 0).sum(axis=1) + xp.where(beam.ended, 0, 1)
        scores = totals / (lengths.astype(float) ** settings.length_penalty)[:, None]

        best = backend.top_k(by_prompt(scores).reshape(num_prompts, -1), width)[1].T
        ranks, choices = xp.divmod(best, totals.shape[1])
        parents = (ranks * num_prompts + xp.arange(num_prompts)[None]).ravel()
        choices = choices.ravel()
        had_ended = beam.ended[parents]
        tokens = xp.where(had_ended, rules.stop, candidates[parents, choices])
        is_new = (xp.arange(settings.length) == beam.time)[None] & ~had_ended[:, None]
        return _Beam(
            beam.time + 1,
            _advanced(backend, select(beam.cursor._replace(state=state), parents), tokens),
            xp.where(is_new, tokens[:, None], beam.tokens[parents]),
            totals[parents, choices],
            tokens == rules.stop,
        )

    def goes_on(beam: _Beam) -> Array:
        return (beam.time < settings.length) & ~beam.ended.all()

    size = width * num_prompts
    first = _Beam(
        xp.int32(0),
        select(start, xp.tile(xp.arange(num_prompts), width)),
        xp.full((size, settings.length), -1),
        xp.where(xp.arange(size) < num_prompts, xp.float32(0), -xp.inf),
        xp.zeros(size, bool),
    )
    last = backend.while_loop(goes_on, extend, first)
    return by_prompt(last.tokens), by_prompt(last.log_probs)


def _top_k(backend: Backend, scores: Array, k: int) -> tuple[Array, Array]:
    """Does `top_k` on [B, V], but sorts only the k blocks that have the highest maxima."""
    xp, (batch_size, vocab_size) = backend.xp, scores.shape
    num_blocks = vocab_size // BLOCK
    if num_blocks < 4 * k:
        return backend.top_k(scores, k)
    maxima = scores[:, : num_blocks * BLOCK].reshape(batch_size, num_blocks, BLOCK).max(axis=2)
    starts = BLOCK * xp.sort(backend.top_k(maxima, k)[1], axis=1)
    ids = (starts[:, :, None] + xp.arange(BLOCK)[None, None]).reshape(batch_size, -1)
    remainder = xp.tile(xp.arange(num_blocks * BLOCK, vocab_size), (batch_size, 1))
    ids = xp.hstack([ids, remainder])
    best, indices = backend.top_k(xp.take_along_axis(scores, ids, axis=1), k)
    return best, xp.take_along_axis(ids, indices, axis=1)


def _advanced(backend: Backend, cursor: Cursor, tokens: Array) -> Cursor:
    recent = backend.xp.concatenate([tokens[:, None], cursor.recent[:, :-1]], axis=1)
    return cursor._replace(recent=recent)


def _constrained_step(
    backend: Backend, step: Step, rules: Rules, cursor: Cursor, time: Array, is_idle: Array
) -> tuple[Any, Array]:
    """Takes a step, and rules out the banned token, an empty reply, and one repeat too many."""
    xp, recent, every_row = backend.xp, cursor.recent, slice(None)
    state, log_probs = step(cursor.state, xp.where(is_idle, -1, recent[:, 0]))
    ban = -xp.inf if cursor.exempt is None else xp.where(cursor.exempt, 0, -xp.inf)
    log_probs = backend.add_at(log_probs, (every_row, rules.banned), ban)

    if rules.blanks:
        blanks = xp.array(rules.blanks)
        after_blank = (recent[:, :1] == blanks[None]).any(axis=1)
        must_show = after_blank & (time == min(1, rules.settings.length - 1))
        log_probs = backend.add_at(log_probs, (every_row, rules.stop), -PENALTY * after_blank)
        log_probs = backend.add_at(log_probs, (every_row, blanks), -PENALTY * must_show[:, None])

    if max_repeats := rules.settings.max_repeats:
        periods = xp.arange(1, LONGEST_REPEAT + 1)[:, None]
        ages = xp.arange((max_repeats - 1) * LONGEST_REPEAT)[None]
        matches = recent[:, ages] == recent[:, ages + periods]
        is_too_old = (ages >= (max_repeats - 1) * periods)[None]
        has_repeated = (matches | is_too_old).all(axis=-1)  # [B, periods]
        next_in_repeat = xp.maximum(recent[:, :LONGEST_REPEAT], 0)
        rows = xp.arange(len(recent))[:, None]
        log_probs = backend.add_at(log_probs, (rows, next_in_repeat), -PENALTY * has_repeated)
    return state, log_probs


def _choose(
    backend: Backend,
    log_probs: Array,
    settings: Decoding,
    keys: Array,
    temperatures: Array,
    top_ps: Array,
    time: Array,
) -> Array:
    """Takes the likeliest token, or samples one by the Gumbel-max trick."""
    if not settings.temperature:
        return _top_k(backend, log_probs, 1)[1][:, 0]
    xp, vocab_size = backend.xp, log_probs.shape[1]
    logits = (log_probs - log_probs.max(axis=1, keepdims=True)) / temperatures[:, None]
    if not settings.top_k and settings.top_p == 1:
        return (logits + backend.gumbel(keys, time, vocab_size)).argmax(axis=1)
    k = min(settings.top_k or vocab_size, vocab_size)
    logits, ids = backend.top_k(logits, k)
    probabilities = xp.exp(logits) / xp.exp(logits).sum(axis=1, keepdims=True)
    in_nucleus = probabilities.cumsum(axis=1) - probabilities < top_ps[:, None]
    noisy = xp.where(in_nucleus, logits, -xp.inf) + backend.gumbel(keys, time, k)
    return xp.take_along_axis(ids, noisy.argmax(axis=1)[:, None], axis=1)[:, 0]

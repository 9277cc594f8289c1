import itertools

import numpy as np
import pytest

from rnn7.models import decoding
from rnn7.models.jax_backend import JAX
from rnn7.models.numpy_backend import NUMPY
from rnn7.models.settings import Decoding

# The next token's probabilities after each token. 0 stops and 1 is banned.
CHAIN = np.array([
    [0.02, 0.40, 0.30, 0.20, 0.08],
    [0.20, 0.20, 0.20, 0.20, 0.20],
    [0.28, 0.02, 0.10, 0.26, 0.34],
    [0.90, 0.02, 0.03, 0.01, 0.04],
    [0.45, 0.05, 0.20, 0.17, 0.13],
])  # fmt: skip


@pytest.fixture(params=[JAX, NUMPY], ids=["jax", "numpy"])
def backend(request):
    return request.param


def decoder(backend, settings, chain=CHAIN, stop=0):
    def step(state, ids):
        return state, backend.xp.log(np.float32(chain) + 1e-30)[ids]

    start = decoding.cursor((), np.int32(0), settings, backend=backend)
    return step, decoding.Rules(settings, 1, stop), start


def draw(backend, settings, **options):
    keys = backend.keys(*np.int32([[0], [0]]))
    temperatures, top_ps = np.float32([[settings.temperature], [settings.top_p]])
    _, drawn = decoding.sample(
        *decoder(backend, settings, **options),
        keys,
        temperatures,
        top_ps,
        done=0,
        remaining=settings.length,
        chunk_size=settings.length,
        backend=backend,
    )
    return [token for token in drawn.tokens[0].tolist() if token >= 0]


def test_greedy_takes_the_likeliest_but_never_the_banned_token(backend):
    assert draw(backend, Decoding(9)) == [2, 4, 0]


def test_a_beam_of_one_is_greedy(backend):
    assert decoding.beam_search(*decoder(backend, Decoding(4)), backend=backend)[0][0].tolist() == [
        [*draw(backend, Decoding(4)), -1]
    ]


@pytest.mark.parametrize("penalty", [0.0, 1.0])
def test_a_wide_beam_finds_what_trying_everything_finds(backend, penalty):
    replies = [(*reply, 0) for n in range(3) for reply in itertools.product((2, 3, 4), repeat=n)]
    replies += itertools.product((2, 3, 4), repeat=3)
    log_prob = {reply: np.log(CHAIN[(0, *reply[:-1]), reply]).sum() for reply in replies}
    best = sorted(replies, key=lambda reply: -log_prob[reply] / len(reply) ** penalty)[:3]
    (tokens,), (scores,) = decoding.beam_search(
        *decoder(backend, Decoding(3, beam=40, length_penalty=penalty)), backend=backend
    )
    assert [tuple(reply[reply >= 0]) for reply in np.asarray(tokens)[:3]] == best
    np.testing.assert_allclose(scores[:3], [log_prob[reply] for reply in best], 1e-5)


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({"temperature": 1}, [0.02, 0, 0.3, 0.2, 0.08]),
        ({"temperature": 0.5}, [0.0004, 0, 0.09, 0.04, 0.0064]),
        ({"temperature": 1, "top_k": 2}, [0, 0, 0.3, 0.2, 0]),
        ({"temperature": 1, "top_p": 0.9}, [0, 0, 0.3, 0.2, 0.08]),
    ],
)
def test_samples_follow_the_shaped_distribution(options, weights):
    shares = (
        np.bincount(
            draw(JAX, Decoding(4000, **options), chain=CHAIN[[0] * 5], stop=-1), minlength=5
        )
        / 4000
    )
    np.testing.assert_allclose(shares, np.divide(weights, sum(weights)), 0, 0.03)
    assert not shares[np.equal(weights, 0)].any()


def test_the_guard_breaks_a_loop_after_so_many_repeats(backend):
    chain = CHAIN.copy()
    chain[2], chain[3] = [0.1, 0, 0, 0.9, 0], [0.1, 0, 0.9, 0, 0]
    assert draw(backend, Decoding(10), chain=chain) == [2, 3] * 5
    assert draw(backend, Decoding(10, max_repeats=3), chain=chain) == [2, 3] * 3 + [0]


@pytest.mark.parametrize("count", [1, 3])
def test_the_top_of_a_large_vocabulary_is_found_by_blocks_with_ties_in_order(backend, count):
    scores = np.random.default_rng(0).integers(0, 300, (7, 1001)).astype("f")
    scores[0, -1] = 999
    expected = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    assert decoding._top_k(backend, scores, count)[1].tolist() == expected.tolist()

from dataclasses import replace

import jax
import numpy as np
import pytest

from rnn7.data.pairs import Pairs
from rnn7.data.sequences import Sequences
from rnn7.data.tokenizers import Whitespace
from rnn7.data.vocabulary import SPECIALS, Vocabulary
from rnn7.models import output, weights
from rnn7.models.context import Context
from rnn7.models.heads import Encoded, Pooled
from rnn7.models.inputs import Steps
from rnn7.models.settings import Architecture, Regularization
from rnn7.models.stack import FORWARD_SUFFIX, Stack
from rnn7.tasks.generating import TextPreprocessor
from rnn7.tasks.registry import TASKS
from tests.reference import network as reference

V = 11
PAIRS = [([3, 4, 5, 6], [7, 2]), ([8], [9, 10, 3, 3]), ([2, 9], [5])]
SHAPES = [
    Architecture("lstm", 2, 7, 4),
    Architecture("gru", 2, 7, 4, tie_embeddings=True, attention=True),
    Architecture("rnn", 1, 7, 7, tie_embeddings=True),
]


def network_of(shape, task="dialog"):
    vocabulary = Vocabulary(Whitespace(), [*SPECIALS, *map(str, range(len(SPECIALS), V))])
    return TASKS[task].network(shape, TextPreprocessor(vocabulary, 50))


def random_params(shape, task="dialog"):
    return weights.initialize(network_of(shape, task).weights(), seed=0, bound=0.7)


def packed_batch():
    pairs = Pairs(*(Sequences.of(list(side)) for side in zip(*PAIRS, strict=True)))
    return next(pairs.for_training(3, 1).epoch((0, 0), 0))


def loss_and_gradient(network, params, batch):
    def loss(params):
        return network.loss(params, (), batch, network.context)[0]

    return jax.jit(jax.value_and_grad(loss))(params)


def assert_close(actual, expected, within):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 0, within), actual, expected)


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: shape.cell)
def test_loss_and_gradient_match_a_naive_loop_and_its_finite_differences(shape):
    params = random_params(shape)
    loss, gradient = loss_and_gradient(network_of(shape), params, packed_batch())
    exact = jax.tree.map(lambda array: array.astype(float), params)
    assert loss == pytest.approx(reference.nats(shape, exact, PAIRS), abs=1e-4)
    random = np.random.default_rng(0)
    for array, slope in zip(jax.tree.leaves(exact), jax.tree.leaves(gradient), strict=True):
        for direction in random.standard_normal((3, *array.shape)):
            sides = []
            for nudge in (1e-6, -2e-6):
                array += nudge * direction
                sides.append(reference.nats(shape, exact, PAIRS))
            array += 1e-6 * direction
            along = np.vdot(slope, direction)
            assert along == pytest.approx((sides[0] - sides[1]) / 2e-6, abs=1e-4)


def test_extra_padding_changes_neither_loss_nor_gradient():
    shape = Architecture("lstm", 2, 7, 4, attention=True)
    prompts, replies = (Sequences.of(list(side)) for side in zip(*PAIRS, strict=True))
    padded = replies.for_decoder(9, 5) | {"source": prompts.reversed(8, 5)}
    results = [
        loss_and_gradient(network_of(shape), random_params(shape), batch)
        for batch in (packed_batch(), padded)
    ]
    assert_close(*results, 1e-5)


def test_logits_in_chunks_give_the_same_loss_and_gradient(monkeypatch):
    arguments = network_of(SHAPES[2]), random_params(SHAPES[2]), packed_batch()
    whole = loss_and_gradient(*arguments)
    monkeypatch.setattr(output, "MAX_LOGITS", 1)
    monkeypatch.setattr(output, "MIN_CHUNK_TOKENS", 3)
    assert_close(loss_and_gradient(*arguments), whole, 1e-5)


def test_a_large_batch_and_vocabulary_never_hold_all_their_logits():
    tokens, words = 8192, 50_000
    layer = {"weight": np.zeros((4, words), "f"), "bias": np.zeros(words, "f")}
    gradient = jax.jit(jax.grad(output.cross_entropy), static_argnums=3)
    compiled = gradient.lower(
        layer, np.zeros((tokens, 4), "f"), np.zeros(tokens, "i"), "float32"
    ).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 4 * tokens * words / 8


def test_negative_samples_represent_every_token_once_on_average_and_the_commonest_always():
    def candidates(seed):
        context = Context(
            regularization=Regularization(softmax_samples=20), key=jax.random.key(seed)
        )
        return context.negative_samples(60)

    ids, shares = jax.vmap(candidates)(np.arange(20_000))
    weight = np.bincount(ids.ravel(), shares.ravel(), 60) / 20_000
    np.testing.assert_allclose(weight, np.ones(60), 0.08)
    assert (ids[:, :2] == np.arange(2)).all()


def test_the_sampled_loss_is_exact_where_each_sample_is_like_the_rest_of_its_stratum():
    random = np.random.default_rng(0)
    weight, bias = random.normal(size=(4, 3)), random.normal(size=3)
    layer = {"weight": weight[:, [0, 1, 2, 2, 2]], "bias": bias[[0, 1, 2, 2, 2]]}
    features, targets = random.normal(size=(3, 4)), np.array([1, 0, -1])
    candidates = np.array([0, 1, 3]), np.array([1, 1, 3])
    logits = features @ layer["weight"] + layer["bias"]
    expected = sum(np.log(np.exp(logits[n]).sum()) - logits[n, targets[n]] for n in (0, 1))
    nats = jax.jit(output.sampled_cross_entropy, static_argnums=4)(
        layer, features, targets, candidates, "float32"
    )
    assert nats == pytest.approx(expected, 1e-5)


def test_bfloat16_is_near_float32_but_not_the_same():
    shape = SHAPES[0]
    plain, rounded = (
        loss_and_gradient(
            replace(network_of(shape), precision=precision), random_params(shape), packed_batch()
        )
        for precision in ("float32", "bfloat16")
    )
    assert_close(rounded, plain, 0.05)
    assert rounded[0] != plain[0]


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: shape.cell)
def test_chunks_with_the_state_carried_equal_the_whole(shape):
    shape = Architecture(shape.cell, 2, 7, 4)
    network, params = network_of(shape, "lm"), random_params(shape, "lm")
    ids = np.random.default_rng(0).integers(V, size=(7, 3))
    state, chunks, score = network.zero_state(3), [], jax.jit(network.score)
    for start in (0, 3):
        batch = {"inputs": ids[start : start + 3], "targets": ids[start + 1 : start + 4]}
        nats, state = score(params, state, batch)
        chunks.append(nats)
    whole = [-reference.log_probs(shape, params, [], row[:-1])[range(6), row[1:]] for row in ids.T]
    np.testing.assert_allclose(np.concatenate(chunks).T, whole, 0, 1e-5)


def test_dropout_drops_its_share_at_every_step_alike_and_keeps_the_mean():
    context = Context(
        "jax", "float32", Regularization(dropout=0.25), jax.random.key(0), np.arange(50)
    )
    units = np.asarray(context.dropout(np.ones((2, 50, 100), "f")))
    assert (units == 0).mean() == pytest.approx(0.25, abs=0.03)
    assert units.max() == pytest.approx(4 / 3) and (units[0] == units[1]).all()


def test_pooling_takes_the_maximum_of_outputs_below_minus_one_and_ignores_padding():
    outputs = np.float32([[[-3, -9], [5, 5], [5, 5]], [[-4, -2], [-7, -8], [5, 5]]])  # [T, B, H]
    mask = np.array([[True, False, False], [True, True, False]])
    pooled = Pooled(2, 1, "squared_error").embed({}, Encoded(outputs, outputs, mask))
    assert pooled.tolist() == [[-3, -2], [-7, -8], [0, 0]]


def test_a_bidirectional_encoders_last_outputs_are_its_final_hidden_state():
    stack = Stack.of(Architecture("lstm", 1, 6, 4, bidirectional=True))
    params = weights.initialize(stack.weights(4, 0.7), seed=0)
    values = np.random.default_rng(0).normal(size=(5, 3, 4)).astype("f")
    mask = np.arange(5)[:, None] >= np.array([[0, 2, 4]])
    hidden, outputs = stack.apply(params, stack.init_state(3), Steps(values, mask), Context())

    def final_state(name, steps):
        state = np.zeros(3), np.zeros(3)
        for step in steps:
            state = reference.cell(np, "lstm", params["encoder"][name], state, step)
        return state[0]

    sequences = [values[mask[:, n], n] for n in range(3)]
    expected = [
        [*final_state("lstm0", steps), *final_state(f"lstm0{FORWARD_SUFFIX}", steps[::-1])]
        for steps in sequences
    ]
    np.testing.assert_allclose(stack.last_outputs(Steps(outputs, mask)), expected, 0, 1e-5)
    np.testing.assert_allclose(hidden[0][0], expected, 0, 1e-5)

"""The output layer and its loss, written together with the gradient."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from rnn7.models.matmul import dot, matmul, outer

Output = dict[str, Array]  # weight [H, V], bias [V]

MAX_LOGITS = 2**23  # held at once; more tokens than that allows go through in pieces
MIN_PIECE = 256  # tokens; below this, adding up the weight's gradient outweighs the products


def logits(output: Output, features: Array, precision: str) -> Array:
    """Features [N, H] to [N, V]."""
    return dot(features, output["weight"], precision) + output["bias"]


def log_probabilities(output: Output, features: Array, mask: Array, precision: str) -> Array:
    """[N, V]. The rows where `mask` is false mean nothing."""
    return jax.nn.log_softmax(logits(output, features, precision))


def embed(output: Output, ids: Array) -> Array:
    """The weight's column for each id, along a new last axis."""
    # Picked element by element: to reach whole columns, XLA would transpose the weight.
    return output["weight"][jnp.arange(len(output["weight"])), ids[..., None]]


def token_cross_entropy(output: Output, features: Array, targets: Array, precision: str) -> Array:
    """The loss of each of the targets [N], and 0 at padding."""
    nats = lax.map(
        lambda piece: _softmax(output, piece[0], piece[1], precision)[0],
        _pieces(output, features, targets),
    )
    return nats.reshape(-1)[: len(targets)]


@partial(jax.custom_vjp, nondiff_argnums=(3,))
def cross_entropy(output: Output, features: Array, targets: Array, precision: str) -> Array:
    """The sum of `token_nats`, with a gradient that never keeps the logits."""
    return token_cross_entropy(output, features, targets, precision).sum()


def sampled_cross_entropy(
    output: Output,
    features: Array,
    targets: Array,
    candidates: tuple[Array, ArrayLike],
    precision: str,
    matmul: Callable[[Array, Array, str], Array] = matmul,
) -> Array:
    """Sampled softmax: `total_nats` from candidate ids [K], each standing for so many tokens."""
    (ids, counts), bias = candidates, output["bias"]
    own = (features * embed(output, targets)).sum(axis=1) + bias[targets]
    theirs = matmul(features, embed(output, ids).T, precision) + bias[ids] + jnp.log(counts)
    others = jax.nn.logsumexp(jnp.where(ids == targets[:, None], -1e9, theirs), axis=1)
    return jnp.where(targets >= 0, jax.nn.softplus(others - own), 0).sum()


def label_smoothing_loss(output: Output, features: Array, targets: Array) -> Array:
    """What the loss would grow by if each target were spread over the whole vocabulary.

    The softmax's denominator cancels, which leaves the target's logit less the mean logit.
    """
    weight, bias = embed(output, targets) - output["weight"].mean(axis=1)[None], output["bias"]
    margins = (features * weight).sum(axis=1) + bias[targets] - bias.mean()
    return jnp.where(targets >= 0, margins, 0).sum()


def _pieces(output: Output, features: Array, targets: Array) -> tuple[Array, Array]:
    """Cuts the tokens into equal pieces along a new first axis."""
    count = -(-len(targets) // max(MIN_PIECE, MAX_LOGITS // len(output["bias"])))
    missing = -len(targets) % count
    return (
        jnp.pad(features, ((0, missing), (0, 0))).reshape(count, -1, features.shape[1]),
        jnp.pad(targets, (0, missing), constant_values=-1).reshape(count, -1),
    )


def _softmax(
    output: Output, features: Array, targets: Array, precision: str
) -> tuple[Array, Array, Array]:
    """Returns nats [N], and the probabilities as numerators [N, V] and denominators [N]."""
    scores, bias = dot(features, output["weight"], precision), output["bias"]
    ceiling = scores.max(axis=1) + bias.max()  # the true maximum would cost a pass over [N, V]
    numerators = jnp.exp(scores + bias - ceiling[:, None])
    denominators = numerators.sum(axis=1)
    chosen = jnp.take_along_axis(scores, targets[:, None], axis=1)[:, 0] + bias[targets]
    nats = jnp.where(targets >= 0, jnp.log(denominators) + (ceiling - chosen), 0)
    return nats, numerators, denominators


def _piece_gradients(
    output: Output, features: Array, targets: Array, precision: str
) -> tuple[tuple[Array, Output], Array]:
    nats, numerators, denominators = _softmax(output, features, targets, precision)
    mask = (targets >= 0).astype(features.dtype)
    scale = mask / denominators
    d_logits = numerators * scale[:, None] - jax.nn.one_hot(targets, len(output["bias"]))
    d_features = dot(d_logits, output["weight"], precision, right_axis=1)
    d_output = {
        # The zero makes the weight's update wait for its last reader, or XLA would copy it first.
        "weight": outer(features + 0 * d_features[0, 0], d_logits, precision),
        "bias": (scale @ numerators).at[targets].add(-mask),
    }
    return (nats.sum(), d_output), d_features


def gradients_by_pieces(
    gradients: Callable[..., Any], output: Output, features: Array, targets: Array, precision: str
) -> tuple[Array, Any]:
    """The forward pass of `total_nats`, which computes the gradients too."""

    def add_piece(totals: Any, piece: tuple[Array, Array]) -> tuple[Any, Array]:
        sums, d_features = gradients(output, *piece, precision)
        return jax.tree.map(jnp.add, totals, sums), d_features

    pieces = _pieces(output, features, targets)
    if len(pieces[0]) == 1:
        (nats, d_output), d_features = gradients(output, features, targets, precision)
    else:
        zeros = jnp.zeros(()), jax.tree.map(jnp.zeros_like, output)
        (nats, d_output), d_features = lax.scan(add_piece, zeros, pieces)
    return nats, (d_output, d_features.reshape(-1, features.shape[1])[: len(targets)])


def scaled_gradients(precision: str, gradients: Any, d_nats: Array) -> tuple[Output, Array, None]:
    d_output, d_features = jax.tree.map(lambda gradient: gradient * d_nats, gradients)
    return d_output, d_features, None


cross_entropy.defvjp(partial(gradients_by_pieces, _piece_gradients), scaled_gradients)

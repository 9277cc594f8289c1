"""The output layer and its cross-entropy loss, fused with the gradient."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from rnn7.models.matmul import dot, matmul, outer

Output = dict[str, Array]  # weight [H, V], bias [V]

MAX_LOGITS = 2**23  # A batch with more logits than this is processed in chunks of tokens.
MIN_CHUNK_TOKENS = (
    256  # With fewer tokens in a chunk, summing the weight's gradients would dominate.
)
MASKED_LOGIT = -1e9


def logits(output: Output, features: Array, precision: str) -> Array:
    """Maps features [N, H] to logits [N, V]."""
    return dot(features, output["weight"], precision) + output["bias"]


def log_probabilities(output: Output, features: Array, mask: Array, precision: str) -> Array:
    """Returns the log-softmax [N, V]. The rows where `mask` is false are undefined."""
    return jax.nn.log_softmax(logits(output, features, precision))


def embed(output: Output, ids: Array) -> Array:
    """Uses the output weight as an embedding table: ids [...] give vectors [..., H]."""
    # This gathers single elements, because to gather whole columns XLA would transpose the weight.
    return output["weight"][jnp.arange(len(output["weight"])), ids[..., None]]


def token_cross_entropy(output: Output, features: Array, targets: Array, precision: str) -> Array:
    """Returns the loss of each of the targets [N], which is 0 at padding (a negative target)."""
    chunks = _chunks(output, features, targets)
    losses = lax.map(lambda chunk: _softmax(output, chunk[0], chunk[1], precision)[0], chunks)
    return losses.reshape(-1)[: len(targets)]


@partial(jax.custom_vjp, nondiff_argnums=(3,))
def cross_entropy(output: Output, features: Array, targets: Array, precision: str) -> Array:
    """Sums `token_cross_entropy`, with a gradient that never stores all the logits."""
    return token_cross_entropy(output, features, targets, precision).sum()


def loss_against_samples(
    samples: Output, features: Array, target_logits: Array, target_samples: Array, precision: str
) -> Array:
    """Sums the cross-entropy of each target's logit [N] against those of K sampled tokens.

    `target_samples` [N] is the sample that is the target itself, or else K, or -1 at padding.
    """
    sampled_logits = matmul(features, samples["weight"], precision) + samples["bias"]
    is_target = jnp.arange(len(samples["bias"])) == target_samples[:, None]
    others = jax.nn.logsumexp(jnp.where(is_target, MASKED_LOGIT, sampled_logits), axis=1)
    return jnp.where(target_samples >= 0, jax.nn.softplus(others - target_logits), 0).sum()


def sampled_cross_entropy(
    output: Output,
    features: Array,
    targets: Array,
    candidates: tuple[Array, ArrayLike],
    precision: str,
    embed: Callable[[Output, Array], Array] = embed,
    loss_against_samples: Callable[..., Array] = loss_against_samples,
) -> Array:
    """Estimates `cross_entropy` by sampled softmax. A kernel passes its own two functions.

    `candidates` holds distinct ids [K], and how many tokens of the vocabulary each represents.
    """
    ids, counts = candidates
    bias, count = output["bias"], len(ids)
    sample_vectors, target_vectors = jnp.split(embed(output, jnp.append(ids, targets)), [count])
    samples = {"weight": sample_vectors.T, "bias": bias[ids] + jnp.log(counts)}
    target_logits = (features * target_vectors).sum(axis=1) + bias[targets]
    sample_of_token = jnp.full(len(bias), count).at[ids].set(jnp.arange(count))
    target_samples = jnp.where(targets >= 0, sample_of_token[targets], -1)
    return loss_against_samples(samples, features, target_logits, target_samples, precision)


def label_smoothing_loss(output: Output, features: Array, targets: Array) -> Array:
    """Returns how much the loss would grow if each target were uniform over the vocabulary.

    The softmax's denominator cancels, which leaves the target's logit minus the mean logit.
    """
    weight = embed(output, targets) - output["weight"].mean(axis=1)[None]
    bias = output["bias"]
    margins = (features * weight).sum(axis=1) + bias[targets] - bias.mean()
    return jnp.where(targets >= 0, margins, 0).sum()


def _chunks(output: Output, features: Array, targets: Array) -> tuple[Array, Array]:
    """Pads the tokens and splits them into equal chunks, along a new first axis."""
    max_tokens = max(MIN_CHUNK_TOKENS, MAX_LOGITS // len(output["bias"]))
    count = math.ceil(len(targets) / max_tokens)
    padding = -len(targets) % count
    return (
        jnp.pad(features, ((0, padding), (0, 0))).reshape(count, -1, features.shape[1]),
        jnp.pad(targets, (0, padding), constant_values=-1).reshape(count, -1),
    )


def _softmax(
    output: Output, features: Array, targets: Array, precision: str
) -> tuple[Array, Array, Array]:
    """Returns the losses [N], and the probabilities as numerators [N, V] and denominators [N]."""
    scores = dot(features, output["weight"], precision)
    bias = output["bias"]
    # This bounds the largest logit from above. The true maximum would cost a pass over [N, V].
    ceiling = scores.max(axis=1) + bias.max()
    numerators = jnp.exp(scores + bias - ceiling[:, None])
    denominators = numerators.sum(axis=1)
    target_logits = jnp.take_along_axis(scores, targets[:, None], axis=1)[:, 0] + bias[targets]
    losses = jnp.where(targets >= 0, jnp.log(denominators) + (ceiling - target_logits), 0)
    return losses, numerators, denominators


def _chunk_gradients(
    output: Output, features: Array, targets: Array, precision: str
) -> tuple[tuple[Array, Output], Array]:
    """Returns the loss and d_output, which are summed over the chunks, and d_features."""
    losses, numerators, denominators = _softmax(output, features, targets, precision)
    mask = (targets >= 0).astype(features.dtype)
    scale = mask / denominators
    d_logits = numerators * scale[:, None] - jax.nn.one_hot(targets, len(output["bias"]))
    d_features = dot(d_logits, output["weight"], precision, right_axis=1)
    d_output = {
        # The zero makes the weight's update wait for its last reader, or XLA would copy it first.
        "weight": outer(features + 0 * d_features[0, 0], d_logits, precision),
        "bias": (scale @ numerators).at[targets].add(-mask),
    }
    return (losses.sum(), d_output), d_features


def gradients_by_chunks(
    gradients: Callable[..., Any], output: Output, features: Array, targets: Array, precision: str
) -> tuple[Array, Any]:
    """Runs the forward pass of `cross_entropy`, and computes its gradients chunk by chunk too."""

    def add_chunk(totals: Any, chunk: tuple[Array, Array]) -> tuple[Any, Array]:
        sums, d_features = gradients(output, *chunk, precision)
        return jax.tree.map(jnp.add, totals, sums), d_features

    chunks = _chunks(output, features, targets)
    if len(chunks[0]) == 1:
        (loss, d_output), d_features = gradients(output, features, targets, precision)
    else:
        zeros = jnp.zeros(()), jax.tree.map(jnp.zeros_like, output)
        (loss, d_output), d_features = lax.scan(add_chunk, zeros, chunks)
    return loss, (d_output, d_features.reshape(-1, features.shape[1])[: len(targets)])


def scaled_gradients(precision: str, gradients: Any, d_loss: Array) -> tuple[Output, Array, None]:
    """Runs the backward pass of `cross_entropy`, which only scales the saved gradients."""
    d_output, d_features = jax.tree.map(lambda gradient: gradient * d_loss, gradients)
    return d_output, d_features, None


cross_entropy.defvjp(partial(gradients_by_chunks, _chunk_gradients), scaled_gradients)

"""Calls the C++ kernels. Each function has the signature of its reference implementation."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from rnn7.models import output as reference
from rnn7.models.cells import Carry, Cell
from rnn7.models.matmul import flat
from rnn7.models.output import Output, gradients_by_chunks, scaled_gradients
from rnn7.models.recurrence import Layer
from rnn7.models.state import Memory

TARGET = "rnn7_kernels"
WIDEST_VECTOR = 16  # floats
SAVED_PER_UNIT = {"lstm": 4, "gru": 4, "rnn": 1}  # values for the backward pass; see cells.h
# With fewer lookups than this share of the vocabulary, XLA's scatter beats a dense gradient.
MIN_LOOKUP_SHARE = 0.1


def _call(
    kernel: str,
    variant: str,
    precision: str,
    arguments: tuple[Array, ...],
    shapes: list[tuple[int, ...]],
    aliases: dict[int, int] | None = None,
) -> list[Array]:
    """Calls a kernel whose results have these `shapes`. `aliases` maps arguments to results."""
    results = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes]
    call = jax.ffi.ffi_call(f"{TARGET}_{precision}", results, input_output_aliases=aliases)
    return list(call(*arguments, kernel=kernel, variant=variant))


# The time loop.


def unroll(
    cell: Cell, layer: Layer, carry: Carry, inputs: Array, mask: Array, precision: str
) -> tuple[Carry, Array]:
    ids = mask.astype(jnp.int32) - 1  # The only row of the table is the bias, and -1 is padding.
    weights = layer["bias"][None], inputs, layer["input"], layer["recurrent"]
    return _layer(cell.step.__name__, precision, ids, weights, carry)


def unroll_tokens(
    cell: Cell, table: Array, recurrent: Array, carry: Carry, ids: Array, precision: str
) -> tuple[Carry, Array]:
    no_inputs, no_input_weight = jnp.zeros((*ids.shape, 0)), table[:0]
    weights = table, no_inputs, no_input_weight, recurrent
    return _layer(cell.step.__name__, precision, ids.astype(jnp.int32), weights, carry)


def _forward(
    cell: str, precision: str, ids: Array, weights: Any, carry: Carry, for_gradient: bool
) -> tuple[tuple[Carry, Array], list[Array]]:
    """Returns the last carry and the outputs, and the arrays that the backward pass needs."""
    hidden_size = carry[0].shape[1]
    h_shape = (*ids.shape, hidden_size)
    c_shape = h_shape if len(carry) > 1 else (0,)
    # This layout is `Sequence::saved` in steps.h, where an odd stride avoids cache conflicts.
    odd_positions = ids.size | 1
    padded_size = hidden_size + -hidden_size % WIDEST_VECTOR
    saved_shape = (odd_positions * SAVED_PER_UNIT[cell] * padded_size if for_gradient else 0,)
    arguments = (ids, *weights, carry[0], carry[-1])
    h, c, saved = _call("forward", cell, precision, arguments, [h_shape, c_shape, saved_shape])
    last_carry = (h[-1], c[-1]) if len(carry) > 1 else (h[-1],)
    return (last_carry, h), [h, c, saved]


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _layer(
    cell: str, precision: str, ids: Array, weights: Any, carry: Carry
) -> tuple[Carry, Array]:
    """Runs a layer. `weights` holds the table, the inputs, W_input and W_recurrent of layer.h."""
    return _forward(cell, precision, ids, weights, carry, for_gradient=False)[0]


def _layer_forward(cell: str, precision: str, ids: Array, weights: Any, carry: Carry) -> Any:
    results, activations = _forward(cell, precision, ids, weights, carry, for_gradient=True)
    return results, (ids, weights, carry, activations)


def _layer_backward(
    cell: str, precision: str, residuals: Any, gradients: tuple[Carry, Array]
) -> Any:
    ids, weights, carry, (h, c, saved) = residuals
    d_last, d_outputs = gradients
    before_saved = (ids, *weights, carry[0], carry[-1], h, c)
    arguments = (*before_saved, saved, d_outputs, d_last[0], d_last[-1])
    shapes = [array.shape for array in (saved, *weights, carry[0], carry[0])]
    aliases = {len(before_saved): 0}  # The kernel overwrites `saved` with the gates' gradients.
    _, *d_weights, d_h, d_c = _call("backward", cell, precision, arguments, shapes, aliases)
    return None, tuple(d_weights), (d_h, d_c)[: len(carry)]


_layer.defvjp(_layer_forward, _layer_backward)


# Other matrix multiplications.


def _matmul(left: Array, right: Array, precision: str, transposes: str = "NN") -> Array:
    """Multiplies matrices. As in BLAS, `transposes` has T for an operand that is transposed."""
    rows = left.shape[1] if transposes[0] == "T" else left.shape[0]
    columns = right.shape[0] if transposes[1] == "T" else right.shape[1]
    return _call("matmul", transposes, precision, (left, right), [(rows, columns)])[0]


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def matmul(inputs: Array, weight: Array, precision: str) -> Array:
    return _matmul(flat(inputs), weight, precision).reshape(*inputs.shape[:-1], -1)


def _matmul_forward(inputs: Array, weight: Array, precision: str) -> Any:
    return matmul(inputs, weight, precision), (inputs, weight)


def _matmul_backward(precision: str, saved: Any, gradient: Array) -> tuple[Array, Array]:
    inputs, weight = saved
    d_inputs = _matmul(flat(gradient), weight, precision, "NT").reshape(inputs.shape)
    return d_inputs, _matmul(flat(inputs), flat(gradient), precision, "TN")


matmul.defvjp(_matmul_forward, _matmul_backward)


# Attention. Its own multiplications are few, and stay in float32.


def attend_packed(queries: Array, memory: Memory, positions: Array, steps: int) -> Array:
    indices = positions.astype(jnp.int32), memory.mask.astype(jnp.int32)
    return _attend(queries, memory.outputs, *indices)


@jax.custom_vjp
def _attend(queries: Array, memory: Array, positions: Array, mask: Array) -> Array:
    arguments = queries, memory, positions, mask
    return _call("attention", "forward", "float32", arguments, [queries.shape])[0]


def _attend_backward(arguments: tuple[Array, ...], gradient: Array) -> Any:
    shapes = [array.shape for array in arguments[:2]]
    return *_call("attention", "backward", "float32", (*arguments, gradient), shapes), None, None


_attend.defvjp(lambda *arguments: (_attend(*arguments), arguments), _attend_backward)


# A tied embedding.


def embed(output: Output, ids: Array) -> Array:
    vocab_size = output["weight"].shape[1]
    if ids.size < MIN_LOOKUP_SHARE * vocab_size:
        return reference.embed(output, ids)
    columns = ids.astype(jnp.int32) % vocab_size  # The id -1 takes the last column, as in JAX.
    return _embed(output["weight"], columns)


@jax.custom_vjp
def _embed(weight: Array, ids: Array) -> Array:
    return _call("embedding", "forward", "float32", (ids, weight), [(*ids.shape, len(weight))])[0]


def _embed_backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, None]:
    weight, ids = saved
    return _call("embedding", "backward", "float32", (ids, gradient), [weight.shape])[0], None


_embed.defvjp(lambda weight, ids: (_embed(weight, ids), (weight, ids)), _embed_backward)


# The output layer.


def _softmax(
    variant: str, output: Output, features: Array, targets: Array, precision: str, *shapes: Any
) -> list[Array]:
    arguments = features, output["weight"], output["bias"], targets.astype(jnp.int32)
    return _call("softmax", variant, precision, arguments, list(shapes))


def log_probabilities(output: Output, features: Array, mask: Array, precision: str) -> Array:
    shape = len(features), len(output["bias"])
    targets = mask.astype(jnp.int32) - 1  # The kernel skips the rows whose target is negative.
    return _softmax("log_probabilities", output, features, targets, precision, shape)[0]


def token_cross_entropy(output: Output, features: Array, targets: Array, precision: str) -> Array:
    return _softmax("cross_entropy", output, features, targets, precision, targets.shape)[0]


@partial(jax.custom_vjp, nondiff_argnums=(3,))
def cross_entropy(output: Output, features: Array, targets: Array, precision: str) -> Array:
    return token_cross_entropy(output, features, targets, precision).sum()


def _chunk_gradients(
    output: Output, features: Array, targets: Array, precision: str
) -> tuple[tuple[Array, Output], Array]:
    shapes = (array.shape for array in (targets, features, output["weight"], output["bias"]))
    losses, d_features, d_weight, d_bias = _softmax(
        "gradients", output, features, targets, precision, *shapes
    )
    return (losses.sum(), {"weight": d_weight, "bias": d_bias}), d_features


cross_entropy.defvjp(partial(gradients_by_chunks, _chunk_gradients), scaled_gradients)


@partial(jax.custom_vjp, nondiff_argnums=(4,))
def loss_against_samples(
    samples: Output, features: Array, target_logits: Array, target_samples: Array, precision: str
) -> Array:
    return _sampled_forward(samples, features, target_logits, target_samples, precision)[0]


def _sampled_forward(
    samples: Output, features: Array, target_logits: Array, target_samples: Array, precision: str
) -> tuple[Array, Any]:
    """Returns the loss and its gradients."""
    weight, bias = samples["weight"], samples["bias"]
    arguments = features, weight, bias, target_samples.astype(jnp.int32), target_logits
    shapes = [array.shape for array in (target_logits, features, weight, bias)]
    losses, d_features, d_weight, d_bias = _call("softmax", "sampled", precision, arguments, shapes)
    d_target_logits = jnp.expm1(-losses)  # This is the target's probability minus one.
    return losses.sum(), ({"weight": d_weight, "bias": d_bias}, d_features, d_target_logits)


def _sampled_backward(precision: str, gradients: Any, d_loss: Array) -> Any:
    return *jax.tree.map(lambda gradient: gradient * d_loss, gradients), None


loss_against_samples.defvjp(_sampled_forward, _sampled_backward)

"""The native kernels, each with the signature of its plain twin."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from rnn7.models.cells import Carry, Cell
from rnn7.models.matmul import flat
from rnn7.models.output import Output, gradients_by_pieces, scaled_gradients
from rnn7.models.recurrence import Layer

TARGET = "rnn7_kernels"
WIDEST_VECTOR = 16  # floats
SAVED = {"lstm": 4, "gru": 4, "rnn": 1}  # values a unit that the backward pass needs; see cells.h


def _call(
    kernel: str,
    variant: str,
    precision: str,
    arguments: tuple[Array, ...],
    shapes: list[tuple[int, ...]],
    aliases: dict[int, int] | None = None,
) -> list[Array]:
    results = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes]
    call = jax.ffi.ffi_call(f"{TARGET}_{precision}", results, input_output_aliases=aliases)
    return list(call(*arguments, kernel=kernel, variant=variant))


# The time loop.


def unroll(
    cell: Cell, layer: Layer, carry: Carry, inputs: Array, mask: Array, precision: str
) -> tuple[Carry, Array]:
    ids = mask.astype(jnp.int32) - 1  # into a table that is the bias alone
    weights = layer["bias"][None], inputs, layer["input"], layer["recurrent"]
    return _layer(cell.step.__name__, precision, ids, weights, carry)


def unroll_tokens(
    cell: Cell, table: Array, recurrent: Array, carry: Carry, ids: Array, precision: str
) -> tuple[Carry, Array]:
    weights = table, jnp.zeros((*ids.shape, 0)), table[:0], recurrent
    return _layer(cell.step.__name__, precision, ids.astype(jnp.int32), weights, carry)


def _run(
    cell: str, precision: str, ids: Array, weights: Any, carry: Carry, saves: bool
) -> tuple[tuple[Carry, Array], list[Array]]:
    shape = (*ids.shape, carry[0].shape[1])
    saved = ((ids.size | 1) * SAVED[cell] * (shape[2] + -shape[2] % WIDEST_VECTOR),)  # see layer.h
    shapes = [shape, shape if len(carry) > 1 else (0,), saved if saves else (0,)]
    kept = _call("forward", cell, precision, (ids, *weights, carry[0], carry[-1]), shapes)
    return (tuple(each[-1] for each in kept[: len(carry)]), kept[0]), kept


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _layer(
    cell: str, precision: str, ids: Array, weights: Any, carry: Carry
) -> tuple[Carry, Array]:
    return _run(cell, precision, ids, weights, carry, saves=False)[0]


def _layer_shapeward(cell: str, precision: str, ids: Array, weights: Any, carry: Carry) -> Any:
    results, kept = _run(cell, precision, ids, weights, carry, saves=True)
    return results, (ids, weights, carry, kept)


def _layer_backward(cell: str, precision: str, saved: Any, gradients: tuple[Carry, Array]) -> Any:
    (ids, weights, carry, kept), (d_last, d_outputs) = saved, gradients
    given = (ids, *weights, carry[0], carry[-1], *kept, d_outputs, d_last[0], d_last[-1])
    shapes = [each.shape for each in (kept[2], *weights, carry[0], carry[0])]
    _, *d_weights, d_h, d_c = _call("backward", cell, precision, given, shapes, {9: 0})
    return None, tuple(d_weights), (d_h, d_c)[: len(carry)]


_layer.defvjp(_layer_shapeward, _layer_backward)


# Other products.


def _matmul(left: Array, right: Array, precision: str, transposes: str = "NN") -> Array:
    shape = left.shape[transposes[0] == "T"], right.shape[transposes[1] == "N"]
    return _call("matmul", transposes, precision, (left, right), [shape])[0]


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def matmul(inputs: Array, weight: Array, precision: str) -> Array:
    return _matmul(flat(inputs), weight, precision).reshape(*inputs.shape[:-1], -1)


def _product_forward(inputs: Array, weight: Array, precision: str) -> Any:
    return matmul(inputs, weight, precision), (inputs, weight)


def _product_backward(precision: str, saved: Any, gradient: Array) -> tuple[Array, Array]:
    inputs, weight = saved
    d_inputs = _matmul(flat(gradient), weight, precision, "NT").reshape(inputs.shape)
    return d_inputs, _matmul(flat(inputs), flat(gradient), precision, "TN")


matmul.defvjp(_product_forward, _product_backward)


# The output layer.


def _softmax(
    variant: str, output: Output, features: Array, targets: Array, precision: str, *shapes: Any
) -> list[Array]:
    arguments = features, output["weight"], output["bias"], targets.astype(jnp.int32)
    return _call("softmax", variant, precision, arguments, list(shapes))


def log_probabilities(output: Output, features: Array, mask: Array, precision: str) -> Array:
    shape, targets = (len(features), len(output["bias"])), mask.astype(jnp.int32) - 1
    return _softmax("log_probabilities", output, features, targets, precision, shape)[0]


def token_cross_entropy(output: Output, features: Array, targets: Array, precision: str) -> Array:
    return _softmax("nats", output, features, targets, precision, targets.shape)[0]


@partial(jax.custom_vjp, nondiff_argnums=(3,))
def cross_entropy(output: Output, features: Array, targets: Array, precision: str) -> Array:
    return token_cross_entropy(output, features, targets, precision).sum()


def _piece_gradients(
    output: Output, features: Array, targets: Array, precision: str
) -> tuple[tuple[Array, Output], Array]:
    shapes = (each.shape for each in (targets, features, output["weight"], output["bias"]))
    nats, d_features, d_weight, d_bias = _softmax(
        "gradients", output, features, targets, precision, *shapes
    )
    return (nats.sum(), {"weight": d_weight, "bias": d_bias}), d_features


cross_entropy.defvjp(partial(gradients_by_pieces, _piece_gradients), scaled_gradients)

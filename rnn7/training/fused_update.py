"""An optimizer's whole update as one native kernel. `optimizer.apply` is the reference."""

import sys
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike

from rnn7.storage.trees import Tree
from rnn7.training.optimizer import ADAM_BETA2, EPSILON, RMSPROP_DECAY, apply, make_optimizer
from rnn7.training.settings import Optimization

TARGET = "rnn7_kernels_float32"
RULES = ("adam", "sgd", "rmsprop")
TOLERANCE = 1e-5


def fused_apply(
    settings: Optimization,
    params: Tree,
    gradients: Tree,
    state: Tree,
    scale: ArrayLike,
    lr: ArrayLike,
) -> tuple[Tree, Tree]:
    """Updates optax's own `state`, so that a checkpoint does not depend on the kernel."""
    # Each moment has a decay, a weight for the new gradient, and a bias correction.
    mean = settings.momentum, 1.0, 1.0
    square = RMSPROP_DECAY, 1 - RMSPROP_DECAY, 1.0
    fields, changed = {}, {}  # `fields` maps the kernel's letter for a moment to optax's name.
    if settings.optimizer == "adam":
        count = changed["count"] = optax.safe_increment(optax.tree.get(state, "count"))
        betas = settings.momentum, ADAM_BETA2
        mean, square = ((beta, 1 - beta, 1 / (1 - beta**count)) for beta in betas)
        fields = {"m": "mu", "s": "nu"}
    elif settings.optimizer == "rmsprop":
        fields = {"s": "nu"}
    elif settings.momentum:
        fields = {"m": "trace"}
    limits = settings.gradient_clipping, settings.cutoff_norm, settings.weight_decay
    rule = jnp.array([lr, scale, *limits, *mean, *square, EPSILON], jnp.float32)  # See update.h.

    moments = [optax.tree.get(state, field) for field in fields.values()]
    arrays, structure = jax.tree.flatten([params, *moments])
    read_only = [rule, *jax.tree.leaves(gradients)]
    in_place = {len(read_only) + index: index for index in range(len(arrays))}
    shapes = [jax.ShapeDtypeStruct(array.shape, array.dtype) for array in arrays]
    call = jax.ffi.ffi_call(TARGET, shapes, input_output_aliases=in_place)
    params, *moments = jax.tree.unflatten(
        structure, call(*read_only, *arrays, kernel="update", variant="".join(fields))
    )
    changed |= zip(fields.values(), moments, strict=True)
    return params, optax.tree.set(state, **changed)


def check_update() -> None:
    """Ends the process with a message if the kernel is wrong."""
    adam = Optimization("adam", 0.9, gradient_clipping=0.5, cutoff_norm=9.0, weight_decay=0.3)
    for settings in (adam, replace(adam, optimizer="sgd", momentum=0.0, cutoff_norm=0.0)):
        error = difference(settings)
        if not error <= TOLERANCE:  # This catches NaN too.
            sys.exit(f"{settings.optimizer}: an update is off by {error:.2g}")


def difference(settings: Optimization) -> float:
    """Returns the kernel's largest error in the weights and the state, after three updates."""

    def three_updates(update: Tree) -> Tree:
        random = np.random.default_rng(0)

        def draw() -> Tree:
            shapes = {"bias": (37,), "weight": (301, 131)}
            return {name: random.standard_normal(size, np.float32) for name, size in shapes.items()}

        params = draw()
        state = init(params)
        for scale in (0.4, 0.01, 2.0):
            params, state = update(params, draw(), state, scale, 0.1)
        return jax.device_get((params, state))

    init = jax.jit(make_optimizer(settings).init)
    actual = three_updates(jax.jit(partial(fused_apply, settings)))
    expected = three_updates(jax.jit(partial(apply, settings)))
    errors = jax.tree.map(lambda first, second: abs(first - second).max(), actual, expected)
    return float(np.max(jax.tree.leaves(errors)))

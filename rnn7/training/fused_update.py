"""An optimizer's whole update as one native kernel. `optimizer.apply` is its plain twin."""

import sys
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike

from rnn7.training.optimizer import ADAM_DECAY, EPSILON, RMSPROP_DECAY, apply, make_optimizer
from rnn7.training.problem import Tree
from rnn7.training.settings import Optimization

TARGET = "rnn7_kernels_float32"
RULES = ("adam", "sgd", "rmsprop")


def fused_apply(
    settings: Optimization,
    params: Tree,
    gradients: Tree,
    state: Tree,
    scale: ArrayLike,
    rate: ArrayLike,
) -> tuple[Tree, Tree]:
    """`state` is optax's own, so a checkpoint does not depend on the kernel."""
    momentum, changed = settings.momentum, {}
    # Of each moment: the share that it keeps, the share that it takes, and its bias correction.
    mean, square, fields = (momentum, 1.0, 1.0), (RMSPROP_DECAY, 1 - RMSPROP_DECAY, 1.0), {}
    if settings.optimizer == "adam":
        count = changed["count"] = optax.safe_increment(optax.tree.get(state, "count"))
        mean, square = ((it, 1 - it, 1 / (1 - it**count)) for it in (momentum, ADAM_DECAY))
        fields = {"m": "mu", "s": "nu"}
    elif settings.optimizer == "rmsprop":
        fields = {"s": "nu"}
    elif momentum:
        fields = {"m": "trace"}
    limits = settings.gradient_clipping, settings.cutoff_norm, settings.weight_decay
    rule = jnp.array([rate, scale, *limits, *mean, *square, EPSILON], jnp.float32)  # see update.h

    moments = [optax.tree.get(state, field) for field in fields.values()]
    arrays, structure = jax.tree.flatten([params, *moments])
    read = [rule, *jax.tree.leaves(gradients)]
    in_place = {len(read) + index: index for index in range(len(arrays))}
    shapes = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in arrays]
    call = jax.ffi.ffi_call(TARGET, shapes, input_output_aliases=in_place)
    params, *moments = jax.tree.unflatten(
        structure, call(*read, *arrays, kernel="update", variant="".join(fields))
    )
    changed |= zip(fields.values(), moments, strict=True)
    return params, optax.tree.set(state, **changed)


def check_update() -> None:
    """Ends the process with a message if the kernel is wrong."""
    adam = Optimization("adam", 0.9, gradient_clipping=0.5, cutoff_norm=9.0, weight_decay=0.3)
    for settings in (adam, replace(adam, optimizer="sgd", momentum=0.0, cutoff_norm=0.0)):
        if not (error := difference(settings)) <= 1e-5:
            sys.exit(f"{settings.optimizer}: an update is off by {error:.2g}")


def difference(settings: Optimization) -> float:
    """The greatest between the twins' weights and states, after three updates."""
    random, optimizer = np.random.default_rng(0), make_optimizer(settings)

    def draw() -> Tree:
        shapes = {"bias": (37,), "weight": (301, 131)}
        return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}

    twins = jax.jit(partial(fused_apply, settings)), jax.jit(partial(apply, optimizer))
    results = [(params := draw(), jax.jit(optimizer.init)(params))] * 2
    for scale in (0.4, 0.01, 2.0):
        gradients = draw()
        results = [
            twin(params, gradients, state, scale, 0.1)
            for twin, (params, state) in zip(twins, results, strict=True)
        ]
    gaps = jax.tree.map(lambda ours, plain: abs(ours - plain).max(), *jax.device_get(results))
    return float(np.max(jax.tree.leaves(gaps)))

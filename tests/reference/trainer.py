"""What training means: plain loops over examples and tokens, `jax.grad` and optax.

It takes rnn7's token ids, and which pairs share a batch. All else is worked out here, from the
flags' values: windows, initial weights, dropout, the sampled softmax, the schedule and the updates.
"""

import itertools
import zlib
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from tests.reference import network

GATES = {"lstm": 4, "gru": 3, "rnn": 1}


class Example(NamedTuple):
    source: list
    inputs: list
    targets: list


def pair(prompt, reply):
    return Example(prompt, [0, *reply], [*reply, 0])


def pairs_in(batch):
    """Returns the examples of a padded batch, in order."""
    sources = batch.get("source", batch["targets"][:0])[::-1].T
    padded = zip(sources, batch["targets"].T, strict=True)
    pairs = ([ids[ids >= 0].tolist() for ids in both] for both in padded)
    return [Example(source, [0, *targets[:-1]], targets) for source, targets in pairs if targets]


def windows(text, batch_size, steps):
    """Cuts a text into the batches of truncated BPTT."""
    length, inputs = -(-len(text) // batch_size), [0, *text[:-1]]
    cuts = [slice(index * length, (index + 1) * length) for index in range(batch_size)]
    return [
        [Example([], inputs[cut][at : at + steps], text[cut][at : at + steps]) for cut in cuts]
        for at in range(0, length, steps)
    ]


def initial_weights(flags, vocab, counts):
    """Draws the weights in the alphabetical order of their names."""
    hidden, embedding, shapes = flags.hiddenSize, flags.embeddingSize, {}
    sides = {"dialog": ["decoder", "encoder"], "classify": ["encoder"]}
    for side in sides.get(flags.task, ["decoder"]):
        ways = ["", "_forward"] if side == "encoder" and flags.bidirectional else [""]
        units = hidden // len(ways)
        gates = GATES[flags.cell] * units
        if side == "encoder" or not flags.tieEmbeddings:
            shapes["embedding", side] = vocab, embedding
        for depth, way in itertools.product(range(flags.numLayers), ways):
            layer = side, f"{flags.cell}{depth}{way}"
            shapes[*layer, "input"] = hidden if depth else embedding, gates
            shapes[*layer, "recurrent"] = units, gates
            shapes[*layer, "bias"] = (gates,)
    if flags.attention:
        shapes["attention", "query"] = hidden, hidden
        shapes["attention", "mix"] = 2 * hidden, hidden
    if flags.tieEmbeddings and embedding != hidden:
        shapes["projection",] = hidden, embedding
    shapes["output", "weight"] = embedding if flags.tieEmbeddings else hidden, len(counts)
    shapes["output", "bias"] = (len(counts),)

    random, params = np.random.default_rng(flags.seed), {"embedding": {}}
    for path, shape in sorted(shapes.items()):
        if flags.uniform or path[-1] != "bias":
            bound = flags.uniform or (1 if path[0] == "embedding" else hidden**-0.5)
            value = (2 * random.random(shape, np.float32) - 1) * bound
        elif path[0] == "output":
            value = np.log((counts + 1) / (counts.sum() + len(counts)))
        else:
            value = np.zeros(shape)
            if flags.cell == "lstm":  # The forget gate starts open.
                value[len(value) // 4 : len(value) // 2] = 1
        group = params
        for name in path[:-1]:
            group = group.setdefault(name, {})
        group[path[-1]] = value.astype(np.float32)
    return params


def scheduled_lr(flags, step, steps_per_epoch):
    epoch, position = divmod(step, steps_per_epoch)
    elapsed = {"linear": epoch + position / (steps_per_epoch - 1), "epoch": epoch}
    if flags.lrDecay in elapsed:
        decay = elapsed[flags.lrDecay] * (flags.learningRate - flags.minLR) / flags.saturateEpoch
        value = max(flags.minLR, flags.learningRate - decay)
    else:
        reached = [value for after, value in flags.schedule or () if after <= epoch]
        value = [flags.learningRate, *reached][-1]
    return value * min(1, (step + 1) / max(flags.warmupSteps, 1))


def rule(flags):
    """Returns the optimizer, with a learning rate of 1."""
    if flags.optimizer == "adam":
        return optax.adam(1.0, b1=flags.momentum)
    if flags.optimizer == "sgd":
        return optax.sgd(1.0, flags.momentum)
    if flags.optimizer == "rmsprop":
        return optax.rmsprop(1.0, decay=0.95, eps_in_sqrt=False)

    def labels(params):
        def label(path, leaf):
            hidden = leaf.ndim == 2 and path[0].key not in ("embedding", "output")
            return "muon" if hidden else "adam"

        return jax.tree.map_with_path(label, params)

    muon = optax.contrib.muon(1.0, beta=flags.momentum, consistent_rms=0.2)
    adam = optax.adam(1.0, b1=flags.momentum, nesterov=True)
    return optax.partition({"muon": muon, "adam": adam}, labels)


def draw_randomness(flags, step, batch_size, vocab):
    """Draws an update's dropout masks for each sequence, and its softmax's candidates."""

    def key(*places):
        key = jax.random.fold_in(jax.random.key(flags.seed), step)
        for place in places:
            number = zlib.crc32(place.encode()) if isinstance(place, str) else place
            key = jax.random.fold_in(key, number)
        return key

    widths = {("output",): flags.hiddenSize} | {
        (side, f"{flags.cell}{depth}"): flags.hiddenSize if depth else flags.embeddingSize
        for side in ("encoder", "decoder")
        for depth in range(flags.numLayers)
    }
    keep = 1 - flags.dropout
    masks = [
        {
            place: np.asarray(jax.random.bernoulli(key(*place, index), keep, (width,))) / keep
            for place, width in widths.items()
        }
        if flags.dropout
        else {}
        for index in range(batch_size)
    ]
    if not 0 < (count := flags.softmaxSamples) < vocab:
        return masks, None
    edges = np.array([n + round((vocab - count + 1) ** (n / count)) - 1 for n in range(count + 1)])
    ids = jax.random.randint(key("softmax"), (count,), edges[:-1], edges[1:])
    return masks, (ids, np.diff(edges))


attend = jax.jit(partial(network.attend, jnp))


@partial(jax.jit, static_argnums=0)
def read_vector(cell, layer, state, x, mask):
    return network.cell(jnp, cell, layer, state, x * mask)


@jax.jit
def embed(table, token):
    return table[token]


def mask_of(masks, place, x):
    return masks.get(place, np.ones(len(x), np.float32))


def read_token(cell, side, params, states, token, masks):
    tied = side not in params["embedding"]
    table = params["output"]["weight"].T if tied else params["embedding"][side]
    x, following = embed(table, token), []
    for depth, state in enumerate(states):
        name = f"{cell}{depth}"
        mask = mask_of(masks, (side, name), x)
        following.append(read_vector(cell, params[side][name], state, x, mask))
        x = following[-1][0]
    return following


def token_cross_entropy(params, x, target, masks, candidates, smoothing):
    head = {name: params[name] for name in params.keys() & {"projection", "output"}}
    return output_loss(head, x, target, mask_of(masks, ("output",), x), candidates, smoothing)


@jax.jit
def output_loss(params, x, target, mask, candidates, smoothing):
    x = x * mask
    if "projection" in params:
        x = x @ params["projection"]
    odds = jnp.exp(x @ params["output"]["weight"] + params["output"]["bias"])
    losses = -jnp.log(odds / odds.sum())
    if candidates is None:
        return (1 - smoothing) * losses[target] + smoothing * losses.mean()
    ids, stratum_sizes = candidates
    others = (odds[ids] * stratum_sizes * (ids != target)).sum()
    sampled = -jnp.log(odds[target] / (odds[target] + others))
    return sampled + smoothing * (losses.mean() - losses[target])


def read_both_ways(flags, params, source, masks):
    """Returns each layer's last state, and the top one's outputs. The backward half is first."""
    values, states = [embed(params["embedding"]["encoder"], token) for token in source], []
    for name in (f"{flags.cell}{depth}" for depth in range(flags.numLayers)):
        halves, lasts = [], []
        for way, direction in (("", -1), ("_forward", 1)):
            state, outputs = (np.zeros(flags.hiddenSize // 2, np.float32),) * 2, []
            for x in values[::direction]:
                mask = mask_of(masks, ("encoder", name), x)
                state = read_vector(flags.cell, params["encoder"][name + way], state, x, mask)
                outputs.append(state[0])
            halves.append(outputs[::direction])
            lasts.append(state)
        values = [jnp.concatenate(both) for both in zip(*halves, strict=True)]
        states.append(tuple(jnp.concatenate(both) for both in zip(*lasts, strict=True)))
    return states, values


def example_loss(flags, params, example, states=None, masks=None, candidates=None, smoothing=0.0):
    """Returns the summed loss, and the hidden states in which the example ends."""
    zeros = np.zeros(flags.hiddenSize, np.float32)
    states, masks = states or [(zeros, zeros)] * flags.numLayers, masks or {}
    loss, memory = 0, []
    if flags.bidirectional:
        states, memory = read_both_ways(flags, params, example.source, masks)
    for token in [] if flags.bidirectional else reversed(example.source):
        states = read_token(flags.cell, "encoder", params, states, token, masks)
        memory.append(states[-1][0])
    if flags.task == "classify":
        pooled = jnp.stack(memory).max(axis=0)
        return token_cross_entropy(params, pooled, *example.targets, masks, None, smoothing), None
    for token, target in zip(example.inputs, example.targets, strict=True):
        states = read_token(flags.cell, "decoder", params, states, token, masks)
        x = states[-1][0]
        if flags.attention:
            x = attend(params["attention"], memory, x)
        loss += token_cross_entropy(params, x, target, masks, candidates, smoothing)
    return loss, states


def with_connections_dropped(flags, step, params):
    """Drops each recurrent weight whose own random byte is below the rate."""

    def drop(path, weight):
        if not flags.dropConnect or path[-1].key != "recurrent":
            return weight
        key = jax.random.fold_in(jax.random.key(flags.seed), step)
        key = jax.random.fold_in(key, zlib.crc32(jax.tree_util.keystr(path).encode()))
        words = np.asarray(jax.random.bits(key, (-(-weight.size // 4),)))
        draws = np.frombuffer(words.tobytes(), np.uint8, weight.size).reshape(weight.shape) / 256
        return weight * (draws >= flags.dropConnect) / (1 - flags.dropConnect)

    return jax.tree.map_with_path(drop, params)


def batch_loss(params, flags, step, batch, states, masks, candidates):
    params = with_connections_dropped(flags, step, params)
    results = [
        example_loss(flags, params, *arguments, candidates, flags.labelSmoothing)
        for arguments in zip(batch, states, masks, strict=True)
    ]
    return sum(loss for loss, _ in results), [states for _, states in results]


def mean_loss(flags, params, examples):
    loss = sum(float(example_loss(flags, params, example)[0]) for example in examples)
    return loss / sum(len(example.targets) for example in examples)


def clipped(flags, gradient):
    if bound := flags.gradientClipping:
        gradient = jax.tree.map(lambda leaf: leaf.clip(-bound, bound), gradient)
    norm = np.sqrt(sum((leaf**2).sum() for leaf in jax.tree.leaves(gradient)))
    scale = min(1, flags.cutoffNorm / norm) if flags.cutoffNorm else 1
    return jax.tree.map(lambda leaf: leaf * np.float32(scale), gradient)


def moved(flags, learning_rate, weight, update):
    decay = flags.weightDecay * weight if weight.ndim == 2 else 0
    return weight + learning_rate * (np.asarray(update) - decay)


def with_unseen_rows_kept(batch, before, after):
    """An embedding row that a batch does not read keeps its weights and its optimizer state."""
    seen = {
        "encoder": [token for example in batch for token in example.source],
        "decoder": [token for example in batch for token in example.inputs],
    }

    def keep(path, old, new):
        if "['embedding']" not in jax.tree_util.keystr(path):
            return new
        return np.where(np.isin(np.arange(len(old)), seen[path[-1].key])[:, None], new, old)

    return jax.tree.map_with_path(keep, before, after)


def train(values, vocab_size, batches_of, valid, test):
    """`batches_of(epoch)` gives lists of examples. Returns what a run folder would hold."""
    flags, first = SimpleNamespace(**values), batches_of(1)
    targets = [token for batch in first for example in batch for token in example.targets]
    outputs = 0 if flags.task == "classify" else vocab_size
    params = initial_weights(flags, vocab_size, np.bincount(targets, minlength=outputs))
    optimizer = rule(flags)
    moments, update = optimizer.init(params), jax.jit(optimizer.update)
    run, step = SimpleNamespace(losses=[], metrics=[], models=[]), 0
    for epoch in range(1, flags.maxEpoch + 1):
        states = None
        for batch in batches_of(epoch):
            if states is None or flags.task != "lm":
                states = [None] * len(batch)
            randomness = draw_randomness(flags, step, len(batch), vocab_size)
            (loss, states), gradient = jax.value_and_grad(batch_loss, has_aux=True)(
                params, flags, step, batch, states, *randomness
            )
            gradient = jax.tree.map(lambda g: np.asarray(g) * (len(first) / len(targets)), gradient)
            updates, new_moments = update(clipped(flags, gradient), moments, params)
            move = partial(moved, flags, scheduled_lr(flags, step, len(first)))
            after = jax.tree.map(move, params, updates), new_moments
            if not flags.denseEmbeddings:
                after = with_unseen_rows_kept(batch, (params, moments), after)
            (params, moments), step = after, step + 1
            run.losses.append(float(loss))
        run.models.append(params)
        run.metrics.append(
            {
                "lr_start": scheduled_lr(flags, step - len(first), len(first)),
                "lr_end": scheduled_lr(flags, step - 1, len(first)),
                "train_loss": sum(run.losses[-len(first) :]) / len(targets),
                "valid_loss": mean_loss(flags, params, valid),
            }
        )
    run.best_epoch = 1 + int(np.argmin([record["valid_loss"] for record in run.metrics]))
    run.best, run.last = run.models[run.best_epoch - 1], params
    run.test_loss = mean_loss(flags, run.best, test) if test else None
    return run

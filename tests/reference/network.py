"""The plain network: one sequence, one token and one gate at a time. `xp` is NumPy or jax.numpy."""

import numpy as np


def cell(xp, name, layer, state, x):
    def sigmoid(z):
        return 1 / (1 + xp.exp(-z))

    h, c = state
    a, b = x @ layer["input"] + layer["bias"], h @ layer["recurrent"]
    if name == "lstm":
        i, f, g, o = xp.split(a + b, 4)
        c = sigmoid(f) * c + sigmoid(i) * xp.tanh(g)
        return sigmoid(o) * xp.tanh(c), c
    if name == "gru":
        (az, ar, an), (bz, br, bn) = xp.split(a, 3), xp.split(b, 3)
        z = sigmoid(az + bz)
        return z * h + (1 - z) * xp.tanh(an + sigmoid(ar + br) * bn), c
    return xp.tanh(a + b), c


def attend(xp, attention, memory, x):
    odds = xp.exp(xp.stack(memory) @ (x @ attention["query"]))
    context = odds / odds.sum() @ xp.stack(memory)
    return xp.tanh(xp.concatenate([context, x]) @ attention["mix"])


def log_probs(shape, params, prompt, inputs, xp=np):
    """Returns [T, V], a row after each input. With no prompt, this is a language model."""
    states = [(xp.zeros(shape.hidden_size),) * 2] * shape.num_layers

    def read(side, token):
        x = params["embedding"].get(side, params["output"]["weight"].T)[token]
        for depth in range(shape.num_layers):
            states[depth] = cell(
                xp, shape.cell, params[side][f"{shape.cell}{depth}"], states[depth], x
            )
            x = states[depth][0]
        return x

    memory, rows = [read("encoder", token) for token in reversed(prompt)], []
    for token in inputs:
        x = read("decoder", token)
        if shape.attention:
            x = attend(xp, params["attention"], memory, x)
        if "projection" in params:
            x = x @ params["projection"]
        logits = x @ params["output"]["weight"] + params["output"]["bias"]
        rows.append(logits - xp.log(xp.exp(logits).sum()))
    return xp.stack(rows)


def nats(shape, params, pairs, xp=np):
    """Sums the cross-entropy of every reply and its end token, which is id 0."""
    return -sum(
        log_probs(shape, params, prompt, [0, *reply], xp)[
            np.arange(len(reply) + 1), np.array([*reply, 0])
        ].sum()
        for prompt, reply in pairs
    )

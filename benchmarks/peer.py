"""The same training in PyTorch. Takes `standard` or `tuned`, then train.py's flags; prints JSON.

It shares rnn7's tokenizer and vocabulary, so that both count the same tokens, and nothing else.
"""

import itertools
import json
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from rnn7.data.pairs import Pairs
from rnn7.devices import host
from rnn7.flags import train as train_flags
from rnn7.system import console  # isort: split  (first, for it starts the clock)
from rnn7.training.reading import read_dataset

WARM_UP = 3


class Model(nn.Module):  # type: ignore[misc]
    def __init__(self, task: Any, vocab_size: int, sparse: bool) -> None:
        super().__init__()
        shape, sides = task.architecture, range(1 + (task.task == "dialog"))
        self.tables = nn.ModuleList(
            nn.Embedding(vocab_size, shape.embedding_size, sparse=sparse) for _ in sides
        )
        self.stacks = nn.ModuleList(
            nn.LSTM(shape.embedding_size, shape.hidden_size, shape.num_layers) for _ in sides
        )
        self.output = nn.Linear(shape.hidden_size, vocab_size)

    def forward(self, batch: dict[str, Any], carry: Any) -> tuple[Any, Any]:
        if "source" in batch:
            _, carry = self.stacks[1](self.tables[1](batch["source"]))
        features, carry = self.stacks[0](self.tables[0](batch["inputs"]), carry)
        features = features.flatten(0, 1)
        if len(batch["positions"]) < len(features):
            features = features[batch["positions"]]
        loss = nn.functional.cross_entropy(self.output(features), batch["targets"])
        return loss, tuple(each.detach() for each in carry)


def sorted_batches(pairs: Pairs, size: int) -> Iterator[dict[str, np.ndarray]]:
    """Each padded only to its own longest, which after sorting is next to no padding."""
    order = np.lexsort((pairs.prompts.lengths, pairs.replies.lengths))
    for start in np.random.default_rng(0).permutation(np.arange(0, len(order), size)):
        prompts, replies = (
            each.pick(order[start : start + size]) for each in (pairs.prompts, pairs.replies)
        )
        source = prompts.reversed(prompts.lengths.max(), size)
        yield replies.for_decoder(replies.lengths.max() + 1, size) | {"source": source}


def on_device(batch: dict[str, np.ndarray], device: str) -> dict[str, Any]:
    positions = np.flatnonzero(batch["targets"] >= 0)
    arrays = batch | {"positions": positions, "targets": batch["targets"].ravel()[positions]}
    return {
        name: torch.from_numpy(array.clip(0).astype(np.int64)).to(device, non_blocking=True)
        for name, array in arrays.items()
    }


def main(form: str, arguments: list[str]) -> None:
    settings = train_flags.parse(arguments)
    task, rule, rate = (
        settings.task,
        settings.training.optimization,
        settings.training.rate.learning_rate,
    )
    device = f"cuda:{settings.device.gpu[0]}" if settings.device.gpu else "cpu"
    data, tuned = read_dataset(task), form == "tuned"
    sparse = tuned and (task.task == "dialog")
    model = Model(task, data.facts()["vocab_size"], sparse).to(device)
    dense = [each for name, each in model.named_parameters() if not (sparse and "tables" in name)]
    kind = torch.optim.SGD if rule.optimizer == "sgd" else torch.optim.Adam
    optimizers: list[Any] = [kind(dense, lr=rate, fused=True)]
    if sparse:
        optimizers.append(torch.optim.SparseAdam(list(model.tables.parameters()), lr=rate))
    # Emulated bfloat16 would only slow the peer down.
    rounded = tuned and (device != "cpu" or host.has_native_bfloat16())

    size = task.data.batch_size
    if isinstance(data.train, Pairs):
        batches = sorted_batches(data.train, size)
    else:
        stream = data.train.for_training(size, 1)
        batches = (batch for _ in itertools.count() for batch in stream.epoch((0, 0), 0))

    carry, tokens, times = None, 0, []
    last = WARM_UP + settings.training.max_steps
    for step, arrays in enumerate(itertools.islice(batches, last), 1):
        batch = on_device(arrays, device)
        with torch.autocast(device.partition(":")[0], torch.bfloat16, enabled=rounded):
            loss, carry = model(batch, carry)
        model.zero_grad()
        loss.backward()
        if rule.gradient_clipping:
            nn.utils.clip_grad_value_(dense, rule.gradient_clipping, foreach=True)
        if rule.cutoff_norm:
            nn.utils.clip_grad_norm_(dense, rule.cutoff_norm, foreach=True)
        for optimizer in optimizers:
            optimizer.step()
        tokens += len(batch["targets"]) * (step > WARM_UP)
        if step in (1, WARM_UP, last):
            loss.item()  # waits for the device
            times.append(time.monotonic())
    result = {
        "tokens_per_second": tokens / (times[2] - times[1]),
        "first_update_seconds": times[0] - console.STARTED,
    }
    console.say(json.dumps(result))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])

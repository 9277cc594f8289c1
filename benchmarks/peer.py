"""The same training in PyTorch. Takes `standard` or `tuned`, then train.py's flags; prints JSON."""

import itertools
import json
import sys
import time
from typing import Any

import numpy as np
import torch
from torch import nn

from benchmarks.peer_models import MODELS, Arrays, Batch, Carry, Model
from rnn7.devices import host
from rnn7.flags import train as train_flags
from rnn7.system import console  # isort: split  (first, for it starts the clock)
from rnn7.training.reading import read_dataset
from rnn7.training.settings import Training

WARM_UP = 3


class Trainer:
    def __init__(self, model: Model, training: Training, device: str) -> None:
        self.model, self.device, self.rule = model.to(device), device, training.optimization
        self.carry: Carry = None
        # Emulated bfloat16 would only slow the peer down.
        self.uses_bfloat16 = model.is_tuned and (device != "cpu" or host.has_native_bfloat16())

        sparse = [module.weight for module in model.modules() if getattr(module, "sparse", False)]
        self.dense = [weight for weight in model.parameters() if weight not in set(sparse)]
        matrices = [weight for weight in self.dense if weight.ndim > 1]
        biases = [weight for weight in self.dense if weight.ndim == 1]
        groups = [{"params": matrices, "weight_decay": self.rule.weight_decay}, {"params": biases}]
        kind = torch.optim.SGD if self.rule.optimizer == "sgd" else torch.optim.AdamW
        lr = training.rate.learning_rate
        self.optimizers: list[Any] = [kind(groups, lr=lr, weight_decay=0, fused=True)]
        if sparse:
            self.optimizers.append(torch.optim.SparseAdam(sparse, lr=lr))

    def update(self, arrays: Arrays) -> torch.Tensor:
        batch = self._on_device(arrays)
        with torch.autocast(self.device.partition(":")[0], torch.bfloat16, self.uses_bfloat16):
            loss, self.carry = self.model(batch, self.carry)
        self.model.zero_grad()
        loss.backward()
        for weight in self.dense:
            if weight.grad.is_sparse:  # Lookups alone have used it, as in a sampled softmax.
                weight.grad = weight.grad.to_dense()
        if self.rule.gradient_clipping:
            nn.utils.clip_grad_value_(self.dense, self.rule.gradient_clipping, foreach=True)
        if self.rule.cutoff_norm:
            nn.utils.clip_grad_norm_(self.dense, self.rule.cutoff_norm, foreach=True)
        for optimizer in self.optimizers:
            optimizer.step()
        return loss

    def _on_device(self, arrays: Arrays) -> Batch:
        batch = {}
        for name, array in arrays.items():
            tensor = torch.from_numpy(array.astype(np.int64) if array.dtype == np.int32 else array)
            batch[name] = tensor.to(self.device, non_blocking=True)
        return batch


def count_weights(model: Model) -> int:
    """Leaves out the second bias of PyTorch's recurrent layers, which rnn7's do without."""
    return sum(weight.numel() for name, weight in model.named_parameters() if "bias_hh" not in name)


def main(form: str, arguments: list[str]) -> None:
    settings = train_flags.parse(arguments)
    task = settings.task
    model = MODELS[task.task](task, read_dataset(task), is_tuned=form == "tuned")
    device = f"cuda:{settings.device.gpu[0]}" if settings.device.gpu else "cpu"
    trainer = Trainer(model, settings.training, device)

    tokens, times = 0, []
    last = WARM_UP + settings.training.max_steps
    for step, arrays in enumerate(itertools.islice(model.batches(), last), 1):
        loss = trainer.update(arrays)
        if step > WARM_UP:
            tokens += len(arrays["targets"])
        if step in (1, WARM_UP, last):
            loss.item()  # waits for the device
            times.append(time.monotonic())
    result = {
        "tokens_per_second": tokens / (times[2] - times[1]),
        "first_update_seconds": times[0] - console.STARTED,
        "weights": count_weights(model),
    }
    console.say(json.dumps(result))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])

"""rnn7's models and losses in PyTorch, each with the batches that suit PyTorch best.

They share rnn7's reader and vocabulary, so that both count the same tokens, and nothing else.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rnn7.data.pairs import Pairs
from rnn7.tasks.dataset import Dataset
from rnn7.tasks.settings import TaskSettings

Arrays = dict[str, np.ndarray]
Batch = dict[str, Tensor]
Carry = tuple[Tensor, ...] | None


class Model(nn.Module, ABC):  # type: ignore[misc]
    def __init__(self, task: TaskSettings, dataset: Dataset[Any], is_tuned: bool) -> None:
        super().__init__()
        self.task, self.dataset, self.is_tuned = task, dataset, is_tuned

    @abstractmethod
    def batches(self) -> Iterator[Arrays]:
        """Yields training batches. `targets` has one row for each target that is counted."""

    @abstractmethod
    def forward(self, batch: Batch, carry: Carry) -> tuple[Tensor, Carry]:
        """Returns the mean loss, and the hidden state for truncated BPTT."""


class TextModel(Model):
    """A language model or, for dialog, an encoder and a decoder."""

    def __init__(self, task: TaskSettings, dataset: Dataset[Any], is_tuned: bool) -> None:
        super().__init__(task, dataset, is_tuned)
        shape, vocab_size = task.architecture, dataset.facts()["vocab_size"]
        embedding_size, hidden_size = shape.embedding_size, shape.hidden_size
        is_sparse = is_tuned and task.task == "dialog"
        if task.task == "dialog":
            units = hidden_size // 2 if shape.bidirectional else hidden_size
            self.source_embedding = nn.Embedding(vocab_size, embedding_size, sparse=is_sparse)
            self.encoder = nn.LSTM(
                embedding_size, units, shape.num_layers, bidirectional=shape.bidirectional
            )
        if not shape.tie_embeddings:
            self.embedding = nn.Embedding(vocab_size, embedding_size, sparse=is_sparse)
        self.decoder = nn.LSTM(embedding_size, hidden_size, shape.num_layers)
        if shape.attention:
            self.query = nn.Linear(hidden_size, hidden_size, bias=False)
            self.mix = nn.Linear(2 * hidden_size, hidden_size, bias=False)
        feature_size = embedding_size if shape.tie_embeddings else hidden_size
        self.projection = nn.Identity()
        if feature_size != hidden_size:
            self.projection = nn.Linear(hidden_size, feature_size, bias=False)
        self.output = nn.Linear(feature_size, vocab_size)

    def batches(self) -> Iterator[Arrays]:
        train, size = self.dataset.train, self.task.data.batch_size
        if isinstance(train, Pairs):
            batches = _sorted_batches(train, size)
        else:
            stream = train.for_training(size, 1)
            batches = (batch for _ in itertools.count() for batch in stream.epoch((0, 0), 0))
        for batch in batches:
            positions = np.flatnonzero(batch["targets"] >= 0)
            arrays = {"inputs": batch["inputs"].clip(0)}
            if "source" in batch:
                arrays["source"] = batch["source"].clip(0)
            if self.task.architecture.attention:
                arrays["source_mask"] = batch["source"] >= 0
            yield arrays | {"positions": positions, "targets": batch["targets"].ravel()[positions]}

    def forward(self, batch: Batch, carry: Carry) -> tuple[Tensor, Carry]:
        shape = self.task.architecture
        if "source" in batch:
            memory, carry = self._encode(batch["source"])
        if shape.tie_embeddings:
            inputs = self._output_rows(batch["inputs"])
        else:
            inputs = self.embedding(batch["inputs"])
        features, last = self.decoder(self._dropout(inputs), carry)
        if shape.attention:
            features = self._attend(features, memory, batch["source_mask"])
        features = self._dropout(features).flatten(0, 1)
        if len(batch["positions"]) < len(features):
            features = features[batch["positions"]]
        features = self.projection(features)
        if self.task.regularization.softmax_samples:
            loss = self._sampled_loss(features, batch["targets"])
        else:
            loss = functional.cross_entropy(self.output(features), batch["targets"])
        return loss, tuple(part.detach() for part in last)

    def _encode(self, source: Tensor) -> tuple[Tensor, Carry]:
        """Reads the little padding that sorting leaves, because packed sequences are slower."""
        memory, carry = self.encoder(self._dropout(self.source_embedding(source)))
        if self.encoder.bidirectional:
            carry = tuple(torch.cat([part[0::2], part[1::2]], -1) for part in carry)
        return memory, carry

    def _attend(self, outputs: Tensor, memory: Tensor, mask: Tensor) -> Tensor:
        queries, memory = self.query(outputs).transpose(0, 1), memory.transpose(0, 1)
        scores = (queries @ memory.mT).masked_fill(~mask.T[:, None], -torch.inf)
        attended = (scores.softmax(-1) @ memory).transpose(0, 1)
        return self.mix(torch.cat([attended, outputs], -1)).tanh()

    def _dropout(self, values: Tensor) -> Tensor:
        """Drops the same units of [T, B, H] at every step."""
        if rate := self.task.regularization.dropout:
            return values * functional.dropout(torch.ones_like(values[0]), rate)
        return values

    def _output_rows(self, ids: Tensor) -> Tensor:
        return functional.embedding(ids, self.output.weight, sparse=self.is_tuned)

    def _sampled_loss(self, features: Tensor, targets: Tensor) -> Tensor:
        """Computes the softmax over the target and one token of each stratum of the vocabulary."""
        count, bias = self.task.regularization.softmax_samples, self.output.bias
        slack = np.geomspace(1, len(bias) - count + 1, count + 1).round().astype(int) - 1
        edges = torch.from_numpy(np.arange(count + 1) + slack).to(bias.device)
        sizes = edges.diff()
        samples = edges[:-1] + (torch.rand(count, device=bias.device) * sizes).long()
        others = functional.linear(
            features, self._output_rows(samples), bias[samples] + sizes.log()
        )
        others = others.masked_fill(samples == targets[:, None], -torch.inf)
        target_logits = (features * self._output_rows(targets)).sum(1) + bias[targets]
        logits = torch.cat([target_logits[:, None].to(others.dtype), others], 1)
        return functional.cross_entropy(logits, torch.zeros_like(targets))


class SignalModel(Model):
    """A recurrent layer with a skip connection, and the squared error at every step."""

    def __init__(self, task: TaskSettings, dataset: Dataset[Any], is_tuned: bool) -> None:
        super().__init__(task, dataset, is_tuned)
        shape, num_features = task.architecture, dataset.preprocessor.inputs.num_features
        layers = nn.GRU if shape.cell == "gru" else nn.LSTM
        self.layers = layers(num_features, shape.hidden_size, shape.num_layers)
        self.output = nn.Linear(shape.hidden_size + num_features, dataset.preprocessor.num_outputs)

    def batches(self) -> Iterator[Arrays]:
        windows = self.dataset.train.for_training(self.task.data.batch_size, 1)
        for epoch in itertools.count():
            for batch in windows.epoch((0, epoch), 0):
                positions = np.flatnonzero(batch["targets"] >= 0)
                targets = batch["values"].reshape(len(batch["values"]), -1).T[positions]
                kept = (~batch["resets"]).astype(np.float32)
                yield {
                    "series": batch["series"],
                    "kept": kept,
                    "positions": positions,
                    "targets": targets,
                }

    def forward(self, batch: Batch, carry: Carry) -> tuple[Tensor, Carry]:
        state = carry and tuple(part * batch["kept"][:, None].to(part.dtype) for part in carry)
        is_gru = isinstance(self.layers, nn.GRU)
        outputs, last = self.layers(batch["series"], state[0] if state and is_gru else state)
        features = torch.cat([outputs, batch["series"].to(outputs.dtype)], -1)
        predicted = self.output(features).flatten(0, 1)[batch["positions"]]
        loss = functional.mse_loss(predicted, batch["targets"])
        return loss, tuple(part.detach() for part in ([last] if is_gru else last))


def _sorted_batches(pairs: Pairs, size: int) -> Iterator[Arrays]:
    """Pads each batch only to its own longest, which after sorting is next to no padding."""
    order = np.lexsort((pairs.prompts.lengths, pairs.replies.lengths))
    for start in np.random.default_rng(0).permutation(np.arange(0, len(order), size)):
        members = order[start : start + size]
        prompts, replies = pairs.prompts.pick(members), pairs.replies.pick(members)
        source = prompts.reversed(prompts.lengths.max())
        yield replies.for_decoder(replies.lengths.max() + 1) | {"source": source}


MODELS: dict[str, type[Model]] = {"dialog": TextModel, "lm": TextModel, "signal": SignalModel}

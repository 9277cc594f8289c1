"""The rules of `--recipe auto` for dialog, lm and lines. docs/recipes.md explains them."""

import math
from dataclasses import dataclass
from typing import Any

from rnn7.data.pairs import Pairs
from rnn7.tasks.auto import Budget, Choices, Plan, flops, layer_weights, warmup_steps
from rnn7.tasks.dataset import Dataset

HIDDEN_SIZES = (32, 48, 64, 96, 128, 192, 256, 320, 384, 512, 640, 768, 1024)
MAX_VOCAB_SIZE = 25_000
WORD_VOCAB_SIZE = 500  # A larger vocabulary consists of words, or behaves as if it did.
SOFTMAX_SAMPLES = 1024  # The softmax is sampled only where that spares half of it.
SEQ_LENGTH = 32
OVERHEAD = 5_000  # A token's other work takes as long as so many weights.
MEMORISED_PAIRS = 3000  # So few pairs, with none held out, are there to be memorised.
# DropConnect slows learning, so it pays only in a run that needs at least this much dropout.
DROP_CONNECT, OVERFITTING_DROPOUT = 0.3, 0.25


@dataclass(frozen=True)
class DataSize:
    tokens: int  # The targets of one epoch.
    prompt_tokens: int
    tokens_per_sequence: float
    vocab_size: int
    is_to_be_memorised: bool

    @property
    def has_words(self) -> bool:
        return self.vocab_size > WORD_VOCAB_SIZE


def reading(tokenizers: set[str]) -> Choices:
    """Characters need no limit on the vocabulary, and BPE would grow to meet one."""
    if tokenizers == {"char"} or "bpe" in tokenizers:
        return {"seqLength": SEQ_LENGTH}
    return {"seqLength": SEQ_LENGTH, "maxVocabSize": MAX_VOCAB_SIZE}


def plan(dataset: Dataset[Any], budget: Budget) -> Plan:
    """Chooses the widest model that the data can fill, and that there is time to train."""
    data = _data_size(dataset)
    widest = 400 * (data.tokens / 1e6) ** 0.25 * (2 if data.is_to_be_memorised else 1)
    sizes = [size for size in reversed(HIDDEN_SIZES) if size <= max(1.1 * widest, HIDDEN_SIZES[0])]
    max_epochs = budget.epochs(_useful_epochs(data))
    # First comes a full model, if all its epochs fit in the time, and then ever narrower lean ones.
    for hidden_size, is_lean in [(sizes[0], False), *((size, True) for size in sizes)]:
        model, weights = _model(data, hidden_size, is_lean)
        epochs = min(max_epochs, budget.operations / _epoch_flops(data, weights))
        tokens_per_weight = 4 if data.has_words else 6
        enough_epochs = min(max_epochs, tokens_per_weight * weights / data.tokens)
        if epochs >= (enough_epochs if is_lean else max_epochs):
            break
    optimization = _optimization(data, hidden_size, weights, epochs, budget.max_steps)
    flags = {**model, **optimization, "maxEpoch": math.ceil(max_epochs)}
    return Plan(flags, _epoch_flops(data, weights))


def _data_size(dataset: Dataset[Any]) -> DataSize:
    train, vocab_size = dataset.train, dataset.preprocessor.num_outputs
    if not isinstance(train, Pairs):
        return DataSize(len(train), 0, SEQ_LENGTH, vocab_size, False)
    tokens = int(train.replies.lengths.sum()) + len(train)
    prompt_tokens = int(train.prompts.lengths.sum())
    memorised = (
        prompt_tokens > 0 and "valid" not in dataset.splits and len(train) <= MEMORISED_PAIRS
    )
    return DataSize(tokens, prompt_tokens, tokens / len(train), vocab_size, memorised)


def _model(data: DataSize, hidden_size: int, is_lean: bool) -> tuple[Choices, float]:
    """Returns a model's flags, and the weights that are used for each target."""
    if data.has_words:
        embedding_size = min(math.ceil(hidden_size / 2) if is_lean else hidden_size, 256)
    else:
        embedding_size = min(hidden_size, 64)
    samples = SOFTMAX_SAMPLES if is_lean else 2 * SOFTMAX_SAMPLES
    if data.vocab_size <= 2 * samples:
        samples = 0
    flags = {
        "hiddenSize": hidden_size,
        "embeddingSize": embedding_size,
        "tieEmbeddings": data.has_words,
        "softmaxSamples": samples,
    }
    outputs = samples or data.vocab_size
    weights: float = layer_weights("lstm", embedding_size, hidden_size)
    weights += embedding_size * (hidden_size + outputs) if data.has_words else hidden_size * outputs
    if data.prompt_tokens:
        flags |= {"attention": True, "bidirectional": True}
        encoder = 2 * layer_weights("lstm", embedding_size, hidden_size // 2)
        weights += 3 * hidden_size**2 + encoder * data.prompt_tokens / data.tokens
    return flags, weights


def _epoch_flops(data: DataSize, weights: float) -> float:
    slowdown = 1.4 if data.prompt_tokens or data.has_words else 1  # Padding and large tables cost.
    return slowdown * flops(weights + OVERHEAD, data.tokens)


def _useful_epochs(data: DataSize) -> float:
    """Returns the epochs after which more would only overfit, or gain little for their time."""
    millions = data.tokens / 1e6
    if data.is_to_be_memorised:
        return 70
    if millions > 1:
        return float(max((10 if data.has_words else 12) * millions**-0.35, 2))
    return float(10 if data.has_words else 12 * millions**-0.08)


def _optimization(
    data: DataSize, hidden_size: int, weights: float, epochs: float, max_steps: float
) -> Choices:
    """Regularises more, the more often the data is read and the larger the model is for it."""
    batch_size = _round_batch_size(0.5 * math.sqrt(epochs * data.tokens) / data.tokens_per_sequence)
    updates_per_epoch = data.tokens / (batch_size * data.tokens_per_sequence)
    epochs = min(epochs, max_steps / updates_per_epoch)
    updates = max(epochs * updates_per_epoch, 1)
    learning_rate = 0.01 * min(256 / hidden_size, 2) ** 0.5 * min(2500 / updates, 1) ** 0.25
    doublings = max(math.log2(epochs / 1.5), 0)
    dropout_per_doubling = 0.085 if data.has_words and not data.prompt_tokens else 0.05
    dropout = dropout_per_doubling * doublings * (weights / data.tokens) ** 0.3
    # Over the whole run, weight decay alone would shrink the weights by e to the numerator's power.
    weight_decay = (1 + doublings / 2) / (learning_rate * updates)
    flags = {
        "batchSize": batch_size,
        "learningRate": float(f"{learning_rate:.2g}"),
        "warmupSteps": warmup_steps(updates),
    }
    if data.is_to_be_memorised:
        return flags | {"weightDecay": 0}
    return flags | {
        "dropout": round(min(dropout, 0.5), 2),
        "dropConnect": DROP_CONNECT if dropout >= OVERFITTING_DROPOUT else 0,
        "weightDecay": float(f"{min(weight_decay, 0.5):.2g}"),
    }


def _round_batch_size(size: float) -> int:
    """Rounds to a multiple of the CPU's vector width."""
    multiple = 16 if size > 24 else 4
    return max(round(size / multiple), 1) * multiple

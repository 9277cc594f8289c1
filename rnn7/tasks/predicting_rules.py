"""The rules of `--recipe auto` for classify, regress and tag.

docs/classifying.md, docs/forecasting.md and docs/tagging.md explain them.
"""

import math
from typing import Any

from rnn7.tasks.auto import Budget, Choices, Plan, flops, layer_weights
from rnn7.tasks.dataset import Dataset
from rnn7.tasks.targets import Targets

MAX_VOCAB_SIZE = 50_000  # Rarer words are read by their subwords.
HIDDEN_SIZES = (192, 128, 96, 64)
MANY_LABELS = 20  # So many take longer to learn, and are memorised later.
USUAL_STEPS = 14  # This is the length of the inputs that adversarial training was tuned on.
MIN_UPDATES_PER_EPOCH = 4  # Tiny data gets smaller batches, or it would not be learnt.
RELIABLE = 1000  # With fewer validation examples, the accuracy would pick a lucky epoch.
# A token's work outside the recurrent layers takes as long as so many weights.
OVERHEAD_PER_EMBEDDING_UNIT, TAGGER_OVERHEAD = 2000, 150_000


def text_reading(tokenizer: str) -> Choices:
    if tokenizer in ("char", "bpe"):
        return {"wordPairs": True}
    return {"charNgrams": 5, "wordPairs": True, "maxVocabSize": MAX_VOCAB_SIZE}


def text_plan(dataset: Dataset[Any], budget: Budget) -> Plan:
    """If time is short, adversarial training is dropped first, and then the model narrows."""
    optimization = _text_optimization(dataset)
    tokens = _input_lengths(dataset).sum()
    epochs = budget.max_epoch or float(optimization["maxEpoch"])
    usual_epsilon = _adversarial_epsilon(len(dataset.train), tokens, dataset.preprocessor.targets)
    candidates = [(HIDDEN_SIZES[0], usual_epsilon), *((size, 0) for size in HIDDEN_SIZES)]
    for hidden_size, epsilon in candidates:
        embedding_size = 2 * hidden_size // 3
        passes = 2 if epsilon else 1
        weights = passes * 2 * layer_weights("lstm", embedding_size, hidden_size // 2)
        epoch_flops = flops(weights + OVERHEAD_PER_EMBEDDING_UNIT * embedding_size, int(tokens))
        if epochs * epoch_flops <= budget.operations:
            break
    model = {
        "hiddenSize": hidden_size,
        "embeddingSize": embedding_size,
        "bidirectional": True,
        "bagOfWords": True,
        "adversarial": epsilon,
    }
    return Plan({**model, **optimization}, epoch_flops)


def _adversarial_epsilon(num_examples: int, tokens: int, targets: Targets) -> float:
    is_soon_memorised = (
        targets.is_single_label and targets.size < MANY_LABELS and num_examples < 3000
    )
    return _scaled_by_length(0.1 if is_soon_memorised else 0.05, num_examples, tokens)


def _scaled_by_length(epsilon: float, num_examples: int, steps: int) -> float:
    """Long inputs get less, because moving all their steps could outweigh the few that matter."""
    return round(epsilon * min(USUAL_STEPS * num_examples / int(steps), 1), 3)


def _text_optimization(dataset: Dataset[Any]) -> Choices:
    targets, num_examples = dataset.preprocessor.targets, len(dataset.train)
    has_classes, has_many_labels = targets.is_single_label, targets.size >= MANY_LABELS
    batch_size = _batch_size(num_examples, {400: 16, 6000: 32, 25_000: 64}, 128)
    min_updates = 500 if has_many_labels else 300
    epochs_for_little_data = min(min_updates / math.ceil(num_examples / batch_size), 40)
    epochs = (10 if has_many_labels else 8) * min(10_000 / num_examples, 1) ** 0.5
    learning_rate = 0.005 * (max(targets.size, 2) / 6) ** 0.25 * max(batch_size / 32, 1) ** 0.5
    flags: dict[str, str | float | bool] = {
        "dropout": 0.25 if has_many_labels and num_examples >= 5000 else 0.4,
        "wordDropout": 0.1,
        "labelSmoothing": 0.1 if has_classes else 0,
        "calibrate": True,
        "batchSize": batch_size,
        "learningRate": float(f"{min(learning_rate, 0.01):.2g}"),
        "maxEpoch": math.ceil(max(epochs, epochs_for_little_data)),
    }
    if not has_classes or len(dataset.splits.get("valid", ())) < RELIABLE:
        flags["selectBy"] = "loss"
    return flags


def series_plan(dataset: Dataset[Any], budget: Budget) -> Plan:
    """The model has one direction, so that it can stream."""
    num_examples, hidden_size = len(dataset.train), 128
    batch_size = _batch_size(num_examples, {1000: 16}, 64)
    updates, steps = math.ceil(num_examples / batch_size), int(_input_lengths(dataset).sum())
    flags: Choices = {
        "hiddenSize": hidden_size,
        "embeddingSize": hidden_size // 2,
        "dropout": 0.2,
        "adversarial": _scaled_by_length(0.1, num_examples, steps),
        "labelSmoothing": 0.1 if dataset.preprocessor.targets.labels else 0,
        "calibrate": True,
        "batchSize": batch_size,
        "learningRate": 0.005,
        "maxEpoch": min(max(math.ceil(600 / updates), 15), 60),
        "selectBy": "loss",
    }
    weights = 2 * layer_weights("lstm", hidden_size // 2, hidden_size)  # There are two passes.
    return Plan(flags, flops(weights, steps, updates))


def tagger_plan(dataset: Dataset[Any], budget: Budget) -> Plan:
    num_sentences, hidden_size = len(dataset.train), 256
    batch_size = _batch_size(num_sentences, {400: 8, 3000: 16}, 32)
    updates = math.ceil(num_sentences / batch_size)
    flags: Choices = {
        "cell": "gru",
        "bidirectional": True,
        "hiddenSize": hidden_size,
        "embeddingSize": hidden_size // 2,
        "dropout": 0.3,
        "wordDropout": 0.2,
        "labelSmoothing": 0.05,
        "uniform": 0.1,
        "batchSize": batch_size,
        "learningRate": 0.006,
        "maxEpoch": max(8, math.ceil(1200 / updates)),
    }
    weights = 2 * layer_weights("gru", hidden_size // 2, hidden_size // 2) + TAGGER_OVERHEAD
    return Plan(flags, flops(weights, int(_input_lengths(dataset).sum()), updates))


def _batch_size(num_examples: int, below: dict[int, int], otherwise: int) -> int:
    """`below` maps limits, in rising order, to the batch size for fewer examples than that."""
    usual = next((size for limit, size in below.items() if num_examples < limit), otherwise)
    return min(usual, math.ceil(num_examples / MIN_UPDATES_PER_EPOCH))


def _input_lengths(dataset: Dataset[Any]) -> Any:
    train: Any = dataset.train
    return train.inputs.sequences.lengths

"""The rules of `--recipe auto` for dialog, lm and lines. docs/recipes.md says them in words."""

import math
from dataclasses import dataclass

from rnn7.data.corpus import Corpus
from rnn7.data.pairs import Pairs
from rnn7.tasks.auto import Budget, Choices, Plan, cost

WIDTHS = (32, 48, 64, 96, 128, 192, 256, 320, 384, 512, 640, 768, 1024)
LARGEST_VOCABULARY = 25_000
MANY_TOKENS = 500  # a larger vocabulary is of words, or is like one
SAMPLES = 1024  # of the softmax, where that spares half of it
WINDOW = 32  # steps of truncated BPTT
OVERHEAD = 5_000  # a token's other work, as so many weights
BY_HEART = 3000  # so few pairs, with none held out, are there to be memorised


@dataclass(frozen=True)
class Data:
    tokens: int  # to be predicted, in an epoch
    prompt_tokens: int
    column: float  # tokens to be predicted in one column of a batch
    vocabulary: int
    by_heart: bool

    @property
    def of_words(self) -> bool:
        return self.vocabulary > MANY_TOKENS


def reading(tokenizers: set[str]) -> Choices:
    """Characters need no limit, and BPE would grow to meet one."""
    limited = tokenizers != {"char"} and "bpe" not in tokenizers
    return {"seqLength": WINDOW} | ({"maxVocabSize": LARGEST_VOCABULARY} if limited else {})


def plan(corpus: Corpus, budget: Budget) -> Plan:
    """The widest model that the data can fill and that there is time to train."""
    data = _measured(corpus, budget)
    widest = 400 * (data.tokens / 1e6) ** 0.25 * (2 if data.by_heart else 1)
    widths = [each for each in reversed(WIDTHS) if each <= max(1.1 * widest, WIDTHS[0])]
    most = _most_epochs(data, budget)
    # First a model that spares nothing, if all its epochs fit; then ever narrower lean ones.
    for units, lean in [(widths[0], False), *((each, True) for each in widths)]:
        model, weights = _model(data, budget.get("hiddenSize", units), lean, budget)
        epochs = min(most, budget.operations / _cost(data, weights))
        enough = (4 if data.of_words else 6) * weights / data.tokens  # tokens for each weight
        if epochs >= (min(most, enough) if lean else most):
            break
    learning = _learning(data, budget.get("hiddenSize", units), weights, epochs, budget)
    return Plan({**model, **learning, "maxEpoch": math.ceil(most)}, _cost(data, weights))


def _measured(corpus: Corpus, budget: Budget) -> Data:
    train, vocabulary = corpus.train, len(corpus.vocabulary)
    if not isinstance(train, Pairs):
        return Data(len(train), 0, budget.get("seqLength", WINDOW), vocabulary, by_heart=False)
    tokens = int(train.replies.lengths.sum()) + len(train)
    prompts = int(train.prompts.lengths.sum())
    by_heart = bool(prompts) and corpus.valid is None and len(train) <= BY_HEART
    return Data(tokens, prompts, tokens / len(train), vocabulary, by_heart)


def _model(data: Data, units: int, lean: bool, budget: Budget) -> tuple[Choices, float]:
    """With the weights that are passed through for each token that is predicted."""
    width = min(math.ceil(units / 2) if lean else units, 256) if data.of_words else min(units, 64)
    width, samples = budget.get("embeddingSize", width), SAMPLES if lean else 2 * SAMPLES
    samples = samples if data.vocabulary > 2 * samples else 0
    flags = {"hiddenSize": units, "embeddingSize": width, "tieEmbeddings": data.of_words}
    flags["softmaxSamples"] = samples
    outputs = min(budget.get("softmaxSamples", samples) or data.vocabulary, data.vocabulary)
    weights: float = budget.layer_weights(width, units)
    weights += width * (units + outputs) if data.of_words else units * outputs
    if data.prompt_tokens:
        flags |= {"attention": True, "bidirectional": True}
        encoder = 2 * budget.layer_weights(width, units // 2)
        weights += 3 * units**2 + encoder * data.prompt_tokens / data.tokens
    return flags, weights


def _cost(data: Data, weights: float) -> float:
    """Padding and a large table slow an update down."""
    waste = 1.4 if data.prompt_tokens or data.of_words else 1
    return waste * cost(weights + OVERHEAD, data.tokens, updates=0)


def _most_epochs(data: Data, budget: Budget) -> float:
    """After which more would only overfit, or gain little for the time."""
    millions = data.tokens / 1e6
    if millions > 1:
        epochs = max((10 if data.of_words else 12) * millions**-0.35, 2)
    else:
        epochs = 10 if data.of_words else 12 * millions**-0.08
    return float(budget.get("maxEpoch", 70 if data.by_heart else epochs))


def _learning(data: Data, units: int, weights: float, epochs: float, budget: Budget) -> Choices:
    """The more often the data is read, and the larger the model is for it, the more is dropped."""
    total = epochs * data.tokens
    size = budget.get("batchSize", _rounded(0.5 * math.sqrt(total) / data.column))
    updates = max(total / (size * data.column), 1)
    rate = 0.01 * min(256 / units, 2) ** 0.5 * min(2500 / updates, 1) ** 0.25
    repeats = max(math.log2(epochs / 1.5), 0)
    caution = 0.085 if data.of_words and not data.prompt_tokens else 0.05
    dropout = caution * repeats * (weights / data.tokens) ** 0.3
    decay = (1 + repeats / 2) / (rate * updates)  # over the run, weights fade by so many e-folds
    return {
        "batchSize": size,
        "learningRate": float(f"{rate:.2g}"),
        "dropout": 0 if data.by_heart else round(min(dropout, 0.5), 2),
        "weightDecay": 0 if data.by_heart else float(f"{min(decay, 0.5):.2g}"),
    }


def _rounded(columns: float) -> int:
    """To a size that vectors divide."""
    step = 16 if columns > 24 else 4
    return max(round(columns / step), 1) * step

"""The rules of `--recipe auto` for classify and regress. docs/classifying.md says them in words."""

import math

from rnn7.data.separate import Labelled
from rnn7.tasks.auto import Budget, Choices, Plan, cost
from rnn7.tasks.targets import LabelSets, Targets

LARGEST_VOCABULARY = 50_000  # rarer words are read by their pieces
WIDTHS = (192, 128, 96, 64)
MANY_LABELS = 20  # take longer to learn, and are less soon learnt by heart
USUAL_WORDS = 14  # in a text
RELIABLE = 1000  # validation examples; with fewer, accuracy picks a lucky epoch
OVERHEAD = 2000  # a token's work outside the recurrent layers, in weights for each unit of its row


def reading(tokenizer: str) -> Choices:
    if tokenizer in ("char", "bpe"):
        return {"wordPairs": True}
    return {"charNgrams": 5, "wordPairs": True, "maxVocabSize": LARGEST_VOCABULARY}


def plan(corpus: Labelled, targets: Targets, budget: Budget) -> Plan:
    """If time is short, the adversary goes first, and then the model narrows."""
    learning = _learning(corpus, targets, budget)
    tokens, epochs = len(corpus.spelled["train"]), budget.get("maxEpoch", learning["maxEpoch"])
    adversarial = _adversarial(len(corpus.train), tokens, targets)
    for units, size in [(WIDTHS[0], adversarial), *((each, 0) for each in WIDTHS)]:
        units, size = budget.get("hiddenSize", units), budget.get("adversarial", size)
        width = budget.get("embeddingSize", max(2 * units // 3, 1))
        passes = 2 if size else 1
        weights = passes * 2 * budget.layer_weights(width, units // 2) + OVERHEAD * width
        if epochs * cost(weights, tokens, 0) <= budget.operations:
            break
    model = {"hiddenSize": units, "embeddingSize": width, "bidirectional": True, "bagOfWords": True}
    return Plan({**model, "adversarial": size, **learning}, cost(weights, tokens, 0))


def _adversarial(examples: int, tokens: int, targets: Targets) -> float:
    """A long text gets less: moving its every word could outweigh the few that matter."""
    is_soon_learnt = _has_classes(targets) and targets.size < MANY_LABELS and examples < 3000
    return round((0.1 if is_soon_learnt else 0.05) * min(USUAL_WORDS * examples / tokens, 1), 3)


def _has_classes(targets: Targets) -> bool:
    return bool(targets.labels) and not isinstance(targets, LabelSets)


def _learning(corpus: Labelled, targets: Targets, budget: Budget) -> Choices:
    examples, has_many = len(corpus.train), targets.size >= MANY_LABELS
    has_classes = _has_classes(targets)
    size = 16 if examples < 400 else 32 if examples < 6000 else 64 if examples < 25_000 else 128
    size = budget.get("batchSize", size)
    for_little_data = min((500 if has_many else 300) / math.ceil(examples / size), 40)
    epochs = max((10 if has_many else 8) * min(10_000 / examples, 1) ** 0.5, for_little_data)
    rate = 0.005 * (max(targets.size, 2) / 6) ** 0.25 * max(size / 32, 1) ** 0.5
    is_judged_by_loss = not has_classes or len(corpus.valid or ()) < RELIABLE
    return {
        "dropout": 0.25 if has_many and examples >= 5000 else 0.4,
        "wordDropout": 0.1,
        "labelSmoothing": 0.1 if has_classes else 0,
        "calibrate": True,
        "batchSize": size,
        "learningRate": float(f"{min(rate, 0.01):.2g}"),
        "maxEpoch": math.ceil(epochs),
        **({"selectBy": "loss"} if is_judged_by_loss else {}),
    }

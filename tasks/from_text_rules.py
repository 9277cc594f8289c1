"""The rules of `--recipe auto` for classify and regress. docs/classifying.md says them in words."""

import math

from data.lexicon import Lexicon
from data.separate import Labelled
from tasks.auto import Brief, Choices, Plan, cost
from tasks.targets import Classes, LabelSets, Targets

LARGEST_VOCABULARY = 50_000  # rarer words are read by their pieces
WIDTHS = (192, 128, 96, 64)
RELIABLE = 1000  # validation examples; with fewer, accuracy picks a lucky epoch
OVERHEAD = 150_000  # a token's work outside the recurrent layer, as so many weights


def reading(tokenizer: str) -> Choices:
    if tokenizer in ("char", "bpe"):
        return {"wordPairs": True}
    return {"charNgrams": 5, "wordPairs": True, "maxVocabSize": LARGEST_VOCABULARY}


def plan(corpus: Labelled, lexicon: Lexicon, targets: Targets, brief: Brief) -> Plan:
    examples, tokens = len(corpus.train), len(corpus.spelled["train"])
    is_single = isinstance(targets, Classes) and not isinstance(targets, LabelSets)
    size = brief.get("batchSize", 16 if examples < 400 else 32 if examples < 6000 else 64)
    steps = math.ceil(examples / size)
    epochs = max(10, math.ceil(500 / steps))
    units = brief.get("hiddenSize", 192)
    flags: dict[str, str | float | bool] = {
        "bidirectional": True,
        "hiddenSize": units,
        "embeddingSize": min(units, 128),
        "bagOfWords": True,
        "dropout": 0.4,
        "wordDropout": 0.15,
        "adversarial": 0.05,
        "labelSmoothing": 0.1 if is_single else 0,
        "calibrate": True,
        "batchSize": size,
        "learningRate": 0.01,
        "maxEpoch": epochs,
    }
    if len(corpus.valid or ()) < RELIABLE or not is_single:
        flags["selectBy"] = "loss"
    return Plan(flags, cost(2 * brief.layer_weights(128, units // 2) + OVERHEAD, tokens, steps))

"""The workloads, as flags of train.py. The PyTorch baselines read the same flags."""

from typing import NamedTuple


class Workload(NamedTuple):
    corpus: str
    flags: str
    steps: int  # on a CPU


WORKLOADS = {
    "dialog": Workload(
        "cornell", "--tokenizer word --maxVocabSize 25000 --maxLength 25", steps=160
    ),
    "ptb": Workload(
        "ptb",
        "--task lm --tokenizer whitespace --numLayers 2 --hiddenSize 200 --batchSize 20 "
        "--seqLength 20 --optimizer sgd --momentum 0 --learningRate 20 --cutoffNorm 0.25 "
        "--gradientClipping 0",
        steps=100,
    ),
    "char": Workload(
        "tinyshakespeare",
        "--task lm --numLayers 2 --hiddenSize 128 --embeddingSize 64 --batchSize 50 --seqLength 50",
        steps=100,
    ),
    "wide": Workload(
        "tinyshakespeare",
        "--task lm --numLayers 2 --hiddenSize 512 --embeddingSize 64 --batchSize 64 --seqLength 64",
        steps=16,
    ),
    "plain": Workload("tinyshakespeare", "--task lm", steps=400),
}

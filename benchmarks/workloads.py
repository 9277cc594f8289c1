"""The workloads, as flags of train.py. The PyTorch baselines read the same flags."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

RECIPE = "torch7"  # Its flags fill in those that a workload leaves out, whatever the data.
RECORDING, RECORDING_ROWS = "recording.csv", 400_000
SIGNAL = (
    "--task signal --columns y --hiddenSize 48 --seqLength 256 --batchSize 16 --learningRate 0.01 "
    "--weightDecay 0.05 --cutoffNorm 1 --gradientClipping 0 --maxEpoch 1000"
)


class Workload(NamedTuple):
    corpus: str
    flags: str
    steps: int  # on a CPU


WORKLOADS = {
    "dialog": Workload(
        "cornell", "--tokenizer word --maxVocabSize 25000 --maxLength 25", steps=160
    ),
    "attention": Workload(
        "cornell",
        "--maxVocabSize 25000 --maxLength 50 --hiddenSize 512 --embeddingSize 256 --bidirectional "
        "--attention --tieEmbeddings --softmaxSamples 2048 --dropout 0.13 --batchSize 144 "
        "--learningRate 0.0052 --warmupSteps 100 --weightDecay 0.049 --cutoffNorm 1 "
        "--gradientClipping 0",
        steps=160,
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
    "signal": Workload(RECORDING, f"{SIGNAL} --cell lstm", steps=1000),
    "signal-gru": Workload(RECORDING, f"{SIGNAL} --cell gru", steps=300),
}


def write_recording(path: Path) -> None:
    """Writes three random walks and their smooth function. Speed does not depend on the values."""
    inputs = np.random.default_rng(0).normal(size=(RECORDING_ROWS, 3)).cumsum(axis=0)
    rows = np.column_stack([inputs, np.sin(inputs / 100).sum(axis=1)])
    np.savetxt(path, rows, "%.4f", ",", header="a,b,c,y", comments="")

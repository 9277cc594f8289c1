"""The settings of a network. This file does not import JAX, so that `--help` is quick."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Architecture:
    """Together with a task and its preprocessor, this fixes the shape of every weight."""

    cell: str  # A built-in cell, or the class name of a user's layer.
    num_layers: int
    hidden_size: int
    embedding_size: int
    tie_embeddings: bool = False
    attention: bool = False
    bidirectional: bool = False  # Each direction of the encoder has half of the hidden units.


@dataclass(frozen=True)
class Regularization:
    """The ways in which the training loss differs from the loss on held-out data."""

    dropout: float = 0.0
    softmax_samples: int = 0
    label_smoothing: float = 0.0
    adversarial: float = 0.0
    drop_connect: float = 0.0


@dataclass(frozen=True)
class Decoding:
    """How to choose tokens. A temperature of 0 means greedy or beam search, and not sampling."""

    length: int
    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    beam: int = 1
    n_best: int = 1
    length_penalty: float = 1.0
    max_repeats: int = 0
    seed: int = 0

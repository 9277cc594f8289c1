"""What describes a network. No JAX here, so that `--help` need not load it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Architecture:
    """With a task and a vocabulary, this fixes the shape of every weight."""

    cell: str
    num_layers: int
    hidden_size: int
    embedding_size: int
    tie_embeddings: bool = False
    attention: bool = False
    bidirectional: bool = False  # each direction of the encoder has half the units
    multi_label: bool = False  # a sigmoid for each label, in place of a softmax over them


@dataclass(frozen=True)
class Regularization:
    """How the training loss differs from the true one."""

    dropout: float = 0.0
    softmax_samples: int = 0
    label_smoothing: float = 0.0
    adversarial: float = 0.0


@dataclass(frozen=True)
class Decoding:
    """How to choose tokens. A temperature of 0 searches; any other samples."""

    length: int
    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    beam: int = 1
    n_best: int = 1
    length_penalty: float = 1.0
    max_repeats: int = 0
    seed: int = 0

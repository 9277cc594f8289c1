"""What every kind of input of a predicting task does: texts, sentences, series and sound.

Each is fitted to the training inputs, and encodes them for one of the parts in `models/inputs.py`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from rnn7.data.batch import Batch, Fields
from rnn7.data.holdout import RawData
from rnn7.data.supervised import EncodedInputs
from rnn7.flags.kinds import Given
from rnn7.models.state import Params
from rnn7.system.errors import BadInput
from rnn7.tasks.dataset import Description
from rnn7.tasks.preprocessor import NO_C_HEADER, Header

if TYPE_CHECKING:
    from rnn7.models.c_header import CHeader
    from rnn7.models.inputs import Input
    from rnn7.models.onnx_graph import Graph

MAX_Z_SCORE = 20
SELF_TEST_STEPS = 8  # The self-test of a C header runs the network so many times.


class Inputs(ABC):
    fields: ClassVar[Fields]
    noun: ClassVar[str]  # Messages call the inputs so.

    @abstractmethod
    def parse(self, value: Any) -> Any:
        """Turns what a user gave, by text, JSON or Python, into one input, or refuses it."""

    @abstractmethod
    def encode(self, inputs: Sequence[Any]) -> EncodedInputs: ...

    @abstractmethod
    def batch(self, encoded: Any, members: np.ndarray) -> Batch:
        """Makes a batch to predict, in one of few shapes."""

    @abstractmethod
    def network_input(self, embedding_size: int, is_summed: bool) -> Input: ...

    @abstractmethod
    def describe(self, data: RawData, encoded: dict[str, Any], pretrained: Any) -> Description: ...

    @abstractmethod
    def length(self, value: Any) -> int:
        """Counts the tokens or steps that are read of an input."""

    def note(self, value: Any) -> str:
        """Returns any reason why an input may get a poor answer, such as that it was cut."""
        return ""

    def show(self, value: Any) -> str:
        """Spells out an input for a dry run."""
        return str(value)

    # The rest are the parts of `Preprocessor` that concern the inputs.

    @abstractmethod
    def to_header(self) -> Header: ...

    @abstractmethod
    def graph_inputs(self, batch: Batch) -> Batch: ...

    def arrays(self) -> dict[str, np.ndarray]:
        return {}

    def flags(self) -> Given:
        return {}

    def folded(self, params: Params) -> Params:
        return params

    def to_onnx(self, graph: Graph) -> None:
        """Adds any part of the graph that computes the network's inputs from raw ones."""
        return

    def to_c(self, header: CHeader) -> Batch:
        raise BadInput(NO_C_HEADER)

    def tokenizer_json(self) -> Header | None:
        return None

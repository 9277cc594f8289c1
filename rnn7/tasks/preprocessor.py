"""What a model is apart from its weights, which is what the header of its file holds."""

import math
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from rnn7.data.batch import Batch, Fields
from rnn7.data.dialect import Dialect
from rnn7.flags.kinds import Given
from rnn7.models.settings import Architecture
from rnn7.models.state import Params
from rnn7.system.errors import BadInput

if TYPE_CHECKING:
    from rnn7.models.c_header import CHeader
    from rnn7.models.onnx_graph import Graph

Header = dict[str, Any]  # It can be written as JSON.

NO_C_HEADER = (
    "--export: a C header is for --task signal, and for classifying or regressing series or "
    "sound; export this model to FOLDER/ or NAME.onnx"
)


class Preprocessor(ABC):
    """What a model has learnt of its data besides weights, such as a vocabulary or a scaler."""

    @property
    @abstractmethod
    def batch_fields(self) -> Fields: ...

    @property
    @abstractmethod
    def num_outputs(self) -> int:
        """The width of the network's last linear layer."""

    @property
    def has_perplexity(self) -> bool:
        """Whether the loss is the cross-entropy of a softmax."""
        return False

    @property
    def chance_loss(self) -> float:
        """The loss of a model that knows nothing. A run that stays far above it has diverged."""
        return math.log(self.num_outputs) if self.has_perplexity else math.inf

    @abstractmethod
    def to_header(self) -> Header: ...

    def arrays(self) -> dict[str, np.ndarray]:
        """Returns what is too large for JSON. A header that is read has it under `arrays`."""
        return {}

    @abstractmethod
    def flags(self) -> Given:
        """Returns the flags that a run inherits from this model, with --initFrom."""

    # Exporting.

    def graph_inputs(self, batch: Batch) -> Batch:
        """Turns a batch that has no targets into the inputs of the network's ONNX graph."""
        return batch

    def folded(self, params: Params) -> Params:
        """Returns the weights for a single ONNX file, which must do without this preprocessor."""
        return params

    def inputs_to_onnx(self, graph: "Graph") -> None:
        """Adds any part of the graph that computes the network's inputs from raw ones."""
        return

    def to_onnx(self, graph: "Graph") -> None:
        """Adds any output that this preprocessor computes from the network's."""
        return

    def inputs_to_c(self, header: "CHeader") -> Batch:
        """Adds the functions that take raw inputs. Returns the self-test's inputs as a batch."""
        raise BadInput(NO_C_HEADER)

    def to_c(self, header: "CHeader", test_raw: np.ndarray) -> None:
        """Turns logits into outputs. `test_raw` [K] is the network's last for the self-test."""
        raise BadInput(NO_C_HEADER)

    def tokenizer_json(self) -> Header | None:
        """Describes its tokenizer in Hugging Face's format, if that can be done exactly."""
        return None


class SupervisedPreprocessor(Preprocessor):
    """A preprocessor with one part for the inputs and one for the targets, which each export."""

    inputs: Any
    targets: Any

    @property
    def num_outputs(self) -> int:
        return self.targets.size

    def inputs_to_onnx(self, graph: "Graph") -> None:
        self.inputs.to_onnx(graph)

    def to_onnx(self, graph: "Graph") -> None:
        self.targets.to_onnx(graph)

    def inputs_to_c(self, header: "CHeader") -> Batch:
        return self.inputs.to_c(header)

    def to_c(self, header: "CHeader", test_raw: np.ndarray) -> None:
        self.targets.to_c(header, test_raw)


SomePreprocessor = TypeVar("SomePreprocessor", bound=Preprocessor, covariant=True)


@dataclass(frozen=True)
class ModelConfig(Generic[SomePreprocessor]):
    task: str
    architecture: Architecture
    preprocessor: SomePreprocessor
    dialect: Dialect = field(default_factory=Dialect)

    def to_header(self) -> Header:
        header = {"task": self.task, "architecture": asdict(self.architecture)}
        if dialect := self.dialect.to_header():
            header["dialect"] = dialect
        return header | self.preprocessor.to_header()

    def file_header(self) -> Header:
        """Returns the header together with any arrays, as `storage` takes it and gives it back."""
        arrays = self.preprocessor.arrays()
        return self.to_header() | ({"arrays": arrays} if arrays else {})

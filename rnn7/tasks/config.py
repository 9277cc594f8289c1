"""What a model is, apart from its weights: the header of its file."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import numpy as np

from rnn7.data.batch import Batch, Fields
from rnn7.flags.kinds import Given
from rnn7.models.settings import Architecture

if TYPE_CHECKING:
    from rnn7.models.onnx_graph import Graph

Header = dict[str, Any]  # as JSON
Texts = tuple[str, ...]  # an example as it was read: one text for each of its task's `fields`


class Codec(ABC):
    """What a model has learnt of its data besides weights, such as a vocabulary or a scaler."""

    batch_fields: ClassVar[Fields]

    @property
    @abstractmethod
    def sizes(self) -> tuple[int, int]:
        """Of the network's inputs and of its outputs."""

    @abstractmethod
    def to_header(self) -> Header:
        """Under the name of a task's own flag, a value is inherited by --initFrom."""

    def flags(self) -> Given:
        """Any others that a run from this model inherits."""
        return {}

    def arrays(self) -> dict[str, np.ndarray]:
        """What is too large for JSON. A saved header has them under `arrays`."""
        return {}

    def adapted(self, architecture: Architecture) -> Architecture:
        """The flags' architecture, with whatever the data decides."""
        return architecture

    def folded(self, params: dict[str, Any]) -> dict[str, Any]:
        """The weights for a single ONNX file, with whatever of its own work can be done ahead."""
        return params

    def graph_inputs(self, batch: Batch) -> Batch:
        """A batch with no targets, as the network's ONNX graph takes it."""
        return batch

    def to_onnx(self, graph: "Graph") -> None:
        """Adds any output that it works out from the network's."""
        return


ItsCodec = TypeVar("ItsCodec", bound=Codec, covariant=True)


@dataclass(frozen=True)
class ModelConfig(Generic[ItsCodec]):
    task: str
    architecture: Architecture
    codec: ItsCodec

    def to_header(self) -> Header:
        architecture = asdict(self.architecture)
        for name in ("bidirectional", "multi_label"):  # which the first release lacked
            if not architecture[name]:
                del architecture[name]
        return {"task": self.task, "architecture": architecture} | self.codec.to_header()

    def file_header(self) -> Header:
        """With any arrays, as `storage.archive` takes it and gives it back."""
        arrays = self.codec.arrays()
        return self.to_header() | ({"arrays": arrays} if arrays else {})

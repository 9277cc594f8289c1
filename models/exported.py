"""Networks that run on their exported ONNX graphs, with the methods of the ones that they were.

Their `params` are onnxruntime's sessions, by the names of the graphs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rnn7.data.batch import Batch
from rnn7.data.sequences import in_reading_order
from rnn7.models.backend import Backend
from rnn7.models.numpy_backend import NUMPY
from rnn7.models.settings import Architecture
from rnn7.models.state import Memory, Params, State

DTYPES = {"tensor(int64)": np.int64, "tensor(float)": np.float32}
PROMPT_TOKENS = 512  # So many are read at once, because the graph predicts after every token.


class Session:
    """Runs one graph on a dict of arrays."""

    def __init__(self, session: Any) -> None:
        self._session = session
        self._dtypes = {value.name: DTYPES[value.type] for value in session.get_inputs()}
        self._outputs = [value.name for value in session.get_outputs()]

    def __call__(self, arrays: Batch) -> Batch:
        inputs = {name: arrays[name].astype(dtype, "C") for name, dtype in self._dtypes.items()}
        return dict(zip(self._outputs, self._session.run(self._outputs, inputs), strict=True))


class Exported:
    backend: ClassVar[Backend] = NUMPY
    kernel: ClassVar[str] = "onnxruntime"


@dataclass(frozen=True)
class ExportedNetwork(Exported):
    graph_inputs: Callable[[Batch], Batch]  # This is a method of the model's preprocessor.

    def predict(self, params: Params, batch: Batch) -> np.ndarray:
        first_output, *_ = params["network"](self.graph_inputs(batch)).values()
        return first_output

    def embed(self, params: Params, batch: Batch) -> np.ndarray:
        return params["network"](self.graph_inputs(batch))["embedding"]


@dataclass(frozen=True)
class ExportedWithState(Exported):
    """A network whose graph takes a hidden state, and returns the next."""

    architecture: Architecture

    @property
    def _state_names(self) -> list[str]:
        return ["h", "c"] if self.architecture.cell == "lstm" else ["h"]

    def zero_state(self, batch_size: int) -> State:
        zeros = np.zeros((batch_size, self.architecture.hidden_size), np.float32)
        return State(((zeros,) * len(self._state_names),) * self.architecture.num_layers)


@dataclass(frozen=True)
class ExportedStreaming(ExportedWithState):
    def advance(self, params: Params, state: State, batch: Batch) -> tuple[State, np.ndarray]:
        hidden = np.array(state.hidden).swapaxes(0, 1)  # [h and c, layers, B, H]
        hidden = np.where(batch["resets"][:, None], 0, hidden)
        series = np.where(batch["steps"][..., None], batch["series"], np.nan).swapaxes(0, 1)
        inputs = {"series": series} | dict(zip(self._state_names, hidden, strict=True))
        outputs = params["network"](inputs)
        next_hidden = zip(*(outputs[f"next_{name}"] for name in self._state_names), strict=True)
        return State(tuple(next_hidden)), outputs["raw"]


@dataclass(frozen=True)
class ExportedSeq2Seq(ExportedWithState):
    def encode(self, params: Params, source: np.ndarray) -> State:
        """Unlike that of `Seq2Seq`, its memory is in reading order."""
        prompt = in_reading_order(source)
        outputs = params["encoder"]({"prompt": prompt})
        hidden = tuple(zip(*(outputs[name] for name in self._state_names), strict=True))
        if "memory" not in outputs:
            return State(hidden)
        return State(hidden, Memory(outputs["memory"].swapaxes(0, 1), prompt.T[..., None] >= 0))

    def advance(self, params: Params, state: State, ids: np.ndarray) -> State:
        padding_last = np.argsort(ids < 0, axis=0, kind="stable")
        ids = np.take_along_axis(ids, padding_last, axis=0)
        steps = max(PROMPT_TOKENS // ids.shape[1], 1)
        for start in range(0, len(ids), steps):
            state, _ = self._run(params, state, ids[start : start + steps])
        return state

    def step(self, params: Params, state: State, ids: np.ndarray) -> tuple[State, np.ndarray]:
        state, outputs = self._run(params, state, ids[None])
        return state, outputs["log_probs"][:, 0]

    def score(self, params: Params, state: State, batch: Batch) -> tuple[np.ndarray, State]:
        state, outputs = self._run(params, state, batch["inputs"])
        targets = batch["targets"]
        losses = np.zeros(targets.shape, np.float32)
        times, rows = np.nonzero(targets >= 0)
        losses[times, rows] = -outputs["log_probs"][rows, times, targets[times, rows]]
        return losses, state

    def alignment(self, params: Params, source: np.ndarray, ids: np.ndarray) -> np.ndarray:
        weights = self._run(params, self.encode(params, source), ids)[1]["alignment"]
        padding = len(source) - weights.shape[2]
        return np.pad(weights, ((0, 0), (0, 0), (0, padding)))[..., ::-1]

    def embed_prompts(self, params: Params, ids: np.ndarray) -> np.ndarray:
        if "encoder" in params:
            state = self.encode(params, ids)
        else:
            state = self.advance(params, self.zero_state(ids.shape[1]), ids)
        return state.hidden[-1][0]

    def _run(self, params: Params, state: State, ids: np.ndarray) -> tuple[State, Batch]:
        """Runs the decoder on ids [T, B] that are padded on the right. It skips empty sequences."""
        is_active = ids[0] >= 0
        active = np.flatnonzero(is_active) if is_active.any() else np.arange(1)
        hidden: np.ndarray = np.array(state.hidden).swapaxes(0, 1)  # [h and c, layers, B, H]
        longest = max((ids >= 0).sum(axis=0).max(), 1)
        inputs = {"tokens": ids[:longest, active].T}
        inputs.update(zip(self._state_names, hidden[:, :, active], strict=True))
        if state.memory:
            memory, mask = (array.swapaxes(0, 1) for array in state.memory)
            prompts = active % len(memory)  # A beam's K * B sequences share the memory's B.
            inputs["memory"] = memory[prompts]
            inputs["prompt"] = np.where(mask[prompts, :, 0], 0, -1)  # Only its padding matters.
        outputs = params["decoder"](inputs)
        hidden[:, :, active] = [outputs[f"next_{name}"] for name in self._state_names]
        if not is_active.all():
            log_probs = np.zeros((len(is_active), *outputs["log_probs"].shape[1:]), np.float32)
            log_probs[active] = outputs["log_probs"]
            outputs["log_probs"] = log_probs
        return State(tuple(zip(*hidden, strict=True)), state.memory), outputs

"""Networks that run on their own exported graphs. Each has the methods of the one that it was.

Their `params` are onnxruntime's sessions, by the graphs' names.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn

import numpy as np

from rnn7.data.batch import Batch
from rnn7.data.pairs import in_reading_order
from rnn7.models.backend import Backend
from rnn7.models.numpy_backend import NUMPY
from rnn7.models.settings import Architecture
from rnn7.models.state import Carries, Memory, Params, State
from rnn7.system.errors import BadInput

KERNEL = "onnxruntime"
TYPES = {"tensor(int64)": np.int64, "tensor(float)": np.float32}
PROMPT_TOKENS = 512  # read at once, for the graph predicts after each of them


class Session:
    """One graph."""

    def __init__(self, session: Any) -> None:
        self._session = session
        self.inputs = {each.name: TYPES[each.type] for each in session.get_inputs()}
        self.outputs = [each.name for each in session.get_outputs()]

    def __call__(self, given: Batch) -> Batch:
        inputs = {name: given[name].astype(kind, "C") for name, kind in self.inputs.items()}
        return dict(zip(self.outputs, self._session.run(self.outputs, inputs), strict=True))


@dataclass(frozen=True)
class Exported:
    architecture: Architecture

    backend: ClassVar[Backend] = NUMPY
    kernel: ClassVar[str] = KERNEL


@dataclass(frozen=True)
class ExportedPredictor(Exported):
    graph_inputs: Callable[[Batch], Batch]  # its codec's

    def predict(self, params: Params, batch: Batch) -> np.ndarray:
        """Its graph's first output."""
        return next(iter(params["network"](self.graph_inputs(batch)).values()))

    def embed(self, params: Params, batch: Batch) -> np.ndarray:
        if "embedding" not in params["network"].outputs:
            raise BadInput("this model gives no embeddings; use a classifier or a regressor")
        return params["network"](self.graph_inputs(batch))["embedding"]

    def loss(self, params: Params, carries: Carries, batch: Batch) -> NoReturn:
        raise BadInput("--test: this task's loss is its network's; test the run that was exported")


class ExportedSeq2Seq(Exported):
    @property
    def _carry_names(self) -> str:
        return "hc" if self.architecture.cell == "lstm" else "h"

    def zero_state(self, columns: int) -> State:
        zeros = np.zeros((columns, self.architecture.hidden_size), np.float32)
        return State(((zeros,) * len(self._carry_names),) * self.architecture.num_layers)

    def encode(self, params: Params, source: np.ndarray) -> State:
        """Its memory is in reading order."""
        found = params["encoder"]({"prompt": (prompt := in_reading_order(source))})
        carries = tuple(zip(*(found[name] for name in self._carry_names), strict=True))
        if "memory" not in found:
            return State(carries)
        return State(carries, Memory(found["memory"].swapaxes(0, 1), prompt.T[..., None] >= 0))

    def decode(self, params: Params, state: State, inputs: np.ndarray) -> tuple[State, None]:
        """Reads inputs [T, B] that may be padded on the left. It has no features to give."""
        order = np.argsort(inputs < 0, axis=0, kind="stable")
        inputs = np.take_along_axis(inputs, order, axis=0)
        steps = max(PROMPT_TOKENS // inputs.shape[1], 1)
        for start in range(0, len(inputs), steps):
            state = self._run(params, state, inputs[start : start + steps])[0]
        return state, None

    def step(self, params: Params, state: State, ids: np.ndarray) -> tuple[State, np.ndarray]:
        state, found = self._run(params, state, ids[None])
        return state, found["log_probs"][:, 0]

    def start(self, params: Params, batch: Batch) -> State:
        if "source" in batch:
            return self.encode(params, batch["source"])
        return self.zero_state(batch["inputs"].shape[1])

    def score(self, params: Params, state: State, batch: Batch) -> tuple[np.ndarray, State]:
        state, found = self._run(params, state, batch["inputs"])
        targets, nats = batch["targets"], np.zeros(batch["targets"].shape, np.float32)
        times, columns = np.nonzero(targets >= 0)
        nats[times, columns] = -found["log_probs"][columns, times, targets[times, columns]]
        return nats, state

    def alignment(self, params: Params, source: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        weights = self._run(params, self.encode(params, source), inputs)[1]["alignment"]
        return np.pad(weights, ((0, 0), (0, 0), (0, len(source) - weights.shape[2])))[..., ::-1]

    def _run(self, params: Params, state: State, inputs: np.ndarray) -> tuple[State, Batch]:
        """The decoder, on inputs [T, B] that are padded on the right. Idle columns are skipped."""
        is_busy, names = inputs[0] >= 0, self._carry_names
        busy = np.flatnonzero(is_busy) if is_busy.any() else np.arange(1)
        carries: np.ndarray = np.array(state.carries).swapaxes(0, 1)  # [h and c, layers, B, H]
        given = {"tokens": inputs[: max((inputs >= 0).sum(axis=0).max(), 1), busy].T}
        given |= zip(names, carries[:, :, busy], strict=True)
        if state.memory:
            outputs, mask = (each.swapaxes(0, 1) for each in state.memory)
            prompts = busy % len(outputs)  # a beam's K * B columns share the memory's B
            given["memory"] = outputs[prompts]
            given["prompt"] = np.where(mask[prompts, :, 0], 0, -1)  # only its padding matters
        found = params["decoder"](given)
        carries[:, :, busy] = [found[f"next_{name}"] for name in names]
        if not is_busy.all():
            log_probs = np.zeros((len(is_busy), *found["log_probs"].shape[1:]), np.float32)
            log_probs[busy] = found["log_probs"]
            found["log_probs"] = log_probs
        return state._replace(carries=tuple(zip(*carries, strict=True))), found

"""An ONNX graph in the making, to which a network adds itself."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from models.cells import CELLS
from models.settings import Architecture
from models.weights import FORWARD, Params

GATES = {"lstm": [0, 3, 1, 2], "gru": [0, 1, 2], "rnn": [0]}  # ours, in ONNX's order


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []

    def many(self, kind: str, outputs: int, *inputs: Any, **attributes: Any) -> list[str]:
        """Adds a node. An input that is not a name becomes a constant."""
        names = [f"{kind}{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(
            helper.make_node(kind, list(map(self._name, inputs)), names, **attributes)
        )
        return names

    def add(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        return self.many(kind, 1, *inputs, **attributes)[0]

    def input(self, name: str, dtype: type, shape: Sequence[int | str]) -> str:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def output(self, name: str, value: str, shape: Sequence[int | str] | None = None) -> None:
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))

    def cast(self, value: str, dtype: type) -> str:
        return self.add("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reversed(self, value: str) -> str:
        """Along its first axis."""
        return self.add("Slice", value, [-1], [-(2**62)], [0], [-1])

    def read_prompt(
        self, architecture: Architecture, params: Params
    ) -> tuple[list[list[str]], str]:
        """The encoder over the input `prompt`, which it reads backwards."""
        backwards = self.reversed(self.input("prompt", np.int64, ["S"]))
        embedded = self.add("Gather", params["embedding"]["encoder"], backwards)
        return self.layers(architecture, params["encoder"], embedded)

    def layers(
        self,
        architecture: Architecture,
        layers: Params,
        values: str,
        carries: Sequence[list[str]] = (),
    ) -> tuple[list[list[str]], str]:
        """From [T, E] to each layer's last carry and the outputs [T, H]."""
        cell, following = architecture.cell, []
        hidden, both_ways = architecture.hidden_size, f"{cell}0{FORWARD}" in layers
        attributes: dict[str, Any] = {"hidden_size": hidden // (1 + both_ways)}
        attributes |= {"linear_before_reset": 1} if cell == "gru" else {}
        attributes |= {"direction": "bidirectional"} if both_ways else {}

        def stacked(depth: int, name: str) -> np.ndarray:
            """Each direction's weight, with its gates in ONNX's order."""
            arrays = (layers[f"{cell}{depth}{end}"][name] for end in ("", FORWARD)[: 1 + both_ways])
            gates = np.split(np.stack([array.T for array in arrays]), len(GATES[cell]), axis=1)
            return np.concatenate([gates[each] for each in GATES[cell]], axis=1)

        for depth, carry in enumerate(carries or [[]] * architecture.num_layers):
            weight, recurrent, bias = (
                stacked(depth, each) for each in ("input", "recurrent", "bias")
            )
            biases = np.concatenate([bias, np.zeros_like(bias)], axis=1)
            inputs = (self.add("Unsqueeze", values, [1]), weight, recurrent, biases, "", *carry)
            outputs, *last = self.many(
                cell.upper(), 1 + CELLS[cell].carry_size, *inputs, **attributes
            )
            values = self.add("Reshape", outputs, [-1, hidden])
            following.append([self.add("Reshape", each, [1, 1, hidden]) for each in last])
        return following, values

    def _name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"w{len(self.constants)}"))
        return self.constants[-1].name

"""An ONNX graph in the making, to which a network adds itself.

Inputs and outputs have the batch first, and sequences in reading order with -1 after their ends.
Within the graph time comes first, as ONNX's recurrent layers need.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from rnn7.models.cells import CELLS
from rnn7.models.settings import Architecture
from rnn7.models.state import Params
from rnn7.models.weights import FORWARD

GATES = {"lstm": [0, 3, 1, 2], "gru": [0, 1, 2], "rnn": [0]}  # ours, in ONNX's order

Shape = Sequence[int | str]


class Output(NamedTuple):
    info: onnx.ValueInfoProto
    part: str  # the graph of a folder that gives it
    is_main: bool  # whether a single file gives it too


class Graph:
    def __init__(self, is_single: bool = False) -> None:
        """`is_single` makes the graph of a single file, which runs one example."""
        self.is_single = is_single
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[Output] = []

    def many(self, kind: str, outputs: int, *inputs: Any, **attributes: Any) -> list[str]:
        """Adds a node. An input that is not a name becomes a constant."""
        names = [f"{kind}{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(
            helper.make_node(kind, list(map(self._name, inputs)), names, **attributes)
        )
        return names

    def add(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        return self.many(kind, 1, *inputs, **attributes)[0]

    def input(self, name: str, dtype: type, shape: Shape) -> str:
        """A single file's has no first axis `B`."""
        if self.is_single and shape[0] == "B":
            self.inputs.append(self._info(name, dtype, shape[1:]))
            return self.add("Unsqueeze", name, [0])
        self.inputs.append(self._info(name, dtype, shape))
        return name

    def output(
        self, name: str, value: str, shape: Shape = (), part: str = "network", is_main: bool = True
    ) -> str:
        """Later nodes may read what it returns. In another part, that becomes an input."""
        if is_squeezed := self.is_single and len(shape) > 2 and shape[0] == "B":
            self.nodes.append(helper.make_node("Squeeze", [value, self._name([0])], [name]))
        else:
            self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(
            Output(self._info(name, np.float32, shape[is_squeezed:]), part, is_main)
        )
        return value if is_squeezed else name

    def cast(self, value: str, dtype: type) -> str:
        return self.add("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def swapped(self, value: str) -> str:
        """From [B, T, F] to [T, B, F], or back."""
        return self.add("Transpose", value, perm=[1, 0, 2])

    def ids(self, name: str, steps: str = "S") -> tuple[str, str]:
        """An input of ids, as [S, B], and its mask [S, B, 1]."""
        ids = self.add("Transpose", self.input(name, np.int64, ["B", steps]))
        return ids, self.add("Unsqueeze", self.add("Greater", ids, -1), [2])

    def linear(self, values: str, weight: Any, bias: np.ndarray) -> str:
        return self.add("Add", self.add("MatMul", values, weight), bias)

    def masked_sum(self, values: str, mask: str) -> tuple[str, str]:
        """Over time: the sum [B, F], and the steps [B, 1] that it is of."""
        kept = self.add("Where", mask, values, np.float32(0))
        total = self.add("ReduceSum", kept, [0], keepdims=0)
        return total, self.add("ReduceSum", self.cast(mask, np.float32), [0], keepdims=0)

    def layers(
        self,
        architecture: Architecture,
        layers: Params,
        values: str,
        mask: str | None = None,
        carries: Sequence[list[str]] = (),
        backwards: bool = False,
    ) -> tuple[list[list[str]], str]:
        """From [T, B, E] to each layer's last carry, of [1, B, H], and the outputs [T, B, H]."""
        cell, hidden, following = architecture.cell, architecture.hidden_size, []
        ends = (FORWARD, "") if f"{cell}0{FORWARD}" in layers else ("",)  # in ONNX's order
        direction = "bidirectional" if len(ends) == 2 else "reverse" if backwards else "forward"
        attributes: dict[str, Any] = {"hidden_size": hidden // len(ends), "direction": direction}
        attributes |= {"linear_before_reset": 1} if cell == "gru" else {}
        lengths = ""
        if mask:
            lengths = self.add("ReduceSum", self.cast(mask, np.int32), [0, 2], keepdims=0)

        def stacked(depth: int, name: str) -> np.ndarray:
            """Each direction's weight, with its gates in ONNX's order."""
            arrays = np.stack([layers[f"{cell}{depth}{end}"][name].T for end in ends])
            gates = np.split(arrays, len(GATES[cell]), axis=1)
            return np.concatenate([gates[each] for each in GATES[cell]], axis=1)

        def joined(value: str) -> str:
            """From [T, directions, B, units] to [T, B, H], with the backward units first."""
            if len(ends) == 1:
                return self.add("Squeeze", value, [1])
            forward, backward = self.many("Split", 2, value, axis=1)
            return self.add("Squeeze", self.add("Concat", backward, forward, axis=3), [1])

        for depth, carry in enumerate(carries or [[]] * architecture.num_layers):
            weight, recurrent, bias = (stacked(depth, it) for it in ("input", "recurrent", "bias"))
            biases = np.concatenate([bias, np.zeros_like(bias)], axis=1)
            inputs = (values, weight, recurrent, biases, lengths, *carry)
            outputs, *last = self.many(
                cell.upper(), 1 + CELLS[cell].carry_size, *inputs, **attributes
            )
            values = joined(outputs)
            following.append([joined(self.add("Unsqueeze", each, [0])) for each in last])
        return following, values

    def parts(self) -> dict[str, onnx.GraphProto]:
        """The graphs of a folder, by name."""
        return {
            part: self._computing(
                [each.info for each in self.outputs if each.part == part],
                self.inputs + [each.info for each in self.outputs if each.part != part],
            )
            for part in dict.fromkeys(each.part for each in self.outputs)
        }

    def whole(self) -> onnx.GraphProto:
        """The graph of a single file."""
        return self._computing([each.info for each in self.outputs if each.is_main], self.inputs)

    def _computing(
        self, outputs: list[onnx.ValueInfoProto], inputs: list[onnx.ValueInfoProto]
    ) -> onnx.GraphProto:
        """With only the nodes, constants and inputs that the outputs need."""
        needed, given = {each.name for each in outputs}, {each.name for each in inputs}
        nodes = []
        for node in reversed(self.nodes):
            if needed.intersection(node.output) - given:
                nodes.append(node)
                needed.update(node.input)
        inputs = [each for each in inputs if each.name in needed]
        constants = [each for each in self.constants if each.name in needed]
        return helper.make_graph(nodes[::-1], "rnn7", inputs, outputs, constants)

    def _info(self, name: str, dtype: type, shape: Shape) -> onnx.ValueInfoProto:
        sizes = [1 if self.is_single and each == "B" else each for each in shape]
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(name, kind, sizes or None)

    def _name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"w{len(self.constants)}"))
        return self.constants[-1].name

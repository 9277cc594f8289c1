"""An ONNX graph under construction, to which each part of a network adds itself.

Inputs and outputs have the batch first, and sequences in reading order with -1 after their ends.
Within the graph time comes first, as ONNX's recurrent operators need.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, compose, helper, numpy_helper
from onnx.external_data_helper import set_external_data

OPSET, IR_VERSION = 17, 8

Shape = Sequence[int | str]
OnnxSteps = tuple[str, str | None]  # The names of values [T, B, F] and of their mask [T, B, 1].


class GraphOutput(NamedTuple):
    info: onnx.ValueInfoProto
    part: str  # The name of the graph that gives it, in an exported folder.
    is_main: bool  # Whether a single ONNX file gives it too.


class Graph:
    def __init__(self, is_single: bool) -> None:
        """`is_single` makes the graph of a single file, which runs one example at a time."""
        self.is_single = is_single
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[GraphOutput] = []
        self._shared: dict[str, str] = {}
        self._results: dict[str, str] = {}  # For each output, the value that later nodes read.

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a node and names its output. An input that is not a name becomes a constant."""
        return self.add_many(operator, 1, *inputs, **attributes)[0]

    def add_many(self, operator: str, count: int, *inputs: Any, **attributes: Any) -> list[str]:
        """Adds a node that has `count` outputs."""
        names = [f"{operator}{len(self.nodes)}_{index}" for index in range(count)]
        input_names = [self._name(value) for value in inputs]
        self.nodes.append(helper.make_node(operator, input_names, names, **attributes))
        return names

    def shared(self, key: str, array: Any) -> str:
        """Adds a constant that is stored once, however many parts ask for it by the same key."""
        if key not in self._shared:
            self._shared[key] = self._name(array)
        return self._shared[key]

    def input(self, name: str, dtype: type, shape: Shape) -> str:
        """Declares an input, unless an earlier part gives it. A single file has no axis `B`."""
        if name in self._results:
            return self._results[name]
        if self.is_single and shape[0] == "B":
            self.inputs.append(self._info(name, dtype, shape[1:]))
            return self.add("Unsqueeze", name, [0])
        self.inputs.append(self._info(name, dtype, shape))
        return name

    def output(
        self, name: str, value: str, shape: Shape, part: str = "network", is_main: bool = True
    ) -> str:
        """Declares an output. If a node of another part reads the result, it is an input there."""
        if self.is_single and len(shape) > 2 and shape[0] == "B":
            self.nodes.append(helper.make_node("Squeeze", [value, self._name([0])], [name]))
            shape, result = shape[1:], value
        else:
            self.nodes.append(helper.make_node("Identity", [value], [name]))
            result = name
        self.outputs.append(GraphOutput(self._info(name, np.float32, shape), part, is_main))
        self._results[name] = result
        return result

    def ids(self, name: str, time_axis: str = "S") -> tuple[str, str]:
        """Declares an input of ids. Returns them as [T, B], and their mask [T, B, 1]."""
        ids = self.add("Transpose", self.input(name, np.int64, ["B", time_axis]))
        return ids, self.add("Unsqueeze", self.add("Greater", ids, -1), [2])

    def series(self, name: str, num_features: int) -> tuple[str, str]:
        """Declares an input that is padded with NaN. Returns it as [T, B, F], and its mask."""
        series = self.swap_axes(self.input(name, np.float32, ["B", "S", num_features]))
        mask = self.add("Not", self.add("IsNaN", self.add("Gather", series, [0], axis=2)))
        return self.add("Where", mask, series, np.float32(0)), mask

    def scan(
        self, body: Callable[["Graph", str, str], str], initial: str, values: str
    ) -> tuple[str, str]:
        """Updates a state by each step of `values` [T, ...]. Returns the last state, and all."""
        step = Graph(self.is_single)
        state = body(step, "state", "value")
        names = ["state", "value", state, step.add("Identity", state)]
        infos = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
        inner = helper.make_graph(step.nodes, "step", infos[:2], infos[2:], step.constants)
        inner = compose.add_prefix_graph(inner, f"scan{len(self.nodes)}_")
        last, states = self.add_many("Scan", 2, initial, values, body=inner, num_scan_inputs=1)
        return last, states

    def cast(self, value: str, dtype: type) -> str:
        return self.add("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def swap_axes(self, value: Any) -> str:
        """Turns [B, T, F] into [T, B, F], or back."""
        return self.add("Transpose", value, perm=[1, 0, 2])

    def linear(self, values: Any, weight: np.ndarray, bias: np.ndarray) -> str:
        return self.add("Add", self.add("MatMul", values, weight), bias)

    def masked_sum(self, values: Any, mask: Any) -> tuple[str, str]:
        """Returns the sum [B, F] over time, and the number of steps [B, 1] in it."""
        masked = self.add("Where", mask, values, np.float32(0))
        total = self.add("ReduceSum", masked, [0], keepdims=0)
        return total, self.add("ReduceSum", self.cast(mask, np.float32), [0], keepdims=0)

    def save_parts(self, folder: Path) -> None:
        """Writes each part's graph, with its weights beside it, where a runtime can map them."""
        for part in dict.fromkeys(output.part for output in self.outputs):
            outputs = [output.info for output in self.outputs if output.part == part]
            from_other_parts = [output.info for output in self.outputs if output.part != part]
            model = self._pruned(outputs, self.inputs + from_other_parts)
            for tensor in model.graph.initializer:
                if tensor.data_type == TensorProto.FLOAT and tensor.dims:
                    set_external_data(tensor, f"{part}.weights")
            onnx.save_model(model, folder / f"{part}.onnx")

    def serialize(self, metadata: dict[str, str]) -> bytes:
        """Returns the content of a single file."""
        model = self._pruned(
            [output.info for output in self.outputs if output.is_main], self.inputs
        )
        helper.set_model_props(model, metadata)
        return model.SerializeToString()

    def _pruned(
        self, outputs: list[onnx.ValueInfoProto], inputs: list[onnx.ValueInfoProto]
    ) -> onnx.ModelProto:
        """Returns a model with only the nodes, constants and inputs that the outputs need."""
        needed = {output.name for output in outputs}
        given = {value.name for value in inputs}
        nodes = []
        for node in reversed(self.nodes):
            if needed.intersection(node.output) - given:
                nodes.append(node)
                needed.update(node.input)
        inputs = [value for value in inputs if value.name in needed]
        constants = [constant for constant in self.constants if constant.name in needed]
        graph = helper.make_graph(nodes[::-1], "rnn7", inputs, outputs, constants)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="rnn7"
        )

    def _info(self, name: str, dtype: type, shape: Shape) -> onnx.ValueInfoProto:
        sizes = [1 if self.is_single and size == "B" else size for size in shape]
        tensor_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(name, tensor_type, sizes)

    def _name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"w{len(self.constants)}"))
        return self.constants[-1].name

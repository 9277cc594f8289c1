"""Writes a model as ONNX, with its vocabulary. docs/models.md describes the graph."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import console
from errors import BadInput
from models import weights
from models.cells import CELLS
from models.network import FORWARD, Params
from tasks.config import ModelConfig
from training.archive import replacing

FORMAT_VERSION, OPSET, IR_VERSION = 1, 17, 8
MAX_WEIGHTS = 500_000_000  # protobuf holds 2 GB
GATES = {"lstm": [0, 3, 1, 2], "gru": [0, 1, 2], "rnn": [0]}  # ours, in ONNX's order


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def many(self, kind: str, outputs: int, *inputs: Any, **attributes: Any) -> list[str]:
        """Adds a node. An input that is not a name becomes a constant."""
        names = [f"{kind}{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(
            helper.make_node(kind, list(map(self._name, inputs)), names, **attributes)
        )
        return names

    def add(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        return self.many(kind, 1, *inputs, **attributes)[0]

    def output(self, name: str, value: str) -> None:
        self.nodes.append(helper.make_node("Identity", [value], [name]))

    def _name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"w{len(self.constants)}"))
        return self.constants[-1].name


def export(config: ModelConfig, params: Params, path: Path) -> None:
    if path.is_dir() or path.suffix.lower() in (".safetensors", ".t7"):
        raise BadInput(f"--export {path}: names a folder or a model; give a file such as bot.onnx")
    if path.is_file() and not _may_replace(path):
        raise BadInput(f"--export {path}: exists, and rnn7 did not write it; give another name")
    if weights.count(params) > MAX_WEIGHTS:
        raise BadInput(f"--export: one ONNX file holds at most {MAX_WEIGHTS:,} weights")
    graph, shape = Graph(), config.architecture
    parts = ("h", "c")[: CELLS[shape.cell].carry_size]
    state = [shape.num_layers, 1, shape.hidden_size]
    inputs = [helper.make_tensor_value_info("tokens", TensorProto.INT64, ["T"])]
    outputs = [_floats("log_probs", ["T", len(params["output"]["bias"])])]
    output_weight = graph.add("Identity", params["output"]["weight"].T)

    def stack(side: str, ids: str, carries: list[list[str]]) -> tuple[list[list[str]], str]:
        embedded = graph.add("Gather", params["embedding"].get(side, output_weight), ids)
        return _layers(graph, config, params[side], embedded, carries)

    if "encoder" in params:
        inputs.append(helper.make_tensor_value_info("prompt", TensorProto.INT64, ["S"]))
        backwards = graph.add("Slice", "prompt", [-1], [-(2**62)], [0], [-1])
        carries, memory = stack("encoder", backwards, [[]] * shape.num_layers)
        if "decoder" in params:
            _, features = stack("decoder", "tokens", carries)
        else:
            features = graph.add("ReduceMax", memory, axes=[0])
            inputs, outputs = inputs[1:], [_floats("log_probs", [1, len(config.vocabulary.labels)])]
        if shape.attention:
            features = _attend(graph, params["attention"], memory, features)
    else:
        inputs += [_floats(part, state) for part in parts]
        outputs += [_floats(f"next_{part}", state) for part in parts]
        layers = [graph.many("Split", shape.num_layers, part) for part in parts]
        carries, features = stack(
            "decoder", "tokens", [list(each) for each in zip(*layers, strict=True)]
        )
        for part, values in zip(parts, zip(*carries, strict=True), strict=True):
            graph.output(f"next_{part}", graph.add("Concat", *values, axis=0))
    if "projection" in params:
        features = graph.add("MatMul", features, params["projection"])
    logits = graph.add("Gemm", features, output_weight, params["output"]["bias"], transB=1)
    graph.output("log_probs", graph.add("LogSoftmax", logits))

    proto = helper.make_model(
        helper.make_graph(graph.nodes, "rnn7", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="rnn7",
    )
    header = {"format_version": FORMAT_VERSION} | config.to_header()
    helper.set_model_props(proto, {name: json.dumps(value) for name, value in header.items()})
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch:
        scratch.write_bytes(proto.SerializeToString())
    console.note(f"Wrote {path}")


def _may_replace(path: Path) -> bool:
    """An ONNX file names its producer in its first few bytes."""
    with path.open("rb") as file:
        start = file.read(8)
    return not start or start.endswith(b"\x12\x04rnn7")


def _floats(name: str, shape: list[Any]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def _layers(
    graph: Graph, config: ModelConfig, layers: Params, values: str, carries: list[list[str]]
) -> tuple[list[list[str]], str]:
    """From [T, E] to each layer's last carry and the outputs [T, H]."""
    cell, following = config.architecture.cell, []
    hidden, both_ways = config.architecture.hidden_size, f"{cell}0{FORWARD}" in layers
    attributes: dict[str, Any] = {"hidden_size": hidden // (1 + both_ways)}
    attributes |= {"linear_before_reset": 1} if cell == "gru" else {}
    attributes |= {"direction": "bidirectional"} if both_ways else {}

    def stacked(depth: int, name: str) -> np.ndarray:
        """Each direction's weight, with its gates in ONNX's order."""
        arrays = (layers[f"{cell}{depth}{end}"][name] for end in ("", FORWARD)[: 1 + both_ways])
        gates = np.split(np.stack([array.T for array in arrays]), len(GATES[cell]), axis=1)
        return np.concatenate([gates[each] for each in GATES[cell]], axis=1)

    for depth, carry in enumerate(carries):
        weight, recurrent, bias = (stacked(depth, each) for each in ("input", "recurrent", "bias"))
        biases = np.concatenate([bias, np.zeros_like(bias)], axis=1)
        inputs = (graph.add("Unsqueeze", values, [1]), weight, recurrent, biases, "", *carry)
        outputs, *last = graph.many(cell.upper(), 1 + CELLS[cell].carry_size, *inputs, **attributes)
        values = graph.add("Reshape", outputs, [-1, hidden])
        following.append([graph.add("Reshape", each, [1, 1, hidden]) for each in last])
    return following, values


def _attend(graph: Graph, attention: Params, memory: str, outputs: str) -> str:
    scores = graph.add("Gemm", graph.add("MatMul", outputs, attention["query"]), memory, transB=1)
    context = graph.add("MatMul", graph.add("Softmax", scores), memory)
    both = graph.add("Concat", context, outputs, axis=1)
    return graph.add("Tanh", graph.add("MatMul", both, attention["mix"]))

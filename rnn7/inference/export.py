"""Writes a model as ONNX, with its codec. docs/exporting.md describes the graphs."""

import json
from pathlib import Path
from typing import Any

import onnx
from onnx import helper
from onnx.external_data_helper import set_external_data

from rnn7.models import weights
from rnn7.models.base import Network
from rnn7.models.onnx_graph import Graph
from rnn7.models.weights import Params
from rnn7.storage.archive import replacing
from rnn7.storage.export_folder import writing
from rnn7.system import console
from rnn7.system.errors import BadInput
from rnn7.tasks.config import ModelConfig
from rnn7.tasks.registry import TASKS

FORMAT_VERSION, OPSET, IR_VERSION = 1, 17, 8
MAX_WEIGHTS = 500_000_000  # protobuf holds 2 GB


def export(config: ModelConfig[Any], params: Params, path: Path) -> None:
    """One file, whose graph runs one example."""
    if path.is_dir() or path.suffix.lower() in (".safetensors", ".t7"):
        raise BadInput(f"--export {path}: names a folder or a model; give a file such as bot.onnx")
    if path.is_file() and not _may_replace(path):
        raise BadInput(f"--export {path}: exists, and rnn7 did not write it; give another name")
    proto = _model(_graph(config, config.codec.folded(params), is_single=True).whole())
    header = {"format_version": FORMAT_VERSION} | config.to_header()
    helper.set_model_props(proto, {name: json.dumps(value) for name, value in header.items()})
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch:
        scratch.write_bytes(proto.SerializeToString())
    advice = "" if path.suffix else ", as one ONNX file. A folder's path ends in a slash"
    console.note(f"Wrote {path}{advice}")


def export_folder(config: ModelConfig[Any], params: Params, folder: Path) -> None:
    """The weights stand beside each graph, where a runtime can map them into memory."""
    parts = _graph(config, params, is_single=False).parts()
    with writing(folder, config.file_header()) as scratch:
        for name, graph in parts.items():
            for tensor in graph.initializer:
                if tensor.data_type == onnx.TensorProto.FLOAT and tensor.dims:
                    set_external_data(tensor, f"{name}.weights")
            onnx.save_model(_model(graph), scratch / f"{name}.onnx")
        if tokenizer := TASKS[config.task].tokenizer_json(config.codec):
            text = json.dumps(tokenizer, ensure_ascii=False)
            (scratch / "tokenizer.json").write_text(text, encoding="utf-8")
    console.note(f"Wrote {folder}/")


def _graph(config: ModelConfig[Any], params: Params, is_single: bool) -> Graph:
    if weights.count(params) > MAX_WEIGHTS:
        raise BadInput(f"--export: an ONNX graph holds at most {MAX_WEIGHTS:,} weights")
    graph, network = Graph(is_single), TASKS[config.task].network(config.architecture)
    if kind := _without_its_graph(network):
        raise BadInput(f"--export: {kind} changes its network, and has no `to_onnx`; write one")
    network.to_onnx(graph, params)
    config.codec.to_onnx(graph)
    return graph


def _model(graph: onnx.GraphProto) -> onnx.ModelProto:
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(
        graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="rnn7"
    )


def _may_replace(path: Path) -> bool:
    """An ONNX file names its producer in its first few bytes."""
    with path.open("rb") as file:
        start = file.read(8)
    return not start or start.endswith(b"\x12\x04rnn7")


def _without_its_graph(network: Network) -> str | None:
    """A subclass that inherits `to_onnx` and has methods of its own would export its parent."""
    for kind in type(network).__mro__:
        if "to_onnx" in vars(kind):
            break
        if any(callable(it) and not name.startswith("__") for name, it in vars(kind).items()):
            return kind.__name__
    return None

"""Writes a model as ONNX, with its preprocessor. docs/exporting.md describes the graphs."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rnn7.inference.loading import load_params, network_of
from rnn7.inference.model_file import ModelFile
from rnn7.models.state import Params
from rnn7.storage import export_folder
from rnn7.system import console, errors
from rnn7.system.errors import BadInput
from rnn7.tasks.preprocessor import ModelConfig

if TYPE_CHECKING:
    from rnn7.models.onnx_graph import Graph

FORMAT_VERSION = 1  # This is the version of a single file.
MAX_WEIGHTS = 500_000_000  # Protobuf holds 2 GB.
OUR_SIGNATURE = b"\x12\x04rnn7"  # An ONNX file names its producer within its first 8 bytes.


def export(file: ModelFile, path: Path, as_folder: bool) -> None:
    if file.exported:
        raise BadInput("--export: this model is an export already; give the run that it is of")
    if sum(math.prod(array.shape) for array in file.arrays.values()) > MAX_WEIGHTS:
        raise BadInput(f"--export: an ONNX graph holds at most {MAX_WEIGHTS:,} weights")
    errors.import_extra("onnx", "onnx", "--export")
    if as_folder:
        _write_folder(file.config, load_params(file), path)
    else:
        _write_file(file.config, load_params(file), path)


def _write_file(config: ModelConfig[Any], params: Params, path: Path) -> None:
    """Writes one graph, which runs one example at a time."""
    from rnn7.storage.archive import replacing

    if path.is_dir() or path.suffix.lower() in (".safetensors", ".t7"):
        raise BadInput(f"--export {path}: names a folder or a model; give a file such as bot.onnx")
    if path.is_file() and not _may_replace(path):
        raise BadInput(f"--export {path}: exists, and rnn7 did not write it; give another name")
    header = {"format_version": FORMAT_VERSION} | config.to_header()
    metadata = {name: json.dumps(value) for name, value in header.items()}
    content = _graph(config, config.preprocessor.folded(params), is_single=True).serialize(metadata)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch:
        scratch.write_bytes(content)
    advice = "" if path.suffix else ", as one ONNX file. A folder's path ends in a slash"
    console.note(f"Wrote {path}{advice}")


def _write_folder(config: ModelConfig[Any], params: Params, folder: Path) -> None:
    graph = _graph(config, params, is_single=False)
    with export_folder.writing(folder, config.file_header()) as scratch:
        graph.save_parts(scratch)
        if tokenizer := config.preprocessor.tokenizer_json():
            text = json.dumps(tokenizer, ensure_ascii=False)
            (scratch / "tokenizer.json").write_text(text, encoding="utf-8")
    console.note(f"Wrote {folder}/")


def _graph(config: ModelConfig[Any], params: Params, is_single: bool) -> "Graph":
    from rnn7.models.onnx_graph import Graph

    graph = Graph(is_single)
    config.preprocessor.inputs_to_onnx(graph)
    network_of(config).to_onnx(graph, params)
    config.preprocessor.to_onnx(graph)
    return graph


def _may_replace(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(8)
    return not start or start.endswith(OUR_SIGNATURE)

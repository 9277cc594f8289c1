"""Writes a model with its preprocessor: as ONNX, which docs/exporting.md describes, or as C."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rnn7.inference import c_export
from rnn7.inference.loading import load_params, network_of
from rnn7.inference.model_file import ModelFile
from rnn7.models.state import Params
from rnn7.storage import export_folder
from rnn7.system import console, errors, outputs
from rnn7.system.errors import BadInput
from rnn7.tasks.preprocessor import ModelConfig

if TYPE_CHECKING:
    from rnn7.models.onnx_graph import Graph

FORMAT_VERSION = 1  # This is the version of a single file.
MAX_WEIGHTS = 500_000_000  # Protobuf holds 2 GB.
ONNX_SIGNATURE = rb"\x08.\x12\x04rnn7"  # An ONNX file begins with its version and its producer.
FILE_FORMATS = {".onnx": ONNX_SIGNATURE, "": ONNX_SIGNATURE} | c_export.FORMATS


def export(file: ModelFile, path: Path, as_folder: bool, quantize: str | None = None) -> ModelFile:
    """Returns the model as it was written, which is after any rounding of its weights."""
    if file.exported:
        raise BadInput("--export: this model is an export already; give the run that it is of")
    if not as_folder:
        outputs.check("--export", path, FILE_FORMATS)
        if c_export.is_header(path):
            return c_export.write(file, path, quantize)
    if sum(math.prod(array.shape) for array in file.arrays.values()) > MAX_WEIGHTS:
        raise BadInput(f"--export: an ONNX graph holds at most {MAX_WEIGHTS:,} weights")
    errors.import_extra("onnx", "onnx", "--export")
    if as_folder:
        _write_folder(file.config, load_params(file), path)
    else:
        _write_file(file.config, load_params(file), path)
    return file


def _write_file(config: ModelConfig[Any], params: Params, path: Path) -> None:
    """Writes one graph, which runs one example at a time."""
    header = {"format_version": FORMAT_VERSION} | config.to_header()
    metadata = {name: json.dumps(value) for name, value in header.items()}
    content = _graph(config, config.preprocessor.folded(params), is_single=True).serialize(metadata)
    outputs.write("--export", path, FILE_FORMATS, content)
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

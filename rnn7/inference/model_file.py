"""A trained model, as its file holds it. No JAX here, so flags can be settled by one."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rnn7.models.settings import Architecture
from rnn7.storage import export_folder
from rnn7.system.errors import BadInput
from rnn7.tasks.config import Header, ModelConfig
from rnn7.tasks.registry import TASKS


@dataclass(frozen=True)
class ModelFile:
    path: Path
    config: ModelConfig[Any]
    arrays: dict[str, np.ndarray]  # by names such as `params/output/bias`
    choice: str = ""  # why this one, if it was picked among several runs
    exported: export_folder.Files | None = None  # an export's files, in place of arrays


def read(path: Path | None) -> ModelFile:
    """From a file, an export, a run's or a sweep's folder, or with None the newest run."""
    if path and export_folder.is_export(path):
        files, header = export_folder.read(path)
        return ModelFile(path, _config(header, path), {}, exported=files)
    if path and path.is_file() and (path.suffix == ".onnx" or path.name == export_folder.HEADER):
        raise BadInput(
            f"{path}: cannot be opened alone; give the folder that --export FOLDER/ wrote"
        )
    return _read_trained(path)


def _read_trained(path: Path | None) -> ModelFile:
    # Here, for an exported model does without their libraries.
    from rnn7.inference import torch7
    from rnn7.storage import archive, ranking
    from rnn7.storage.run_folder import RUNS, RunFolder

    path = path or _newest_run(RUNS)
    if path.is_dir():
        folder = RunFolder(path)
        found = [
            each
            for each in (folder.final, folder.best, folder.last, path / "model.t7")
            if each.exists()
        ]
        if not found and (won := ranking.winner(path)):
            return replace(read(won[0].path), choice=won[1])
        if not found:
            raise BadInput(f"{path}: holds no model; give a run's folder, or a model file")
        path = found[0]
    if path.suffix.lower() == ".t7":
        return ModelFile(path, *torch7.read(path))
    arrays, header = archive.read(path)
    weights = {name: array for name, array in arrays.items() if name.startswith("params/")}
    return ModelFile(path, _config(header, path), weights)


def _config(header: Header, path: Path) -> ModelConfig[Any]:
    if "task" in header and header["task"] not in TASKS:
        raise BadInput(
            f"{path}: is for --task {header['task']}, which a later rnn7 has; upgrade rnn7"
        )
    try:
        return config_in(header)
    except (KeyError, TypeError) as error:
        raise BadInput(f"{path}: its header is not a model's ({error}); use another copy") from None


def config_in(header: Header) -> ModelConfig[Any]:
    task, architecture = TASKS[header["task"]], Architecture(**header["architecture"])
    return ModelConfig(task.name, architecture, task.saved_codec(header))


def flags_of(path: Path) -> dict[str, str | bool]:
    """The flags that a run from this model inherits."""
    if (file := read(path)).exported:
        raise BadInput(
            f"--initFrom {path}: an export cannot be trained; give the run that it is of"
        )
    model, shape = file.config, file.config.architecture
    flags: dict[str, str | bool] = {
        "task": model.task,
        "cell": shape.cell,
        "numLayers": str(shape.num_layers),
        "hiddenSize": str(shape.hidden_size),
        "embeddingSize": str(shape.embedding_size),
        "tieEmbeddings": shape.tie_embeddings,
        "attention": shape.attention,
        "bidirectional": shape.bidirectional,
    }
    header = model.codec.to_header()
    for flag in (each for each in TASKS[model.task].own_flags if each.name in header):
        flags[flag.name] = str(header[flag.name]) if flag.parse else header[flag.name]
    return flags | model.codec.flags()


def _newest_run(runs: Path) -> Path:
    saved = [*runs.glob("**/best.safetensors"), *runs.glob("**/last.safetensors")]
    models = [path for path in saved if not path.parent.name.endswith(".partial")]
    if not models:
        raise BadInput(f"no model under {runs}/; train one first, or name one with --model")
    return max(models, key=lambda path: path.stat().st_mtime).parent

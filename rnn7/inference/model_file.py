"""A trained model as its file holds it. The flags need it, so it does not import JAX."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rnn7.data.dialect import Dialect
from rnn7.models.settings import Architecture
from rnn7.storage import export_folder
from rnn7.system.errors import BadInput
from rnn7.tasks.preprocessor import Header, ModelConfig
from rnn7.tasks.registry import TASKS

if TYPE_CHECKING:
    from rnn7.flags.kinds import Given


@dataclass(frozen=True)
class ModelFile:
    path: Path
    config: ModelConfig[Any]
    arrays: dict[str, np.ndarray]  # By names such as `params/output/bias`.
    choice: str = ""  # If it was picked among several runs, this says why.
    exported: export_folder.Files | None = None  # An export has these in place of arrays.


def read(path: Path | None) -> ModelFile:
    """Reads a file, an export, a run's folder or a sweep's. With None it takes the newest run."""
    if path and export_folder.is_export(path):
        files, header = export_folder.read(path)
        return ModelFile(path, _config(header, path), {}, exported=files)
    if path and path.is_file() and (path.suffix == ".onnx" or path.name == export_folder.HEADER):
        raise BadInput(
            f"{path}: cannot be opened alone; give the folder that --export FOLDER/ wrote"
        )
    return _read_trained(path)


def _read_trained(path: Path | None) -> ModelFile:
    # These are imported late, because an exported model must do without their libraries.
    from rnn7.inference import torch7
    from rnn7.storage import archive, ranking
    from rnn7.storage.run_folder import RUNS, RunFolder

    path = path or _newest_run(RUNS)
    if path.is_dir():
        files = [*RunFolder(path).models(), *path.glob("model.t7")]
        if files:
            path = files[0]
        elif winner := ranking.best_run(path):
            run, reason = winner
            return replace(read(run.path), choice=reason)
        else:
            raise BadInput(f"{path}: holds no model; give a run's folder, or a model file")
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
        task, stored = TASKS[header["task"]], header["architecture"]
        # Format 3 also has `multi_label` here, which the header's `threshold` implies.
        names = [field.name for field in fields(Architecture) if field.name in stored]
        architecture = Architecture(**{name: stored[name] for name in names})
        dialect = Dialect.from_header(header.get("dialect", {}))
        return ModelConfig(task.name, architecture, task.load_preprocessor(header), dialect)
    except (KeyError, TypeError) as error:
        raise BadInput(f"{path}: its header is not a model's ({error}); use another copy") from None


def flags_of(path: Path) -> "Given":
    """Returns the flags that a run inherits from the model of --initFrom."""
    file = read(path)
    if file.exported:
        raise BadInput(
            f"--initFrom {path}: an export cannot be trained; give the run that it is of"
        )
    architecture = file.config.architecture
    flags: Given = {
        "task": file.config.task,
        "cell": architecture.cell,
        "numLayers": str(architecture.num_layers),
        "hiddenSize": str(architecture.hidden_size),
        "embeddingSize": str(architecture.embedding_size),
        "tieEmbeddings": architecture.tie_embeddings,
        "attention": architecture.attention,
        "bidirectional": architecture.bidirectional,
    }
    return flags | file.config.preprocessor.flags()


def _newest_run(runs: Path) -> Path:
    saved = [*runs.glob("**/best.safetensors"), *runs.glob("**/last.safetensors")]
    models = [path for path in saved if not path.parent.name.endswith(".partial")]
    if not models:
        raise BadInput(f"no model under {runs}/; train one first, or name one with --model")
    return max(models, key=lambda path: path.stat().st_mtime).parent

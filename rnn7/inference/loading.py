"""Makes a `Model` of the right kind from weights, or from a model file."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rnn7.devices.runtime import Runtime
from rnn7.inference.forecasting import ForecastingModel
from rnn7.inference.generating import GeneratingModel
from rnn7.inference.model import Model
from rnn7.inference.model_file import ModelFile
from rnn7.inference.predicting import PredictingModel
from rnn7.inference.signals import SignalModel
from rnn7.models.exported import (
    Exported,
    ExportedNetwork,
    ExportedSeq2Seq,
    ExportedStreaming,
    Session,
)
from rnn7.models.layer import load_plugin
from rnn7.models.state import Params
from rnn7.system.errors import BadInput
from rnn7.tasks.preprocessor import ModelConfig
from rnn7.tasks.registry import TASKS

if TYPE_CHECKING:
    from rnn7.devices.hardware import Hardware
    from rnn7.models.network import Network

MODELS: dict[str, Any] = {
    "generate": GeneratingModel,
    "predict": PredictingModel,
    "forecast": ForecastingModel,
    "signal": SignalModel,
}


def network_of(config: ModelConfig[Any]) -> "Network[Any]":
    return TASKS[config.task].network(config.architecture, config.preprocessor)


def model_of(config: ModelConfig[Any], params: Params, network: Any) -> Model:
    return MODELS[TASKS[config.task].kind](config, params, network)


def load(file: ModelFile, hardware: "Hardware | Runtime", plugin: Path | None) -> Model:
    """Puts the weights on JAX's default device or, for an export, opens its graphs."""
    config = file.config
    if isinstance(hardware, Runtime):
        if plugin:
            raise BadInput("--plugin: an exported model has no layer of your own; leave it out")
        graphs = [file.path / name for name in file.exported or () if name.endswith(".onnx")]
        sessions = {graph.stem: Session(hardware.session(graph)) for graph in graphs}
        exported: Exported = ExportedNetwork(config.preprocessor.graph_inputs)
        if "decoder" in sessions:
            exported = ExportedSeq2Seq(config.architecture)
        elif TASKS[config.task].carries_state:
            exported = ExportedStreaming(config.architecture)
        return model_of(config, sessions, exported)

    import jax

    if plugin:
        load_plugin(plugin)
    params = jax.device_put(load_params(file))
    network = replace(network_of(config), kernel=hardware.kernel, precision=hardware.precision)
    return model_of(config, params, network)


def load_params(file: ModelFile) -> Params:
    """Returns a model file's weights, in host memory."""
    from rnn7.models.weights import shapes_of
    from rnn7.storage import trees

    shapes = shapes_of(network_of(file.config).weights())
    params: Params = trees.fill({"params": shapes}, file.arrays, file.path)["params"]
    return params

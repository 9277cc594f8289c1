"""Gives weights the kind of model that their task needs."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from devices.runtime import Runtime
from inference.forecasting import ForecastingModel
from inference.generating import GeneratingModel
from inference.model import Model, load_params
from inference.model_file import ModelFile
from inference.predicting import PredictingModel
from inference.tagging import TaggingModel
from models.exported import KERNEL, Session
from models.state import Params
from tasks.config import ModelConfig
from tasks.forecast import Forecast
from tasks.generating import GeneratingTask
from tasks.predicting import PredictingTask
from tasks.registry import TASKS
from tasks.tag import Tag

if TYPE_CHECKING:
    from devices.hardware import Hardware


def model_of(
    config: ModelConfig[Any], params: Params, precision: str = "float32", kernel: str = "jax"
) -> Model:
    kinds: dict[type, Callable[..., Model]] = {
        GeneratingTask: GeneratingModel,
        Forecast: ForecastingModel,
        Tag: TaggingModel,
        PredictingTask: PredictingModel,
    }
    kind = next(model for task, model in kinds.items() if isinstance(TASKS[config.task], task))
    return kind(config, params, precision, kernel)


def load(file: ModelFile, precision: str = "float32", kernel: str = "jax") -> Model:
    """Onto JAX's default device."""
    if file.exported:
        return load_on(file, Runtime())
    import jax

    return model_of(file.config, jax.device_put(load_params(file)), precision, kernel)


def load_on(file: ModelFile, hardware: "Hardware | Runtime") -> Model:
    if not isinstance(hardware, Runtime):
        return load(file, hardware.precision, hardware.kernel)
    graphs = (file.path / name for name in file.exported or () if name.endswith(".onnx"))
    sessions = {each.stem: Session(hardware.session(each)) for each in graphs}
    return model_of(file.config, sessions, kernel=KERNEL)

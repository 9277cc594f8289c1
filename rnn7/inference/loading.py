"""Gives weights the kind of model that their task needs."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rnn7.devices.runtime import Runtime
from rnn7.inference.forecasting import ForecastingModel
from rnn7.inference.generating import GeneratingModel
from rnn7.inference.model import Model, load_params
from rnn7.inference.model_file import ModelFile
from rnn7.inference.predicting import PredictingModel
from rnn7.inference.tagging import TaggingModel
from rnn7.models.exported import KERNEL, Session
from rnn7.models.state import Params
from rnn7.tasks.config import ModelConfig
from rnn7.tasks.forecast import Forecast
from rnn7.tasks.generating import GeneratingTask
from rnn7.tasks.predicting import PredictingTask
from rnn7.tasks.registry import TASKS
from rnn7.tasks.tag import Tag

if TYPE_CHECKING:
    from rnn7.devices.hardware import Hardware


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

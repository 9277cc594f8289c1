"""Does with a model what eval.py was asked to."""

from collections.abc import Mapping
from typing import Any, Protocol

import jax

import console
import errors
from models.network import Network
from tasks.generation import Generator, decoding_for
from tasks.model import load_params
from tasks.model_file import ModelFile
from tasks.scoring import score
from tasks.settings import Use
from tasks.talk import talk


class Device(Protocol):
    @property
    def precision(self) -> str: ...

    def holding(self, arrays: Any) -> list[str]: ...

    def placement(
        self, step: jax.stages.Compiled, arrays: Mapping[str, Any]
    ) -> tuple[str, str]: ...


def use_model(file: ModelFile, use: Use, device: Device) -> None:
    model, params = file.description, load_params(file)
    if use.export:
        errors.extra("onnx", "onnx", "--export")
        from tasks.export import export

        export(model, params, use.export)
        return
    params = jax.device_put(params)
    console.note(f"Model: {file.path} on {', '.join(device.holding(params))}")
    network = Network(model.architecture, device.precision)
    generator = Generator(model, network, decoding_for(model, use))
    if use.log_device_placement:
        at = generator.begin(params, generator.context(""))
        step = generator.draw.lower(params, at, 0, 0).compile()
        console.note(device.placement(step, {"parameters": params})[0])
    if use.score:
        score(model, network, params, use.score, use)
    else:
        talk(generator, params, use)

"""Writes a model as one C header. docs/embedded.md describes it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rnn7.inference.loading import load_params, network_of
from rnn7.inference.model_file import ModelFile
from rnn7.models.c_header import CHeader, identifier
from rnn7.models.state import Params
from rnn7.system import console, outputs
from rnn7.system.errors import BadInput
from rnn7.tasks.preprocessor import ModelConfig

FORMATS = {".h": rb"/\* Written by rnn7: "}


def is_header(path: Path) -> bool:
    return path.suffix.lower() in FORMATS


def write(file: ModelFile, path: Path, quantize: str | None) -> ModelFile:
    """Returns the model with the weights that were written, which --test can then score."""
    config = file.config
    header = CHeader(_prefix_of(path), config.dialect.missing_numbers())
    params = _add_model(header, config, load_params(file), quantize)

    architecture = config.architecture
    layers = f"{architecture.num_layers} x {architecture.hidden_size} {architecture.cell}"
    summary = f"--task {config.task}, {layers}, {quantize or 'float32'}"
    costs = _costs(header)
    outputs.write("--export", path, FORMATS, header.text(summary, costs).encode())
    lines = [f"Wrote {path}, whose names begin with {header.prefix}_: {layers}", *costs]
    console.note("\n".join(lines + [f"Note: {warning}" for warning in header.warnings]))

    from rnn7.storage import trees

    return replace(file, arrays=trees.named({"params": params}))


def _add_model(
    header: CHeader, config: ModelConfig[Any], params: Params, quantize: str | None
) -> Params:
    """Adds each part, and returns the weights as floats, after any rounding."""
    import jax

    from rnn7.models import quantization

    test_batch = config.preprocessor.inputs_to_c(header)
    network = network_of(config)
    network.check_has_c()
    with jax.default_matmul_precision("highest"):
        if quantize:
            params = quantization.quantize(network, params, header.features.size)
        network.to_c(header, params)
        params = quantization.dequantize(params)
        raw = np.asarray(jax.jit(network.predict)(params, test_batch))
    last_raw = raw.reshape(-1, raw.shape[-1])[-1]  # A signal model has outputs for every step.
    config.preprocessor.to_c(header, last_raw)
    return params


def _prefix_of(path: Path) -> str:
    """Makes a C identifier of a file's name. A keyword will do, since more always follows it."""
    prefix = identifier(path.stem)
    if not (prefix and path.stem.isascii()):
        raise BadInput(f"--export {path}: its name goes into C; use ASCII letters, as in model.h")
    if path.name.lower() == "math.h":
        raise BadInput(f"--export {path}: would hide the math.h that it needs; give another name")
    return f"model_{prefix}" if prefix[0].isdigit() else prefix


def _costs(header: CHeader) -> list[str]:
    return [
        f"Flash: {header.constant_bytes:,} bytes of constants, and a few KB of code",
        f"RAM: {header.state_bytes:,} bytes of state, and about {header.stack_bytes:,} of stack",
        f"Multiplications a step: {header.multiplications:,}",
    ]

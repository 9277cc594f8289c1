"""`rnn7.Layer`, the base class for a recurrent layer of the user's own, and how one is found."""

import importlib.util
import inspect
import sys
import traceback
from abc import ABC, abstractmethod
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from rnn7.models.backend import Array
from rnn7.system.errors import BadInput

BUILT_IN_CELLS = ("lstm", "gru", "rnn")

_user_layers: dict[str, type["Layer"]] = {}


class Layer(ABC):
    """A recurrent layer, as three pure JAX functions. Time comes first in every sequence.

    Defining a subclass is enough for `--cell` to name it. rnn7 creates it with no arguments.
    """

    def __init_subclass__(cls) -> None:
        register(cls)

    @abstractmethod
    def init(self, key: Array, input_size: int, hidden_size: int) -> dict[str, Any]:
        """Returns the initial weights, as a dict of float32 arrays. `key` is a JAX random key."""

    @abstractmethod
    def init_state(self, batch_size: int, hidden_size: int) -> Any:
        """Returns the hidden state before the first step: any pytree of arrays [B, ...]."""

    @abstractmethod
    def apply(
        self, params: dict[str, Any], state: Any, inputs: Array, mask: Array
    ) -> tuple[Any, Array]:
        """Runs over inputs [T, B, E], and returns the last hidden state and the outputs [T, B, H].

        `mask` [T, B] is false at padding, where the hidden state must pass through unchanged.
        """


def register(layer: type) -> str:
    """Lets `--cell` name a layer, in place of any earlier class of its name. Returns that name."""
    name = layer.__name__
    if not issubclass(layer, Layer):
        raise BadInput(f"cell: {name} is not a subclass of rnn7.Layer; see docs/layers.md")
    if name.lower() in BUILT_IN_CELLS:
        raise BadInput(f"{name} is the name of a built-in cell; rename the class")
    _user_layers[name] = layer
    return name


def find_layer(name: str) -> type[Layer]:
    """Looks among the layers that this process has defined. A name never causes an import."""
    layer = _user_layers.get(name)
    if layer is None:
        known = ", ".join([*BUILT_IN_CELLS, *_user_layers])
        raise BadInput(
            f"there is no layer called {name}, only {known}; if it is your own, give the Python "
            "file that defines it with --plugin"
        )
    if inspect.isabstract(layer):
        missing = ", ".join(sorted(layer.__abstractmethods__))
        raise BadInput(f"the layer {name} does not define {missing}; see docs/layers.md")
    return layer


def load_plugin(path: Path) -> None:
    """Runs a user's Python file, whose subclasses of `Layer` can then be found by their names."""
    if not path.is_file():
        raise BadInput(f"--plugin {path}: no such file; give a Python file that defines a layer")
    name = f"rnn7_plugin_{path.stem}"  # The prefix keeps `mine/data.py` from hiding a module.
    loader = SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_loader(name, loader)
    assert spec is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.resolve().parent))  # It may import the files beside it.
    try:
        loader.exec_module(module)
    except Exception as error:
        raise BadInput(f"--plugin {describe_error(error, str(path))}") from error
    defined = vars(module)
    if not any(defined.get(layer_name) is layer for layer_name, layer in _user_layers.items()):
        raise BadInput(f"--plugin {path}: defines no subclass of rnn7.Layer; see docs/layers.md")


def describe_error(error: Exception, file: str) -> str:
    """Names an exception, and the last line of the user's `file` that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == file]
    place = f"{file}, line {lines[-1]}" if lines else file
    first_line = str(error).partition("\n")[0]
    return f"{place}: {type(error).__name__}: {first_line}"

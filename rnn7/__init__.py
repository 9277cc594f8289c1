"""Trains recurrent networks, and puts them to work. See docs/python.md."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from rnn7.system.errors import BadInput, Diverged, Failure, Unavailable
from rnn7.system.version import VERSION

if not os.path.isdir(os.path.join(__path__[0], "data")):
    raise SystemExit(
        "rnn7: this copy has lost its symbolic links, such as rnn7/data -> ../data, as happens in "
        "a zip file. Get it with `git clone -c core.symlinks=true`, or install a wheel"
    )

if TYPE_CHECKING:
    from rnn7.api import Layer, Model, Run, Score, Stream, load, train

__version__ = VERSION
__all__ = [
    "BadInput",
    "Diverged",
    "Failure",
    "Layer",
    "Model",
    "Run",
    "Score",
    "Stream",
    "Unavailable",
    "load",
    "train",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Imports the API on first use, because the scripts start sooner without it."""
        if name not in __all__:
            raise AttributeError(f"module 'rnn7' has no attribute {name!r}")
        return getattr(importlib.import_module("rnn7.api"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]

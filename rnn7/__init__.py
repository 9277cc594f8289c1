"""Trains recurrent networks, and puts them to work. See docs/python.md."""

import importlib
from typing import TYPE_CHECKING, Any

from rnn7 import namespace

namespace.install(__path__)

if TYPE_CHECKING:
    from rnn7.api import BadInput, Diverged, Failure, Model, Run, Score, Unavailable, load, train

__version__: str = importlib.import_module("rnn7.system.version").VERSION
__all__ = [
    "BadInput",
    "Diverged",
    "Failure",
    "Model",
    "Run",
    "Score",
    "Unavailable",
    "load",
    "train",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """The `rnn7` command has no use for the API, and starts sooner without it."""
        if name not in __all__:
            raise AttributeError(f"module 'rnn7' has no attribute {name!r}")
        return getattr(importlib.import_module("rnn7.api"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]

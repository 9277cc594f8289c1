"""Keeps earlier releases' names and runs working. This file is all that living code imports."""

import importlib
import sys
from typing import Any

from released.finder import AliasFinder

_finder = AliasFinder(__name__.removesuffix("released"))
sys.meta_path.insert(0, _finder)


def stand_in(name: str) -> None:
    """Makes a module that is being imported stand for the one that took its place."""
    _finder.apply(sys.modules[name])


def first_corpus(*arguments: Any) -> Any:
    """Data as the first release read it, on which its runs resume."""
    return importlib.import_module(f"{__name__}.formats.corpus").read(*arguments)

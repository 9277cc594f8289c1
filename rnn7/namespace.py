"""Imports rnn7's modules as `rnn7.data`, `rnn7.models` and so on.

The scripts know them by their bare names, and so do the modules themselves. In a user's program
those names may be the user's own, so a module loaded under `rnn7` gets an `__import__` that adds
the prefix. Nothing changes for any other module.
"""

import builtins
import sys
from collections.abc import MutableSequence, Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

HERE = Path(__file__).parent
ROOT = HERE if (HERE / "train.py").exists() else HERE.parent  # in a wheel, or in a checkout
# All that the wheel holds, besides the scripts and this folder.
PACKAGES = (
    *("comparison", "data", "devices", "flags", "inference", "models", "released", "serving"),
    *("storage", "sweeps", "system", "tasks", "training"),
    *("batch", "console", "errors", "launcher", "locks", "version"),  # released names
)


def install(package_path: MutableSequence[str]) -> None:
    if str(ROOT) not in package_path:
        package_path.append(str(ROOT))
    sys.meta_path.insert(0, _Finder())


class _Finder(MetaPathFinder):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(fullname, path) if fullname.startswith("rnn7.") else None
        if fullname == "rnn7.sklearn":  # a file of that name would hide scikit-learn from a script
            spec = spec_from_file_location(fullname, HERE / "estimators.py")
        if spec and spec.origin:
            spec.loader = _Loader(fullname, spec.origin)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import}
        super().exec_module(module)


def _import(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> ModuleType:
    top = name.partition(".")[0]
    if level or top not in PACKAGES:
        return builtins.__import__(name, globals, locals, fromlist, level)
    module = builtins.__import__(f"rnn7.{name}", globals, locals, fromlist)
    return module if fromlist else sys.modules[f"rnn7.{top}"]

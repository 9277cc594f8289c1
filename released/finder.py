"""Applies the table of aliases to each module as it is imported."""

import functools
import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from released.aliases import ATTRIBUTES, KEYWORDS, MODULES, NAMES

CHANGED = {key.partition(":")[0] for key in (*NAMES, *ATTRIBUTES, *KEYWORDS)} | MODULES.keys()


class AliasFinder(MetaPathFinder, Loader):
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix  # "rnn7." where the modules are imported under that name

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        name = fullname.removeprefix(self.prefix)
        if name not in CHANGED or fullname != self.prefix + name:
            return None
        if name in MODULES:
            is_package = any(each.startswith(f"{name}.") for each in MODULES)
            return ModuleSpec(fullname, self, is_package=is_package)
        others = (each for each in sys.meta_path if each is not self)
        spec = next(filter(None, (each.find_spec(fullname, path) for each in others)), None)
        if spec:
            spec.loader, spec.loader_state = self, spec.loader
        return spec

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        name = module.__name__.removeprefix(self.prefix)
        if loader := module.__spec__.loader_state:
            module.__loader__ = module.__spec__.loader = loader
            loader.exec_module(module)
        vars(module)["__getattr__"] = functools.partial(self._missing, name)
        for owner, attribute, target in _entries(ATTRIBUTES, name, module):
            setattr(owner, attribute, self._property(target))
        for owner, attribute, renamed in _entries(KEYWORDS, name, module):
            setattr(owner, attribute, _with_keywords(getattr(owner, attribute), renamed))

    def _missing(self, module: str, name: str) -> Any:
        if target := NAMES.get(f"{module}:{name}"):
            return self._resolve(target)
        if module in MODULES and not name.startswith("__") and f"{module}.{name}" not in MODULES:
            return self._resolve(f"{MODULES[module]}:{name}")
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    def _resolve(self, target: str) -> Any:
        module, _, name = target.partition(":")
        return getattr(importlib.import_module(self.prefix + module), name)

    def _property(self, target: str) -> property:
        if ":" in target:
            return property(lambda instance: self._resolve(target).__get__(instance))
        return property(
            lambda instance: getattr(instance, target),
            lambda instance, value: setattr(instance, target, value),
        )


def _entries(table: Mapping[str, Any], name: str, module: ModuleType) -> list[tuple[Any, str, Any]]:
    """A table's entries for one module: the module or class, the attribute, and the value."""
    entries = []
    for key, value in table.items():
        if key.startswith(f"{name}:"):
            owner, _, attribute = key.partition(":")[2].rpartition(".")
            entries.append((getattr(module, owner) if owner else module, attribute, value))
    return entries


def _with_keywords(function: Callable[..., Any], renamed: Mapping[str, str]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return function(*arguments, **{renamed.get(key, key): keywords[key] for key in keywords})

    return call

"""Applies the tables of aliases to each module as it is imported."""

import functools
import importlib
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from released.aliases import ATTRIBUTES, KEYWORDS, MODULES, NAMES, WRAPPERS

CHANGED = {key.partition(":")[0] for key in (*NAMES, *ATTRIBUTES, *KEYWORDS, *WRAPPERS, *MODULES)}


class AliasFinder(MetaPathFinder, Loader):
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix  # "rnn7." where the modules are imported under that name

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """A top-level name may be the user's own, so each of ours has a folder that stands in."""
        name = fullname.removeprefix(self.prefix)
        if name not in CHANGED or fullname != self.prefix + name or "." not in name:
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
        if loader := module.__spec__.loader_state:
            module.__loader__ = module.__spec__.loader = loader
            loader.exec_module(module)
        self.apply(module)

    def apply(self, module: ModuleType) -> None:
        name = module.__name__.removeprefix(self.prefix)
        vars(module)["__getattr__"] = functools.partial(self._missing, name)
        if name in MODULES:
            vars(module)["_home_of"] = functools.partial(self._home_of, name)
            module.__class__ = Moved
        for owner, attribute, wrapper in _entries(WRAPPERS, name, module):
            wrap = self._resolve(f"released.wrappers:{wrapper}")
            setattr(owner, attribute, wrap(getattr(owner, attribute)))
        for owner, attribute, target in _entries(ATTRIBUTES, name, module):
            setattr(owner, attribute, self._attribute(target))
        for owner, attribute, renamed in _entries(KEYWORDS, name, module):
            setattr(owner, attribute, _with_keywords(getattr(owner, attribute), renamed))

    def _missing(self, module: str, name: str) -> Any:
        if target := NAMES.get(f"{module}:{name}"):
            return self._resolve(target)
        if module in MODULES and name == "__all__":
            living = vars(importlib.import_module(self.prefix + MODULES[module]))
            moved = (key.partition(":")[2] for key in NAMES if key.startswith(f"{module}:"))
            return [each for each in (*living, *moved) if not each.startswith("_")]
        if module in MODULES and not name.startswith("__") and f"{module}.{name}" not in MODULES:
            return self._resolve(f"{MODULES[module]}:{name}")
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    def _home_of(self, module: str, name: str) -> tuple[ModuleType, str]:
        home, _, living = NAMES.get(f"{module}:{name}", f"{MODULES[module]}:{name}").partition(":")
        return importlib.import_module(self.prefix + home), living

    def _resolve(self, target: str) -> Any:
        module, _, path = target.partition(":")
        return operator.attrgetter(path)(importlib.import_module(self.prefix + module))

    def _attribute(self, target: Any) -> Any:
        if not isinstance(target, str):
            return target
        if ":" in target:
            return Late(functools.partial(self._resolve, target))
        *path, last = target.split(".")
        return property(
            operator.attrgetter(target),
            lambda instance, value: setattr(functools.reduce(getattr, path, instance), last, value),
        )


class Moved(ModuleType):
    """What a program sets on a module that has moved, it sets where that name lives now."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("__") or isinstance(value, ModuleType):
            return super().__setattr__(name, value)
        home, living = vars(self)["_home_of"](name)
        vars(self).setdefault("_replaced", {}).setdefault(name, getattr(home, living, None))
        return setattr(home, living, value)

    def __delattr__(self, name: str) -> None:
        """This is how a patch is undone."""
        home, living = vars(self)["_home_of"](name)
        setattr(home, living, vars(self)["_replaced"].pop(name))


class Late:
    """A method or property that is imported when it is first used."""

    def __init__(self, resolve: Callable[[], Any]) -> None:
        self.resolve = resolve

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self.resolve().__get__(instance, owner)


def _entries(
    table: Mapping[str, Any], name: str, module: ModuleType
) -> Iterator[tuple[Any, str, Any]]:
    """A table's entries for one module: the module or class, the attribute, and the value."""
    for key, value in table.items():
        if key.startswith(f"{name}:"):
            owner, _, attribute = key.partition(":")[2].rpartition(".")
            yield getattr(module, owner) if owner else module, attribute, value


def _with_keywords(function: Callable[..., Any], renamed: Mapping[str, str]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return function(*arguments, **{renamed.get(key, key): keywords[key] for key in keywords})

    return call

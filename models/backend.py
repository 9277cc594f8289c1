"""The array operations that decoding needs, so that it runs on both JAX and NumPy."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from types import ModuleType
from typing import Any, Generic, TypeVar

Array = Any  # an array of the backend's library
Loop = TypeVar("Loop")
Result = TypeVar("Result")


class Backend(ABC):
    xp: ModuleType  # NumPy, or a library with its functions

    @abstractmethod
    def jit(self, function: Callable[..., Result], static: int) -> Callable[..., Result]:
        """Compiles a function whose first `static` arguments are hashable settings."""

    @abstractmethod
    def while_loop(
        self, condition: Callable[[Loop], Array], body: Callable[[Loop], Loop], initial: Loop
    ) -> Loop: ...

    @abstractmethod
    def tree_map(self, function: Callable[[Array], Array], tree: Any) -> Any: ...

    @abstractmethod
    def add_at(self, array: Array, index: Any, values: Array) -> Array:
        """Returns the array with `values` added at `index`. It may be modified in place."""

    @abstractmethod
    def top_k(self, scores: Array, count: int) -> tuple[Array, Array]:
        """Returns each row's highest scores and their indices. Ties go to the lower index."""

    @abstractmethod
    def keys(self, seeds: Array, turns: Array) -> Array:
        """Returns a random key for each sequence, from its seed and its turn in a dialog."""

    @abstractmethod
    def gumbel(self, keys: Array, time: Array, count: int) -> Array:
        """Draws Gumbel noise [B, count], which is the same on every backend."""


class Jitted(Generic[Result]):
    """A function that takes a network first, and is compiled by that network's backend."""

    def __init__(self, function: Callable[..., Result], static: int) -> None:
        self._jit_for: Any = functools.cache(lambda backend: backend.jit(function, static))

    def __call__(self, network: Any, *arguments: Any) -> Result:
        return self._jit_for(network.backend)(network, *arguments)

    def compiled(self, network: Any, *arguments: Any) -> Any:
        """Compiles the function for these arguments, and returns JAX's executable."""
        return self._jit_for(network.backend).lower(network, *arguments).compile()


def jitted(static: int = 1) -> Callable[[Callable[..., Result]], Jitted[Result]]:
    """Makes a decorator like `jax.jit`, for a function with `static` leading static arguments."""
    return lambda function: Jitted(function, static)

"""What decoding needs of an array library, so that one code serves JAX and exported models."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from types import ModuleType
from typing import Any, Generic, TypeVar

Array = Any  # of the back end's library
Loop = TypeVar("Loop")
Result = TypeVar("Result")


class Backend(ABC):
    xp: ModuleType  # NumPy, or a library with its functions

    @abstractmethod
    def jit(self, function: Callable[..., Result], static: int) -> Callable[..., Result]:
        """Its first `static` arguments are hashable settings, and the rest are arrays."""

    @abstractmethod
    def while_loop(
        self, goes_on: Callable[[Loop], Array], body: Callable[[Loop], Loop], first: Loop
    ) -> Loop: ...

    @abstractmethod
    def tree_map(self, function: Callable[[Array], Array], tree: Any) -> Any: ...

    @abstractmethod
    def add_at(self, array: Array, index: Any, values: Array) -> Array:
        """The sum may take the array's place in memory."""

    @abstractmethod
    def top_k(self, scores: Array, count: int) -> tuple[Array, Array]:
        """The highest of each row and their places. Of equals, the first comes first."""

    @abstractmethod
    def keys(self, seeds: Array, turns: Array) -> Array:
        """A random key for each column."""

    @abstractmethod
    def gumbel(self, keys: Array, time: Array, count: int) -> Array:
        """Gumbel noise [B, count]. Every back end draws the same."""


class Jitted(Generic[Result]):
    """A function whose first argument is a network, whose back end compiles it."""

    def __init__(self, function: Callable[..., Result], static: int) -> None:
        self._for: Any = functools.cache(lambda backend: backend.jit(function, static))

    def __call__(self, network: Any, *arguments: Any) -> Result:
        return self._for(network.backend)(network, *arguments)

    def compiled(self, network: Any, *arguments: Any) -> Any:
        """JAX's executable."""
        return self._for(network.backend).lower(network, *arguments).compile()


def jitted(static: int = 1) -> Callable[[Callable[..., Result]], Jitted[Result]]:
    return lambda function: Jitted(function, static)

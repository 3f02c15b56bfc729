"""A pipeline as plain data: calls of the native module that are made again for each pass, and that pickle."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from batchline import _native


@dataclass
class Resources:
    """What one pass must start before its first item, and stop after its last."""

    starts: list[Callable[[], None]] = field(default_factory=list)
    stops: list[Callable[[], None]] = field(default_factory=list)
    calls: list[_native.Call] = field(default_factory=list)
    """Through these the garbage collector sees the callables that native stages hold."""

    def start(self) -> None:
        while self.starts:
            self.starts.pop()()

    def stop(self) -> None:
        self.starts.clear()
        while self.stops:
            self.stops.pop()()


class Deferred(ABC):
    """An argument whose native value is made when a pass is built."""

    @abstractmethod
    def build(self, resources: Resources) -> Any: ...


def _built(argument: Any, resources: Resources) -> Any:
    if type(argument) is tuple:
        return tuple(_built(part, resources) for part in argument)
    return argument.build(resources) if isinstance(argument, Deferred) else argument


@dataclass(frozen=True, eq=False)
class Recipe(Deferred):
    """A call of the native function with this name. The arguments can be `Deferred`, also inside tuples."""

    function: str
    arguments: tuple[Any, ...]

    def build(self, resources: Resources) -> Any:
        return operator.attrgetter(self.function)(_native)(*_built(self.arguments, resources))


class Opened(Deferred):
    """A value that is slow to make, such as a tokenizer. It is made once in each process that unpickles it."""

    def __init__(self, function: str, *arguments: Any) -> None:
        self._recipe = Recipe(function, arguments)
        self._value: Any = None

    def build(self, resources: Resources) -> Any:
        return self.get()

    def get(self) -> Any:
        if self._value is None:
            self._value = self._recipe.build(Resources())
        return self._value

    def set(self, value: Any) -> None:
        """Keeps a value that is as good as the one that the recipe makes."""
        self._value = value

    def __getstate__(self) -> dict[str, Any]:
        return {"_recipe": self._recipe, "_value": None}


@dataclass(frozen=True, eq=False)
class Plan:
    """The recipe of a whole pipeline, and what Python must know of it."""

    recipe: Recipe
    is_batched: bool = False
    is_uneven: bool = False
    has_epochs: bool = False

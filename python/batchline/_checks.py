"""Checks of arguments, whose errors name the argument."""

import math
import numbers
import operator
import os
from collections.abc import Iterable
from typing import Any, TypeAlias

Path: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = Path | Iterable[Path]


def wrong_type(name: str, wanted: str, value: object) -> TypeError:
    return TypeError(f"{name} must be {wanted}, and not {type(value).__name__}")


def whole(name: str, value: Any, least: int = 1, most: int = 2**63 - 1) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise wrong_type(name, "an int", value)
    number = operator.index(value)
    if not least <= number <= most:
        limit = f"at least {least}" if number < least else f"at most {most}"
        raise ValueError(f"{name} is {number}, but must be {limit}")
    return number


def optional_whole(name: str, value: Any, least: int = 1, most: int = 2**63 - 1) -> int | None:
    return None if value is None else whole(name, value, least, most)


def real(name: str, value: Any, least: float = 0) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise wrong_type(name, "a number", value)
    number = float(value)
    if not (math.isfinite(number) and number >= least):
        raise ValueError(f"{name} is {number}, but must be finite and at least {least}")
    return number


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise wrong_type(name, "True or False", value)
    return value


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise wrong_type(name, "a str", value)
    return value


def choice(name: str, value: object, *allowed: str) -> str:
    if text(name, value) not in allowed:
        raise ValueError(f"{name} is {value!r}, but must be one of {', '.join(map(repr, allowed))}")
    return str(value)


def several(name: str, values: Any) -> list[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise wrong_type(name, "a list", values)
    return list(values)


def names(name: str, values: object) -> list[str]:
    """One name or several, each once."""
    given = [values] if isinstance(values, str) else several(name, values)
    return list(dict.fromkeys(text(f"each of {name}", value) for value in given))


def paths(values: object) -> list[str]:
    given = [values] if isinstance(values, str | bytes | os.PathLike) else several("paths", values)
    return [os.path.expanduser(os.fsdecode(path)) for path in given]


def dtype(value: Any) -> str:
    """The name of a type of NumPy, torch or JAX."""
    name = getattr(value, "__name__", None) or str(value)
    return {"float": "float64", "int": "int64"}.get(name, name.removeprefix("torch."))

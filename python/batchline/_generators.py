"""Seeding the global generators of Python, NumPy and torch for each item, inside a worker process."""

import random
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

_TRIAL = 64
"""After so many items that draw nothing, seeding stops until one does. It takes longer than a cheap getter."""


def _seed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed >> 32)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


def _states() -> tuple[Any, ...]:
    torch = sys.modules.get("torch")
    _, words, *rest = np.random.get_state()
    return random.getstate(), np.asarray(words).tobytes(), rest, torch and torch.get_rng_state().numpy().tobytes()


class Seeding:
    """Calls a function of several items so that each item's draws depend on its seed alone."""

    def __init__(self, function: Callable[[list[Any], int], list[Any]]) -> None:
        """The function also takes the number of items that came before its own."""
        self._function = function
        self._has_drawn = False
        self._tried = 0

    def __call__(self, items: Callable[[], list[Any]], seeds: list[int]) -> list[Any]:
        """`items` gives new copies each time, since the function may change them."""
        if not self._has_drawn and self._tried >= _TRIAL:
            before, results = _states(), self._function(items(), 0)
            if _states() == before:
                return results
            self._has_drawn = True
        results = []
        for at, (item, seed) in enumerate(zip(items(), seeds, strict=True)):
            _seed(seed)
            before = () if self._has_drawn else _states()
            results += self._function([item], at)
            self._has_drawn = self._has_drawn or _states() != before
        self._tried += len(seeds)
        return results

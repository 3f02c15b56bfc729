"""Distributions to draw negative classes from."""

from collections.abc import Iterable
from typing import Self

from batchline import _checks
from batchline._recipe import Opened


class CandidateSampler:
    """A distribution over the classes from 0 up, for `Pipeline.with_negatives`."""

    def __init__(self, opened: Opened) -> None:
        opened.get()
        self._opened = opened

    @classmethod
    def uniform(cls, classes: int) -> Self:
        """Each class with the same probability."""
        return cls(Opened("CandidateSampler.uniform", _checks.whole("classes", classes)))

    @classmethod
    def log_uniform(cls, classes: int) -> Self:
        """Zipf's distribution, which suits words that are numbered from the commonest."""
        return cls(Opened("CandidateSampler.log_uniform", _checks.whole("classes", classes)))

    @classmethod
    def from_weights(cls, weights: Iterable[float], power: float = 1.0) -> Self:
        """Each class in proportion to its weight raised to `power`, such as word2vec's 0.75."""
        all_weights = [float(weight) for weight in _checks.several("weights", weights)]
        return cls(Opened("CandidateSampler.from_weights", all_weights, _checks.real("power", power)))

    def probability(self, label: int) -> float:
        """The chance that one draw gives this class."""
        return float(self._opened.get().probability(_checks.whole("label", label, least=0)))

"""What a batch pads."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TypeAlias

import numpy as np

from batchline import _checks
from batchline._recipe import Recipe

Values: TypeAlias = float | Mapping[str, float] | Mapping[int, float] | None

_USUAL = {"input_ids": 0, "attention_mask": 0, "token_type_ids": 0, "labels": -100}


@dataclass(frozen=True)
class Padding:
    """How sequences of different lengths become one array. A batching stage takes just `values` in its place.

    By default `input_ids`, `attention_mask` and `token_type_ids` are padded with 0, and `labels` with -100. A batch
    with `input_ids` gets an `attention_mask` if its samples have none.
    """

    values: Values = None
    """A number is for `input_ids`, or for samples that are sequences themselves. A dict has one for each field to
    pad, or for each place of a tuple."""
    _: KW_ONLY
    left: bool = False
    """Pads on the left, as generation needs."""
    multiple_of: int | None = None
    """Rounds the width up to a multiple of this."""


def collator(pad: Padding | Values) -> Recipe:
    how = pad if isinstance(pad, Padding) else Padding(pad)
    given = how.values
    named = given if isinstance(given, Mapping) else {} if given is None else {"": given, "input_ids": given}
    values: dict[str, float] = dict(_USUAL)
    for name, value in named.items():
        is_float = isinstance(value, float | np.floating)
        values[str(name)] = float(value) if is_float else _checks.whole("a value of pad", value, least=-(2**63))
    multiple = _checks.optional_whole("multiple_of", how.multiple_of, most=2**32)
    return Recipe("Collator", (list(values.items()), _checks.flag("left", how.left), multiple))

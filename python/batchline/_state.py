"""Checkpoints as the flat dicts that trainers store.

torch's distributed checkpoint keeps one rank's value of a key that several have. So each rank writes under the keys
of its own lanes: its checkpoint under the first, and an empty string under the others.
"""

import json
from collections.abc import Mapping
from typing import Any, TypeAlias

from batchline import _checks
from batchline._native import Checkpoint
from batchline.errors import CheckpointError

State: TypeAlias = dict[str, str | int]


def _keys(rank: int, world_size: int, lanes: int) -> list[str]:
    own = range(rank * lanes // world_size, (rank + 1) * lanes // world_size)
    return [f"lane-{lane}" for lane in own] or [f"rank-{rank}"]


def to_state(checkpoint: Checkpoint, rank: int, world_size: int, is_at_start: bool) -> State:
    lanes = checkpoint.lanes or 1
    state: State = {"epoch": checkpoint.epoch}
    if is_at_start and not checkpoint.is_complete:
        # A load asks a new loader for the keys that it should read, and that must get those of all ranks.
        return state | {key: "" for other in range(world_size) for key in _keys(other, world_size, lanes)}
    first, *others = _keys(0, 1, lanes) if checkpoint.is_complete else _keys(rank, world_size, lanes)
    return state | {first: checkpoint.to_json()} | dict.fromkeys(others, "")


def from_state(state: Any) -> tuple[Checkpoint | None, int]:
    """The checkpoint, or `None` for the start of an epoch; and that epoch."""
    states = state if isinstance(state, list | tuple) else [state]
    if not states:
        raise CheckpointError("the list of states is empty: give those of all ranks")
    each = [_checkpoints(one) for one in states]
    if any(each) and not all(each):
        raise CheckpointError("the states are not from one step: some ranks had not started")
    found = [checkpoint for checkpoints in each for checkpoint in checkpoints]
    if not found:
        return None, _checks.whole("the state's epoch", states[0]["epoch"], least=0)
    is_one = all(other == found[0] for other in found) and (len(found) == 1 or found[0].is_complete)
    merged = found[0] if is_one else Checkpoint.merge(found)
    return merged, merged.epoch


def _checkpoints(state: Any) -> list[Checkpoint]:
    if isinstance(state, Checkpoint):
        return [state]
    if isinstance(state, str):
        return [Checkpoint(state)]
    if not isinstance(state, Mapping):
        raise _checks.wrong_type("a state", "a dict from `state_dict`, or a Checkpoint", state)
    if "batchline_checkpoint" in state:
        return [Checkpoint(json.dumps(dict(state)))]
    texts = [text for key, text in state.items() if str(key).startswith(("lane-", "rank-"))]
    if not texts or "epoch" not in state or not all(isinstance(text, str) for text in texts):
        raise CheckpointError("this is not the state of a batchline loader")
    return [Checkpoint(text) for text in texts if text]

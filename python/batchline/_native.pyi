"""The native module. `Checkpoint` and `CheckpointFolder` are public; the rest is reached through recipes."""

import os
import pathlib
from collections.abc import Callable, Sequence
from typing import Any, final

VERSION: str

@final
class Checkpoint:
    """The position just after the last batch that a loader gave. It is the same in Python and in Rust."""

    def __new__(cls, json: str) -> Checkpoint:
        """Reads what `to_json` gave."""
    def to_json(self) -> str:
        """The text that `save` writes."""
    @staticmethod
    def load(path: str | os.PathLike[str]) -> Checkpoint:
        """Reads a file that `save` wrote, in either language."""
    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes it to a file. Whenever the process dies, that holds either the old checkpoint or the new one."""
    @staticmethod
    def merge(checkpoints: Sequence[Checkpoint]) -> Checkpoint:
        """Joins those that all ranks took at one step, into one that resumes on any number of ranks."""
    @property
    def epoch(self) -> int:
        """The loader's epoch."""
    @property
    def steps(self) -> int:
        """The batches that had been given in that epoch."""
    @property
    def lanes(self) -> int | None:
        """The lanes of `distribute`, if the pipeline has that stage."""
    @property
    def is_finished(self) -> bool:
        """Whether the loop had seen the end of the epoch."""
    @property
    def is_complete(self) -> bool:
        """Whether it stands for all ranks, so that there is nothing to merge it with."""
    @property
    def changes(self) -> list[str]:
        """What the run has changed at its resumes, such as weights or the global batch, in order."""

@final
class CheckpointFolder:
    """A folder that all ranks save their positions into, with `Loader.save_to`, and that any number resumes from.

    A step is complete once every rank has saved it. A kill at any moment leaves a complete step.
    """

    def __new__(cls, path: str | os.PathLike[str], keep: int = 2) -> CheckpointFolder:
        """The folder at `path`, which the first save makes. It keeps so many complete steps."""
    def load(self) -> Checkpoint | None:
        """The newest complete step, for `Loader.load_state_dict`, or `None` on a first run."""
    def load_before(self, epoch: int, steps: int) -> Checkpoint | None:
        """The newest complete step at or before so many steps of that epoch, to go back to it."""
    def folder_of(self, checkpoint: Checkpoint) -> pathlib.Path:
        """The folder of that step. Save your model there before `save_to`, and it is kept and removed with the step."""

@final
class Call:
    def __new__(
        cls,
        main: Callable[[Any], Any],
        kind: str,
        workers: tuple[int, int],
        chunk_seconds: float,
        guard: Callable[[int | None], bool] | None,
    ) -> Call: ...

@final
class Output:
    def __new__(
        cls,
        array: Callable[[Any], Any],
        bfloat16: Callable[[Any], Any] | None,
        object: Callable[[Any], Any] | None,
        is_aligned: bool,
        has_scalars: bool,
    ) -> Output: ...

@final
class Run:
    def __new__(
        cls,
        stages: Any,
        place: tuple[int, int, int],
        checkpoints: tuple[Checkpoint | None, Checkpoint | None],
        outputs: tuple[Output, Callable[[Any], Any] | None],
        shows_progress: bool,
    ) -> Run: ...
    def next(self, vote: Callable[[list[int]], list[int]] | None) -> Any: ...
    def poll(self, vote: Callable[[list[int]], list[int]] | None) -> list[Any]: ...
    def wait(self) -> None: ...
    def checkpoint(self) -> Checkpoint: ...
    def save_to(self, folder: CheckpointFolder) -> None: ...
    def records_of_step(self, number: int) -> list[tuple[str, str | None, int]]: ...
    def stats(self) -> tuple[str, str]: ...
    def explain(self) -> str: ...
    def len(self) -> int | None: ...
    def remaining(self) -> int | None: ...
    def global_real(self) -> int | None: ...
    def is_endless(self) -> bool: ...
    def needs_vote(self) -> bool: ...
    def has_ended(self) -> bool: ...

def cores() -> int: ...
def launcher_rank() -> tuple[int, int]: ...
def before_exit() -> None: ...
def after_fork() -> None: ...

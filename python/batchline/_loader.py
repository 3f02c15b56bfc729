"""The loader: a pipeline's passes, one after another, and where they have got to."""

import json
import sys
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from batchline import _checks, _frameworks, _native, _ranks, _state, lightning
from batchline._native import Checkpoint, CheckpointFolder
from batchline._pass import Pass
from batchline._recipe import Plan, Resources
from batchline.errors import SetupError


class Stats(dict[str, Any]):
    """What each stage has done, and how long the trainer has waited. It prints as a table, with the bottleneck."""

    def __init__(self, numbers: Mapping[str, Any], table: str) -> None:
        super().__init__(numbers)
        self._table = table

    def stage(self, name: str) -> dict[str, Any]:
        """The numbers of the stage with this name, such as its `items`, `errors`, `skipped` and `dropped`."""
        stages: dict[str, dict[str, Any]] = {stage["name"]: stage for stage in self["stages"]}
        return stages[name]

    def __repr__(self) -> str:
        return self._table


@dataclass(frozen=True)
class Origin:
    """A record, by where it is stored. As a string it has the form that `read(leave_out=...)` takes."""

    _text: str = field(repr=False)
    file: str | None
    record: int
    """A line, counted from 1, or else an index, counted from 0."""

    def __str__(self) -> str:
        return self._text


@dataclass(frozen=True)
class Options:
    framework: str
    device: Any
    place: tuple[int, int] | None
    group: Any
    vote: bool | _ranks.Sum
    progress: bool


class Loader:
    """The batches of a pipeline, for a `for` loop or an `async for` loop. `Pipeline.loader` makes it.

    Each loop over it is one epoch, with an order and random draws of its own. If the pipeline never ends, the next
    loop goes on where the last one stopped. A first look at one batch, as by `next(iter(loader))`, uses up no epoch.
    """

    def __init__(self, plan: Plan, options: Options) -> None:
        self._plan, self._options = plan, options
        self._epoch = 0
        self._is_unread = True
        """Whether no loop has taken a batch since it was made or resumed."""
        self._resume: Checkpoint | None = None
        self._replay: Checkpoint | None = None
        self._pass: Pass | None = None
        # A checkpoint is refused for all that is wrong with the pipeline on these ranks.
        self._new_pass(0, None, None, is_trial=True).checkpoint()

    def _new_pass(
        self, epoch: int, resume: Checkpoint | None, replay: Checkpoint | None, is_trial: bool = False
    ) -> Pass:
        options, resources = self._options, Resources()
        alone = (0, 1) if is_trial and _ranks.are_told_later() else None
        ranks = _ranks.find(options.place or alone, options.group)
        delivery = _frameworks.delivery(options.framework, options.device)
        stages, place = self._plan.recipe.build(resources), (ranks.rank, ranks.world_size, epoch)
        run = _native.Run(stages, place, (resume, replay), (delivery.output, delivery.upload), options.progress)
        vote = self._sum(ranks) if options.vote or run.needs_vote() else None
        return Pass(run, resources, ranks, vote, delivery.hand_over)

    def _sum(self, ranks: _ranks.Ranks) -> _ranks.Sum | None:
        if callable(self._options.vote):
            return self._options.vote
        return list if ranks.world_size == 1 else ranks.sum

    def _current(self) -> Pass:
        """The last pass if it has begun. Or else the next, made anew, since the ranks may be set up late."""
        if self._pass is not None and self._pass.has_begun:
            return self._pass
        return self._new_pass(self._epoch, self._resume, self._replay)

    def _next_pass(self) -> Pass:
        last = self._pass
        if last is not None and (not last.has_begun or last.is_endless) and last.can_go_on:
            return last
        if last is not None and last.has_begun:
            if last.is_endless:
                self._resume = last.checkpoint()
            else:
                self._epoch += 1
        self._pass = None
        new = self._new_pass(self._epoch, self._resume, self._replay)
        if self._sum(new.ranks) is None and (self._options.vote or new.run.needs_vote()):
            raise SetupError(
                "the ranks cannot know at which step this data ends, so they must vote, and this process has no way "
                "to reach the others: set up torch.distributed or JAX, or give the loader a `vote`. Or else put "
                "`repeat()` before `distribute` and count steps, or give it `uneven=True` if your loop has no "
                "collective"
            )
        self._pass = new
        return new

    def __iter__(self) -> Iterator[Any]:
        self._forget_look()
        return lightning.batches_for_fit(self, sys._getframe().f_back) or self._next_loop()

    def _next_loop(self) -> Pass:
        self._is_unread &= not (self._pass and self._pass.has_begun)
        new = self._next_pass()
        new.is_first_loop = self._is_unread
        return new

    def _forget_look(self) -> None:
        """`next(iter(loader))` must not use up the first epoch, or the rest of one that was resumed."""
        if (last := self._pass) and last.is_first_loop and last.has_given_one and not last.is_endless:
            self._is_unread = False
            self._drop_pass()

    def _drop_pass(self) -> None:
        last, self._pass = self._pass, None
        if last is not None:
            last.retire()

    def __aiter__(self) -> AsyncIterator[Any]:
        self._forget_look()
        return self._next_loop()

    def __len__(self) -> int:
        """The batches that one epoch gives this rank, if no record is bad. A `TypeError` if that is not known."""
        if (length := self._current().run.len()) is None:
            raise TypeError("this loader has no length: it never ends, or its length depends on the data")
        return length

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        plan = self._current().run.explain().rstrip()
        return f"Loader for {self._options.framework}, in epoch {self.epoch}:\n{plan}"

    @property
    def epoch(self) -> int:
        """The number of the epoch that is being read, or that will be read first."""
        return self._epoch

    @property
    def is_endless(self) -> bool:
        """Whether a loop over it never ends."""
        return self._current().is_endless

    @property
    def global_real(self) -> int | None:
        """The real samples of all ranks in the last step, by which to divide a summed loss. It needs a vote."""
        return self._pass.run.global_real() if self._pass else None

    def remaining(self) -> int | None:
        """The batches that are left in this epoch, if that is known."""
        return self._current().run.remaining()

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch of the next loop, which is otherwise the one after the last.

        It never rewinds a loader that has been resumed. Epochs before the state's are empty, and the state's own goes
        on, so a loop over all epochs resumes as it stands. A pipeline with no end ignores it once it is under way.
        """
        self._forget_look()
        epoch, last = _checks.whole("epoch", epoch, least=0), self._current()
        is_there = epoch == self._epoch and not last.has_begun
        if is_there or (last.is_endless and (last.has_begun or self._resume is not None)):
            return
        if self._resume is not None and last.has_begun and epoch <= self._resume.epoch <= self._epoch:
            self._resume = None
        self._epoch = epoch
        self._drop_pass()

    def checkpoint(self) -> Checkpoint:
        """This rank's position, just after the last batch that it gave. A program in Rust can resume from it too."""
        return self._current().checkpoint()

    def state_dict(self, *, gather: bool = False) -> _state.State:
        """This rank's position, as a small flat dict of strings and integers.

        With `gather`, all ranks must call it after the same step, and each gets one state that stands for them all.
        """
        return self._state_at(None, gather)

    def _state_at(self, earlier: Checkpoint | None, gather: bool) -> _state.State:
        """The state now, or at an `earlier` position, for a trainer that has fetched ahead."""
        current = self._current()
        checkpoint, ranks = earlier or current.checkpoint(), current.ranks
        is_at_start = not current.has_begun and self._resume is None
        if gather and not is_at_start and not checkpoint.is_complete:
            if (sum := self._sum(ranks)) is None:
                raise SetupError("`gather` needs torch.distributed or JAX to be set up, or the loader to have a `vote`")
            checkpoint = Checkpoint.merge(
                [Checkpoint(text) for text in _ranks.gather(ranks, sum, checkpoint.to_json())]
            )
        return _state.to_state(checkpoint, ranks.rank, ranks.world_size, is_at_start)

    def load_state_dict(self, state: Mapping[str, Any] | Checkpoint | Sequence[Any] | None) -> None:
        """Makes the next loop go on with exactly the batch after that state. `None` changes nothing.

        It takes this rank's own state, or a list of those of all ranks, or a `Checkpoint`. A run on another number
        of ranks needs those of all. A state of another pipeline or seed is a `CheckpointError`.
        """
        if state is None:
            return
        resume, epoch = _state.from_state(state)
        self._new_pass(epoch, resume, self._replay).checkpoint()
        # The loop that had ended was one of several, unless the pipeline counts its own epochs.
        is_over = resume is not None and resume.is_finished and not (self._plan.has_epochs or self._plan.is_uneven)
        self._epoch, self._resume, self._is_unread = epoch + is_over, resume, True
        self._drop_pass()

    def replay(self, later: Mapping[str, Any] | Checkpoint | Sequence[Any]) -> None:
        """Makes the changes of an earlier run at the steps where it made them. `later` is a state of all its ranks."""
        replay, _ = _state.from_state(later)
        self._new_pass(self._epoch, self._resume, replay).checkpoint()
        self._replay = replay
        self._drop_pass()

    def save_to(self, folder: CheckpointFolder) -> None:
        """Saves this rank's position into a folder that all ranks see. Call it on each, after the same step."""
        self._current().run.save_to(folder)

    def records_of_step(self, number: int) -> list[Origin]:
        """The records in one step of `distribute`, over all ranks. It reads on from the state that was loaded."""
        search = self._new_pass(self._epoch, self._resume, self._replay)
        try:
            search.begin()
            return [Origin(*found) for found in search.run.records_of_step(_checks.whole("number", number, least=0))]
        finally:
            search.close()

    def stats(self) -> Stats:
        """The counters of the epoch that is being read."""
        numbers, table = self._current().run.stats()
        return Stats(json.loads(numbers), table)

    def close(self) -> None:
        """Stops the threads and worker processes now, and keeps the position. Dropping the loader stops them too."""
        last = self._pass
        if last is not None and last.has_begun and last.can_go_on:
            self._resume = last.checkpoint()
            self._drop_pass()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        last = self._pass
        return {**self.__dict__, "_pass": None, "position": last.checkpoint() if last and last.has_begun else None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        position = state.pop("position")
        self.__dict__.update(state)
        self.load_state_dict(position)

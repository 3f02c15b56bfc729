"""Every stage of a pipeline, with its docs."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal, NoReturn, TypeAlias

import numpy as np

from batchline import _arrays, _checks, _native, _ranks, _steps
from batchline._calls import Function, Listed, Seeded, Tested
from batchline._candidates import CandidateSampler
from batchline._loader import Loader, Options
from batchline._padding import Padding, Values, collator
from batchline._recipe import Opened, Plan, Recipe, Resources
from batchline.vision import Normalize, Transform

Processes: TypeAlias = bool | Literal["fork", "forkserver", "spawn"]
Measure: TypeAlias = str | Callable[[Any], Any] | None
Collate: TypeAlias = Callable[[list[Any]], Any] | None
Order: TypeAlias = tuple[bool, int | None, list[float] | None, bool]
"""Of a dataset's indices: whether it is random, the number of draws, their weights, and whether they repeat."""

IN_ORDER: Order = (False, None, None, False)
_SETTINGS = ("Stages.seed", "Stages.cpu_budget", "Stages.stall_limit")


def _reordered(recipe: Recipe, order: Order) -> Recipe | None:
    """The recipe with another order, if it is only a dataset in order."""
    first, *rest = recipe.arguments
    if recipe.function in _SETTINGS:
        inner = _reordered(first, order)
        return inner and Recipe(recipe.function, (inner, *rest))
    return Recipe("indexed", (first, order)) if recipe.function == "indexed" and rest == [IN_ORDER] else None


def _measure(name: str, by: Measure) -> Function | str | None:
    return by if by is None or isinstance(by, str) else Function.checked(name, by)


class Pipeline:
    """A source of data and the stages after it. Nothing is read until a loop runs over its `loader()`.

    Each method gives a new pipeline, and leaves this one as it is. A pipeline pickles if its callables do.
    """

    def __init__(self, plan: Plan) -> None:
        plan.recipe.build(Resources()).check()
        self._plan = plan

    def _then(self, function: str, *arguments: Any, **facts: Any) -> "Pipeline":
        return Pipeline(replace(self._plan, recipe=Recipe(function, (self._plan.recipe, *arguments)), **facts))

    def _batched(self, function: str, *arguments: Any, pad: Padding | Values, collate: Collate) -> "Pipeline":
        if collate is None:
            return self._then(function, *arguments, collator(pad), is_batched=True)
        if pad is not None:
            raise ValueError("`pad` is for the built-in collator, so it cannot go with `collate`")
        lists = self._then(function, *arguments, None, is_batched=True)
        return lists._then("Stages.map", Function.checked("collate", collate), "collate")

    def __repr__(self) -> str:
        ranks, stages = _ranks.find(None, None), self._plan.recipe.build(Resources())
        run = _native.Run(stages, (ranks.rank, ranks.world_size, 0), (None, None), (_arrays.NUMPY, None), False)
        return f"Pipeline:\n{run.explain()}".rstrip()

    def __iter__(self) -> NoReturn:
        raise TypeError("a Pipeline only describes the data: loop over its `loader()`")

    # Your own code

    def map(self, f: Callable[[Any], Any], workers: int | None = None, processes: Processes = False) -> "Pipeline":
        """Replaces each item with `f(item)`, and keeps the order. An exception from `f` makes a bad record.

        `f` runs on `workers` threads. By default there is one, and more are added while calls are slow and more
        at once help, as they do for a call that waits. Pure Python holds the GIL, so give it `processes=True`, or the
        name of a start method: it then runs in `workers` processes, by default one for each core. If `f` is a coroutine
        function, up to `workers` calls run at once, by default 16 to 128. None of this changes the output.

        In processes, the global generators of Python, NumPy and torch are seeded for each record, so their draws
        are the same in every run and after a resume. Threads share those with the trainer: use `map_seeded` there.
        """
        return self._then("Stages.map", Function.checked("f", f, workers, processes), "map")

    def map_seeded(
        self,
        f: Callable[[Any, np.random.Generator], Any],
        workers: int | None = None,
        processes: Processes = False,
    ) -> "Pipeline":
        """`map` with `f(item, rng)`. Each record has its own generator, which depends on the seed and the epoch."""
        return self._then("Stages.map_seeded", Function.checked("f", f, workers, processes).wrapped(Seeded))

    def filter(self, f: Callable[[Any], Any], workers: int | None = None, processes: Processes = False) -> "Pipeline":
        """Keeps the items for which `f(item)` is true. `f` runs as that of `map` does."""
        function = Function.checked("f", f, workers, processes)
        return self._then("Stages.filter", function.wrapped(Tested) if processes else function)

    def flat_map(
        self, f: Callable[[Any], Iterable[Any]], workers: int | None = None, processes: Processes = False
    ) -> "Pipeline":
        """Replaces each item with all that `f(item)` returns or yields. Tensors in those become NumPy arrays."""
        if (function := Function.checked("f", f, workers, processes)).is_coroutine:
            raise TypeError("`flat_map` takes no coroutine function: await it in a `map`, and add `flat_map(iter)`")
        return self._then("Stages.flat_map", function.wrapped(Listed))

    def select(self, *fields: str) -> "Pipeline":
        """Keeps only these fields of each dict. One that lacks any is a bad record."""
        if not fields:
            raise ValueError("`select` needs the name of at least one field")
        return self._then("Stages.select", _checks.names("fields", fields), True)

    # Order and counts

    def shuffle(self, size: int | None = None) -> "Pipeline":
        """Shuffles in a new order every epoch.

        Straight after a dataset, it is a full permutation, and needs no size. Anywhere else it shuffles `size` items
        at a time, and `read` then also shuffles and interleaves its files.
        """
        size = _checks.optional_whole("size", size)
        if permuted := _reordered(self._plan.recipe, (True, None, None, False)):
            return Pipeline(replace(self._plan, recipe=permuted))
        if size is None:
            raise TypeError("only a dataset can be shuffled whole: put `shuffle()` straight after it, or give a size")
        return self._then("Stages.shuffle", size)

    def sample(
        self, draws: int | None = None, *, weights: Iterable[float] | None = None, replacement: bool = True
    ) -> "Pipeline":
        """Draws samples of a dataset at random, by default as many in an epoch as it has. It must come first."""
        chances = None if weights is None else [float(weight) for weight in _checks.several("weights", weights)]
        order = (True, _checks.optional_whole("draws", draws), chances, _checks.flag("replacement", replacement))
        if (drawn := _reordered(self._plan.recipe, order)) is None:
            raise ValueError("`sample` must come straight after a dataset")
        return Pipeline(replace(self._plan, recipe=drawn))

    def sort_pool(self, size: int, key: Measure = None) -> "Pipeline":
        """Sorts `size` items at a time by `key`: a callable, or a field. By default it is the number of tokens."""
        return self._then("Stages.sort_pool", _checks.whole("size", size), _measure("key", key))

    def take(self, n: int) -> "Pipeline":
        """Ends after `n` items. Before `distribute`, that is `n` in each lane."""
        return self._then("Stages.take", _checks.whole("n", n, least=0))

    def skip(self, n: int) -> "Pipeline":
        """Drops the first `n` items."""
        return self._then("Stages.skip", _checks.whole("n", n, least=0))

    def epochs(self, n: int) -> "Pipeline":
        """Makes `n` passes over all that is before it, each with its own order and draws, as one stream."""
        return self._then("Stages.epochs", _checks.whole("n", n, least=0), has_epochs=True)

    def repeat(self) -> "Pipeline":
        """Makes passes without end."""
        return self._then("Stages.epochs", None)

    def chain(self, other: "Pipeline") -> "Pipeline":
        """Gives this pipeline's items, and then those of `other`."""
        if not isinstance(other, Pipeline):
            raise _checks.wrong_type("other", "a Pipeline", other)
        return self._then("Stages.chain", other._plan.recipe)

    def skip_errors(self, budget: int) -> "Pipeline":
        """Drops up to `budget` bad records, and counts them in the loader's `stats`. One more is `TooManyErrors`."""
        return self._then("Stages.skip_errors", _checks.whole("budget", budget, least=0, most=2**64 - 1))

    # Text

    def tokenize(
        self,
        tokenizer: _checks.Path,
        field: str = "text",
        *,
        prepend: int | str | None = None,
        append: int | str | None = None,
        special_tokens: bool = True,
        max_length: int | None = None,
        keep: Iterable[str] | None = None,
    ) -> "Pipeline":
        """Adds the field `input_ids`, with the tokens of the text in `field`. It runs on all cores.

        `tokenizer` is the path of a Hugging Face `tokenizer.json`, or `"bytes"` for the 256 bytes of UTF-8. `prepend`
        and `append` add a token, by its id or its spelling, and `special_tokens` those that the model adds by itself.
        `max_length` counts them all. `keep` names the other fields that stay, if not all should.
        """
        if not isinstance(tokenizer, str | os.PathLike):
            raise _checks.wrong_type("tokenizer", "the path of a tokenizer.json", tokenizer)
        opened = Opened("Tokenizer", None if tokenizer == "bytes" else _checks.paths([tokenizer])[0])

        def ids(name: str, token: int | str | None) -> list[int]:
            if isinstance(token, str) and (token := opened.get().token_id(spelled := token)) is None:
                raise ValueError(f"{name} is {spelled!r}, which is not a token of this tokenizer")
            return [] if token is None else [_checks.whole(name, token, least=0, most=2**32 - 1)]

        added = ids("prepend", prepend), ids("append", append)
        longest = _checks.optional_whole("max_length", max_length, least=1 + sum(map(len, added)))
        options = _checks.flag("special_tokens", special_tokens), longest
        kept = None if keep is None else _checks.names("keep", keep)
        return self._then("tokenize", opened, _checks.text("field", field), added, options, kept)

    def pack(
        self,
        width: int,
        pool: int | None = None,
        *,
        overflow: Literal["split", "truncate", "refuse"] = "split",
        pad: int = 0,
        field: str = "input_ids",
        change_width: Sequence[int] = (),
    ) -> "Pipeline":
        """Packs documents into rows of `width` tokens. Nothing is put between them, so `append` a separator first.

        Documents are joined in order and cut at the end of each row. With a `pool`, so many at a time are fitted
        into rows, and none that fits a row is cut. `overflow` is for one that is longer than a row.

        A row has `input_ids`, `segment_ids`, which count its documents from 1 and are 0 for padding, and
        `position_ids`. A batch also has `cumulative_lengths`. `change_width` lists the widths set at resumes.
        """
        changes = [_checks.whole("change_width", new) for new in _checks.several("change_width", change_width)]
        widths, pool = (_checks.whole("width", width), changes), _checks.optional_whole("pool", pool)
        rule = _checks.choice("overflow", overflow, "split", "truncate", "refuse")
        padding = _checks.whole("pad", pad, least=-(2**63))
        return self._then("pack", _checks.text("field", field), widths, pool, rule, padding)

    # Images

    def decode_images(
        self,
        transforms: Sequence[Transform] = (),
        field: str = "image",
        *,
        dtype: Any = "float32",
        channels_last: bool = False,
        exif_orientation: bool = True,
        max_pixels: int | None = None,
    ) -> "Pipeline":
        """Decodes the image in `field`, or at the start of a tuple, and applies transforms of `batchline.vision`.

        It runs on all cores, and decodes only what a crop needs. An image becomes `[3, height, width]` of float32,
        float16 or bfloat16 from 0 to 1 unless it is normalized, or of uint8. It is turned upright first, as its
        `exif_orientation` says. One of more than `max_pixels`, by default 100 million, is a bad record.
        """
        steps = _checks.several("transforms", transforms)
        for step in steps:
            if not isinstance(step, Transform):
                raise _checks.wrong_type("each transform", "from batchline.vision (use `map` for any other)", step)
        name = _checks.choice("dtype", _checks.dtype(dtype), "float32", "float16", "bfloat16", "uint8")
        if name == "uint8" and any(isinstance(step, Normalize) for step in steps):
            raise ValueError("normalized images need a dtype of floats, and not uint8")
        layout = name, _checks.flag("channels_last", channels_last)
        options = _checks.flag("exif_orientation", exif_orientation), _checks.optional_whole("max_pixels", max_pixels)
        return self._then("decode_images", steps, _checks.text("field", field), layout, options)

    def mixup(self, classes: int, alpha: float = 1.0, *, field: str = "image", label: str = "label") -> "Pipeline":
        """Blends each image of a batch with the one before it. The labels become `[images, classes]` of float32."""
        return self._mix_images(True, classes, alpha, field, label)

    def cutmix(self, classes: int, alpha: float = 1.0, *, field: str = "image", label: str = "label") -> "Pipeline":
        """As `mixup`, but pastes a random rectangle of the image before."""
        return self._mix_images(False, classes, alpha, field, label)

    def _mix_images(self, is_mixup: bool, classes: int, alpha: float, field: str, label: str) -> "Pipeline":
        if not self._plan.is_batched:
            raise ValueError("images are mixed within a batch, so put `batch` or `distribute` first")
        fields = _checks.text("field", field), _checks.text("label", label)
        return self._then(
            "mix_images", is_mixup, _checks.real("alpha", alpha), _checks.whole("classes", classes), fields
        )

    # Batches

    def batch(
        self, size: int, drop_last: bool = False, *, pad: Padding | Values = None, collate: Collate = None
    ) -> "Pipeline":
        """Gathers `size` items at a time.

        Dicts and tuples keep their shape. Numbers, lists of numbers and arrays in them become arrays with one more
        axis, and strings and other objects become lists. `pad` says how sequences of different lengths are padded:
        see `Padding`. `collate` takes the list of samples in place of all that, as torch's `collate_fn` does.
        """
        arguments = _checks.whole("size", size), _checks.flag("drop_last", drop_last)
        return self._batched("Stages.batch", *arguments, pad=pad, collate=collate)

    def batch_by_tokens(
        self,
        budget: int,
        length: Measure = None,
        *,
        max_items: int | None = None,
        pad: Padding | Values = None,
        collate: Collate = None,
    ) -> "Pipeline":
        """Gathers items for as long as their number times the longest `length` fits the `budget`.

        `length` is a callable or a field, and by default that of `input_ids`. An item over the budget is a bad record.
        """
        tokens = _checks.whole("budget", budget)
        return self._by_length(tokens, max_items, (None, None), length, pad, collate)

    def batch_sorted(
        self,
        pool: int,
        budget: int | None = None,
        length: Measure = None,
        *,
        max_items: int | None = None,
        buckets: int | None = None,
        pad: Padding | Values = None,
        collate: Collate = None,
    ) -> "Pipeline":
        """Sorts `pool` items at a time by `length`, cuts them into batches, and shuffles those.

        A batch has a `budget` of tokens, or `max_items`, or both. With `buckets`, items are only put into that many
        ranges of length, which makes batches more random and adds padding.
        """
        if budget is None and max_items is None:
            raise TypeError("`batch_sorted` needs a `budget` of tokens, or `max_items`")
        sorting = _checks.whole("pool", pool), _checks.optional_whole("buckets", buckets)
        return self._by_length(_checks.optional_whole("budget", budget), max_items, sorting, length, pad, collate)

    def _by_length(
        self,
        tokens: int | None,
        items: int | None,
        sorting: tuple[int | None, int | None],
        length: Measure,
        pad: Padding | Values,
        collate: Collate,
    ) -> "Pipeline":
        multiple = _checks.optional_whole("multiple_of", pad.multiple_of) if isinstance(pad, Padding) else None
        limits, by = (tokens, _checks.optional_whole("max_items", items), multiple), _measure("length", length)
        return self._batched("Stages.batch_by_length", limits, sorting, by, pad=pad, collate=collate)

    def shuffle_samples(self, records: int, size: int, drop_last: bool = False) -> "Pipeline":
        """Shuffles the rows of so many tables of `read_tables` at a time, and cuts them into batches of `size`.

        Each such window can end in a short batch, unless `drop_last`.
        """
        return self._rebatch(records, size, True, drop_last)

    def batch_samples(self, records: int, size: int, drop_last: bool = False) -> "Pipeline":
        """`shuffle_samples` with the rows in their order."""
        return self._rebatch(records, size, False, drop_last)

    def _rebatch(self, records: int, size: int, shuffles: bool, drop_last: bool) -> "Pipeline":
        sizes = _checks.whole("records", records), _checks.whole("size", size)
        return self._then("rebatch", *sizes, shuffles, _checks.flag("drop_last", drop_last), is_batched=True)

    def with_negatives(
        self, sampler: CandidateSampler, count: int, field: str = "label", *, shared: bool = False
    ) -> "Pipeline":
        """Draws `count` classes for each example of a batch, whose true classes are in `field`.

        It adds `negatives`, of `[examples, count]`, or of `[count]` distinct classes if they are `shared`. It also adds
        `negative_counts` and `label_counts`: how often each class is expected, whose logarithm corrects its logit.
        """
        if not isinstance(sampler, CandidateSampler):
            raise _checks.wrong_type("sampler", "a CandidateSampler", sampler)
        arguments = _checks.whole("count", count), _checks.text("field", field), _checks.flag("shared", shared)
        return self._then("with_negatives", sampler._opened, *arguments)

    # Ranks

    def distribute(
        self,
        global_batch: int,
        lanes: int | None = None,
        *,
        uneven: bool = False,
        skip_steps: Iterable[range] = (),
        pad: Padding | Values = None,
        collate: Collate = None,
    ) -> "Pipeline":
        """Splits the data among the ranks, in steps of `global_batch` samples over all of them, and batches each share.

        Every rank makes the same number of steps, and a state resumes on any number of ranks with the same samples in
        each later step. Put it after all that filters, shuffles, packs or skips. Rows that the data does not fill are
        fillers: the batch's `"valid"` is false for those, and they must have no weight in the loss.

        The stages before it are opened once for each of the `lanes`, by default one for each rank of the first run.
        With `uneven`, each rank ends after its last real sample, as suits evaluation. `skip_steps` leaves out
        ranges of steps. If the items are batches already, a step is a list of them, for gradient accumulation.
        """
        skipped = []
        for steps in [skip_steps] if isinstance(skip_steps, range) else _checks.several("skip_steps", skip_steps):
            if not isinstance(steps, range) or steps.step != 1:
                raise _checks.wrong_type("each of skip_steps", "a range of consecutive steps", steps)
            skipped.append((_checks.whole("skip_steps", steps.start, 0), _checks.whole("skip_steps", steps.stop, 0)))
        size, count = _checks.whole("global_batch", global_batch), _checks.optional_whole("lanes", lanes)
        if count and size % count:
            raise ValueError(f"{count} lanes cannot have equal parts of a global batch of {size}")
        batch, facts = (size, count, _checks.flag("uneven", uneven), skipped), {"is_batched": True, "is_uneven": uneven}
        if collate is None and not self._plan.is_batched:
            return self._then("Stages.distribute", batch, collator(pad), **facts)
        if pad is not None:
            raise ValueError("`pad` is for the built-in collator, so it cannot go with `collate`, or with batches")
        if collate is None:
            function = Function(_steps.of_batches)
        elif (function := Function.checked("collate", collate).wrapped(_steps.CollateStep)).is_coroutine:
            raise TypeError("the `collate` of a step cannot be a coroutine function")
        return self._then("Stages.distribute", batch, None, **facts)._then("Stages.map", function, "collate")

    # Settings

    def prefetch(self, items: int | None = None) -> "Pipeline":
        """Reads up to so many items ahead, or by default as many as bridge the waits that it has seen."""
        return self._then("Stages.prefetch", _checks.optional_whole("items", items))

    def seed(self, seed: int) -> "Pipeline":
        """Sets the seed of every shuffle and random draw, wherever it is written. It is 0 by default."""
        return self._then("Stages.seed", _checks.whole("seed", seed, least=0, most=2**64 - 1))

    def cpu_budget(self, threads: int) -> "Pipeline":
        """Runs native stages on at most so many threads. The default is this rank's share of the cores."""
        return self._then("Stages.cpu_budget", _checks.whole("threads", threads))

    def stall_limit(self, seconds: float) -> "Pipeline":
        """Raises `Stalled`, which names the stage and the record, if the trainer waits this long for one batch."""
        return self._then("Stages.stall_limit", _checks.real("seconds", seconds, least=1e-6))

    def loader(
        self,
        framework: Literal["numpy", "torch", "jax"] = "numpy",
        device: Any = None,
        rank: int | None = None,
        world_size: int | None = None,
        *,
        group: Any = None,
        vote: bool | Callable[[list[int]], list[int]] = False,
        progress: bool = False,
    ) -> Loader:
        """What a training loop iterates over. Arrays are those of the `framework`, and are moved to the `device`.

        The `rank` and the `world_size` come from `torch.distributed`, or from its `group` of data-parallel ranks, or
        from JAX or the launcher. `rank=0, world_size=1` gives this process all the data.

        Where the ranks cannot know at which step the data ends, they vote. `vote=True` makes them vote always, for
        `global_real` and to hear of each other's failures. A callable does that through a collective of your own: it
        returns the sums of a list of integers over the ranks. `progress` shows a bar on rank 0's terminal.
        """
        place = None
        if (rank is None) != (world_size is None):
            raise ValueError("give both `rank` and `world_size`, or neither")
        if world_size is not None:
            world_size = _checks.whole("world_size", world_size)
            place = _checks.whole("rank", rank, least=0, most=world_size - 1), world_size
        if not (isinstance(vote, bool) or callable(vote)):
            raise _checks.wrong_type("vote", "a bool or callable", vote)
        return Loader(self._plan, Options(framework, device, place, group, vote, _checks.flag("progress", progress)))

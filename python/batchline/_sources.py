"""Where a pipeline starts: files, datasets and mixes."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypedDict, Unpack

from batchline import _checks
from batchline._calls import BulkGetter, Dataset, Function
from batchline._pipeline import IN_ORDER, Pipeline, Processes
from batchline._recipe import Deferred, Opened, Plan, Recipe, Resources


class FileOptions(TypedDict, total=False):
    """How files are reached and read. Each is described in `docs/python-reference.md`."""

    fields: Sequence[str]
    encoding: str
    keep_blank_lines: bool
    delimiter: str
    header: bool
    row_names: bool
    skip_lines: int
    skip_below_header: int
    totals: bool
    quotes: bool
    escape: str
    int96_nanoseconds: bool
    max_record_bytes: int
    max_group_bytes: int
    max_depth: int
    shuffle_files: bool
    interleave: int
    leave_out: Iterable[object]
    storage_options: Mapping[str, str | bool]
    headers: Mapping[str, str]
    retries: int
    idle_timeout: float
    max_requests: int
    cache: _checks.Path
    cache_bytes: int


_CSV = {"delimiter", "header", "row_names", "skip_lines", "skip_below_header", "totals", "quotes", "escape"}
_REMOTE = {"storage_options", "headers", "retries", "idle_timeout", "max_requests", "cache"}


def _option(name: str, value: Any, cache_bytes: int) -> Any:
    kind = FileOptions.__annotations__.get(name)
    if kind is None:
        raise TypeError(f"there is no option {name!r}: there are {', '.join(FileOptions.__annotations__)}")
    if name in ("delimiter", "escape"):
        if len(character := "\t" if _checks.text(name, value).lower() in ("tab", r"\t") else value) != 1:
            raise ValueError(f"{name} is {value!r}, but must be one character")
        return character
    if kind is int:
        return _checks.whole(name, value, least=0, most=2**32 - 1 if name == "retries" else 2**63 - 1)
    if name in ("storage_options", "headers"):
        if not isinstance(value, Mapping):
            raise _checks.wrong_type(name, "a dict", value)
        return [(str(key), str(it).lower() if isinstance(it, bool) else str(it)) for key, it in value.items()]
    if name == "leave_out":
        return [str(named) for named in ([value] if isinstance(value, str) else _checks.several(name, value))]
    if name == "cache":
        return _checks.paths([value])[0], cache_bytes
    return {bool: _checks.flag, str: _checks.text, float: _checks.real}.get(kind, _checks.names)(name, value)


def _files(paths: _checks.Paths, options: Mapping[str, Any]) -> Opened:
    cache_bytes = _checks.whole("cache_bytes", options.get("cache_bytes", 10 << 30))
    checked = {name: _option(name, value, cache_bytes) for name, value in options.items() if value is not None}
    remote = {name: checked.pop(name) for name in list(checked) if name in _REMOTE}
    checked.pop("cache_bytes", None)
    return Opened("Files", _checks.paths(paths), {"remote": remote, **checked})


def _listed(paths: _checks.Paths, format: str | None, options: Mapping[str, Any]) -> tuple[Opened, str]:
    files = _files(paths, options)
    listed, format = files.get().listed(None if format is None else _checks.text("format", format))
    given = {name for name, value in options.items() if value is not None}
    if format != "csv" and (misplaced := sorted(given & _CSV)):
        raise ValueError(f"`{misplaced[0]}` is for CSV files, and these are {format}: give `format='csv'` if they are")
    if format not in ("text", "jsonl", "csv", "ctf") and "encoding" in given:
        raise ValueError(f"`encoding` is for text, JSON, CSV and CTF files, and these are {format}")
    files.set(listed)
    return files, str(format)


def _indexed(dataset: Deferred) -> Plan:
    return Plan(Recipe("indexed", (dataset, IN_ORDER)))


def read(
    paths: _checks.Paths,
    format: str | None = None,
    *,
    raw: bool = False,
    streams: Mapping[str, tuple[Literal["dense", "sparse"], int]] | None = None,
    **options: Unpack[FileOptions],
) -> Pipeline:
    """The records of files, each as a dict, with the fields that `batchline cat` prints.

    `paths` are files, folders, globs, brace ranges or URLs, which are listed now. They may be compressed. `format` is
    text, jsonl, csv, parquet, arrow, webdataset, tfrecord, npy, idx, ctf or files, and by default their extension
    tells it. With "files", each whole file is a sample of a dataset, with a `path` and its `bytes`.

    `raw` gives the payloads of TFRecord as they are. `streams` gives the storage and dimension of each stream of CTF.
    """
    files, format = _listed(paths, format, options)
    if _checks.flag("raw", raw) and format != "tfrecord":
        raise ValueError(f"`raw` is for TFRecord files, and these are {format}")
    if (streams is None) == (format == "ctf"):
        raise ValueError("CTF files, and no others, need `streams`, such as {'features': ('dense', 784)}")
    if streams is not None:
        described = [
            (name, _checks.choice("storage", storage, "dense", "sparse") == "sparse", _checks.whole("dimension", size))
            for name, (storage, size) in dict(streams).items()
        ]
        records = Pipeline(_indexed(Opened("Indexed.ctf", files, described)))
    elif format == "files":
        records = Pipeline(_indexed(Opened("Indexed.files", files)))
    else:
        records = Pipeline(Plan(Recipe("read", (files, format, raw))))
    # The formats with columns have chosen theirs already.
    if options.get("fields") is None or format in ("csv", "parquet", "arrow", "npy"):
        return records
    return records._then("Stages.select", _checks.names("fields", options["fields"]), False)


def read_tables(
    paths: _checks.Paths,
    arrays: Mapping[str, str | Sequence[str]] | None = None,
    *,
    dtypes: Mapping[str, Any] | None = None,
    format: Literal["parquet", "arrow"] | None = None,
    **options: Unpack[FileOptions],
) -> Pipeline:
    """The row groups of Parquet or Arrow files, each as a dict of arrays. Follow it with `shuffle_samples`.

    That is far quicker than `read`, which makes a dict of each row. By default each column is an array of its own type.
    `arrays` names the arrays to make instead: each of one column, or of a list of columns side by side, as float32.
    `dtypes` gives any of those another type.
    """
    wanted: list[tuple[str, str | list[str], str | None]] = []
    types = dict(dtypes or {})
    for name, columns in dict(arrays or {}).items():
        dtype = _checks.dtype(types.pop(name)) if name in types else None
        wanted.append((name, columns if isinstance(columns, str) else _checks.names("columns", columns), dtype))
    if types:
        raise ValueError(f"`dtypes` names {next(iter(types))!r}, which is not one of `arrays`")
    if wanted:
        used = [name for _, columns, _ in wanted for name in _checks.names("columns", columns)]
        options.setdefault("fields", used)
    files, found = _listed(paths, format, options)
    is_arrow = _checks.choice("the format of tables", found, "parquet", "arrow") == "arrow"
    return Pipeline(Plan(Recipe("read_tables", (files, is_arrow, wanted))))


def from_dataset(dataset: Any, workers: int | None = None, processes: Processes = False) -> Pipeline:
    """The samples of anything with `__len__` and `__getitem__`, such as a list, or a torch or Hugging Face dataset.

    Its `__getitems__` is used if it has one, and `__getitem__` may be async. `workers` and `processes` are as for
    `Pipeline.map`, but by default one thread reads. More do only if the reads mostly wait, as for a server, and the
    dataset holds no open file and has kept nothing that it read. `workers=1` rules that out.

    A `shuffle()` straight after it is a full permutation.
    """
    if isinstance(dataset, str | bytes) or not all(hasattr(type(dataset), name) for name in ("__len__", "__getitem__")):
        raise _checks.wrong_type("dataset", "an object with `__len__` and `__getitem__` (`read` takes paths)", dataset)
    if any(kind.__name__ == "IterableDataset" for kind in type(dataset).__mro__):
        raise TypeError("an IterableDataset has no place to resume from: `read` its files, or give it `__getitem__`")
    if isinstance(dataset, Mapping) and dataset and 0 not in dataset:
        raise TypeError("a dataset is indexed by the numbers from 0, and this dict has other keys")
    if isinstance(dataset, range):
        _checks.whole("the end of the range", dataset.stop, least=-(2**63))
    getter = Function.checked("__getitem__", dataset.__getitem__, workers, processes)
    if isinstance(dataset, range) and dataset == range(len(dataset)):
        return Pipeline(_indexed(Opened("Indexed.range", len(dataset))))
    # A wrapper that passes unknown names on to an inner dataset must not be bypassed.
    bulk = getattr(type(dataset), "__getitems__", None)
    if callable(bulk) and not getter.is_coroutine and not inspect.iscoroutinefunction(bulk):
        getter = replace(getter, function=BulkGetter(dataset), is_bulk=True)
    return Pipeline(_indexed(Dataset(dataset, getter)))


def token_windows(
    paths: _checks.Paths,
    length: int,
    stride: int | None = None,
    *,
    dtype: Any = "uint16",
    **options: Unpack[FileOptions],
) -> Pipeline:
    """A dataset of the windows of `length` tokens in flat files of uint16 or uint32, as the field `input_ids`.

    A window starts every `stride` tokens, by default where the last one ends. The files are mapped into memory.
    """
    is_wide = _checks.choice("dtype", _checks.dtype(dtype), "uint16", "uint32") == "uint32"
    sizes = _checks.whole("length", length), _checks.optional_whole("stride", stride) or length
    return Pipeline(_indexed(Opened("Indexed.token_windows", _files(paths, options), is_wide, *sizes)))


class _Images(Deferred):
    def __init__(self, folder: Opened) -> None:
        self.folder = folder

    def build(self, resources: Resources) -> Any:
        return self.folder.get()[0]


class ImageFolder(Pipeline):
    """The pipeline of `image_folder`."""

    classes: list[str]
    """The name of each class, by its number."""


def image_folder(
    root: _checks.Path, classes: Sequence[str] | None = None, **options: Unpack[FileOptions]
) -> ImageFolder:
    """A dataset with a folder of images for each class. A sample has the bytes of its `image`, and its `label`.

    Give a validation folder the `classes` of the training folder, so that both number them alike.
    """
    names = None if classes is None else _checks.names("classes", classes)
    folder = Opened("image_folder", _files([root], options), names)
    pipeline = ImageFolder(_indexed(_Images(folder)))
    pipeline.classes = folder.get()[1]
    return pipeline


def image_list(paths: _checks.Paths, labels: Iterable[int] | None = None, **options: Unpack[FileOptions]) -> Pipeline:
    """A dataset of image files. A sample has the bytes of its `image`, and its `label` if there are any."""
    classes = None if labels is None else [_checks.whole("a label", it, 0) for it in _checks.several("labels", labels)]
    return Pipeline(_indexed(Opened("image_list", _files(paths, options), classes)))


def mix(
    sources: Mapping[str, tuple[float, Pipeline | None]],
    stop: Literal["first_ends", "all_end", "never"] = "first_ends",
    *,
    random: bool = False,
    by_tokens: bool = False,
    phases: Mapping[int, Mapping[str, float]] | None = None,
    change_weights: Sequence[Mapping[str, float]] = (),
) -> Pipeline:
    """Draws from named sources in proportion to their weights: `{name: (weight, pipeline)}`.

    It stops when the first source has run out, so that the proportions hold to the end; or when all have; or never,
    and each then repeats by itself. The proportions are exact, unless it is `random`. With `by_tokens` they are
    shares of the `input_ids`. `phases` has other weights from given numbers of draws on.

    To change the weights at a resume, leave the program as it is, and append the new ones to `change_weights`. Once a
    source has had no weight for a while, `None` can stand for its pipeline.
    """
    if not isinstance(sources, Mapping):
        raise _checks.wrong_type("sources", "a dict of (weight, pipeline)", sources)

    def weights(named: object) -> list[tuple[str, float]]:
        if not isinstance(named, Mapping):
            raise _checks.wrong_type("new weights", "a dict by the sources' names", named)
        return [(name, _checks.real(f"the weight of {name!r}", weight)) for name, weight in named.items()]

    described, plans = [], []
    for name, source in sources.items():
        if not (isinstance(source, tuple | list) and len(source) == 2 and isinstance(source[1], Pipeline | None)):
            raise _checks.wrong_type(f"the source {name!r}", "a pair of a weight and a Pipeline", source)
        weight, plan = _checks.real(f"the weight of {name!r}", source[0]), source[1] and source[1]._plan
        described.append((_checks.text("a source's name", name), weight, plan and plan.recipe))
        plans += [plan] if plan else []
    changes: list[tuple[int | None, list[tuple[str, float]]]] = [
        *((_checks.whole("a phase's draw", draw, 0), weights(new)) for draw, new in dict(phases or {}).items()),
        *((None, weights(new)) for new in _checks.several("change_weights", change_weights)),
    ]
    choices = _checks.flag("random", random), _checks.flag("by_tokens", by_tokens)
    rule = _checks.choice("stop", stop, "first_ends", "all_end", "never")
    recipe = Recipe("mix", (tuple(described), rule, choices, changes))
    is_batched, is_uneven = any(plan.is_batched for plan in plans), any(plan.is_uneven for plan in plans)
    return Pipeline(Plan(recipe, is_batched, is_uneven, any(plan.has_epochs for plan in plans)))

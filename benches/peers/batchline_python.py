"""batchline's Python package on each workload. Arrays arrive as torch tensors."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from common import peer

if TYPE_CHECKING:
    from batchline import Pipeline

NAME = "batchline-python"


def tensors(batches: "Pipeline", *fields: str) -> Iterable[Any]:
    loader = batches.prefetch().loader("torch")
    return map(itemgetter(*fields), loader) if fields else loader


def overhead(workload: Any, data: Path, processes: bool) -> Iterable[Any]:
    import batchline as bl

    class Rows:
        __getitem__ = staticmethod(workload.getter(data))

        def __len__(self) -> int:
            return int(workload.N)

    return tensors(bl.from_dataset(Rows(), processes=processes).shuffle().repeat().batch(workload.BATCH))


def overhead_batched(workload: Any, data: Path) -> Iterable[Any]:
    import batchline as bl

    indices = bl.from_dataset(range(workload.N)).shuffle().repeat().batch(workload.BATCH)
    return tensors(indices.map(workload.gatherer(data)))


def text(workload: Any, data: Path) -> Iterable[Any]:
    import batchline as bl

    docs = bl.read(workload.shards(data)).repeat()
    ids = docs.tokenize(data / "tokenizer.json", special_tokens=False, max_length=workload.MAX_TOKENS, keep=[])
    batches = ids.batch_sorted(workload.POOL, max_items=workload.BATCH, pad=workload.PAD)
    return tensors(batches, "input_ids", "attention_mask")


def image(workload: Any, data: Path) -> Iterable[Any]:
    import batchline as bl
    from batchline.vision import Normalize, RandomHorizontalFlip, RandomResizedCrop

    transforms = [RandomResizedCrop(workload.SIDE), RandomHorizontalFlip(), Normalize(workload.MEAN, workload.STD)]
    files = bl.image_list(workload.files(data)).shuffle().repeat()
    return tensors(files.decode_images(transforms, exif_orientation=False).batch(workload.BATCH), "image")


def remote(workload: Any, data: Path) -> Iterable[Any]:
    import batchline as bl

    files = bl.read(f"{os.environ['SLOW_HTTP']}/{{0000..{workload.N - 1:04}}}.jpg", format="files")
    return tensors(files.shuffle().repeat().batch(workload.BATCH), "bytes")


def tokens(workload: Any, data: Path) -> Iterable[Any]:
    import batchline as bl

    windows = bl.token_windows(data / "tokens.u16", workload.WINDOW, stride=1)
    return tensors(windows.sample().repeat().batch(workload.BATCH), "input_ids")


def table(workload: Any, data: Path) -> Iterable[Any]:
    import batchline as bl

    tables = bl.read_tables(workload.files(data), {"x": workload.FEATURES, "y": "label"})
    return tensors(tables.repeat().shuffle_samples(workload.MIX, workload.BATCH, drop_last=True), "x", "y")


def resume(
    workload: Any, data: Path, rank: int, world: int, workers: int
) -> tuple[Callable[[Path | None], Iterator[Any]], Callable[[Path], int]]:
    import batchline as bl

    docs = bl.read(workload.shards(data)).shuffle(workload.BUFFER).cpu_budget(workers)
    batches = docs.distribute(workload.BATCH * world, 4, uneven=True) if world > 1 else docs.batch(workload.BATCH)
    loader = batches.prefetch().loader("torch", rank=rank, world_size=world)

    def start(folder: Path | None) -> Iterator[Any]:
        if folder:
            # Another number of ranks needs the states of all the former ones, which lie side by side.
            saved = folder.parent.glob("[0-9]*/state") if world > 1 else [folder / "state"]
            loader.load_state_dict([json.loads(path.read_text()) for path in saved])
        return ({"id": step["id"][step["valid"]]} for step in loader) if world > 1 else iter(loader)

    return start, lambda folder: (folder / "state").write_text(json.dumps(loader.state_dict()))


SETTINGS: dict[str, list[dict[str, Any]]] = {
    "overhead": [{"processes": True}, {"processes": False}],
    "resume": [{"workers": 2}],
}
BUILDERS: list[Callable[..., Any]] = [overhead, text, image, remote, tokens, table, resume]


def register(workload: Any) -> None:
    """Adds the entries for this workload's module to the peers."""
    for build in BUILDERS:
        if build.__name__ == workload.__name__:
            peer(NAME, *SETTINGS.get(build.__name__, []))(partial(build, workload))
    if workload.__name__ == "overhead":
        peer(f"{NAME}+batched")(partial(overhead_batched, workload))

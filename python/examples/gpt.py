"""Trains a small GPT on packed text, on any number of ranks.

    torchrun --standalone --nproc-per-node 2 python/examples/gpt.py examples/train_text/ferry.txt --epochs 100

Kill it at any moment and start it again, also on another number of ranks. It goes on from the last saved step with the
same global batches, as their digests in the log show. Delete the folder `run` to start afresh.
"""

import argparse
import hashlib
import os
from pathlib import Path
from typing import Any

import batchline as bl
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn import functional as F

IGNORED = -100


class Block(nn.Module):
    def __init__(self, size: int, heads: int = 4) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, 3 * size))
        self.merge = nn.Linear(size, size)
        self.mlp = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, 4 * size), nn.GELU(), nn.Linear(4 * size, size))

    def forward(self, x: Tensor, visible: Tensor) -> Tensor:
        query, key, value = self.project(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.merge(F.scaled_dot_product_attention(query, key, value, visible).transpose(1, 2).flatten(2))
        output: Tensor = x + self.mlp(x)
        return output


class GPT(nn.Module):
    def __init__(self, vocabulary: int, width: int, size: int, layers: int) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocabulary, size), nn.Embedding(width, size)
        self.blocks = nn.ModuleList(Block(size) for _ in range(layers))
        self.head = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, vocabulary))

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        # A token sees only the earlier tokens of its own document.
        segments = batch["segment_ids"]
        visible = (segments[:, None, :, None] == segments[:, None, None, :]).tril()
        x = self.tokens(batch["input_ids"]) + self.positions(batch["position_ids"])
        for block in self.blocks:
            x = block(x, visible)
        logits: Tensor = self.head(x)
        return logits


def targets_of(batch: dict[str, Tensor]) -> Tensor:
    """The next token at each place but the last. Padding, fillers and the end of a document have none."""
    segments = batch["segment_ids"]
    has_next = (segments[:, 1:] == segments[:, :-1]) & (segments[:, 1:] != 0) & batch["valid"][:, None]
    return batch["input_ids"][:, 1:].where(has_next, IGNORED)


def digest_of(batch: dict[str, Tensor]) -> str:
    """A digest of the real rows of all ranks. It is only for the log: a real job would save itself this collective."""
    shares = [b""] * dist.get_world_size()
    dist.all_gather_object(shares, batch["input_ids"][batch["valid"]].cpu().numpy().tobytes())
    return hashlib.sha256(b"".join(shares)).hexdigest()[:16]


def save(folder: bl.CheckpointFolder, loader: bl.Loader, state: dict[str, Any]) -> None:
    """A step counts once every rank has called `save_to`, so the model is written first."""
    if dist.get_rank() == 0:
        # An earlier run may have saved this step too, so its file is replaced only by a whole one.
        partial = folder.folder_of(loader.checkpoint()) / "trainer.partial"
        with partial.open("wb") as file:
            torch.save(state, file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(partial.with_suffix(".pt"))
    loader.save_to(folder)


def train(args: argparse.Namespace, device: torch.device) -> None:
    loader = (
        bl.read(args.paths)
        .filter(lambda doc: len(doc["text"]) >= 20)
        .shuffle(10_000)
        .tokenize(args.tokenizer, append=args.vocabulary - 1)
        .pack(args.width, pool=256)
        .epochs(args.epochs)
        .distribute(args.batch, lanes=args.lanes)
        .seed(args.seed)
        .loader("torch", device)
    )
    torch.manual_seed(args.seed)
    model = GPT(args.vocabulary, args.width, args.size, args.layers).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=args.rate)

    folder, step = bl.CheckpointFolder(args.folder), 0
    if (checkpoint := folder.load()) is not None:
        loader.load_state_dict(checkpoint)
        saved = torch.load(folder.folder_of(checkpoint) / "trainer.pt", map_location="cpu")
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        step = checkpoint.steps

    parallel, saved_step = nn.parallel.DistributedDataParallel(model), step
    for batch in loader:
        targets = targets_of(batch)
        loss = F.cross_entropy(parallel(batch)[:, :-1].flatten(0, 1), targets.flatten(), reduction="sum")
        totals = torch.stack([loss.detach(), (targets != IGNORED).sum()])
        dist.all_reduce(totals)
        count = totals[1].clamp(min=1)
        # Ranks have unequal numbers of targets, and DDP averages over ranks. This gives each target the same weight.
        torch.autograd.backward(loss * dist.get_world_size() / count)
        optimizer.step()
        optimizer.zero_grad()

        step, digest = step + 1, digest_of(batch)
        if dist.get_rank() == 0:
            print(f"step {step} batch {digest} targets {totals[1]:.0f} loss {totals[0] / count:.4f}", flush=True)
        if step % args.save_every == 0:
            save(folder, loader, {"model": model.state_dict(), "optimizer": optimizer.state_dict()})
            saved_step = step
    if step != saved_step:
        save(folder, loader, {"model": model.state_dict(), "optimizer": optimizer.state_dict()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", help='text files, or files of any format whose records have a "text"')
    parser.add_argument("--folder", type=Path, default=Path("run"), help="the folder of the checkpoints")
    parser.add_argument("--save-every", type=int, default=50, help="the steps between checkpoints")
    parser.add_argument("--tokenizer", default="bytes", help="the path of a tokenizer.json")
    parser.add_argument("--vocabulary", type=int, default=257, help="its number of tokens; the last ends a document")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--batch", type=int, default=16, help="the rows in a step, over all ranks")
    parser.add_argument("--lanes", type=int, default=4, help="the shares in which the data is read; it divides --batch")
    parser.add_argument("--width", type=int, default=128, help="the tokens in a row")
    parser.add_argument("--size", type=int, default=64, help="the length of the model's vectors")
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--rate", type=float, default=3e-3, help="the learning rate")
    parser.add_argument("--seed", type=int, default=42)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="ranks talk over gloo, or over NCCL")
    args = parser.parse_args()

    device = torch.device("cpu")
    if args.device == "cuda":
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    dist.init_process_group("nccl" if args.device == "cuda" else "gloo")
    train(args, device)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

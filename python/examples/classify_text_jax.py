"""Trains a classifier of texts with JAX, from the runs of three bytes that they hold.

    python python/examples/classify_text_jax.py "reviews/*.jsonl" --label verdict --classes good bad

All batches have one shape, the last one too, so the step is compiled once.
"""

import argparse

import batchline as bl
import jax
import jax.numpy as jnp

BUCKETS = 65_521
Batch = dict[str, jax.Array]


def loss_of(weights: jax.Array, batch: Batch) -> tuple[jax.Array, jax.Array]:
    """The summed loss of the real rows, and how many of them are classified rightly."""
    ids, is_text = batch["input_ids"], batch["attention_mask"][:, 2:, None]
    runs = (ids[:, :-2] << 16 | ids[:, 1:-1] << 8 | ids[:, 2:]) % BUCKETS
    logits = (weights[runs] * is_text).sum(1) / jnp.sqrt(is_text.sum(1).clip(1))
    losses = -jnp.take_along_axis(jax.nn.log_softmax(logits), batch["label"][:, None], axis=1)[:, 0]
    return losses.sum(where=batch["valid"]), (logits.argmax(1) == batch["label"]).sum(where=batch["valid"])


@jax.jit
def step(weights: jax.Array, batch: Batch, rate: float) -> tuple[jax.Array, jax.Array]:
    """The new weights; and the batch's summed loss, right answers and real rows."""
    (loss, right), gradient = jax.value_and_grad(loss_of, has_aux=True)(weights, batch)
    real = batch["valid"].sum()
    return weights - rate * gradient / real.clip(1), jnp.array([loss, right, real])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", help='files of any format whose records have a "text" and a label')
    parser.add_argument("--label", default="label", help="the field that names a record's class")
    parser.add_argument("--classes", nargs="+", required=True, help="all values of that field")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--length", type=int, default=256, help="the bytes of each text that are used")
    parser.add_argument("--rate", type=float, default=4.0, help="the learning rate")
    parser.add_argument("--seed", type=int, default=42)
    args = parser.parse_args()

    numbers = {name: number for number, name in enumerate(args.classes)}
    loader = (
        bl.read(args.paths)
        .shuffle(10_000)
        .map(lambda doc: {"text": doc["text"], "label": numbers[str(doc[args.label])]})
        # A jitted function takes no strings, so the text is left out.
        .tokenize("bytes", max_length=args.length, keep=["label"])
        # Where `batch` would end with a short batch, this fills it with rows that are not "valid".
        .distribute(args.batch, pad=bl.Padding(multiple_of=args.length))
        .seed(args.seed)
        .loader("jax")
    )

    weights = jnp.zeros((BUCKETS, len(numbers)))
    for epoch in range(1, args.epochs + 1):
        totals = jnp.zeros(3)
        for batch in loader:
            weights, counts = step(weights, batch, args.rate)
            totals += counts
        loss, right, real = totals
        print(f"epoch {epoch} texts {real:.0f} loss {loss / real:.4f} accuracy {right / real:.3f}")


if __name__ == "__main__":
    main()

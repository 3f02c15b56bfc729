"""Trains a small convolutional network on folders of images, and validates it after each epoch.

    python python/examples/classify_images.py photos/train photos/val

Each of the two folders has a folder of images for each class.
"""

import argparse

import batchline as bl
import torch
from batchline import vision
from torch import nn
from torch.nn import functional as F

NORMALIZE = vision.Normalize(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))


def network(classes: int) -> nn.Module:
    layers: list[nn.Module] = []
    for before, after in [(3, 16), (16, 32), (32, 64), (64, 128)]:
        layers += [nn.Conv2d(before, after, 3, stride=2, padding=1, bias=False), nn.GroupNorm(4, after), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, classes))


@torch.no_grad()
def accuracy(model: nn.Module, loader: bl.Loader) -> float:
    model.eval()
    right = torch.cat([model(batch["image"]).argmax(1) == batch["label"] for batch in loader])
    return right.float().mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("train", help="the folder to learn from")
    parser.add_argument("validation", help="the folder to measure the accuracy on")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--size", type=int, default=64, help="the side of a crop, in pixels")
    parser.add_argument("--rate", type=float, default=1e-3, help="the greatest learning rate")
    parser.add_argument("--seed", type=int, default=42)
    parser.add_argument("--device", default="cpu", help="a device of torch, such as cuda")
    args = parser.parse_args()

    images = bl.image_folder(args.train)
    augment = [vision.RandomResizedCrop(args.size, scale=(0.35, 1)), vision.RandomHorizontalFlip(), NORMALIZE]
    train = images.shuffle().decode_images(augment).batch(args.batch).seed(args.seed).loader("torch", args.device)
    validation = (
        bl.image_folder(args.validation, classes=images.classes)
        .decode_images([vision.Resize(args.size * 8 // 7), vision.CenterCrop(args.size), NORMALIZE])
        .batch(args.batch)
        .loader("torch", args.device)
    )

    torch.manual_seed(args.seed)
    model = network(len(images.classes)).to(args.device)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, args.rate, total_steps=args.epochs * len(train))
    for epoch in range(1, args.epochs + 1):
        model.train()
        losses = []
        # Each loop over the loader has a new order and new crops.
        for batch in train:
            loss = F.cross_entropy(model(batch["image"]), batch["label"], reduction="none")
            torch.autograd.backward(loss.mean())
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
            losses.append(loss.detach())
        print(f"epoch {epoch} loss {torch.cat(losses).mean():.4f} accuracy {accuracy(model, validation):.3f}")
    print(train.stats())


if __name__ == "__main__":
    main()

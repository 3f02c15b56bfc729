import batchline as bl
import numpy as np
import pytest
from batchline import vision
from PIL import Image
from support import items


def test_a_folder_gives_torchvisions_batch(image_tree):
    import torch
    from torchvision import datasets
    from torchvision.transforms import v2

    def transforms(library):
        flips = [library.RandomHorizontalFlip(1), library.RandomVerticalFlip(0)]
        return [library.Resize(10), library.CenterCrop((8, 12)), *flips]

    mean, std = [0.4, 0.5, 0.6], [0.2, 0.3, 0.4]
    last = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(mean, std)]
    theirs = datasets.ImageFolder(image_tree, v2.Compose(transforms(v2) + last))
    images = bl.image_folder(image_tree)
    (batch,) = images.decode_images([*transforms(vision), vision.Normalize(mean, std)]).batch(3).loader("torch")
    assert (images.classes, batch["label"].tolist()) == (["cat", "dog"], [0, 0, 1])
    torch.testing.assert_close(batch["image"], torch.stack([image for image, _ in theirs]), atol=0.03, rtol=0)


def test_bytes_and_arrays_are_decoded_for_a_callable_too(image_tree):
    pixels = np.asarray(Image.open(image_tree / "dog/2.png"))
    data = (image_tree / "dog/2.png").read_bytes()
    samples = bl.from_dataset([(data, 0), (pixels, 0), ({"bytes": data, "path": None}, 0)])
    decoded = samples.decode_images([vision.Crop(1, 2, (3, 4))], dtype=np.uint8, channels_last=True)
    assert items(decoded.map(lambda pair: pair[0])) == [pixels[1:4, 2:6].tolist()] * 3


def test_random_transforms_follow_the_seed(image_tree):
    random = [vision.RandomResizedCrop(8), vision.RandomCrop(8, padding=(2, 1)), vision.ColorJitter(0.4, hue=0.1)]
    pipeline = bl.image_list(sorted(image_tree.glob("*/*"))).decode_images([*random, vision.RandomErasing(1)]).batch(3)
    assert items(pipeline) == items(pipeline) != items(pipeline.seed(1))


@pytest.mark.parametrize("mix", ["mixup", "cutmix"])
def test_mixed_images_have_targets_and_fillers_none(image_tree, mix):
    (batch,) = getattr(bl.image_folder(image_tree).decode_images(dtype="float16").distribute(4), mix)(2).loader()
    assert (batch["image"].shape, batch["image"].dtype) == ((4, 3, 20, 30), np.float16)
    assert batch["label"].sum(axis=1) == pytest.approx([1, 1, 1, 0])
    assert batch["label"].sum(axis=0) == pytest.approx([2, 1])


def test_a_damaged_image_names_its_file(image_tree):
    (image_tree / "cat/1.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    with pytest.raises(bl.BadRecord, match=r"1\.png"):
        items(bl.image_folder(image_tree).decode_images())

"""Writes Pillow's crop and bilinear resize of images to standard output, as RGB bytes.

The arguments are the side of the output, and then PATH TOP LEFT HEIGHT WIDTH for each image.
"""

import sys

from PIL import Image


def resized_crop(path: str, box: list[int], side: int) -> bytes:
    top, left, height, width = box
    with Image.open(path) as image:
        part = image.convert("RGB").crop((left, top, left + width, top + height))
    return part.resize((side, side), Image.Resampling.BILINEAR).tobytes()


def main(side: str, *arguments: str) -> None:
    for at in range(0, len(arguments), 5):
        path, *box = arguments[at : at + 5]
        sys.stdout.buffer.write(resized_crop(path, [int(n) for n in box], int(side)))


if __name__ == "__main__":
    main(*sys.argv[1:])

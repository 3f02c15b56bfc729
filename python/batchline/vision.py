"""Image transforms for `Pipeline.decode_images`, with the names, meanings and defaults of torchvision's.

They run in native code. A size is `(height, width)`, or one number.
"""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from batchline import _checks

Size: TypeAlias = int | Sequence[int]
Range: TypeAlias = Sequence[float]
Interpolation: TypeAlias = Literal["nearest", "bilinear", "bicubic", "lanczos"]


class Transform:
    """What all the transforms derive from."""

    def __init__(self, kind: str, **arguments: Any) -> None:
        self.__dict__.update(arguments, _kind=kind)

    def __repr__(self) -> str:
        arguments = (f"{name}={value!r}" for name, value in vars(self).items() if name != "_kind")
        return f"{type(self).__name__}({', '.join(arguments)})"


def _exactly(count: int, name: str, values: object) -> list[Any]:
    if len(given := _checks.several(name, values)) != count:
        raise ValueError(f"{name} must have {count} numbers, and has {len(given)}")
    return given


def _size(size: Size, name: str = "size", least: int = 1) -> int | tuple[int, ...]:
    if hasattr(size, "__index__"):
        return _checks.whole(name, size, least)
    return tuple(_checks.whole(name, side, least) for side in _exactly(2, name, size))


def _numbers(count: int, name: str, values: object, least: float = -1e30) -> tuple[float, ...]:
    return tuple(_checks.real(name, value, least) for value in _exactly(count, name, values))


def _range(name: str, values: object, least: float = 0) -> tuple[float, ...]:
    low, high = _numbers(2, name, values, least)
    if low > high:
        raise ValueError(f"{name} goes from {low} down to {high}, but must rise")
    return low, high


def _chance(p: float) -> float:
    if _checks.real("p", p) > 1:
        raise ValueError(f"p is {p}, but must be at most 1")
    return float(p)


def _filter(name: str) -> str:
    return _checks.choice("interpolation", name, "nearest", "bilinear", "bicubic", "lanczos")


class Resize(Transform):
    """Resizes with antialiasing. One number is the shorter side, and keeps the aspect ratio."""

    def __init__(self, size: Size, interpolation: Interpolation = "bilinear", max_size: int | None = None) -> None:
        longest = _checks.optional_whole("max_size", max_size)
        super().__init__("Resize", size=_size(size), interpolation=_filter(interpolation), max_size=longest)


class RandomResizedCrop(Transform):
    """Crops a part with a random share of the area and a random aspect ratio, and resizes it."""

    def __init__(
        self,
        size: Size,
        scale: Range = (0.08, 1.0),
        ratio: Range = (3 / 4, 4 / 3),
        interpolation: Interpolation = "bilinear",
    ) -> None:
        ranges = {"scale": _range("scale", scale), "ratio": _range("ratio", ratio)}
        super().__init__("RandomResizedCrop", size=_size(size), **ranges, interpolation=_filter(interpolation))


class Crop(Transform):
    """Crops the box whose first pixel is in row `top` and column `left`. What lies outside the image is black."""

    def __init__(self, top: int, left: int, size: Size) -> None:
        super().__init__(
            "Crop", top=_checks.whole("top", top, 0), left=_checks.whole("left", left, 0), size=_size(size)
        )


class CenterCrop(Transform):
    """Crops the centre. A smaller image is padded with black."""

    def __init__(self, size: Size) -> None:
        super().__init__("CenterCrop", size=_size(size))


class RandomCrop(Transform):
    """Crops at a random place, after `padding`: one number for all sides, or left and right, then top and bottom."""

    def __init__(
        self,
        size: Size,
        padding: Size = 0,
        pad_if_needed: bool = False,
        fill: int | Sequence[int] = 0,
        padding_mode: Literal["constant", "edge", "reflect", "symmetric"] = "constant",
    ) -> None:
        sides = _size(padding, "padding", least=0)
        colour = _exactly(3, "fill", [fill] * 3 if isinstance(fill, int) else fill)
        super().__init__(
            "RandomCrop",
            size=_size(size),
            padding=sides if isinstance(sides, int) else sides[::-1],
            pad_if_needed=_checks.flag("pad_if_needed", pad_if_needed),
            fill=tuple(_checks.whole("fill", value, 0, 255) for value in colour),
            padding_mode=_checks.choice("padding_mode", padding_mode, "constant", "edge", "reflect", "symmetric"),
        )


class RandomHorizontalFlip(Transform):
    """Flips left to right with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__("RandomHorizontalFlip", p=_chance(p))


class RandomVerticalFlip(Transform):
    """Flips top to bottom with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__("RandomVerticalFlip", p=_chance(p))


class ColorJitter(Transform):
    """Changes the colours by random amounts, in a random order. Each argument is a range, or the greatest change."""

    def __init__(
        self,
        brightness: float | Range = 0,
        contrast: float | Range = 0,
        saturation: float | Range = 0,
        hue: float | Range = 0,
    ) -> None:
        def around(name: str, amount: float | Range, centre: float = 1, least: float = 0) -> tuple[float, ...]:
            if isinstance(amount, Sequence):
                return _range(name, amount, least)
            most = _checks.real(name, amount)
            return max(centre - most, least), centre + most

        super().__init__(
            "ColorJitter",
            brightness=around("brightness", brightness),
            contrast=around("contrast", contrast),
            saturation=around("saturation", saturation),
            hue=around("hue", hue, 0, -0.5),
        )


class Normalize(Transform):
    """`(x / 255 - mean) / std` for each channel, which is torchvision's `ToTensor` and `Normalize`."""

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__("Normalize", mean=_numbers(3, "mean", mean), std=_numbers(3, "std", std))


class RandomErasing(Transform):
    """Overwrites a random rectangle with probability `p`. The value `"random"` is standard normal noise."""

    def __init__(
        self,
        p: float = 0.5,
        scale: Range = (0.02, 0.33),
        ratio: Range = (0.3, 3.3),
        value: float | Sequence[float] | Literal["random"] = 0,
    ) -> None:
        colour = (
            None if value == "random" else _numbers(3, "value", value if isinstance(value, Sequence) else [value] * 3)
        )
        ranges = {"scale": _range("scale", scale), "ratio": _range("ratio", ratio)}
        super().__init__("RandomErasing", p=_chance(p), **ranges, value=colour)

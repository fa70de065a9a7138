"""Pillow 6."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from PIL import Image, ImageDraw, ImageFont


def getsize(self: ImageFont.FreeTypeFont, text: str, **options: str) -> tuple[float, float]:
    return self.getbbox(text, **options)[2:]  # type: ignore[arg-type]


def textsize(
    self: ImageDraw.ImageDraw, text: str, font: ImageFont.FreeTypeFont | None = None, **options: int
) -> tuple[float, float]:
    return self.textbbox((0, 0), text, font, **options)[2:]  # type: ignore[arg-type]


def resize(
    self: Image.Image, size: Sequence[int], resample: int = 0, *arguments: object, **options: object
) -> Image.Image:
    """Take the nearest pixel. Today's bicubic filter would make up labels in a mask."""
    return self.resize(size, resample, *arguments, **options)  # type: ignore[arg-type]


def rectangle(
    self: ImageDraw.ImageDraw, xy: ArrayLike, *arguments: object, **options: object
) -> None:
    """Take any two opposite corners."""
    corners = np.sort(np.reshape(xy, (2, 2)), axis=0).ravel().tolist()
    self.rectangle(corners, *arguments, **options)  # type: ignore[arg-type]

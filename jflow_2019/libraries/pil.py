"""Pillow 6's ways to measure text."""

from __future__ import annotations

from PIL import ImageDraw, ImageFont


def getsize(self: ImageFont.FreeTypeFont, text: str, **options: str) -> tuple[float, float]:
    return self.getbbox(text, **options)[2:]  # type: ignore[arg-type]


def textsize(
    self: ImageDraw.ImageDraw, text: str, font: ImageFont.FreeTypeFont | None = None, **options: int
) -> tuple[float, float]:
    return self.textbbox((0, 0), text, font, **options)[2:]  # type: ignore[arg-type]

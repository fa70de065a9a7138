"""OpenCV 4.1, which drew at points that were given as NumPy's floats."""

from __future__ import annotations

from collections.abc import Callable

import cv2
import numpy as np

_WHOLE = "pt1", "pt2", "center", "radius", "org"


def _whole(value: object) -> object:
    if isinstance(value, tuple | list | np.ndarray):
        return tuple(map(int, value))
    return int(value) if isinstance(value, np.floating) else value


def _drawing(draw: Callable[..., np.ndarray], *places: int) -> Callable[..., np.ndarray]:
    def old(*arguments: object, **options: object) -> np.ndarray:
        # `rectangle` also takes a box of four numbers, after which comes the colour.
        points = places[:1] if arguments[1:] and np.size(arguments[1]) == 4 else places  # type: ignore[arg-type]
        return draw(
            *(_whole(x) if i in points else x for i, x in enumerate(arguments)),
            **{key: _whole(x) if key in _WHOLE else x for key, x in options.items()},
        )

    return old


rectangle, line, arrowedLine, circle = (
    _drawing(getattr(cv2, name), 1, 2) for name in ("rectangle", "line", "arrowedLine", "circle")
)
putText = _drawing(cv2.putText, 2)

"""Matplotlib 2.2 and 3.1."""

from __future__ import annotations

import importlib
import numbers
import operator
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING

import matplotlib.style
import numpy as np

if TYPE_CHECKING:
    from matplotlib import RcParams
    from matplotlib.axes import Axes
    from matplotlib.backend_bases import FigureCanvasBase
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

label = property(operator.attrgetter("label1"))


def _pyplot() -> ModuleType:
    # This file is loaded while Matplotlib's own modules still are.
    return importlib.import_module("matplotlib.pyplot")


def use(style: object) -> None:
    """Know the `seaborn` styles by their names without a version."""

    def renamed(item: object) -> object:
        name = item.replace("seaborn", "seaborn-v0_8", 1) if isinstance(item, str) else None
        return name if name in matplotlib.style.available else item

    matplotlib.style.use(list(map(renamed, style if isinstance(style, list) else [style])))  # type: ignore[arg-type]


def taking_old_settings(setitem: Callable[..., None]) -> Callable[..., None]:
    """Take a preamble as a list of lines, and the settings that are gone."""

    def __setitem__(self: RcParams, key: str, value: object) -> None:
        if key.endswith(".preamble") and isinstance(value, list | tuple):
            value = "\n".join(value)
        if key not in ("text.latex.unicode", "text.latex.preview", "savefig.frameon", "axes.hold"):
            setitem(self, key, value)

    return __setitem__


def hold(*arguments: object) -> None:
    if arguments and not arguments[-1]:
        raise ValueError("Matplotlib no longer has hold(False). Call cla() before each plot.")


def ishold() -> bool:
    return True


def is_numlike(obj: object) -> bool:
    return isinstance(obj, numbers.Number)


def is_string_like(obj: object) -> bool:
    return isinstance(obj, str)


def is_scalar(obj: object) -> bool:
    return not np.iterable(obj)


def normpdf(x: np.ndarray, mu: float, sigma: float) -> np.ndarray:
    return np.exp(-(((x - mu) / sigma) ** 2) / 2) / (sigma * np.sqrt(2 * np.pi))


def set_color_cycle(self: Axes, clist: Sequence[str] | None) -> None:
    if clist is None:
        self.set_prop_cycle(None)
    else:
        self.set_prop_cycle(color=clist)


def set_adjustable(self: Axes, adjustable: str, share: bool = False) -> None:
    self.set_adjustable(adjustable.removesuffix("-forced"), share)  # type: ignore[arg-type]


def set_window_title(self: FigureCanvasBase, title: str) -> None:
    if self.manager:
        self.manager.set_window_title(title)


def tostring_rgb(self: FigureCanvasAgg) -> bytes:
    return np.asarray(self.buffer_rgba())[..., :3].tobytes()


def axes_tick_params(self: Axes, *arguments: str, **options: object) -> None:
    """Take "off" for False, where it would now count as true."""
    words = {
        key: x == "on" for key, x in options.items() if isinstance(x, str) and x in ("on", "off")
    }
    self.tick_params(*arguments, **options | words)  # type: ignore[arg-type]


def tick_params(*arguments: str, **options: object) -> None:
    axes_tick_params(gca(), *arguments, **options)


def figure_gca(self: Figure, **options: object) -> Axes:
    """Add axes with these options, unless the current ones have the projection."""
    projection = "polar" if options.get("polar") else options.get("projection")
    if self.axes and projection in (None, self.gca().name):
        return self.gca()
    return self.add_subplot(**options)


def gca(**options: object) -> Axes:
    return figure_gca(_pyplot().gcf(), **options)


def _place(arguments: Sequence[object]) -> list[int]:
    """Take "211" for 211, and a row count that came from a division."""
    return [int(x) if isinstance(x, str | float) else x for x in arguments]  # type: ignore[misc]


def add_subplot(self: Figure, *arguments: object, **options: object) -> Axes:
    return self.add_subplot(*_place(arguments), **options)


def subplot(*arguments: object, **options: object) -> Axes:
    return _pyplot().subplot(*_place(arguments), **options)

"""The axes in three dimensions of Matplotlib 3.1."""

from __future__ import annotations

import importlib
import operator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

w_xaxis, w_yaxis, w_zaxis = (property(operator.attrgetter(f"{x}axis")) for x in "xyz")


def Axes3D(fig: Figure, *arguments: object, **options: object) -> Axes:
    """Put the axes in their figure, which would now stay blank."""
    options.pop("auto_add_to_figure", None)
    kind = importlib.import_module("mpl_toolkits.mplot3d").Axes3D
    return fig.add_axes(kind(fig, *arguments, **options))

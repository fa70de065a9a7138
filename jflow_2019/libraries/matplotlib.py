"""Matplotlib 3.1."""

from __future__ import annotations

import matplotlib.style


def use(style: object) -> None:
    """Know the `seaborn` styles by their names without a version."""

    def renamed(item: object) -> object:
        name = item.replace("seaborn", "seaborn-v0_8", 1) if isinstance(item, str) else None
        return name if name in matplotlib.style.available else item

    matplotlib.style.use(list(map(renamed, style if isinstance(style, list) else [style])))  # type: ignore[arg-type]

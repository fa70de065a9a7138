"""A folded graph as SVG. Every name in it is escaped, and it loads nothing."""

from __future__ import annotations

import html
import itertools
from collections.abc import Sequence

from jflow.graph.registry import traits
from jflow.graph.shapes import show
from jflow.interop.folding import Box
from jflow.interop.layout import Place, arrange

_HEIGHT, _PITCH, _MARGIN = 36, 62, 10
_LETTER = 6.7
_LONGEST_LABEL = 28
_MOST_ASIDE = 16

# Fill and outline.
_SCOPE, _VARIABLE = ("#dbe9f8", "#4a7fb5"), ("#fdeccb", "#c9921f")
_INPUT, _OP = ("#ddf1dc", "#4f9a4c"), ("#f5f5f5", "#8c8c8c")
_EDGE = "#7d8590"


def draw(joined: Sequence[Box], aside: Sequence[Box]) -> str:
    edges = [(source, box) for box in joined for source in box.sources]
    places, routes = arrange({box: _width(box) for box in joined}, edges)
    everything = [*places.values(), *itertools.chain.from_iterable(routes)]
    right = max((place.x + place.width / 2 + 3 * _MARGIN for place in everything), default=0)
    column = max(map(_width, aside[:_MOST_ASIDE]), default=0)
    parts = [*map(_edge, routes), *(_box(box, p.x, p.row * _PITCH) for box, p in places.items())]
    bottom = max((place.row * _PITCH + _HEIGHT for place in everything), default=0)
    top = 0
    for box in aside[:_MOST_ASIDE]:
        parts.append(_box(box, right + column / 2, top))
        top += _HEIGHT + _MARGIN
    if len(aside) > _MOST_ASIDE:
        parts.append(_text(f"and {len(aside) - _MOST_ASIDE} more", right + column / 2, top + 8, 10))
    width, height = right + column + 2 * _MARGIN, max(bottom, top + _MARGIN) + 2 * _MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" '
        f'viewBox="{-_MARGIN} {-_MARGIN} {width:.0f} {height:.0f}" font-family="monospace" '
        'text-anchor="middle" style="max-width:100%;background:white">'
        f"{''.join(parts)}</svg>"
    )


def _lines(box: Box) -> tuple[str, str]:
    op = box.variable or next((op for op in box.ops if op.type != "Const"), box.ops[0])
    shape = op._attrs["shape"] if box.variable else op.outputs[0]._shape if op.outputs else None
    detail = f"{len(box.ops)} ops" if box.is_scope else op.type
    if not box.is_scope and shape is not None:
        is_plain = box.variable or op.type == "Placeholder" or box.label.startswith(op.type)
        detail = show(shape) if is_plain else f"{op.type} {show(shape)}"
    return _shortened(box.label), _shortened(detail)


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"


def _width(box: Box) -> float:
    label, detail = _lines(box)
    return max(len(label) * 1.1, len(detail) * 0.92, 5) * _LETTER + 16


def _box(box: Box, x: float, top: float) -> str:
    (label, detail), width = _lines(box), _width(box)
    is_input = traits(box.ops[-1]).placeholder
    fill, outline = (
        _SCOPE if box.is_scope else _VARIABLE if box.variable else _INPUT if is_input else _OP
    )
    return (
        f"<g><title>{html.escape(box.label)}</title>"
        f'<rect x="{x - width / 2:.1f}" y="{top}" width="{width:.1f}" height="{_HEIGHT}" '
        f'rx="{4 if box.is_scope else 14}" fill="{fill}" stroke="{outline}"/>'
        f"{_text(label, x, top + 15, 12)}{_text(detail, x, top + 29, 10, '#57606a')}</g>"
    )


def _text(text: str, x: float, y: float, size: int, colour: str = "#1f2328") -> str:
    place = f'x="{x:.1f}" y="{y}" font-size="{size}" fill="{colour}"'
    return f"<text {place}>{html.escape(text)}</text>"


def _edge(route: list[Place]) -> str:
    """Draw a curve between rows, and a straight line through each row that it passes."""
    way = 1 if route[0].row < route[-1].row else -1

    def level(place: Place, side: int) -> float:
        return place.row * _PITCH + _HEIGHT / 2 * (1 + side * way)

    path = f"M{route[0].x:.1f},{level(route[0], 1)}"
    for start, end in itertools.pairwise(route):
        x, y = end.x, level(end, -1) - 5 * way
        if end.width:  # Edges arrive apart, on the side that they come from.
            x += max(-end.width / 4, min((start.x - end.x) / 4, end.width / 4))
        middle = (level(start, 1) + y) / 2
        path += f" V{level(start, 1)} C{start.x:.1f},{middle} {x:.1f},{middle} {x:.1f},{y}"
    return (
        f'<path d="{path}" fill="none" stroke="{_EDGE}"/>'
        f'<path d="M{x - 3.5:.1f},{y} h7 l-3.5,{5 * way} z" fill="{_EDGE}"/>'
    )

"""What a notebook shows for a tensor, a variable, a graph and an explanation."""

from __future__ import annotations

import html
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from jflow.client.explain import Explanation
from jflow.graph import shape_rules, source
from jflow.graph.graph import Graph
from jflow.graph.operation import Operation
from jflow.graph.shapes import show
from jflow.graph.tensor import Tensor
from jflow.interop.drawing import draw
from jflow.interop.folding import Box, fold
from jflow.ops.variables.variable import Variable

# These bound the size of a page, however large the graph is.
_DEEPEST_SCOPE = 3
_MOST_PICTURES = 40
_MOST_INPUTS = 6

_TIER_COLOURS = {"compiled": "#2da44e", "interpreted": "#bf8700", "host": "#6e7781"}


def tensor_html(tensor: Tensor) -> str:
    op = tensor.op
    inputs = [source.name for source in op.inputs[:_MOST_INPUTS]]
    inputs += ["…"] * (len(op.inputs) > _MOST_INPUTS)
    return _card("Tensor", tensor, op, {"op": f"{op.type}({', '.join(inputs)})"})


def variable_html(variable: Variable) -> str:
    count = shape_rules.size(variable.shape._dims)
    size = "" if count is None else f"{count:,} element{'s' * (count != 1)}"
    facts = {"size": size, "trainable": "yes" if variable.trainable else "no"}
    return _card("Variable", variable, variable.op, facts)


def _card(kind: str, item: Any, op: Operation, facts: dict[str, str]) -> str:
    path, line, _, text = source.as_frame(op._line)
    facts = {
        "type": f"{item.dtype.base_dtype.name} {show(item.shape._dims)}",
        **facts,
        "device": op.device,
        "built by": text or (f"{os.path.basename(path)}:{line}" if line else ""),
    }
    rows = [[label, _code(value)] for label, value in facts.items() if value]
    return _table([[f"<b>{kind}</b>", f"<b>{_code(item.name)}</b>"], *rows])


def graph_svg(graph: Graph) -> str:
    return draw(*fold(graph.get_operations()))


def graph_html(graph: Graph) -> str:
    """Draw the top level, and below it each name scope, which opens on a click."""
    ops = graph.get_operations()
    return f"<div><b>Graph</b> of {len(ops):,} ops</div>{_unfolded(ops, 0, _MOST_PICTURES)}"


def _unfolded(ops: Sequence[Operation], depth: int, pictures: int) -> str:
    joined, aside = fold(ops, depth)
    scopes: list[Box] = [box for box in (*joined, *aside) if box.is_scope]
    shown = scopes[: pictures - 1] if depth < _DEEPEST_SCOPE else []
    sections = [
        f"<details style='margin-left:1em'><summary>{_code(box.label)}</summary>"
        f"{_unfolded(box.ops, depth + 1, (pictures - 1) // len(shown))}</details>"
        for box in shown
        if len(box.ops) < len(ops) or any(op.name.count("/") > depth for op in ops)
    ]
    return f"<div>{draw(joined, aside)}</div>{''.join(sections)}"


def explanation_html(explanation: Explanation) -> str:
    """Colour the tier of each segment in the text, which the other lines explain."""
    lines = []
    for line in map(html.escape, repr(explanation).splitlines()):
        number, _, rest = line.partition(". ")
        tier = rest.partition(",")[0]
        if number.isdigit() and tier in _TIER_COLOURS:
            style = f"color:white;background:{_TIER_COLOURS[tier]};padding:0 .4em;border-radius:3px"
            line = line.replace(tier, f"<b style='{style}'>{tier}</b>", 1)
        lines.append(line)
    return f"<pre style='white-space:pre-wrap;line-height:1.6'>{'<br>'.join(lines)}</pre>"


def _code(text: str) -> str:
    return f"<code>{html.escape(text)}</code>"


def _table(rows: Iterable[Sequence[str]]) -> str:
    cells = ("".join(f"<td style='text-align:left'>{cell}</td>" for cell in row) for row in rows)
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>"


FORMATTERS: dict[str, dict[type, Callable[[Any], str]]] = {
    "text/html": {
        Tensor: tensor_html,
        Variable: variable_html,
        Graph: graph_html,
        Explanation: explanation_html,
    },
    "image/svg+xml": {Graph: graph_svg},
}

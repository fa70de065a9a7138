"""The table that `Model.summary` prints."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from jflow.layers.base import Layer
from jflow.layers.calls import Call
from jflow.ops.variables.variable import Variable

if TYPE_CHECKING:
    from jflow.keras.wiring import Wiring


def count_params(weights: Iterable[Variable]) -> int:
    return sum(weight.shape.num_elements() or 0 for weight in set(weights))


def _output_shape(layer: Layer) -> str:
    calls = enumerate(layer._inbound_nodes)
    wired = [at for at, call in calls if call.iterate_inbound() or hasattr(layer, "is_placeholder")]
    shapes = {str(layer.get_output_shape_at(at)) for at in wired}
    return shapes.pop() if len(shapes) == 1 else "multiple"


def _sources(layer: Layer, used: set[Call]) -> list[str]:
    inbound = (
        each for call in layer._inbound_nodes if call in used for each in call.iterate_inbound()
    )
    return [f"{source.name}[{node}][{output}]" for source, node, output, _ in inbound]


def print_summary(
    model: Layer,
    line_length: int | None = None,
    positions: Sequence[float] | None = None,
    print_fn: Callable[[str], object] | None = None,
) -> None:
    """List the layers of a model, and what feeds each unless they form one chain."""
    layers: list[Layer] = getattr(model, "layers", [])
    wiring: Wiring | None = getattr(model, "_wiring", None)
    used = {step.source for step in wiring._steps} if wiring else set()
    sources = {layer: _sources(layer, used) for layer in layers}
    is_chain = not wiring or [len(each) for each in sources.values()] == [0] + [1] * len(layers[1:])
    is_chain &= not wiring or len(wiring._ends) == 1
    width = line_length or (65 if is_chain else 98)
    ends = positions or ((0.45, 0.85, 1) if is_chain else (0.33, 0.55, 0.67, 1))
    stops = [int(end * width if ends[-1] <= 1 else end) for end in ends][: 3 if is_chain else 4]

    def row(*cells: object) -> str:
        line = ""
        for cell, stop in zip(cells, stops):
            line = f"{line and line[:-1] + ' '}{cell}"[:stop].ljust(stop)
        return line

    lines = [f'Model: "{model.name}"', "_" * width]
    lines += [row("Layer (type)", "Output Shape", "Param #", "Connected to"), "=" * width]
    for layer in layers:
        first, *others = sources[layer] or [""]
        shape = _output_shape(layer) if getattr(model, "_is_graph_network", False) else "multiple"
        title = f"{layer.name} ({type(layer).__name__})"
        lines.append(row(title, shape, count_params(layer.weights), first))
        lines += [row("", "", "", other) for other in others]
        lines.append(("=" if layer is layers[-1] else "_") * width)
    total, trained = model.count_params(), count_params(model.trainable_weights)
    counts = {"Total": total, "Trainable": trained, "Non-trainable": total - trained}
    lines += [f"{kind} params: {count:,}" for kind, count in counts.items()]
    for line in [*lines, "_" * width]:
        (print_fn or print)(line)

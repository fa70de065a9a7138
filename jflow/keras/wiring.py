"""The layers and ops between a model's inputs and outputs, which can be replayed on new inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from jflow.graph import nest
from jflow.graph.tensor import Tensor
from jflow.keras.op_layer import record_as_layer
from jflow.layers.base import Call, Layer
from jflow.layers.calls import as_tensor, is_wirable


class _Step(NamedTuple):
    """A call of a layer, or else an op that the program applied between layers."""

    layer: Layer | None
    source: Any
    needs: list[Tensor]
    gives: list[Tensor]


def _tensors(structure: Any) -> list[Tensor]:
    return [x for x in nest.flatten(structure) if is_wirable(x)]


def _step_behind(x: Tensor) -> _Step:
    if history := getattr(x, "_keras_history", None):
        call = history.layer._inbound_nodes[history.node_index]
        needs = _tensors([call.inputs, call.args, call.kwargs])
        return _Step(history.layer, call, needs, nest.flatten(call.outputs))
    return _Step(None, x.op, list(x.op.inputs), list(x.op.outputs))


class Wiring:
    """`extras` are tensors that each replay also makes, for the losses and metrics of a model."""

    def __init__(self, inputs: list[Tensor], outputs: Any, extras: Sequence[Tensor] = ()) -> None:
        self._inputs, self._outputs = inputs, outputs
        self._ends = _tensors([outputs, extras])
        self._steps: list[_Step] = []
        reached, seen = set(inputs), set()
        pending = [(_step_behind(x), False) for x in reversed(self._ends) if x not in reached]
        while pending:
            step, is_ready = pending.pop()
            if is_ready and reached.intersection(step.needs):
                if step.layer is None:
                    record_as_layer(step.source, reached)
                    step = _step_behind(step.gives[0])
                self._steps.append(step)
                reached.update(step.gives)
            elif not is_ready and step.source not in seen:
                if step.layer is not None and step.needs and set(step.needs) <= set(step.gives):
                    raise ValueError(f"Graph disconnected: {step.layer.name} is not among inputs.")
                seen.add(step.source)
                pending.append((step, True))
                pending += [
                    (_step_behind(x), False) for x in reversed(step.needs) if x not in reached
                ]

    def layers(self) -> list[Layer]:
        """List the layers as Keras does, whose order is that of the weights in a file.

        Those farthest from the outputs come first, and then those that a search from the outputs
        meets first.
        """
        sources = [_step_behind(x) for x in self._inputs]
        sources = [s._replace(needs=[]) for s in sources if hasattr(s.layer, "is_placeholder")]
        distances: dict[Tensor, int] = {}
        depths: dict[Layer | None, int] = {}
        for step in reversed(sources + self._steps):
            depth = max(depths.get(step.layer, 0), *(distances.get(x, 0) for x in step.gives))
            distances |= {x: max(distances.get(x, 0), depth + 1) for x in step.needs}
            depths[step.layer] = depth
        behind = {x: step for step in sources + self._steps for x in step.gives}
        met: dict[Call, Layer | None] = {}
        pending = self._ends[::-1]
        while pending:
            if (found := behind.get(pending.pop())) and found.source not in met:
                met[found.source] = found.layer
                pending += reversed(found.needs)
        unused = [step.layer for step in sources if step.source not in met]
        ordered = filter(None, dict.fromkeys([*unused, *met.values()]))
        return sorted(ordered, key=lambda layer: -depths[layer])

    def replay(
        self, inputs: list[Tensor], substitute: Callable[[Layer], Layer] = lambda layer: layer
    ) -> Any:
        known = dict(zip(self._inputs, inputs))

        def renewed(structure: Any) -> Any:
            return nest.map_structure(lambda x: known.get(x, x) if is_wirable(x) else x, structure)

        for step in self._steps:
            assert step.layer is not None
            call: Call = step.source
            layer = substitute(step.layer)
            results = layer(renewed(call.inputs), *renewed(call.args), **renewed(call.kwargs))
            for old, new in zip(step.gives, nest.flatten(results)):
                known[old], known[as_tensor(old)] = new, as_tensor(new)
        return renewed(self._outputs)

"""The layers and ops between a model's inputs and outputs, which can be replayed on new inputs."""

from __future__ import annotations

from typing import Any, NamedTuple

from jflow.graph import nest, raw, signatures
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor
from jflow.layers.base import Call, Layer


class _Step(NamedTuple):
    """A call of a layer, or else an op that the program applied between layers."""

    layer: Layer | None
    source: Any
    needs: list[Tensor]
    gives: list[Tensor]


def _tensors(structure: Any) -> list[Tensor]:
    return [x for x in nest.flatten(structure) if isinstance(x, Tensor)]


def _step_behind(x: Tensor) -> _Step:
    if history := getattr(x, "_keras_history", None):
        call = history.layer._inbound_nodes[history.node_index]
        needs = _tensors([call.inputs, call.args, call.kwargs])
        return _Step(history.layer, call, needs, nest.flatten(call.outputs))
    return _Step(None, x.op, list(x.op.inputs), list(x.op.outputs))


class Wiring:
    def __init__(self, inputs: list[Tensor], outputs: Any) -> None:
        self._inputs, self._outputs = inputs, outputs
        self._steps: list[_Step] = []
        reached, seen = set(inputs), set()
        pending = [
            (_step_behind(x), False) for x in reversed(_tensors(outputs)) if x not in reached
        ]
        while pending:
            step, is_ready = pending.pop()
            if is_ready and reached.intersection(step.needs):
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
        """List the layers as Keras does: those farthest from the outputs first."""
        distances = dict.fromkeys(_tensors(self._outputs), 0)
        depths: dict[Layer, int] = {}
        for step in reversed(self._steps):
            depth = max(distances.get(x, 0) for x in step.gives)
            distances.update({x: max(distances.get(x, 0), depth + 1) for x in step.needs})
            if step.layer is not None:
                depths[step.layer] = max(depths.get(step.layer, 0), depth)
        sources = {
            x._keras_history.layer: distances.get(x, 0)
            for x in self._inputs
            if hasattr(x, "_keras_history")
        }
        depths |= {
            layer: depth for layer, depth in sources.items() if hasattr(layer, "is_placeholder")
        }
        ordered = [*(s for s in sources if s in depths), *(s.layer for s in self._steps if s.layer)]
        return sorted(dict.fromkeys(ordered), key=lambda layer: -depths[layer])

    def replay(self, inputs: list[Tensor]) -> Any:
        known = dict(zip(self._inputs, inputs))

        def renewed(structure: Any) -> Any:
            return nest.map_structure(
                lambda x: known.get(x, x) if isinstance(x, Tensor) else x, structure
            )

        for step in self._steps:
            if step.layer is None:
                results = _copy(step.source, renewed(step.needs))
            else:
                call: Call = step.source
                results = step.layer(
                    renewed(call.inputs), *renewed(call.args), **renewed(call.kwargs)
                )
            known.update(zip(step.gives, nest.flatten(results)))
        return renewed(self._outputs)


def _copy(op: Operation, inputs: list[Tensor]) -> list[Tensor]:
    if op.type in ("CondResult", "LoopResult"):
        raise NotImplementedError(
            f"A model cannot be called again across the control flow of {op.name}. Put the "
            "tf.cond or tf.while_loop in a Lambda layer."
        )
    arguments = [inputs[span] for span in signatures.spans(op._signature.inputs, op._attrs)]
    return raw.build_op(op.type, *arguments, name=op.name.rpartition("/")[2], **op._attrs).outputs

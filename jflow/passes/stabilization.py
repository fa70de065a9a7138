"""The rewrites by which TensorFlow's graph optimizer avoids overflow and saturation.

Programs rely on them without knowing. Like TensorFlow, this leaves alone a node whose input
something else uses too, and an argmax that is fetched.
"""

from __future__ import annotations

from collections.abc import Sequence

from jflow.ir.blocks import Block, Node
from jflow.ir.rewriting import Builder, Pattern, rewrite
from jflow.ir.values import Origin, Value
from jflow.passes.target import Target

_LOG_OF_SOFTMAX = Pattern("Log", Pattern("Softmax", "logits"))
_OPPOSITE = {"ArgMax": "ArgMin", "ArgMin": "ArgMax"}


def stabilize(block: Block, target: Target) -> Block:
    if not (block.op_types >= {"Log", "Softmax"} or block.op_types & _OPPOSITE.keys()):
        return block

    def rule(builder: Builder, node: Node) -> Sequence[Value] | None:
        if node.op.type != "Log" and node.op.type not in _OPPOSITE:
            return None
        result = node.outputs[0]
        # TensorFlow folds constants first.
        if result.origin is Origin.CONSTANTS:
            return None
        if node.op.type in _OPPOSITE:
            is_fetched = result.tensor in target.fetches
            return None if is_fetched else _without_monotonic_functions(builder, node)
        if builder.is_used_once(node.inputs[0]) and (found := builder.match(node, _LOG_OF_SOFTMAX)):
            return [builder.emit("LogSoftmax", found["logits"], like=result)]
        return None

    return rewrite(block, rule)


def _without_monotonic_functions(builder: Builder, node: Node) -> Sequence[Value] | None:
    """Turn `argmax(sigmoid(x))` into `argmax(x)`, which has no ties where the sigmoid is 1."""
    x, op_type = node.inputs[0], node.op.type
    while (
        builder.is_used_once(x) and (inner := builder.producer(x)) and inner.op.definition.monotonic
    ):
        builder.wait_for(inner.after)
        x = inner.inputs[0]
        op_type = op_type if inner.op.definition.monotonic > 0 else _OPPOSITE[op_type]
    if x is node.inputs[0] or len(node.outputs) > 1:
        return None
    return [builder.emit(op_type, x, node.inputs[1], like=node.outputs[0], **node.op.attrs)]

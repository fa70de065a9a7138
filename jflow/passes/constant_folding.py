"""Computing ahead of the run whatever follows from constants alone, however large the work."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from jflow.graph import errors
from jflow.graph.context import Array
from jflow.ir.blocks import Block, Node, needed_nodes
from jflow.ir.evaluator import evaluate
from jflow.ir.op import ON_CONSTANTS
from jflow.ir.rewriting import Builder, rewrite
from jflow.ir.values import SMALL, Value, is_small
from jflow.passes.target import Target
from jflow.platform import subnormals

MOST_BYTES = 1 << 26
"""The most that one block keeps. The nodes of other results stay, and compute them on each run."""

# This takes the place of a value that only other folded nodes used.
_UNUSED = np.empty(0)

_evaluate = subnormals.flushed(evaluate)


def fold_constants(block: Block, target: Target) -> Block:
    # For each block, the arrays of the outputs that become constants. Those that only other folded
    # nodes use are not kept, and have None.
    folded: dict[Block, dict[Value, Array]] = {}

    def rule(builder: Builder, node: Node) -> Sequence[Value] | None:
        if builder.original not in folded:
            folded[builder.original] = _fold(builder.original, builder)
        arrays = folded[builder.original]
        if node.outputs[0] not in arrays:
            return None
        return [v.with_constant(_UNUSED if arrays[v] is None else arrays[v]) for v in node.outputs]

    return rewrite(block, rule)


def _fold(block: Block, builder: Builder) -> dict[Value, Array]:
    captures = ((value, builder.substitute_for(value).constant) for value in block.captures)
    given = {value: array for value, array in captures if array is not None}
    nodes = _constant_nodes(block, given)
    if not nodes:
        return {}
    kept, dropped = _divide(block, nodes)
    # A tensor that is constant in one plan has that value in all, so they share one array.
    shared = nodes[0].op.source.graph._large_constants
    cached = {value: shared.get(value.tensor) for value in kept if value.tensor is not None}
    found: dict[Value, Array] = {v: array for v, array in cached.items() if array is not None}
    wanted = [value for value in kept if value not in found]
    recipe = Block((), needed_nodes(nodes, wanted, found), wanted)
    try:
        with np.errstate(all="ignore"):
            arrays = _evaluate(ON_CONSTANTS, recipe, given | found)
    except errors.OpError:
        return {}  # The error belongs to the run that reaches the node, which may be none.
    if sum(array.nbytes for array in arrays if not is_small(array)) > MOST_BYTES:
        return {}  # The graph did not know their sizes.
    for value, array in zip(wanted, arrays):
        found[value] = array
        if not is_small(array):
            # A variable that is given a view copies it, and so never writes into this.
            found[value] = array.view()
            if value.tensor is not None:
                shared[value.tensor] = found[value]
    return dict.fromkeys(dropped) | found


def _constant_nodes(block: Block, given: Collection[Value]) -> list[Node]:
    known, found = set(given), []
    for node in block.nodes:
        if node.op.pure and node.op.dtypes and not node.op.composite:  # noqa: SIM102
            if all(value.constant is not None or value in known for value in node.inputs):
                known.update(node.outputs)
                found.append(node)
    return found


def _divide(block: Block, nodes: list[Node]) -> tuple[list[Value], list[Value]]:
    """Give the outputs to keep as constants, and those that are then of no use.

    The nodes of any others stay, because their results are too large or cost nothing to make.
    """
    repetitive: set[Value] = set()
    for node in nodes:
        traits = node.op.definition
        is_cheap = traits.fills or traits.elementwise or traits.reshapes or traits.views
        if is_cheap and all(not _is_large(value) or value in repetitive for value in node.inputs):
            repetitive.update(filter(_is_large, node.outputs))
    constant = set(nodes)
    used = set(block.results)
    kept: list[Value] = []
    dropped: list[Value] = []
    room = MOST_BYTES
    for node in reversed(block.nodes):
        outputs = [value for value in node.outputs if value in used]
        nbytes = sum((v.size or 0) * v.dtype.itemsize for v in outputs if _is_large(v))
        if node not in constant or nbytes > room or not repetitive.isdisjoint(outputs):
            used.update(node.inputs + node.captures)
        else:
            room -= nbytes
            kept += outputs
            dropped += node.outputs
    return kept, dropped


def _is_large(value: Value) -> bool:
    return value.size is None or value.size > SMALL

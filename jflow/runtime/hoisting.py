"""Taking a weight's gradient out of a loop.

The gradient loop of a recurrent network adds `transpose(x) @ dy` to a sum on each trip. Recording
both factors instead, and multiplying once at the end, saves a pass over the weights on each trip.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from jflow.graph.context import Array
from jflow.graph.regions import Loop
from jflow.graph.subgraph import Subgraph
from jflow.graph.tensor import Tensor


def summed_products(
    loop: Loop, variables: Sequence[Tensor], subgraph: Subgraph
) -> dict[Tensor, tuple[Tensor, ...]]:
    """Find the loop variables that only add up products, and the two factors of each."""
    # Only a gradient's memory grows with its trips already.
    if not any(getattr(node, "type", None) == "HistoryRead" for node in subgraph.nodes[loop]):
        return {}

    def users(tensor: Tensor) -> list[Any]:
        return [op for op in tensor._consumers if op in subgraph.ops and op.type != "LoopResult"]

    found = {}
    for variable in variables:
        add = variable.op.inputs[1].op
        if add.type != "Add" or users(variable) != [add] or users(add.outputs[0]) != [variable.op]:
            continue
        product = add.inputs[1].op
        if product.type != "MatMul" or product._region is not loop or variable.dtype.size < 4:
            continue
        is_plain = not (add.control_inputs or product.control_inputs)
        if is_plain and product._attrs["transpose_a"] and not product._attrs["transpose_b"]:
            found[variable] = product.inputs
    return found


def total(cx: Any, first: Array, left: Any, right: Any) -> Array:
    """Add to `first` the products of two histories."""
    if cx.traced:
        # The room that a shorter loop leaves unused is all zeros.
        a, b = (history.data.reshape(-1, history.data.shape[-1]) for history in (left, right))
        return first + cx.xp.tensordot(a, b, (0, 0))
    if not left.items:
        return first
    return first + np.concatenate(left.items).T @ np.concatenate(right.items)

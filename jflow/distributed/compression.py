"""Adding up the devices' gradients in 16 bits.

Casting a finished gradient would come after its all-reduce. So the op that sums over the batch is
mapped over the devices' shares of it, and each share's sum is cast before they are added.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jflow.distributed.variables import DATA
from jflow.graph.context import Array, is_concrete
from jflow.runtime.steps import Step

# The inputs that hold the batch, for each op that gives the gradient of weights.
_BATCHED = {
    "MatMul": (0, 1),
    "BiasAddGrad": (0,),
    "Conv2DBackpropFilter": (0, 2),
    "Conv3DBackpropFilterV2": (0, 2),
    "DepthwiseConv2dNativeBackpropFilter": (0, 2),
}


def applies(step: Step, inputs: list[Array], replicas: int) -> bool:
    op = step.op
    if op.type not in _BATCHED or "_grad/" not in op.name or replicas == 1:
        return False
    if op.type == "MatMul" and (not op._attrs["transpose_a"] or op._attrs["transpose_b"]):
        return False
    batched = [inputs[position] for position in _BATCHED[op.type]]
    return op.outputs[0].dtype.name == "float32" and all(
        not is_concrete(value) and value.ndim > 1 and value.size for value in batched
    )


def summed(cx: Any, step: Step, inputs: list[Array], layout: Any, dtype: str) -> Sequence[Array]:
    positions, replicas = _BATCHED[step.op.type], layout.mesh.shape[DATA]

    def shares(batch: Array) -> Array:
        # Rows of zeros add nothing to a gradient.
        padding = [(0, -len(batch) % replicas)] + [(0, 0)] * (batch.ndim - 1)
        split = jnp.pad(batch, padding).reshape(replicas, -1, *batch.shape[1:])
        return layout.constrained(split, ((DATA,),))

    def partial_sum(*own: Array) -> Array:
        mine = dict(zip(positions, own))
        return step.evaluate(cx, [mine.get(at, value) for at, value in enumerate(inputs)])[0]

    batches = [shares(inputs[position]) for position in positions]
    short = jax.vmap(partial_sum, spmd_axis_name=DATA)(*batches).astype(dtype)
    # `jnp.sum` would widen the terms again.
    total = jax.lax.reduce(short, np.zeros((), short.dtype), jax.lax.add, [0])
    return [total.astype(np.float32)]

"""tf.contrib.memory_stats: what the allocator of an accelerator reports."""

from __future__ import annotations

import numpy as np

from jflow.graph import errors, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.tensor import Tensor

_KEYS = {
    "BytesInUse": "bytes_in_use",
    "MaxBytesInUse": "peak_bytes_in_use",
    "BytesLimit": "bytes_limit",
}


def bytes_in_use() -> Tensor:
    return raw.BytesInUse()


def max_bytes_in_use() -> Tensor:
    return raw.MaxBytesInUse()


def bytes_limit() -> Tensor:
    """Give the most that the device will allocate, or -1 if it has no limit, as a CPU has none."""
    return raw.BytesLimit()


@kernel(*_KEYS, shape=shape_rules.scalar, host=True, read_only=True)
def _statistic(cx: Context, *, op: Operation) -> Array:
    found = cx.memory_stats(op).get(_KEYS[op.type])
    if found is None and op.type != "BytesLimit":
        raise errors.invalid(
            "needs a GPU or TPU: its device keeps no count of its memory.\n"
            "On a CPU, measure the process with Python's resource module."
        )
    return np.int64(-1 if found is None else found)


no_gradient(*_KEYS)

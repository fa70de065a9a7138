"""Bringing to this host an array whose parts lie on many."""

from __future__ import annotations

import functools
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from jflow.backends.xla import x64
from jflow.graph.context import Array
from jflow.platform import peers


@functools.lru_cache(maxsize=256)
def _gatherer(shape: tuple[int, ...], dtype: Any, sharding: NamedSharding) -> Any:
    everywhere = NamedSharding(sharding.mesh, PartitionSpec())
    given = jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)
    with x64.enabled():
        return jax.jit(lambda x: x, out_shardings=everywhere).lower(given).compile()


def gather_array(array: Array) -> np.ndarray:
    gather = _gatherer(array.shape, array.dtype, array.sharding)
    peers.job.gather(f"reading the whole of a sharded array {list(array.shape)}", None)
    with peers.job.collective(), x64.enabled():
        return np.asarray(gather(array))

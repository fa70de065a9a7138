"""Keeping the leaves of a pytree in variables: their names, and random keys as plain words."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import jax

from jflow.graph.context import Array


def name_of(path: Iterable[Any]) -> str:
    """Turn a path of keys into a name that an op may have."""
    parts = (
        jax.tree_util.keystr((key,), simple=True) if not isinstance(key, str | int) else str(key)
        for key in path
    )
    return "/".join(re.sub(r"[^\w./-]", "_", part, flags=re.ASCII) for part in parts)


def is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(getattr(leaf, "dtype", float), jax.dtypes.prng_key)


def to_storage(leaf: Array) -> Array:
    return jax.random.key_data(leaf) if is_key(leaf) else leaf


def from_storage(stored: Array, model: Any) -> Array:
    """Undo `to_storage` for a leaf that was like `model`."""
    if not is_key(model):
        return stored
    return jax.random.wrap_key_data(stored, impl=jax.random.key_impl(model))

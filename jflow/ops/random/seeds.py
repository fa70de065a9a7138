"""The seeds of a graph and of its ops, and the state that they become in a session."""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import Iterator
from typing import Any

from jflow.graph import raw
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import executing_eagerly
from jflow.graph.registry import kernel
from jflow.ops.random import streams

DEFAULT_GRAPH_SEED = 87654321
_MODULUS = 2**31 - 1

DRAWN = -1
"""The `seed2` of an eager op that starts from the state which its thread has just drawn."""

_FIRST_OP = contextvars.ContextVar("first_op", default=0)

random_kernel = functools.partial(kernel, state=streams.initial_state, ignores=["seed", "seed2"])
"""Like `kernel`, for a function that takes a state for `streams.advance` after `cx`."""


def set_random_seed(seed: int | None) -> None:
    """Make the random ops that are built from now on repeat their values in every session.

    Those values are TensorFlow's only for an op that runs eagerly, or has a seed of its own too.
    """
    get_default_graph().seed = seed


@contextlib.contextmanager
def numbering_from(first_op: int) -> Iterator[None]:
    """Count a function's ops from its start, where their count stands in for an op's seed.

    So, as in TensorFlow, one function that is mapped over images and over masks draws alike.
    """
    token = _FIRST_OP.set(first_op)
    try:
        yield
    finally:
        _FIRST_OP.reset(token)


def get_seed(op_seed: int | None) -> tuple[int | None, int | None]:
    """Combine the graph's seed with an op's, as the attributes `seed` and `seed2`."""
    graph = get_default_graph()
    if graph.seed is None and op_seed is None:
        return None, None
    first = DEFAULT_GRAPH_SEED if graph.seed is None else graph.seed % _MODULUS
    if op_seed is None and graph._scopes.is_eager:
        count = graph._draw_seed()  # type: ignore[attr-defined]
    else:
        count = graph.version - (0 if graph._scopes.region is None else _FIRST_OP.get())
    second = (count if op_seed is None else op_seed) % _MODULUS
    # A pair of zeros would mean that there is no seed.
    return (first, second) if first or second else (0, _MODULUS)


def build(op_type: str, *inputs: Any, seed: int | None, **options: Any) -> Any:
    """Like `raw.build`, for a random op; `seed` is the op's own, or None."""
    first, second = get_seed(seed)
    if seed is None and first is not None and second is not None:
        if executing_eagerly():
            # Each call has a seed of its own. As a state, that needs no new kernel or program.
            get_default_graph()._scopes.draw = streams.seeded_state(first, second)  # type: ignore[attr-defined]
            second = DRAWN
        else:
            options[streams.DERIVED_SEED] = True
    return raw.build(op_type, *inputs, seed=first, seed2=second, **options)

"""Loops inside a kernel: Python's in the interpreter, and XLA's while tracing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph.context import Array, Context


def repeat(
    cx: Context, unfinished: Callable[..., Any], step: Callable[..., Any], *carry: Any
) -> tuple[Any, ...]:
    """Replace `carry` by `step(*carry)` for as long as `unfinished(*carry)`."""
    if cx.traced:
        from jax import lax

        return lax.while_loop(lambda c: unfinished(*c), lambda c: step(*c), carry)
    while unfinished(*carry):
        carry = step(*carry)
    return carry


def scan(cx: Context, step: Callable[..., Any], carry: Array, *rows: Array) -> tuple[Array, Array]:
    """Call `carry, result = step(carry, *row)` for each row. The results stack like `rows[0]`."""
    if cx.traced:
        from jax import lax

        return lax.scan(lambda carry, row: step(carry, *row), carry, rows)
    results = np.empty_like(rows[0])
    for index, row in enumerate(zip(*rows)):
        carry, results[index] = step(carry, *row)
    return carry, results

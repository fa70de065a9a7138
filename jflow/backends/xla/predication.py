"""Tracing a conditional that is nearly always taken with no branch, by masking its writes.

A branch gives its variables new values while the old ones are still needed, in case a check fails,
so XLA would copy them all. Masked writes happen in place, and an accelerator need not wait for the
predicate.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import jax.numpy as jnp

from jflow.graph.context import Array, Ref, Untraceable
from jflow.graph.shape_rules import Shape
from jflow.ir import primitives
from jflow.ir.blocks import Node
from jflow.ir.evaluator import Environment

if TYPE_CHECKING:
    from jflow.backends.xla.tracing import Trace


def applies(node: Node) -> bool:
    """Say whether a Case is marked as likely, and only has effects. A loop might never end."""
    if not node.op.attrs["_is_likely"]:
        return False
    skipped, taken = node.blocks
    is_plain = len(taken.results) == node.op.attrs["shared"] == len(skipped.results)
    are_flags = all(value.shape == () for value in (*skipped.results, *taken.results))
    return (
        is_plain and are_flags and not skipped.size and primitives.WHILE.type not in taken.op_types
    )


def trace(cx: Trace, node: Node, predicate: Array, outer: Environment) -> list[Array]:
    """A check that fails though the branch is not taken only leaves the run to the interpreter."""
    skipped = cx.evaluate(node.blocks[0], outer)
    with cx.wrapping_refs(lambda ref: _Masked(ref, predicate)):
        taken = cx.evaluate(node.blocks[1], outer)
    return [jnp.where(predicate, *pair) for pair in zip(taken, skipped)]


class _Masked:
    """A variable that changes only if `predicate` holds."""

    def __init__(self, ref: Ref, predicate: Array) -> None:
        self._ref, self._predicate = ref, predicate
        self.read, self.rows = ref.read, ref.rows

    @property
    def initialized(self) -> bool:
        return self._ref.initialized

    @property
    def shape(self) -> Shape:
        return self._ref.shape

    def write(self, value: Array) -> None:
        if value.shape != self.shape:
            raise Untraceable("may give a variable its first value, or another shape")
        self._ref.write(jnp.where(self._predicate, value, self.read()))

    def scatter(self, indices: Sequence[Array], updates: Array, mode: str = "set") -> None:
        first, *others = indices
        # A scatter drops the rows that are past the end.
        past_the_end = self.shape[0] if self.shape else 0
        self._ref.scatter((jnp.where(self._predicate, first, past_the_end), *others), updates, mode)

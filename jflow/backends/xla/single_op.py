"""Running a kernel that has only a JAX body on the interpreter's NumPy values."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jflow.backends.xla import x64
from jflow.backends.xla.exact import ZERO, exact
from jflow.backends.xla.tracing import Trace
from jflow.graph import registry
from jflow.graph.context import Context
from jflow.ir.op import Op
from jflow.platform import subnormals


class _Eager(Context):
    """Runs JAX's functions one by one, so that a failed check can raise its own error."""

    xp = jax.numpy
    traced = True

    def require(self, condition: Any, *arguments: Any, **keywords: Any) -> None:
        super().require(np.asarray(condition), *arguments, **keywords)


def on_numpy(op: Op) -> Callable[..., Any]:
    """Wrap an op's kernel, which is compiled for each shape and each value of a concrete input."""
    kernel = registry.bind_traced(op.definition, jax.default_backend(), op.source, op.attrs)
    places = op.arguments([place in op.concrete for place in range(op.arity)])
    is_static = [any(each) if isinstance(each, list) else each for each in places]

    @functools.lru_cache(maxsize=32)
    def compiled(tree: Any, statics: tuple[tuple[Any, ...], ...]) -> Callable[..., Any]:
        fixed = tree.unflatten([np.frombuffer(b, dtype).reshape(s) for b, dtype, s in statics])

        def function(others: list[Any]) -> tuple[Any, Any]:
            cx = Trace({}, jax.default_backend())
            arguments = [a if static else b for static, a, b in zip(is_static, fixed, others)]
            return kernel(cx, *arguments), cx.ok

        return jax.jit(lambda others, zero: exact(function, jax.default_backend(), zero)(others))

    @subnormals.kept
    def run(cx: Context, *arguments: Any) -> Any:
        leaves, tree = jax.tree.flatten([a if s else None for s, a in zip(is_static, arguments)])
        statics = tuple((leaf.tobytes(), leaf.dtype, leaf.shape) for leaf in leaves)
        with x64.enabled():
            others = [None if static else a for static, a in zip(is_static, arguments)]
            results, ok = compiled(tree, statics)(others, ZERO)
            if not ok:
                results = kernel(_Eager(), *arguments)
        return jax.tree.map(np.asarray, results)

    return run

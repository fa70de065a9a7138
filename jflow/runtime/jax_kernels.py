"""Running a kernel that has only a JAX body on the interpreter's NumPy values."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jflow.graph import errors
from jflow.graph.context import Context
from jflow.platform import subnormals
from jflow.runtime import forks, x64
from jflow.runtime.exact import ZERO, exact
from jflow.runtime.tracing import Trace


class _Eager(Context):
    """Runs JAX's functions one by one, so that a failed check can raise its own error."""

    xp = jax.numpy
    traced = True

    def require(self, condition: Any, *arguments: Any, **keywords: Any) -> None:
        super().require(np.asarray(condition), *arguments, **keywords)


def on_numpy(kernel: Callable[..., Any], is_static: Sequence[bool]) -> Callable[..., Any]:
    """Wrap a kernel, which is compiled for each shape and each value of its static arguments."""

    @functools.lru_cache(maxsize=32)
    def compiled(layout: Any, statics: tuple[tuple[Any, ...], ...]) -> Callable[..., Any]:
        fixed = layout.unflatten([np.frombuffer(b, dtype).reshape(s) for b, dtype, s in statics])

        def function(others: list[Any]) -> tuple[Any, Any]:
            cx = Trace({}, jax.default_backend())
            arguments = [a if static else b for static, a, b in zip(is_static, fixed, others)]
            return kernel(cx, *arguments), cx.ok

        return jax.jit(lambda others, zero: exact(function, jax.default_backend(), zero)(others))

    @subnormals.kept
    def run(cx: Context, *arguments: Any) -> Any:
        if forks.is_xla_lost:
            problem = f"needs XLA, but {forks.REASON}.\nStart processes with the 'spawn' method."
            raise errors.FailedPreconditionError(None, None, problem)
        leaves, layout = jax.tree.flatten([a if s else None for s, a in zip(is_static, arguments)])
        statics = tuple((leaf.tobytes(), leaf.dtype, leaf.shape) for leaf in leaves)
        with x64.enabled():
            others = [None if static else a for static, a in zip(is_static, arguments)]
            results, ok = compiled(layout, statics)(others, ZERO)
            if not ok:
                results = kernel(_Eager(), *arguments)
        return jax.tree.map(np.asarray, results)

    return run

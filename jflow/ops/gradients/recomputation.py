"""`recompute_grad`: computing a function again for its gradient, in place of keeping its values."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from jflow.graph import nest, raw
from jflow.graph.composite import IndexedSlices
from jflow.graph.conversion import convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.tensor import Tensor
from jflow.ops.gradients.accumulation import Gradient
from jflow.ops.gradients.backprop import gradients, is_differentiable
from jflow.ops.gradients.custom import custom_gradient, variables_used
from jflow.ops.variables.scope import get_variable_scope, variable_scope
from jflow.ops.variables.variable import Variable

BARRIER = "_barrier"
"""Marks an IdentityN that no compiler may look through or start before all its inputs are ready."""

Gradients = list[Gradient | None]


def recompute_grad(f: Callable[..., object]) -> Callable[..., object]:
    """Decorate a function of tensors, so that a training step keeps only its inputs.

    Its gradient calls it again, in the same variable scope. Random ops then draw new numbers.
    """
    return functools.wraps(f)(lambda *args, **kwargs: recomputed(f, f)(*args, **kwargs))


def recomputed(first: Callable[..., object], again: Callable[..., object]) -> Callable[..., object]:
    """Make a function that computes `first`, and has the gradient of a new call of `again`."""
    name, scope = getattr(first, "__name__", "f"), get_variable_scope()

    def function(*inputs: Tensor) -> tuple[object, Callable[..., object]]:
        def grad(*incoming: Gradient | None, variables: Sequence[Variable] = ()) -> object:
            given = {at: each for at, each in enumerate(incoming) if each is not None}
            copies, seeds = after_gradients(inputs, list(given.values()))
            graph = get_default_graph()

            def call_again() -> list[Tensor]:
                start = graph.version
                with variable_scope(scope, reuse=True, auxiliary_name_scope=False):
                    outputs = [convert(output) for output in nest.flatten(again(*copies))]
                used = () if graph._is_eager else variables_used(name, outputs, start, copies)
                if not set(variables).issuperset(used):
                    raise ValueError(
                        f"'{name}' used other variables when it was called again for its gradient. "
                        "Make each call of it in a variable scope of its own."
                    )
                return [outputs[at] for at in given]

            if graph._scopes.is_eager:
                found = graph._gradients_of(call_again, [*copies, *variables], seeds)  # type: ignore[attr-defined]
            else:
                found = partial_gradients(call_again(), seeds, copies, variables)
            return (found[: len(inputs)], found[len(inputs) :]) if variables else found

        return first(*inputs), grad

    function.__name__ = name
    return custom_gradient(function)


def after_gradients(
    inputs: Sequence[Tensor], incoming: Sequence[Gradient]
) -> tuple[list[Tensor], list[Tensor]]:
    """Copy the inputs of a function, so that work on them is neither merged nor done early."""
    seeds = [convert(grad) for grad in incoming]
    # A scalar or an integer may decide a shape, which the compiler has to see.
    arrays = [x for x in inputs if x._shape != ()]
    held = list(filter(is_differentiable, arrays)) or [x for x in arrays if x.dtype.is_integer]
    copies = _barrier([*held, *seeds])
    # An input that is given twice has a gradient for each place.
    return ([raw.Identity(copies.get(x, x)) for x in inputs], [copies[seed] for seed in seeds])


def partial_gradients(
    outputs: Sequence[Tensor],
    seeds: Sequence[Tensor],
    inputs: Sequence[Tensor],
    variables: Sequence[Variable],
) -> Gradients:
    """Differentiate as far back as `inputs`, and give no gradient until all of them are done.

    XLA would leave the variables' gradients for last, and so keep every recomputed value.
    """
    found = gradients(outputs, [*inputs, *variables], seeds, stop_gradients=inputs)
    values = [g.values if isinstance(g, IndexedSlices) else g for g in found if g is not None]
    copies = _barrier(values)
    return [
        IndexedSlices(copies[g.values], g.indices, g.dense_shape)
        if isinstance(g, IndexedSlices)
        else copies.get(g)
        for g in found
    ]


def _barrier(tensors: Sequence[Tensor]) -> dict[Tensor, Tensor]:
    distinct = list(dict.fromkeys(tensors))
    if len(distinct) < 2:
        return dict(zip(distinct, distinct))
    copies = raw.IdentityN(distinct, name="barrier")
    copies[0].op._attrs[BARRIER] = True
    return dict(zip(distinct, copies))

"""`custom_gradient`: giving a function a gradient of its own."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Callable
from typing import Any

from jflow.graph import nest, raw, registry
from jflow.graph.arguments import accepts
from jflow.graph.conversion import convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import executing_eagerly
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor
from jflow.ops.gradients.backprop import RULE
from jflow.ops.variables.collections_ import global_variables, local_variables

# A stored graph keeps these names, and must not find the rules of the process that imports it.
_numbers = itertools.count(int.from_bytes(os.urandom(6)))


def custom_gradient(f: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate `f(*inputs)`, which returns its result and `grad(*output_gradients)`.

    If `f` reads resource variables, `grad` also takes `variables=` and returns the gradients of
    the inputs and of those variables.
    """

    @functools.wraps(f)
    def decorated(*args: Any, **kwargs: Any) -> Any:
        name = getattr(f, "__name__", "f")
        if kwargs and not executing_eagerly():
            raise ValueError(
                f"Pass the arguments of '{name}' by position: it has a custom gradient."
            )
        inputs, graph = [convert(arg) for arg in args], get_default_graph()
        start = graph.version
        with graph._recording() as ops:
            result, grad = f(*inputs, **kwargs)
        outputs = [convert(output) for output in nest.flatten(result)]
        if graph._is_eager:
            handles = (tensor._variable for op in ops for tensor in op.inputs if tensor._variable)
            used = (vars(handle)["_object"] for handle in dict.fromkeys(handles))
            variables = [variable for variable in used if variable.trainable]
        else:
            variables = variables_used(name, outputs, start, inputs)
        if variables and not accepts(grad, "variables"):
            raise TypeError(
                f"'{name}' uses the variable '{variables[0].name}', so its gradient function "
                "must take a keyword argument named `variables`."
            )
        rule = functools.partial(_call_grad, name, grad, variables)
        return nest.pack_sequence_as(result, with_gradient(outputs, [*inputs, *variables], rule))

    return decorated


def with_gradient(outputs: list[Tensor], inputs: list[Any], rule: Callable[..., Any]) -> list[Any]:
    """Copy `outputs`, so that `rule(*their_gradients)` gives the gradients of `inputs`."""
    name, count = f"CustomGradient-{next(_numbers)}", len(outputs)

    def backward(op: Operation, *grads: Any) -> list[Any]:
        return [None] * count + nest.flatten(rule(*grads[:count]))

    if executing_eagerly():
        return raw.IdentityN([*outputs, *inputs], **{RULE: backward})[:count]
    registry.gradient(name)(backward)
    with get_default_graph().gradient_override_map({"IdentityN": name}):
        return raw.IdentityN([*outputs, *inputs])[:count]


def _call_grad(name: str, grad: Any, variables: list[Any], *grads: Any) -> Any:
    if not variables:
        return grad(*grads)
    for_inputs, for_variables = grad(*grads, variables=variables)
    if len(for_variables) != len(variables):
        raise ValueError(f"'{name}' needs a gradient for each of {len(variables)} variables.")
    return for_inputs, for_variables


def variables_used(name: str, outputs: list[Tensor], start: int, inputs: list[Tensor]) -> list[Any]:
    """List the variables for which a function, whose ops are numbered after `start`, must answer.

    They are the resource variables that it reads, and any trainable one from which a gradient could
    reach `outputs` without passing `inputs`.
    """
    read = _ancestors(outputs, inputs, lambda op: op._id > start)
    reached = _ancestors(outputs, inputs, _passes_gradients)
    variables = global_variables() + local_variables()
    for variable in variables:
        if variable.op._id > start and not variable._is_resource:
            raise TypeError(
                f"'{name}' has a custom gradient, so the variable '{variable.name}' that it makes "
                "must be a resource variable. Pass use_resource=True."
            )
    used = (
        v
        for v in variables
        if (v._is_resource and v.op in read) or (v.trainable and v.op in reached)
    )
    return sorted(used, key=lambda v: v.name)


def _passes_gradients(op: Operation) -> bool:
    return op._owner is not None or registry.GRADIENTS.get(registry.gradient_name(op)) is not None


def _ancestors(
    outputs: list[Tensor], inputs: list[Tensor], enters: Callable[[Operation], bool]
) -> set[Operation]:
    seen: set[Operation] = set()
    pending, stops = list(outputs), set(inputs)
    while pending:
        tensor = pending.pop()
        if tensor not in stops and tensor.op not in seen:
            seen.add(tensor.op)
            pending += tensor.op.inputs if enters(tensor.op) else ()
    return seen


def grad_pass_through(f: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `f` so that the backward pass treats it as the identity."""

    def grad(*grads: Any, variables: Any = None) -> Any:
        return grads if variables is None else (grads, [None] * len(variables))

    return custom_gradient(lambda *inputs: (f(*inputs), grad))

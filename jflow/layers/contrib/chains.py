"""`repeat` and `stack`, which apply a layer several times, each in a numbered scope."""

from __future__ import annotations

from typing import Any

from jflow.graph.conversion import convert
from jflow.ops.variables.scope import variable_scope


def _chain(label: str, inputs: Any, layer: Any, arguments: Any, kwargs: dict[str, Any]) -> Any:
    scope = kwargs.pop("scope", None)
    with variable_scope(scope, label, [inputs]):
        prefix = scope or getattr(getattr(layer, "func", layer), "__name__", label.lower())
        outputs = convert(inputs)
        for number, args in enumerate(arguments, 1):
            outputs = layer(outputs, *args, scope=f"{prefix}_{number}", **kwargs)
        return outputs


def repeat(inputs: Any, repetitions: int, layer: Any, *args: Any, **kwargs: Any) -> Any:
    """Chain `layer` with the same arguments, each time in a new numbered scope with new weights."""
    return _chain("Repeat", inputs, layer, [args] * repetitions, kwargs)


def stack(inputs: Any, layer: Any, stack_args: Any, **kwargs: Any) -> Any:
    if not isinstance(stack_args, list | tuple):
        raise ValueError(f"stack_args must be a list with an item for each layer: {stack_args!r}")
    arguments = [args if isinstance(args, list | tuple) else [args] for args in stack_args]
    return _chain("Stack", inputs, layer, arguments, kwargs)

"""The table of gradient rules, as programs that change a backward pass reach it."""

from __future__ import annotations

from typing import Any

from jflow.graph import registry
from jflow.graph.operation import Operation


class GradientRegistry:
    # Programs look here before they register a name, since they cannot do so twice.
    _registry = registry.GRADIENTS

    def lookup(self, name: str) -> Any:
        if name not in self._registry:
            raise LookupError(f"No gradient is registered under the name '{name}'.")
        return self._registry[name]


gradient_registry = GradientRegistry()


def get_gradient_function(op: Operation) -> Any:
    return gradient_registry.lookup(registry.gradient_name(op)) if op.inputs else None


def by_function_name() -> dict[str, Any]:
    """Name each rule as modules such as `nn_grad` do: that of Relu is `_ReluGrad`."""
    rules = registry.GRADIENTS.items()
    return {f"_{name}Grad": rule for name, rule in rules if rule and name in registry.OPS}

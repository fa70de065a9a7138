"""The table of gradient rules, as programs that change a backward pass reach it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, KeysView, Mapping, MutableMapping
from typing import Any

from jflow.graph import registry
from jflow.graph.operation import Operation

Rule = Callable[..., object] | None


class _Entry(dict[str, Any]):
    """One row of the table. Setting its "type", as SHAP does, replaces the rule."""

    def __init__(self, name: str) -> None:
        super().__init__(type=registry.GRADIENTS[name], location=())
        self._name = name

    def __setitem__(self, key: str, value: Rule) -> None:
        super().__setitem__(key, value)
        registry.GRADIENTS[self._name] = self["type"]


class _Entries(MutableMapping[str, Mapping[str, Any]]):
    def __getitem__(self, name: str) -> _Entry:
        return _Entry(name)

    def __setitem__(self, name: str, entry: Mapping[str, Any]) -> None:
        registry.GRADIENTS[name] = entry["type"]

    def __delitem__(self, name: str) -> None:
        del registry.GRADIENTS[name]

    def __iter__(self) -> Iterator[str]:
        return iter(registry.GRADIENTS)

    def __len__(self) -> int:
        return len(registry.GRADIENTS)


class GradientRegistry:
    _registry = _Entries()

    def register(self, candidate: Rule, name: str | None = None) -> None:
        registry.RegisterGradient(name or getattr(candidate, "__name__", ""))(candidate)

    def list(self) -> KeysView[str]:
        return self._registry.keys()

    def lookup(self, name: str) -> Rule:
        if name not in registry.GRADIENTS:
            raise LookupError(f"No gradient is registered under the name '{name}'.")
        return registry.GRADIENTS[name]


gradient_registry = GradientRegistry()


def get_gradient_function(op: Operation) -> Any:
    return gradient_registry.lookup(registry.gradient_name(op)) if op.inputs else None


def by_function_name() -> dict[str, Any]:
    """Name each rule as modules such as `nn_grad` do: that of Relu is `_ReluGrad`."""
    rules = registry.GRADIENTS.items()
    return {f"_{name}Grad": rule for name, rule in rules if rule and name in registry.OPS}

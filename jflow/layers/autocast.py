"""Layers that compute in one dtype and keep their variables in another."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from jflow.graph import dtypes
from jflow.graph.conversion import register_tensor_conversion_function
from jflow.graph.tensor import Operators, Tensor
from jflow.ops.maths.casts import cast
from jflow.ops.variables.variable import Variable

if TYPE_CHECKING:
    from jflow.layers.base import Layer

_WIDE_VARIABLES = "_with_float32_vars"
_MIXED = {"mixed_float16": "float16", "mixed_bfloat16": "bfloat16"}
_ALIASES = {"infer_float32_vars": "infer" + _WIDE_VARIABLES, "float32" + _WIDE_VARIABLES: "float32"}


class DtypePolicy:
    """A layer's two dtypes. One that is None is that of the first input."""

    default: ClassVar[DtypePolicy | None] = None

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f"A policy's name is a string, such as 'mixed_float16', not {name!r}.")
        self.name = name = _ALIASES.get(name, name)
        computed = _MIXED.get(name, name.removesuffix(_WIDE_VARIABLES))
        try:
            self.compute_dtype = None if computed == "infer" else dtypes.as_dtype(computed).name
        except TypeError:
            raise ValueError(
                f"There is no policy {name!r}. Give a dtype's name or 'infer', perhaps followed by "
                f"{_WIDE_VARIABLES!r}, or one of {list(_MIXED)}."
            ) from None
        self.variable_dtype = self.compute_dtype if computed == name else "float32"
        self.should_cast_variables = self.compute_dtype != self.variable_dtype

    def __deepcopy__(self, memo: object) -> DtypePolicy:
        return self  # Layers share it, and it may have a loss scale's variables.


class _Cast(Operators):
    """Stands for a variable: it reads in another dtype, and writes as the variable does."""

    def __init__(self, variable: Variable, dtype: str) -> None:
        self._variable, self.dtype = variable, dtypes.as_dtype(dtype)

    def value(self) -> Tensor:
        return cast(self._variable.value(), self.dtype)

    read_value = value

    def __getitem__(self, key: object) -> Tensor:
        return self.value()[key]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._variable, name)


register_tensor_conversion_function(_Cast, lambda variable, *_, **__: variable.value())


def _with_casts(value: object, layer: Layer) -> object:
    """Give `value` itself if it holds no variable to cast."""
    if any(value is variable for variable in layer._cast_variables):
        return _Cast(value, layer._compute_dtype)  # type: ignore[arg-type]
    if type(value) not in (list, tuple, dict):
        return value
    items = list(value.values() if isinstance(value, dict) else value)  # type: ignore[call-overload]
    made = [_with_casts(item, layer) for item in items]
    if all(new is old for new, old in zip(made, items)):
        return value
    return dict(zip(value, made)) if isinstance(value, dict) else type(value)(made)  # type: ignore[call-arg]


@contextlib.contextmanager
def casting(layers: Sequence[Layer]) -> Iterator[None]:
    """Have the attributes that hold the layers' variables read in the dtype of computation."""
    swaps = [
        (vars(layer), name, value, _with_casts(value, layer))
        for layer in layers
        if layer._cast_variables
        for name, value in vars(layer).items()
        if not name.endswith(("trainable_weights", "_cast_variables"))
    ]
    for attributes, name, _, new in swaps:
        attributes[name] = new
    try:
        yield
    finally:
        for attributes, name, old, new in swaps:
            if attributes.get(name) is new:
                attributes[name] = old

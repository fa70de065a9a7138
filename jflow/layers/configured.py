"""`Configured`: a layer whose constructor is a table of settings and their defaults."""

from __future__ import annotations

import copy
import inspect
from typing import TYPE_CHECKING, Any, ClassVar, Self

from jflow.graph.graph import Graph
from jflow.graph.shapes import TensorShape
from jflow.layers import constraints, identifiers, regularizers
from jflow.layers.base import Layer
from jflow.layers.holder import Holder
from jflow.layers.keras import state
from jflow.layers.keras.objects import CustomObjectScope, deserialize_layer

REQUIRED = inspect.Parameter.empty
Settings = dict[str, Any]


def _one_of(*choices: str) -> Any:
    def check(value: str) -> str:
        if value.lower() not in choices:
            raise ValueError(f"Expected one of {', '.join(choices)}, but got {value!r}.")
        return value.lower()

    return check


# A setting is read by the function whose key ends its name.
_READERS = {
    "activation": identifiers.get_activation,
    "constraint": constraints.get,
    "data_format": state.resolve_data_format,
    "initializer": identifiers.get_initializer,
    "regularizer": regularizers.get,
    "interpolation": _one_of("nearest", "bilinear"),
}

_SUBLAYERS = ("backward_layer", "cell", "cells", "layer")


def _read(name: str, value: Any) -> Any:
    return next((read(value) for end, read in _READERS.items() if name.endswith(end)), value)


def signature_of(settings: Settings) -> inspect.Signature:
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Signature([inspect.Parameter(n, kind, default=d) for n, d in settings.items()])


def bind(owner: str, signature: inspect.Signature, args: Any, kwargs: Any) -> Settings:
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{owner}(): {error}") from None
    bound.apply_defaults()
    return dict(bound.arguments)


def weight_settings(activity: bool = True, **initializers: str) -> Settings:
    """List the initializer, regularizer and constraint of each weight, in TensorFlow's order."""
    regularized = [*initializers, "activity"] if activity else initializers
    return (
        {f"{name}_initializer": default for name, default in initializers.items()}
        | {f"{name}_regularizer": None for name in regularized}
        | {f"{name}_constraint": None for name in initializers}
    )


def sizes_per_axis(value: Any, rank: int, name: str) -> tuple[int, ...]:
    """Take one integer for every spatial axis, or one for each."""
    try:
        sizes = tuple(map(int, value)) if hasattr(value, "__len__") else (int(value),) * rank
    except (TypeError, ValueError):
        sizes = ()
    if len(sizes) != rank:
        raise ValueError(f"{name} must be an integer or {rank} integers, not {value!r}.")
    return sizes


def _described_constructor(cls: Any) -> Any:
    """Make an `__init__` that only passes its arguments on, but shows `inspect` their names."""

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        super(cls, self).__init__(*args, **kwargs)

    first = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    signature = inspect.Signature([first, *cls._signature.parameters.values()])
    __init__.__signature__ = signature  # type: ignore[attr-defined]
    return __init__


class Configured(Layer):
    """Each entry of `_settings` is a parameter, an attribute and an item of `get_config`."""

    _settings: ClassVar[Settings] = {}
    _signature: ClassVar[inspect.Signature]

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...

    def __init_subclass__(cls) -> None:
        named = signature_of(cls._settings).parameters.values()
        rest = inspect.Parameter("kwargs", inspect.Parameter.VAR_KEYWORD)
        cls._signature = inspect.Signature([*named, rest])
        owners = cls.__mro__[: cls.__mro__.index(Configured)]
        constructors = [vars(owner)["__init__"] for owner in owners if "__init__" in vars(owner)]
        if all(hasattr(constructor, "__signature__") for constructor in constructors):
            # Editors would take a plain assignment for the constructor of every layer.
            setattr(cls, "__init__", _described_constructor(cls))  # noqa: B010

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        settings = bind(type(self).__name__, self._signature, args, kwargs)
        common = settings.pop("kwargs")
        common |= {key: settings.pop(key) for key in ("trainable", "name") if key in settings}
        self._take_options(common)
        super().__init__(**common)
        vars(self).update({name: _read(name, value) for name, value in settings.items()})
        self._configure()

    def _take_options(self, options: Settings) -> None:
        """Remove the keyword arguments that are neither settings nor those of every layer."""
        if (width := options.pop("input_dim", None)) is not None:
            options.setdefault("input_shape", (width,))

    def _configure(self) -> None:
        """Check the settings and put them in their usual form."""

    def _weight(self, name: str, shape: Any, **options: Any) -> Any:
        """Add a weight whose initializer, regularizer and constraint are settings named for it."""
        prefix = options.pop("prefix", name)
        for kind in ("initializer", "regularizer", "constraint"):
            options.setdefault(kind, getattr(self, f"{prefix}_{kind}", None))
        options.setdefault("trainable", True)
        return self.add_weight(name, shape, **options)

    def _size_at(self, input_shape: Any, axis: int) -> int:
        shape = TensorShape(input_shape)
        if shape.ndims is None or shape.as_list()[axis] is None:
            raise ValueError(
                f"Layer {self.name} needs the size of axis {axis} of its input to make its "
                f"variables, but the shape is {shape}. Give the input that size with set_shape."
            )
        return shape.as_list()[axis]

    def get_config(self) -> dict[str, Any]:
        settings = {name: identifiers.describe(getattr(self, name)) for name in self._settings}
        return super().get_config() | settings

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        with CustomObjectScope(custom_objects or {}):
            inner = {key: deserialize_layer(config[key]) for key in _SUBLAYERS if key in config}
            return cls(**config | inner)

    def compute_output_shape(self, input_shape: Any) -> Any:
        """Find the shape by calling a new copy of the layer in a scratch graph."""
        twin = copy.copy(self)
        Holder.__init__(twin, self.trainable)
        vars(twin).update(built=False, _inbound_nodes=[], _initial_weights=None)
        vars(twin).update(_scope=None, _reuse=None, input_spec=None)
        with Graph().as_default():
            return twin._trial(input_shape, twin, lambda output: output.shape)

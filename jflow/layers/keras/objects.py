"""Finding the classes and functions that Keras configurations name."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any, Self

Config = dict[str, Any]
CustomObjects = dict[str, Any] | None

_custom_objects: dict[str, Any] = {}
_layer_lists: list[Callable[[], Mapping[str, type]]] = []


def register_layers(list_layers: Callable[[], Mapping[str, type]]) -> None:
    """Add a function that gives built-in layers, some of which deserialize others."""
    _layer_lists.append(list_layers)


def get_custom_objects() -> dict[str, Any]:
    return _custom_objects


class CustomObjectScope:
    def __init__(self, *args: dict[str, Any]) -> None:
        self.custom_objects = args

    def __enter__(self) -> Self:
        self._outer = dict(_custom_objects)
        for objects in self.custom_objects:
            _custom_objects.update(objects)
        return self

    def __exit__(self, *_: object) -> None:
        _custom_objects.clear()
        _custom_objects.update(self._outer)


def deserialize_keras_object(
    identifier: Any,
    module_objects: Any = None,
    custom_objects: Any = None,
    printable_module_name: str = "object",
) -> Any:
    """Take a name or a `{"class_name", "config"}` dictionary; None and callables pass through."""
    if identifier is None or callable(identifier):
        return identifier
    known = {**(module_objects or {}), **_custom_objects, **(custom_objects or {})}
    name = identifier.get("class_name") if isinstance(identifier, dict) else identifier
    if not isinstance(name, str) or name not in known:
        raise ValueError(
            f"Unknown {printable_module_name} {name!r}. Pass the object itself, or name it in "
            "custom_objects."
        )
    found = known[name]
    if not isinstance(identifier, dict):
        return found() if inspect.isclass(found) else found
    config = identifier["config"]
    with CustomObjectScope(custom_objects or {}):
        return found.from_config(config) if hasattr(found, "from_config") else found(**config)


def deserialize_layer(config: Any, custom_objects: Any = None) -> Any:
    """Make a layer with new weights from a dict of its `class_name` and `config`."""
    if isinstance(config, list):
        return [deserialize_layer(item, custom_objects) for item in config]
    known = {name: kind for listed in _layer_lists for name, kind in listed().items()}
    return deserialize_keras_object(config, known, custom_objects, "layer")

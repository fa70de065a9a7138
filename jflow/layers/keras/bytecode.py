"""The functions of a `Lambda` layer in its configuration, where Keras keeps them as bytecode.

Bytecode does not say which Python it is for, and that of another can crash the interpreter. So
jflow puts its Python's magic number after the code, where `marshal` ignores it, and runs no other.
"""

from __future__ import annotations

import base64
import importlib
import importlib.util
import marshal
import sys
import types
from collections.abc import Callable

import numpy as np

from jflow.layers.keras.objects import Config, deserialize_keras_object, get_custom_objects

_STAMP = b"python" + importlib.util.MAGIC_NUMBER


def _module_key(key: str) -> str:
    return "module" if key == "function" else f"{key}_module"


def describe_function(key: str, function: object) -> Config:
    """Give the three entries that stand for the setting `key`."""
    value, kind = function, "raw"
    name, module = getattr(function, "__name__", None), getattr(function, "__module__", None)
    if isinstance(function, types.FunctionType) and _in_jflow(module, name) is not function:
        code = base64.encodebytes(marshal.dumps(function.__code__) + _STAMP).decode()
        closure = function.__closure__ and tuple(c.cell_contents for c in function.__closure__)
        value, kind = (code, function.__defaults__, closure), "lambda"
        if function.__kwdefaults__:
            value = (*value, function.__kwdefaults__)
    elif callable(function) and name:
        value, kind = name, "function"
    return {key: value, f"{key}_type": kind, _module_key(key): None if kind == "raw" else module}


def _in_jflow(module: str | None, name: str | None) -> object:
    """Find a function such as `tf.abs`. It goes by name, since its code changes with jflow."""
    if not (module and name and module.startswith("jflow.")):
        return None
    return vars(importlib.import_module(module)).get(name)


def take_function(config: Config, key: str) -> object:
    """Remove the entries of the setting `key` from `config`, and give the setting."""
    value, kind = config.pop(key, None), config.pop(f"{key}_type", "raw")
    module = config.pop(_module_key(key), None)
    if kind == "raw":
        return value
    if kind == "function":
        known = {value: found} if (found := _in_jflow(module, value)) else {}
        return deserialize_keras_object(value, known, None, "function of a Lambda layer")
    if kind != "lambda":
        raise TypeError(f"The {key} of layer {config.get('name')} has the unknown type {kind!r}.")
    text, *rest = [value] if isinstance(value, str) else value
    if (code := _own_code(text)) is not None:
        return _function(code, module, *rest)
    if key == "output_shape":
        return None
    name = config.get("name") if key == "function" else f"{config.get('name')}_{key}"
    if name not in get_custom_objects():
        raise ValueError(
            f"The {key} of the Lambda layer {config.get('name')} is bytecode that another Python "
            f"wrote, which this one cannot run. Pass custom_objects={{{name!r}: the_function}}, "
            "or build the model and use load_weights."
        )
    return get_custom_objects()[name]


def _own_code(text: str) -> types.CodeType | None:
    try:
        data = base64.b64decode(text)
    except ValueError:  # Keras 2.0 wrote the bytes as they were.
        return None
    return marshal.loads(data) if data.endswith(_STAMP) else None


def _function(
    code: types.CodeType,
    module: str | None,
    defaults: list[object] | None = None,
    closure: list[object] | None = None,
    keyword_defaults: dict[str, object] | None = None,
) -> Callable[..., object]:
    tf = importlib.import_module("jflow")
    names = {"tf": tf, "K": tf.keras.backend, "np": np}
    names |= vars(sys.modules[module]) if module in sys.modules else {}
    names |= get_custom_objects() | {"__name__": module}
    cells = tuple(map(types.CellType, closure or ()))
    function = types.FunctionType(code, names, None, tuple(defaults or ()) or None, cells)
    function.__kwdefaults__ = keyword_defaults
    return function

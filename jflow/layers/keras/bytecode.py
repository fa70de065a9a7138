"""The functions of a `Lambda` layer in its configuration, where Keras keeps them as bytecode.

Bytecode does not say which Python it is for, and that of another can crash the interpreter. So
jflow puts its Python's magic number after the code, where `marshal` ignores it, and gives Python no
other. The code of TensorFlow 1's Pythons goes to `interpreter.py`.
"""

from __future__ import annotations

import base64
import contextlib
import functools
import importlib
import importlib.util
import marshal
import sys
import types
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from jflow.formats import marshalled
from jflow.layers.keras.interpreter import InterpretedFunction
from jflow.layers.keras.objects import Config, deserialize_keras_object, get_custom_objects
from jflow_2019 import python2, runtime

Function = TypeVar("Function")

_STAMP = b"python" + importlib.util.MAGIC_NUMBER
_NAMESPACES = "", ".keras.backend", ".nn", ".math", ".linalg", ".image", ".keras.activations"
_stored_forms = weakref.WeakKeyDictionary[object, tuple[object, str | None]]()
"""The value and module that each loaded function came from, which a later save writes again."""


def _module_key(key: str) -> str:
    return "module" if key == "function" else f"{key}_module"


def describe_function(key: str, function: object) -> Config:
    """Give the three entries that stand for the setting `key`."""
    value, kind = function, "raw"
    name, module = getattr(function, "__name__", None), getattr(function, "__module__", None)
    if isinstance(function, InterpretedFunction | functools.partial) and function in _stored_forms:
        (value, module), kind = _stored_forms[function], "lambda"
    elif place := _place_in_jflow(function):
        (module, value), kind = place, "function"
    elif isinstance(function, types.FunctionType):
        code = base64.encodebytes(marshal.dumps(function.__code__) + _STAMP).decode()
        closure = function.__closure__ and tuple(c.cell_contents for c in function.__closure__)
        value, kind = (code, function.__defaults__, closure), "lambda"
        if function.__kwdefaults__:
            value = (*value, function.__kwdefaults__)
    elif callable(function) and name:
        value, kind = name, "function"
    return {key: value, f"{key}_type": kind, _module_key(key): None if kind == "raw" else module}


def _place_in_jflow(function: object) -> tuple[str, str] | None:
    """Give the module and name of a function such as `tf.abs`, whose code changes with jflow."""
    home = getattr(function, "__module__", None) or ""
    if not home.startswith("jflow."):
        return None
    modules = [home, *(name for name in list(sys.modules) if name.startswith("jflow."))]
    own = [(m, name) for m in modules for name, x in vars(sys.modules[m]).items() if x is function]
    public = [(f"tensorflow{space}", name) for space in _NAMESPACES for _, name in own]
    return next((place for place in public + own if _in_library(*place) is function), None)


def take_function(config: Config, key: str) -> object:
    """Remove the entries of the setting `key` from `config`, and give the setting."""
    value, kind = config.pop(key, None), config.pop(f"{key}_type", "raw")
    module = config.pop(_module_key(key), None)
    if kind == "raw":
        return value
    if kind == "function":
        known = {value: found} if (found := _in_library(module, value)) else {}
        return deserialize_keras_object(value, known, None, "function of a Lambda layer")
    if kind != "lambda":
        raise TypeError(f"The {key} of layer {config.get('name')} has the unknown type {kind!r}.")
    text, *rest = [value] if isinstance(value, str) else value
    # Keras 2.0 wrote the bytes as they were.
    data = text.encode("raw_unicode_escape") if "\0" in text else base64.b64decode(text)
    if data.endswith(_STAMP):
        return _function(_native, marshal.loads(data), module, *rest)
    code = None
    try:
        code = marshalled.read_code(data)
        if callable(found := _in_library(module, code.name)):
            function: Callable[..., object] = functools.partial(found)  # A key of its own.
        else:
            function = _function(InterpretedFunction, code, module, *rest)
    except ValueError as error:
        if key == "output_shape":
            return None
        name = config.get("name") if key == "function" else f"{config.get('name')}_{key}"
        for label in (name, code.name if code and code.name != "<lambda>" else name):
            if callable(given := get_custom_objects().get(str(label))):
                return given
        origin = f" It was {code.name} at {code.filename}:{code.first_line}." if code else ""
        raise ValueError(
            f"The {key} of the Lambda layer {config.get('name')} is bytecode of another Python, "
            f"which this one cannot run. {error}{origin} Pass custom_objects={{{name!r}: "
            "the_function}, or build the model and use load_weights."
        ) from None
    _stored_forms[function] = value, module
    return function


def _import(
    name: str,
    names: Mapping[str, object] | None = None,
    local_names: Mapping[str, object] | None = None,
    wanted: Sequence[str] | None = None,
    level: int = 0,
) -> object:
    """Import as stored code asks, with jflow for TensorFlow, and for Keras unless it is in use."""
    package, *path = name.split(".")
    if level or not (
        package == "tensorflow" or (package == "keras" and package not in sys.modules)
    ):
        return __import__(name, names, local_names, wanted or (), level)
    tf = importlib.import_module("jflow")
    path = [part for part in path if part != "tensorflow_backend"] if wanted else []
    return functools.reduce(getattr, path, tf.keras if package == "keras" else tf)


def _in_library(module: str | None, name: str) -> object:
    """Find a function such as `K.mean`, whose stored code would need the rest of TensorFlow."""
    if module and module.partition(".")[0] in ("tensorflow", "keras", "jflow"):
        with contextlib.suppress(AttributeError, ImportError):
            return getattr(_import(module, wanted=[name]), name)
    return None


def _native(
    code: types.CodeType,
    names: dict[str, object],
    defaults: Sequence[object] | None,
    closure: tuple[types.CellType, ...],
    keyword_defaults: dict[str, object] | None,
) -> Callable[..., object]:
    function = types.FunctionType(code, names, None, tuple(defaults or ()) or None, closure)
    function.__kwdefaults__ = keyword_defaults
    return function


def _function(
    make: Callable[..., Function],
    code: types.CodeType | marshalled.Code,
    module: str | None,
    defaults: list[object] | None = None,
    closure: list[object] | None = None,
    keyword_defaults: dict[str, object] | None = None,
) -> Function:
    tf = importlib.import_module("jflow")
    names = {"tf": tf, "K": tf.keras.backend, "np": np, "__import__": _import}
    names["__jflow__"] = runtime  # Code that `jflow run` rewrote calls this.
    names[python2.RUNTIME] = importlib.import_module("jflow_2019.python2.runtime")
    names |= vars(sys.modules[module]) if module in sys.modules else {}
    names |= get_custom_objects() | {"__name__": module}
    return make(code, names, defaults, tuple(map(types.CellType, closure or ())), keyword_defaults)

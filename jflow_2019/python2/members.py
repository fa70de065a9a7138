"""The attributes that Python 2's objects had, and the methods that it called otherwise.

Each function that `table.METHODS` names is given today's method, and then the call's arguments.
"""

from __future__ import annotations

import functools
import io
import os
import re
import sys
from collections.abc import Callable, Iterable, MappingView
from types import MethodType, ModuleType

from jflow_2019 import runtime
from jflow_2019 import table as notation
from jflow_2019.python2 import files, functions, operators, strings, table
from jflow_2019.python2.strings import binary, byte_string, converted, text

Method = Callable[..., object]

_ABSENT = object()


def member(value: object, name: str) -> object:
    if (found := getattr(value, name, _ABSENT)) is not _ABSENT:
        return found
    renamed = table.RENAMED_MEMBERS.get(name)
    if renamed and (found := getattr(value, renamed, _ABSENT)) is not _ABSENT:
        return found
    if name.startswith("iter") and hasattr(value, name[4:]):
        return lambda *self: iter(getattr(value, name[4:])(*self))
    if name in ("decode", "encode") and isinstance(value, str | bytes):
        return MethodType(getattr(functions, name), value)
    if name == "message" and isinstance(value, BaseException):
        return value.args[0] if len(value.args) == 1 else ""
    if name == "im_class" and hasattr(value, "__self__"):
        return type(value.__self__)
    if name == "getcwdu" and value is os:
        return os.getcwd
    return getattr(value, name)


def method(value: object, name: str) -> object:
    """Give what Python 2 code calls for `value.name(...)`."""
    found = member(value, name) if name in table.REMOVED_MEMBERS else getattr(value, name)
    caller = _caller(value if isinstance(value, ModuleType) else type(value), name)  # type: ignore[arg-type]
    return found if caller is None else MethodType(caller, found)


@functools.lru_cache(maxsize=4096)
def _caller(kind: type | ModuleType, name: str) -> Method | None:
    for row in table.CHANGED_METHODS[name]:
        if row.module not in sys.modules or isinstance(kind, ModuleType) == bool(row.owner):
            continue
        owner = row.find_owner()
        if isinstance(kind, ModuleType):
            # Several modules may have the same function.
            is_meant = getattr(kind, name) is notation.attribute(owner, row.name)
        else:
            is_meant = isinstance(owner, type) and issubclass(kind, owner)
        if is_meant:
            return globals()[row.source or name]
    return None


def _receiver(method: Method) -> object:
    return getattr(getattr(method, "__wrapped__", method), "__self__", None)


def listed(method: Method, *arguments: object, **options: object) -> object:
    found = method(*arguments, **options)
    return list(found) if isinstance(found, MappingView) else found  # type: ignore[call-overload]


def sort(method: Method, *arguments: Method, **options: Method) -> object:
    items = _receiver(method)
    if not (isinstance(items, list) and type(items).sort is list.sort):
        return method(*arguments, **options)
    items[:] = functions.sorted(items, *arguments, **options)  # type: ignore[arg-type, call-overload]
    return None


def encode(method: Method, *arguments: str, **options: str) -> bytes:
    return functions.encode(_receiver(method), *arguments, **options)  # type: ignore[arg-type]


def decode(method: Method, *arguments: str, **options: str) -> str | bytes:
    return functions.decode(_receiver(method), *arguments, **options)  # type: ignore[arg-type]


def join(method: Method, parts: Iterable[object]) -> object:
    parts = list(parts)
    try:
        return method(parts)
    except TypeError:
        if not all(isinstance(part, str | bytes) for part in parts):
            raise
    return strings.native(binary(_receiver(method)).join(map(binary, parts)))  # type: ignore[attr-defined]


def translate(method: Method, mapping: dict[int, object] | None, deleted: str = "") -> object:
    if deleted:
        mapping = {**(mapping or {}), **dict.fromkeys(map(ord, deleted))}
    return method(mapping or {})


def taking_bytes(method: Method, *arguments: object, **options: object) -> object:
    return method(*map(binary, arguments), **options)


def taking_text(method: Method, *arguments: object, **options: object) -> object:
    return method(*map(text, arguments), **options)


def giving_bytes(method: Method, *arguments: object, **options: object) -> object:
    return converted(method(*arguments, **options), byte_string)


def yielding_bytes(
    method: Callable[..., Iterable], *arguments: object, **options: object
) -> object:
    return (converted(each, byte_string) for each in method(*arguments, **options))


def giving_text(method: Method, *arguments: object, **options: object) -> object:
    return converted(method(*arguments, **options), text)


def giving_file(method: Method, *arguments: object, **options: object) -> object:
    stream = method(*arguments, **options)
    return files.around(stream) if isinstance(stream, io.BufferedIOBase) else stream


def on_pattern(method: Method, *arguments: object, **options: object) -> object:
    pattern = _receiver(method)
    if isinstance(pattern, re.Pattern) and isinstance(pattern.pattern, bytes):
        return strings.mixing(method)(*arguments, **options)
    return taking_text(method, *arguments, **options)


def read(method: Method, *size: int, **options: int) -> object:
    data, file = method(*size, **options), _receiver(method)
    if isinstance(file, files.File) and isinstance(data, bytes):
        data = re.sub(rb"\r\n?", b"\n", data) if file.has_universal_newlines else data
        return strings.native(data) if file.is_text else byte_string(data)
    return converted(data, byte_string)


def GFile(kind: type, *arguments: object, **options: object) -> object:
    return _mixing_gfile(kind)(*arguments, **options)


@functools.cache
def _mixing_gfile(kind: type) -> type:
    class GFile(kind):
        def _present(self, data: bytes) -> str | bytes:
            return byte_string(data) if "b" in self.mode else strings.native(data)

    return GFile


def write(method: Method, data: object, *more: object, **options: object) -> object:
    stream = _receiver(method)
    if getattr(stream, "softspace", False):
        files.set_softspace(stream, False)
    if isinstance(stream, io.TextIOBase):
        data = text(data)
    elif type(stream).__module__.partition(".")[0] in sys.stdlib_module_names:
        data = binary(data)
    return method(data, *more, **options)


def fdopen(method: Method, descriptor: int, *arguments: str, **options: str) -> object:
    # Programs replace `sys.stdout` with an unbuffered file, and so drop the one that owns it.
    if descriptor in (1, 2):
        descriptor = os.dup(descriptor)
    return files.open(descriptor, *arguments, **options)  # type: ignore[arg-type]


def divide(method: Method, left: object, right: object, *more: object, **options: object) -> object:
    numpy = sys.modules["numpy"]
    is_whole = operators.is_whole(left) and operators.is_whole(right)
    old = numpy.floor_divide if is_whole else runtime.callee(method, "divide")
    return old(left, right, *more, **options)  # type: ignore[operator]


def load_array(method: Method, *arguments: object, **options: object) -> object:
    old = runtime.callee(method, "load")
    return old(*arguments, **({"encoding": "latin1"} if len(arguments) < 5 else {}) | options)  # type: ignore[operator]


def py_func(method: Method, func: Method, *arguments: object, **options: object) -> object:
    def given_bytes(*inputs: object) -> object:
        return func(*(converted(each, byte_string) for each in inputs))

    return method(given_bytes, *arguments, **options)


def BytesList(method: Method, value: Iterable[str | bytes] | None = None) -> object:
    return method(value=None if value is None else list(map(binary, value)))

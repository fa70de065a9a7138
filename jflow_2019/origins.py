"""Telling old code from current code.

Old code is the user's own, and any installed distribution that claims to run on Python 3.7. JAX,
NumPy and every other library that is kept up have long asked for a later one.
"""

from __future__ import annotations

import functools
import os
import re

_STANDARD = os.path.dirname(os.__file__) + os.sep
_OWN = "jflow", "jflow_2019", "sitecustomize"
_LOWEST_PYTHON = re.compile(rb"^Requires-Python:.*?(?:>|>=|~=|==) *3\.(\d+)", re.M)
_NEEDS_NUMPY = re.compile(
    rb"^(Name|Requires-Dist): *(numpy|tensorflow|keras)(?!.*extra)", re.M | re.I
)
_MENTIONS_NUMPY = "numpy", "tensorflow", "keras", "np.", "tf."
_PARENT = os.path.dirname(os.path.dirname(__file__))


def module_at(path: str) -> str:
    """Name the module in a file, as far as that matters to whether it is old code."""
    installed = re.split(r"(?:site|dist)-packages[/\\]", path)
    own = [_PARENT for package in _OWN if path.startswith(os.path.join(_PARENT, package, ""))]
    if installed[1:] or own or path.startswith(_STANDARD):
        inner = (
            installed[-1] if installed[1:] else path[len(_PARENT + os.sep if own else _STANDARD) :]
        )
        return inner.removesuffix(".py").removesuffix(os.sep + "__init__").replace(os.sep, ".")
    return "__main__"


def may_meet_numpy(text: str, path: str) -> bool:
    """Rule out only a file that never mentions NumPy, in a package that does not need it."""
    if any(word in text for word in _MENTIONS_NUMPY) or (name := module_at(path)) == "__main__":
        return True
    return _needs_numpy(distribution_of(name, path))


@functools.cache
def _needs_numpy(folder: str | None) -> bool:
    return bool(folder and _NEEDS_NUMPY.search(_read(os.path.join(folder, "METADATA"))))


def is_old(name: str, path: str) -> bool:
    """Say whether the module called `name`, which was found at `path`, is old code."""
    return (found := distribution_of(name, path)) is None or _is_old_distribution(found)


def distribution_of(name: str, path: str) -> str | None:
    """Give a module's `.dist-info` folder: "" for Python's and jflow's, None for the user's."""
    package = name.partition(".")[0]
    is_standard = path.startswith(_STANDARD) and "-packages" + os.sep not in path
    if package in _OWN or is_standard:
        return ""
    folder = path.removesuffix(os.sep + "__init__.py").rsplit(os.sep, name.count(".") + 1)[0]
    # Several distributions may share a namespace, such as `google`.
    is_namespace = "." in name and not _is_package(folder, package)
    return _owner(folder, "/".join(name.split(".")[: 1 + is_namespace]))


@functools.cache
def _is_package(folder: str, name: str) -> bool:
    return os.path.exists(os.path.join(folder, name, "__init__.py"))


@functools.cache
def _owner(folder: str, prefix: str) -> str | None:
    try:
        names = [name for name in os.listdir(folder) if name.endswith(".dist-info")]
    except OSError:
        return None
    likely = prefix.rpartition("/")[2].lower()
    starts = [f"\n{prefix}{end}".encode() for end in ("/", ".py,")]
    for name in sorted(names, key=lambda name: likely not in name.lower()):
        record = b"\n" + _read(os.path.join(folder, name, "RECORD"))
        if any(start in record for start in starts):
            return os.path.join(folder, name)
    return None


@functools.cache
def _is_old_distribution(folder: str) -> bool:
    return bool(folder) and claims_python_37(_read(os.path.join(folder, "METADATA")))


def claims_python_37(metadata: bytes) -> bool:
    lowest = _LOWEST_PYTHON.search(metadata)
    return lowest is None or int(lowest[1]) <= 7


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""

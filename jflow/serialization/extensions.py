"""Op types that higher folders define, and whose code loads only when a stored graph needs it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from jflow.graph.operation import Operation
from jflow.graph.regions import Region
from jflow.graph.tensor import Tensor


class FunctionParts(NamedTuple):
    """What a stored graph tells of the function that an attribute names."""

    name: str
    region: Region | None
    parameters: Sequence[Tensor]
    results: Sequence[Tensor]
    effects: Sequence[Tensor]
    captured: Sequence[Tensor]


class Extension(NamedTuple):
    """A family of op types.

    Attributes:
      defines: says whether an op type belongs to the family.
      load: registers the family's signatures and kernels. It is called for each of its nodes.
      stored_attributes: gives the attributes to write for an op, if they are not the op's own.
      make_function: gives the value of a `func` attribute, if the family's kernels call those.
    """

    defines: Callable[[str], bool]
    load: Callable[[], None]
    stored_attributes: Callable[[Operation], dict[str, Any]] | None = None
    make_function: Callable[[FunctionParts], object] | None = None


_extensions: list[Extension] = []


def register(extension: Extension) -> None:
    _extensions.append(extension)
    find.cache_clear()


@functools.lru_cache(4096)
def find(op_type: str) -> Extension | None:
    for extension in _extensions:
        if extension.defines(op_type):
            return extension
    return None

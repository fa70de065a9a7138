"""Dataset ops in stored graphs. Importing jflow imports this module, but not what it loads."""

from __future__ import annotations

import functools
import re

from jflow.serialization.extensions import Extension, FunctionParts

_OP_TYPE = re.compile("Dataset|Iterator|Optional")


@functools.cache
def _load() -> None:
    from jflow.data import kernels

    kernels.register_all()


def _make_function(parts: FunctionParts) -> object:
    from jflow.data.function import Function

    function = Function(parts.name, parts.region, parts.parameters, parts.results, parts.effects)
    function.captured = list(parts.captured)
    return function


DATASETS = Extension(
    defines=lambda op_type: bool(_OP_TYPE.search(op_type)), load=_load, make_function=_make_function
)

"""A builder for each update op, such as `apply_adam`, with TensorFlow's parameters."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from typing import Any

from jflow.graph import raw, registry, signatures

_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def _builder(op_type: str) -> Callable[..., Any]:
    declared = signatures.signature(op_type)
    defaults = {argument.name: inspect.Parameter.empty for argument in declared.inputs}
    defaults |= {n: a.default for n, a in declared.attributes.items() if n not in declared.inferred}
    signature = inspect.Signature(
        [
            inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=default)
            for name, default in (defaults | {"name": None}).items()
        ]
    )

    def build(*args: Any, **kwargs: Any) -> Any:
        return raw.build(op_type, **signature.bind(*args, **kwargs).arguments)

    build.__signature__ = signature  # type: ignore[attr-defined]
    build.__name__ = build.__qualname__ = _WORD_START.sub("_", op_type).lower()
    return build


for _op_type in registry.OPS:
    if re.match("(Resource)?(Sparse)?Apply", _op_type):
        _build = _builder(_op_type)
        globals()[_build.__name__] = _build

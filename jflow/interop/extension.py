"""`jax_op` in stored graphs. Importing jflow imports this module, but not JAX."""

from __future__ import annotations

from typing import Any

from jflow.graph.operation import Operation
from jflow.serialization.extensions import Extension


def _load() -> None:
    from jflow.interop import jax_in_graph  # noqa: F401  It declares the op.


def _stored_attributes(op: Operation) -> dict[str, Any]:
    from jflow.interop.jax_in_graph import stored_function

    return op._attrs | {"exported": stored_function(op)}


JAX_CALLS = Extension(
    defines=lambda op_type: op_type == "JaxCall", load=_load, stored_attributes=_stored_attributes
)

"""Control flow, gradients and scopes."""

from __future__ import annotations

from contextlib import AbstractContextManager

from jflow.compat.version_2.parameters import rearranged
from jflow.graph import scopes
from jflow.ops import basic
from jflow.ops.control import conditionals, loops
from jflow.ops.gradients import backprop

cond = rearranged(conditionals.cond, "pred true_fn false_fn name", strict=True)
while_loop = rearranged(
    loops.while_loop,
    """
    cond body loop_vars shape_invariants parallel_iterations back_prop swap_memory
    maximum_iterations name
    """,
    return_same_structure=True,
)
tuple_ = rearranged(basic.tuple_, "tensors control_inputs name")
gradients = rearranged(
    backprop.gradients,
    "ys xs grad_ys name gate_gradients aggregation_method stop_gradients unconnected_gradients",
    colocate_gradients_with_ops=True,
)
hessians = rearranged(backprop.hessians, "ys xs gate_gradients aggregation_method name")


class name_scope(scopes.name_scope):
    """Prefixes the names of the ops made in a `with` block; the name must be a string."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise ValueError(f"name_scope needs a string as its name, not {name!r}.")
        super().__init__(name)


def device(device_name: str | None) -> AbstractContextManager[None]:
    """Set the device of the ops made in a `with` block, by name and not by a function."""
    if callable(device_name):
        raise RuntimeError("This tf.device takes only a name. Use tf.compat.v1.device.")
    return scopes.device(device_name)

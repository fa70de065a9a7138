"""Turning eager execution, and the whole of TensorFlow 2's behaviour, on and off."""

from __future__ import annotations

from jflow.eager.graph import the_graph
from jflow.graph import behavior, defaults
from jflow.ops import equality


def enable_eager_execution(
    config: object = None, device_policy: object = None, execution_mode: object = None
) -> None:
    """Have ops run as they are called, and give tensors that have values.

    Call it before any op is built. Of `config`, what concerns devices takes effect.
    """
    graph = defaults.get_default_graph()
    if graph._is_eager:
        return
    if graph.version or defaults.stacks.graphs:
        raise ValueError(
            "tf.enable_eager_execution must be called at program startup, and the default graph "
            "has ops already. Move the call up; in a notebook, call tf.reset_default_graph() first."
        )
    the_graph()._config = config
    defaults.replace_global_graph(the_graph())


def disable_eager_execution() -> None:
    """Make ops build a graph from now on, as they do by default."""
    if defaults.get_default_graph()._is_eager:
        the_graph()._forget()
        the_graph().seed = None
        defaults.replace_global_graph(None)


def enable_v2_behavior() -> None:
    """Turn on eager execution, plain sizes in shapes, resource variables and elementwise `==`."""
    enable_eager_execution()
    equality.enable_tensor_equality()
    behavior.set_all(True)


def disable_v2_behavior() -> None:
    """Go back to the defaults: graphs, reference variables, Dimensions and `==` by identity."""
    disable_eager_execution()
    equality.disable_tensor_equality()
    behavior.set_all(False)

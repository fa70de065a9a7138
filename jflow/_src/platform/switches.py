"""The switches between TensorFlow 1's behaviour and TensorFlow 2's. jflow has only the first."""

from __future__ import annotations

from typing import Any, NoReturn

_control_flow_v2 = False


def keep_v1_behavior() -> None:
    """Do nothing, since what the caller turns off is never on."""


def executing_eagerly() -> bool:
    return False


def in_graph_mode() -> bool:
    return True


def _refuse(feature: str, advice: str) -> NoReturn:
    raise NotImplementedError(f"jflow does not support {feature}. Remove this call, and {advice}.")


def enable_eager_execution(
    config: Any = None, device_policy: Any = None, execution_mode: Any = None
) -> NoReturn:
    _refuse("eager execution", "get the value of each tensor from tf.Session().run")


def enable_v2_behavior() -> NoReturn:
    _refuse("TensorFlow 2's behaviour", "build a graph for a tf.Session to run")


def enable_v2_tensorshape() -> NoReturn:
    _refuse("TensorFlow 2's shapes", "read sizes with shape.as_list()")


def enable_tensor_equality() -> NoReturn:
    _refuse("elementwise == on tensors", "use tf.equal")


def enable_control_flow_v2() -> None:
    """Only remember the request: conditionals and loops compute the same either way."""
    global _control_flow_v2
    _control_flow_v2 = True


def disable_control_flow_v2() -> None:
    global _control_flow_v2
    _control_flow_v2 = False


def control_flow_v2_enabled() -> bool:
    return _control_flow_v2

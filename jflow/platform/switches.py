"""The switches between TensorFlow 1's behaviour and TensorFlow 2's. jflow has only the first."""

from __future__ import annotations

_control_flow_v2 = False


def keep_v1_behavior() -> None:
    """Do nothing, since what the caller turns off is never on."""


def enable_control_flow_v2() -> None:
    """Only remember the request: conditionals and loops compute the same either way."""
    global _control_flow_v2
    _control_flow_v2 = True


def disable_control_flow_v2() -> None:
    global _control_flow_v2
    _control_flow_v2 = False


def control_flow_v2_enabled() -> bool:
    return _control_flow_v2

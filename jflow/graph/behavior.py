"""Which of TensorFlow 2's behaviours a program has turned on."""

from __future__ import annotations

import dataclasses


@dataclasses.dataclass(slots=True)
class Behavior:
    version_2: bool = False
    shapes: bool = False
    """The sizes of a `TensorShape` are integers or None."""
    resource_variables: bool = False
    layer_dtypes: bool = False
    """A Keras layer has floatx for its dtype unless told otherwise, and casts its inputs to it."""
    control_flow: bool = False
    """Only remembered: conditionals and loops compute the same either way."""


enabled = Behavior()


def set_all(value: bool) -> None:
    for field in dataclasses.fields(enabled):
        setattr(enabled, field.name, value)


def enable_v2_tensorshape() -> None:
    """Make indexing a TensorShape give an int or None in place of a Dimension."""
    enabled.shapes = True


def disable_v2_tensorshape() -> None:
    """Make indexing a TensorShape give Dimension objects, as it does by default."""
    enabled.shapes = False


def enable_v2_dtype_behavior() -> None:
    enabled.layer_dtypes = True


def disable_v2_dtype_behavior() -> None:
    enabled.layer_dtypes = False


def enable_resource_variables() -> None:
    """Make new variables resource variables, unless they set `use_resource=False`."""
    enabled.resource_variables = True


def disable_resource_variables() -> None:
    """Make new variables reference variables, as by default, unless they set `use_resource`."""
    enabled.resource_variables = False


def resource_variables_enabled() -> bool:
    """Say whether a variable that does not set `use_resource` will be a resource variable."""
    return enabled.resource_variables


def enable_control_flow_v2() -> None:
    """Set only the flag `control_flow_v2_enabled`: loops and branches compute the same."""
    enabled.control_flow = True


def disable_control_flow_v2() -> None:
    """Clear only the flag `control_flow_v2_enabled`: loops and branches compute the same."""
    enabled.control_flow = False


def control_flow_v2_enabled() -> bool:
    """Say whether version 2 of control flow has been asked for, which by default it has not."""
    return enabled.control_flow


def enable_version_2() -> None:
    enabled.version_2 = True


def disable_version_2() -> None:
    enabled.version_2 = False


def is_version_2_enabled() -> bool:
    return enabled.version_2

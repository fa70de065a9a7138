"""`tf.compat.v2.Variable`, which always makes a resource variable."""

from __future__ import annotations

import inspect

from jflow.compat.version_2.parameters import rearranged
from jflow.ops.variables import creators, variable

_arguments = rearranged(
    variable.Arguments,
    """
    initial_value trainable validate_shape caching_device name variable_def dtype import_scope
    constraint synchronization aggregation shape
    """,
    use_resource=True,
)


class _AnyVariable(type(variable.Variable)):  # type: ignore[misc]
    """In TensorFlow this class is the base of every variable, and not a subclass."""

    __signature__ = inspect.signature(_arguments)

    def __call__(cls, *args: object, **kwargs: object) -> variable.Variable:
        if cls is not Variable:
            return super().__call__(*args, **kwargs)
        return creators.create(**vars(_arguments(*args, **kwargs)))

    def __instancecheck__(cls, instance: object) -> bool:
        return cls.__subclasscheck__(type(instance))

    def __subclasscheck__(cls, subclass: type) -> bool:
        return (variable.Variable if cls is Variable else cls) in subclass.__mro__


class Variable(variable.Variable, metaclass=_AnyVariable):
    """A variable as version 2 makes it, of which `isinstance` accepts every kind."""

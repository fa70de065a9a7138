"""Python functions that are called after each eager op, such as one that looks for NaN."""

from __future__ import annotations

import contextlib
import enum
import functools
import warnings
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from jflow.eager.graph import the_graph
from jflow.eager.kernels import EagerOp
from jflow.graph.operation import Operation
from jflow.graph.scopes import init_scope
from jflow.graph.tensor import Tensor

Callback = Callable[[str, Sequence[Tensor], tuple[object, ...], Sequence[Tensor], str], object]


class ExecutionCallback(enum.Enum):
    IGNORE = "ignore"
    PRINT = "print"
    RAISE = "raise"
    WARN = "warn"


Action = ExecutionCallback | str


class InfOrNanError(Exception):
    """An op gave infinity or NaN."""


class _Caller:
    """Sees ops as a tape does, and so makes a `tf.function` run op by op too."""

    def __init__(self, callback: Callback, action: ExecutionCallback | None = None) -> None:
        self.callback, self.action = callback, action

    def append(self, op: Operation, /) -> None:
        if isinstance(op, EagerOp):
            attrs = tuple(item for pair in op._attrs.items() for item in pair)
            with init_scope():  # The callback's own ops do not call it again.
                self.callback(op.type, op.inputs, attrs, op.outputs, op.name)


def _remove(is_chosen: Callable[[_Caller], bool]) -> list[_Caller]:
    scopes = the_graph()._scopes
    chosen = [each for each in scopes.recorders if isinstance(each, _Caller) and is_chosen(each)]
    scopes.recorders = tuple(each for each in scopes.recorders if each not in chosen)
    return chosen


def add_execution_callback(callback: Callback) -> None:
    """Call `callback(op_type, inputs, attrs, outputs, op_name)` after each op of this thread."""
    the_graph()._scopes.recorders += (_Caller(callback),)


def clear_execution_callbacks() -> None:
    _remove(lambda caller: True)


def inf_nan_callback(
    op_type: str,
    inputs: Sequence[Tensor],
    attrs: object,
    outputs: Sequence[Tensor],
    op_name: str,
    check_inf: bool = True,
    check_nan: bool = True,
    action: Action = ExecutionCallback.RAISE,
) -> None:
    action = ExecutionCallback(action)
    for index, output in enumerate(outputs):
        if not (output.dtype.is_floating or output.dtype.is_complex):
            continue
        value = np.asarray(output)
        infinite, undefined = np.isinf(value).sum(), np.isnan(value).sum()
        if (check_inf and infinite) or (check_nan and undefined):
            problem = f"Output {index} of {op_type} has {infinite} inf and {undefined} nan values."
            if action is ExecutionCallback.RAISE:
                raise InfOrNanError(problem)
            if action is not ExecutionCallback.IGNORE:
                (print if action is ExecutionCallback.PRINT else warnings.warn)(problem)


inf_callback = functools.partial(inf_nan_callback, check_nan=False)
nan_callback = functools.partial(inf_nan_callback, check_inf=False)


def seterr(inf_or_nan: Action | None = None) -> dict[str, ExecutionCallback]:
    """Choose what happens when an op gives infinity or NaN, and return the choice until now."""
    action = None if inf_or_nan is None else ExecutionCallback(inf_or_nan)
    removed = _remove(lambda caller: caller.action is not None)
    before = next((caller.action for caller in removed), None) or ExecutionCallback.IGNORE
    if (action := action or before) is not ExecutionCallback.IGNORE:
        caller = _Caller(functools.partial(inf_nan_callback, action=action), action)
        the_graph()._scopes.recorders += (caller,)
    return {"inf_or_nan": before}


@contextlib.contextmanager
def errstate(inf_or_nan: Action | None = None) -> Iterator[None]:
    before = seterr(inf_or_nan)
    try:
        yield
    finally:
        seterr(**before)

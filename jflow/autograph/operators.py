"""What converted code calls."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

from jflow.autograph import conditionals, lists, loops, state
from jflow.autograph.conditionals import Block
from jflow.autograph.options import ConversionOptions, Feature
from jflow.autograph.overloads import OVERLOADS, Overload
from jflow.autograph.state import is_staged
from jflow.graph import raw
from jflow.ops.control.tensor_array import TensorArray
from jflow_2019 import runtime

_COMPARISONS: dict[str, Callable[..., object]] = {
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
    "Is": operator.is_,
    "IsNot": operator.is_not,
    "In": lambda item, whole: item in whole,
    "NotIn": lambda item, whole: item not in whole,
}


class Operators:
    """The value of `ag__` in a function that was converted with these options."""

    if_statement = staticmethod(conditionals.if_statement)
    if_expression = staticmethod(conditionals.if_expression)
    and_ = staticmethod(conditionals.and_)
    or_ = staticmethod(conditionals.or_)
    not_ = staticmethod(conditionals.not_)
    while_statement = staticmethod(loops.while_statement)
    for_statement = staticmethod(loops.for_statement)
    typed_list = staticmethod(lists.typed_list)
    append = staticmethod(lists.append)
    get_item = staticmethod(lists.get_item)
    set_item = staticmethod(lists.set_item)
    LiveName, DeadName, OuterName = state.LiveName, state.DeadName, state.OuterName
    Attribute, Item = state.Attribute, state.Item

    def __init__(
        self, options: ConversionOptions, convert: Callable[[Overload, ConversionOptions], Overload]
    ) -> None:
        self._options, self._convert = options, convert

    def callee(self, function: Overload) -> Overload:
        """Give what to call in place of a function."""
        options = self._options
        if function is print and not options.uses(Feature.BUILTIN_FUNCTIONS):
            return function
        if overload := OVERLOADS.get(id(function)):
            return overload
        if function is runtime.eq or function is runtime.ne:  # Old code's `==` and `!=`.
            return functools.partial(
                self._compare, "Eq" if function is runtime.eq else "NotEq", function
            )
        if options.uses(Feature.LISTS) and getattr(function, "__name__", None) == "stack":
            return lambda *args, **kwargs: (
                args[0].stack()
                if args and isinstance(args[0], TensorArray)
                else function(*args, **kwargs)
            )
        return self._convert(function, options) if options.recursive else function

    def compare(self, left: object, step: tuple[str, Block], *rest: tuple[str, Block]) -> object:
        """Evaluate a chain such as `a < b <= c`."""
        kind, right = step[0], step[1]()
        holds = self._compare(kind, _COMPARISONS[kind], left, right)
        return self.and_(holds, lambda: self.compare(right, *rest)) if rest else holds

    def _compare(self, kind: str, compare: Overload, *operands: object) -> object:
        staged = {"Eq": raw.Equal, "NotEq": raw.NotEqual}.get(kind)
        if staged and self._options.uses(Feature.EQUALITY_OPERATORS):
            values = list(map(runtime.unlinked, operands))
            if any(map(is_staged, values)):
                return staged(*values)
        return compare(*operands)

    @staticmethod
    def assert_statement(condition: object, message: Block) -> None:
        if is_staged(condition):
            data = message()
            raw.Assert(conditionals.truth(condition), data if isinstance(data, list) else [data])
        elif not condition:
            raise AssertionError(message())

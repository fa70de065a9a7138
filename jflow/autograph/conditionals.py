"""`if`, conditional expressions, `and`, `or` and `not`, in Python or in the graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jflow.autograph import state as states
from jflow.autograph.state import UNDEFINED, State, Symbol, is_staged, message
from jflow.autograph.syntax import RESULT, RETURNED
from jflow.graph import dtypes, nest, raw, shape_rules
from jflow.graph.conversion import constant, convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import graph_mode
from jflow.graph.operation import Operation
from jflow.graph.regions import Conditional
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor
from jflow.ops.arrays.filling import zeros
from jflow.ops.control import carried
from jflow.ops.control.conditionals import branch_value, conditional_result, new_conditional

Block = Callable[[], object]

_BRANCHES = ("else", "if")


def truth(value: object) -> Tensor:
    """Give a tensor's truth as Python has it: a number is true unless 0, a string unless empty."""
    tensor = convert(value)
    if shape_rules.size(tensor._shape) not in (None, 1):
        fault = f"A condition must be one value, but '{tensor.name}' has shape {tensor.shape}."
        raise ValueError(message(fault, "Use tf.reduce_all, tf.reduce_any or tf.where."))
    if tensor._shape != ():
        tensor = raw.Reshape(tensor, constant([], dtypes.int32))
    return tensor if tensor.dtype.is_bool else raw.NotEqual(tensor, raw.ZerosLike(tensor))


def if_statement(test: object, if_true: Block, if_false: Block, state: State) -> None:
    if is_staged(test):
        _stage(test, if_true, if_false, state())
    elif test:
        if_true()
    else:
        if_false()


class _Value(Symbol):
    """Where the branches of an expression leave their values."""

    name, is_needed, value = "a conditional expression", True, UNDEFINED

    def get(self) -> object:
        return self.value

    def set(self, value: object) -> None:
        self.value = value


def if_expression(test: object, if_true: Block, if_false: Block) -> object:
    if not is_staged(test):
        return if_true() if test else if_false()
    result = _Value()
    _stage(test, lambda: result.set(if_true()), lambda: result.set(if_false()), [result])
    return result.value


def and_(first: object, *rest: Block) -> object:
    if not rest:
        return first
    return if_expression(first, lambda: and_(rest[0](), *rest[1:]), lambda: first)


def or_(first: object, *rest: Block) -> object:
    if not rest:
        return first
    return if_expression(first, lambda: first, lambda: or_(rest[0](), *rest[1:]))


def not_(value: object) -> object:
    if not is_staged(value):
        return not value
    tensor = convert(value)
    return raw.LogicalNot(tensor if tensor.dtype.is_bool else truth(tensor))


def _stage(test: object, if_true: Block, if_false: Block, symbols: Sequence[Symbol]) -> None:
    with graph_mode(), name_scope("cond") as scope:
        conditional = new_conditional(scope[:-1], raw.Identity(truth(test), name="pred_id"), 2)
        before = [symbol.get() for symbol in symbols]
        after: list[dict[str, object]] = []
        for branch, block in zip(conditional.branches[::-1], (if_true, if_false)):
            states.assign(symbols, before)
            with get_default_graph()._inside(branch):
                block()
            after.insert(0, {symbol.name: symbol.get() for symbol in symbols})
        needed = [symbol.name for symbol in symbols if symbol.is_needed]
        for side, values in zip(_BRANCHES, after):
            if missing := tuple(name for name in needed if values[name] is UNDEFINED):
                fault = f"These symbols must also be initialized in the {side} branch: {missing}."
                raise ValueError(message(fault, "Assign them there, or before the if."))
        _supply_result(conditional, after)
        for symbol in symbols:
            pair = [values[symbol.name] for values in after]
            if symbol.is_kept and pair[0] is not pair[1]:
                defined = [value for value in pair if value is not UNDEFINED]
                symbol.set(_merged(conditional, symbol.name, pair) if defined[1:] else defined[0])


def _supply_result(conditional: Conditional, after: list[dict[str, object]]) -> None:
    """Give a branch that has not returned yet a result like the other's. Nothing reads it."""
    for branch, values, other in zip(conditional.branches, after, after[::-1]):
        if values.get(RETURNED) is False and other.get(RESULT) is not None:
            with get_default_graph()._inside(branch):
                values[RESULT] = nest.map_structure(_blank, other[RESULT])


def _blank(like: object) -> object:
    if (leaf := states.as_carried(like)) is UNDEFINED:
        return like
    blanks = (
        zeros([size or 0 for size in tensor._shape or ()], tensor.dtype.base_dtype)
        for tensor in carried.tensors_of(leaf)
    )
    return carried.rebuild(leaf, [leaf], blanks)


def _merged(conditional: Conditional, name: str, pair: Sequence[object]) -> object:
    """Make one value of what a symbol holds after the false branch, and after the true one."""
    what = "The return value" if name == RESULT else f'"{name}"'
    is_none = [value is None for value in pair]
    if name == RESULT and any(is_none) and not any(isinstance(x, Operation) for x in pair):
        fault = f"A value must also be returned from the {_BRANCHES[is_none.index(True)]} branch."
        raise ValueError(message(fault, "Return one on every path, or on none."))
    try:
        nest.assert_same_structure(pair[1], pair[0])
    except (TypeError, ValueError) as error:
        fault = f"{what} does not have the same nested structure in the two branches."
        raise TypeError(message(fault, str(error))) from None
    leaves = [_merged_leaf(conditional, what, each) for each in zip(*map(nest.flatten, pair))]
    return nest.pack_sequence_as(pair[1], leaves)


def _merged_leaf(conditional: Conditional, what: str, pair: Sequence[object]) -> object:
    if pair[0] is pair[1]:
        return pair[0]
    leaves, has_op = [], any(isinstance(value, Operation) for value in pair)
    for branch, value in zip(conditional.branches, pair):
        with get_default_graph()._inside(branch):
            value = bool(branch.index) if has_op and value is None else value
            if states.as_carried(value) is UNDEFINED and not isinstance(value, Operation):
                side = _BRANCHES[branch.index]
                fault = f"{what} is {value!r:.80} in the {side} branch, which is not a tensor."
                raise TypeError(message(fault, "Only tensors can depend on a tensor's condition."))
            leaves.append(branch_value(value, branch.index))
    if_false, if_true = map(carried.kind_of, leaves)
    if if_true != if_false:
        fault = f"{what} is {if_true} in the if branch, but {if_false} in the else branch."
        raise TypeError(message(fault, "They must be the same. Use tf.cast."))
    parts = zip(*map(carried.tensors_of, leaves))
    results = [conditional_result(conditional, part) for part in parts]
    return carried.rebuild(leaves[1], leaves[1:], results)

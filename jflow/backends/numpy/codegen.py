"""Generating straight Python for a specialized block, with one line for each node.

Where a shape rule has passed already, the line is the bare call. A large elementwise result goes
into the buffer of an operand that nothing else can see. The code holds no shape, so other shapes
and like blocks share the work of compiling it.
"""

from __future__ import annotations

import functools
import operator
import traceback
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jflow.graph import collector, registry
from jflow.graph.context import DEAD, Array, Context
from jflow.graph.shape_rules import broadcasting, unchanged
from jflow.ir import primitives
from jflow.ir.blocks import Block, Node, excerpt
from jflow.ir.evaluator import evaluate, raise_blamed
from jflow.ir.op import ON_CONSTANTS
from jflow.ir.values import DONE, SMALL, Value
from jflow.passes.specialization import is_checked
from jflow.platform import subnormals

Function = Callable[[Context, Sequence[Array]], list[Array]]

# Python's compiler needs kilobytes for each line, until the whole function is done.
_MOST_LINES = 4096
# A smaller array is allocated sooner than `out=` is parsed.
_LEAST_REUSED = 4096

_SYMBOLS: dict[Callable[..., Array], str] = {
    operator.add: "+",
    operator.sub: "-",
    operator.mul: "*",
    operator.truediv: "/",
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
}
_UFUNCS: dict[Callable[..., Array], np.ufunc] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
}


@collector.paused()
def generate(block: Block, trusts: bool = False) -> Function:
    """Give a function from the context and the block's inputs to its results.

    If it `trusts`, it is only for shapes that have passed the rules before, and runs none again.
    """
    function = (_in_pieces if len(block.nodes) > _MOST_LINES else _function)(block, trusts)
    values = (value for node in block.nodes for value in node.inputs + node.outputs)
    has_floats = any(value.dtype.kind not in "biu" for value in values)
    return subnormals.flushed(function) if has_floats else function


def _function(block: Block, trusts: bool) -> Function:
    writer = _Writer(block, trusts)
    code = _compiled(writer.source).replace()  # Python tunes each copy to its own globals.
    function, nodes = types.FunctionType(code, writer.namespace), writer.nodes_by_line

    def run(cx: Context, inputs: Sequence[Array]) -> list[Array]:
        try:
            return function(cx, inputs)
        except Exception as error:
            lines = [line for _, line in traceback.walk_tb(error.__traceback__)][1:]
            if not lines or lines[0] not in nodes:
                raise
            raise_blamed(error, nodes[lines[0]].op.source)

    return run


def source(block: Block) -> str:
    return _Writer(block, False).source


@functools.lru_cache(256)
def _compiled(text: str) -> types.CodeType:
    module = compile(text, "<jflow>", "exec")
    return next(each for each in module.co_consts if isinstance(each, types.CodeType))


def _in_pieces(block: Block, trusts: bool) -> Function:
    pieces, live = [], set(block.results)
    for start in reversed(range(0, len(block.nodes), _MOST_LINES)):
        piece = excerpt(block.nodes[start : start + _MOST_LINES], live)
        pieces.append((piece, _function(piece, trusts), set(piece.parameters) - live))
        live.update(piece.parameters)

    def run(cx: Context, inputs: Sequence[Array]) -> list[Array]:
        env = block.constants | dict(zip(block.parameters, inputs))
        for piece, function, spent in reversed(pieces):
            env.update(zip(piece.results, function(cx, [env[value] for value in piece.parameters])))
            for value in spent:
                del env[value]
        return [env[value] for value in block.results]

    return run


def lowered(node: Node) -> Callable[..., Array] | None:
    """Give the bare NumPy call for a node whose shapes are known, if its op has registered one."""
    op = node.op
    rule = op.definition.lowerings.get("numpy")
    if rule is None or not op.pure or any(node.inputs[at].constant is None for at in op.concrete):
        return None
    stand_ins = [value.stand_in() for value in node.inputs[: op.arity]]
    return registry.bind(rule, op.source, op.attrs)(*op.arguments(stand_ins))


def as_ufunc(function: Callable[..., Array] | None) -> np.ufunc | None:
    return function if isinstance(function, np.ufunc) else _UFUNCS.get(function)  # type: ignore[arg-type]


class _Statement(NamedTuple):
    """The call that computes one node.

    Attributes:
      arguments: values, lists of values, and anything else that the function takes.
      operands: the values among them.
      results: the values that it gives.
      is_single: it gives its one result bare, and not in a sequence.
      is_fresh: its result is a new array, and it keeps no argument.
      may_refuse: it raises ValueError for bad shapes, which the op must then put into words.
    """

    node: Node
    function: Callable[..., Any]
    arguments: Sequence[Any]
    operands: Sequence[Value]
    results: Sequence[Value]
    is_single: bool
    is_fresh: bool = False
    may_refuse: bool = False


_CONTEXT = object()


def _statement(node: Node, inputs: Sequence[Value], trusts: bool) -> _Statement:
    op, results = node.op, node.outputs[: len(node.op.dtypes)]
    if any(v.may_be_dead or v.constant is DEAD for v in inputs) or op.definition.gives_dead:
        alone = Block(
            dict.fromkeys(v for v in node.inputs if v.constant is None), [node], node.outputs
        )
        given = dict(zip(node.inputs, inputs))
        operands = [given[value] for value in alone.parameters]
        checked = functools.partial(_evaluated, alone)
        return _Statement(node, checked, [_CONTEXT, *operands], operands, node.outputs, False)
    inputs = inputs[: op.arity]
    is_known = is_checked(node)
    if not is_known:
        if (function := _checked_by_numpy(node)) is not None:
            return _Statement(node, function, inputs, inputs, results, True, True, True)
        if not trusts:
            return _Statement(node, op.run, [_CONTEXT, list(inputs)], inputs, results, False)
    if op.definition is primitives.READ:
        return _Statement(node, op.reads[0].read, (), (), results, True)
    computed = _Statement(node, op.compute, [_CONTEXT, list(inputs)], inputs, results, False)
    if op.converts is not False or op.counters or op.definition.jax_only:
        return computed
    if is_known and (function := lowered(node)) is not None:
        operands = [value for at, value in enumerate(inputs) if at not in op.concrete]
        is_single = op.is_single or (op.is_primitive and len(results) == 1)
        is_fresh = is_single and not (op.definition.reshapes or op.definition.views)
        return _Statement(node, function, operands, operands, results, is_single, is_fresh)
    if op.is_primitive:
        return computed
    arguments = [ON_CONSTANTS if op.pure else _CONTEXT, *op.arguments(inputs)]
    return _Statement(node, op.kernel, arguments, inputs, results, op.is_single)


def _checked_by_numpy(node: Node) -> Callable[..., Array] | None:
    """Give the ufunc of a node whose shape rule refuses only what NumPy would."""
    op = node.op
    if op.converts is not False or op.definition.shape not in (broadcasting, unchanged):
        return None
    scalars = tuple(value.with_shape(()) for value in node.inputs)
    function = lowered(node._replace(inputs=scalars)) if op.definition.elementwise else None
    return function if function in _SYMBOLS or as_ufunc(function) else None


def _evaluated(block: Block, cx: Context, *inputs: Array) -> list[Array]:
    return evaluate(cx, block, dict(zip(block.parameters, inputs)))


class _Writer:
    def __init__(self, block: Block, trusts: bool) -> None:
        self.namespace: dict[str, Any] = {}
        self.nodes_by_line: dict[int, Node] = {}
        self._names = {value: f"x{place}" for place, value in enumerate(block.parameters)}
        self._free: list[str] = []
        self._lines = ["def run(cx, inputs):", f"    [{', '.join(self._names.values())}] = inputs"]
        statements, results = _statements(block, trusts)
        self._views = {
            v for each in statements if each.node.op.definition.views for v in each.results
        }
        owned = _owned(statements, results)
        for statement, spent in _with_last_uses(statements, results):
            self._write(statement, spent, [value for value in spent if value in owned])
        self._lines.append(f"    return {self._expression(results)}")
        self.source = "\n".join(self._lines)

    def _write(self, statement: _Statement, spent: list[Value], reusable: list[Value]) -> None:
        arguments = list(map(self._expression, statement.arguments))
        op_type = statement.node.op.type
        buffer = _buffer(statement, reusable) if reusable else None
        if buffer is not None:
            # In another order than C's, a later sum would round otherwise than the kernel's does.
            name, function = (
                self._names[buffer],
                self._global(as_ufunc(statement.function), op_type),
            )
            out = f"{name} if {name}.flags.c_contiguous else None"
            text = f"{function}({', '.join(arguments)}, out={out})"
        elif statement.is_fresh and statement.function in _SYMBOLS:
            text = f" {_SYMBOLS[statement.function]} ".join(arguments)
        else:
            text = f"{self._global(statement.function, op_type)}({', '.join(arguments)})"
        if any(value not in spent for value in statement.results):
            for value in statement.results:
                self._names[value] = self._free.pop() if self._free else f"x{len(self._names)}"
            names = ", ".join(self._names[value] for value in statement.results)
            text = f"{names if statement.is_single else f'[{names}]'} = {text}"
        lines = [f"    {text}"]
        if statement.may_refuse:
            explain = (
                f"{self._global(statement.node.op.run, op_type)}(cx, [{', '.join(arguments)}])"
            )
            lines = [f"    try: {text}", f"    except ValueError: {explain}; raise"]
        for line in lines:
            self._lines.append(line)
            self.nodes_by_line[len(self._lines)] = statement.node
        for value in spent:
            if value in self._names:
                self._free.append(self._names[value])
                # A view of a variable would keep its rows from changing in place.
                if (size := value.size) is None or size > SMALL or value in self._views:
                    self._lines.append(f"    del {self._names[value]}")

    def _expression(self, argument: Any) -> str:
        if isinstance(argument, Value):
            if argument in self._names:
                return self._names[argument]
            array = DONE if argument.constant is None else argument.constant
            return self._global(array, "constant")
        if isinstance(argument, list):
            return f"[{', '.join(map(self._expression, argument))}]"
        return (
            "cx"
            if argument is _CONTEXT
            else self._global(argument, "variable" if hasattr(argument, "op") else "context")
        )

    def _global(self, value: Any, prefix: str) -> str:
        self.namespace[name := f"{prefix}_{len(self.namespace)}"] = value
        return name


def _statements(block: Block, trusts: bool) -> tuple[list[_Statement], list[Value]]:
    """Choose a statement for each node that does any work, and say which values are the results."""
    statements: list[_Statement] = []
    aliases: dict[Value, Value] = {}
    for node in block.nodes:
        statement = _statement(node, [aliases.get(value, value) for value in node.inputs], trusts)
        if statement.function is registry.passed_on:
            aliases[statement.results[0]] = statement.operands[0]
        elif statement.results or not node.op.pure:
            statements.append(statement)
    return statements, [aliases.get(value, value) for value in block.results]


def _with_last_uses(
    statements: list[_Statement], results: list[Value]
) -> list[tuple[_Statement, list[Value]]]:
    needed, found = set(results), []
    for statement in reversed(statements):
        if (
            statement.node.op.definition is primitives.READ
            and not statement.arguments
            and statement.results[0] not in needed
        ):
            continue  # A read that was only measured.
        spent = [
            v for v in dict.fromkeys([*statement.operands, *statement.results]) if v not in needed
        ]
        needed.update(spent)
        found.append((statement, spent))
    return found[::-1]


def _owned(statements: list[_Statement], results: list[Value]) -> set[Value]:
    """Find the large arrays that this code makes, and that no view or other holder can refer to."""
    fresh = {statement.results[0] for statement in statements if statement.is_fresh}
    fresh.difference_update(
        results, *(statement.operands for statement in statements if not statement.is_fresh)
    )
    return {value for value in fresh if (value.size or 0) >= _LEAST_REUSED}


def _buffer(statement: _Statement, reusable: list[Value]) -> Value | None:
    if not statement.is_fresh or as_ufunc(statement.function) is None:
        return None
    result = statement.results[0]
    fitting = (v for v in reusable if v is not result and v.shape == result.shape)
    return next((value for value in fitting if value.dtype == result.dtype), None)

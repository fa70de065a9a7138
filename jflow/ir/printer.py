"""The IR as text. `%3` is a value, and `$w.1` is the variable `w` after one write."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterable, Iterator

from jflow.graph import signatures
from jflow.graph.context import DEAD
from jflow.graph.shapes import show as show_shape
from jflow.ir.blocks import Block, Node
from jflow.ir.op import Op
from jflow.ir.values import Kind, State, Value, Variable

_LONGEST_CONSTANT = 8
_KINDS = {Kind.OBJECTS: "object", Kind.TENSOR_ARRAY: "tensor_array", Kind.TOKEN: "token"}


def show(block: Block) -> str:
    return "\n".join(_Printer().block(block, "block"))


class _Printer:
    def __init__(self) -> None:
        self._names: dict[Value | State, str] = {}
        self._numbers = itertools.count()
        self._versions: collections.Counter[Variable] = collections.Counter()

    def block(self, block: Block, title: str) -> Iterator[str]:
        yield f"{title}({', '.join(map(self._typed, block.parameters))}):"
        for node in block.nodes:
            yield from (f"  {line}" for line in self._node(node))
        awaited = [value for value in block.after if value not in block.results]
        yield f"  return {self._list(block.results)}".rstrip() + self._after(awaited)

    def _node(self, node: Node) -> Iterator[str]:
        taken = self._list([*node.states, *node.inputs])
        made = ", ".join([*map(self._typed, node.outputs), *map(self._name, node.updates)])
        call = f"{node.op.type}({', '.join(filter(None, [taken, *_attributes(node.op)]))})"
        after = self._after(value for value in node.after if value not in node.inputs)
        yield f"{made} = {call}{after}  # {node.op.source.name}"
        is_loop = "loop" in node.op.attrs
        titles = (
            ["condition", "body"] if is_loop else [f"branch{n}" for n in range(len(node.blocks))]
        )
        entries = {state.variable: self._name(state) for state in node.states}
        for block, title in zip(node.blocks, titles):
            updates = {state for inner in block.nodes for state in inner.updates}
            taken_inside = {state for inner in block.nodes for state in inner.states} - updates
            self._names.update({state: entries[state.variable] for state in taken_inside})
            yield from (f"  {line}" for line in self.block(block, title))

    def _after(self, values: Iterable[Value]) -> str:
        names = self._list(values)
        return f" after {names}" if names else ""

    def _list(self, values: Iterable[Value | State]) -> str:
        return ", ".join(map(self._name, values))

    def _typed(self, value: Value) -> str:
        return f"{self._name(value)}: {_type(value)}"

    def _name(self, value: Value | State) -> str:
        if isinstance(value, Value) and value.constant is not None:
            return _constant(value)
        if value not in self._names:
            if isinstance(value, State):
                self._names[value] = f"${value.variable.op.name}.{self._versions[value.variable]}"
                self._versions[value.variable] += 1
            else:
                self._names[value] = f"%{next(self._numbers)}"
        return self._names[value]


def _type(value: Value) -> str:
    if value.kind in (Kind.TENSOR_ARRAY, Kind.TOKEN):
        return _KINDS[value.kind]
    shape = "[...]" if value.shape is None else show_shape(value.shape).replace(" ", "")
    return _KINDS.get(value.kind, value.dtype.name) + shape


def _constant(value: Value) -> str:
    if value.constant is DEAD:
        return "dead"
    if value.constant.size > _LONGEST_CONSTANT:
        return f"<constant {_type(value)}>"
    return _listed(value.constant)


def _listed(array: object) -> str:
    if getattr(array, "ndim", 0):
        return f"[{', '.join(map(_listed, array))}]"  # type: ignore[call-overload]
    return str(array)


def _attributes(op: Op) -> Iterator[str]:
    """Give the attributes that have other than their default, and that no type shows already."""
    declared = None if op.is_primitive else signatures.signature(op.type)
    for name, value in op.attrs.items():
        attribute = declared.attributes.get(name) if declared else None
        if attribute is not None:
            is_shown = "type" in attribute.kind or name in declared.inferred  # type: ignore[union-attr]
            if is_shown or repr(value) == repr(attribute.default):
                continue
        if not name.startswith("_") and isinstance(value, bool | int | float | str | tuple):
            yield f"{name}={value!r}"

"""Walking a syntax tree, and making nodes that have the position of the one they replace."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable
from typing import TypeVar

Node = TypeVar("Node", bound=ast.AST)

RUNTIME = "__jflow__"
LOAD, STORE = ast.Load(), ast.Store()

_UNVISITED = {
    *("annotation", "returns", "pattern", "type_params"),
    *("ctx", "op", "ops", "arg", "attr", "name", "names", "type_comment"),
}


def at(origin: ast.AST, node: Node) -> Node:
    old, new = origin.__dict__, node.__dict__
    new["lineno"], new["col_offset"] = old["lineno"], old["col_offset"]
    new["end_lineno"], new["end_col_offset"] = old.get("end_lineno"), old.get("end_col_offset")
    return node


def variable(origin: ast.AST, name: str, context: ast.expr_context = LOAD) -> ast.Name:
    return at(origin, ast.Name(name, context))


def helper(origin: ast.AST, name: str, runtime: str = RUNTIME) -> ast.expr:
    return at(origin, ast.Attribute(variable(origin, runtime), name, LOAD))


def call(
    origin: ast.AST, name: str, *arguments: ast.expr | str, runtime: str = RUNTIME
) -> ast.Call:
    nodes = [at(origin, ast.Constant(x)) if isinstance(x, str) else x for x in arguments]
    return at(origin, ast.Call(helper(origin, name, runtime), nodes, []))


def together(origin: ast.AST, statements: list[ast.stmt]) -> ast.stmt:
    if len(statements) == 1:
        return statements[0]
    return at(origin, ast.If(at(origin, ast.Constant(True)), statements, []))


def root(node: ast.expr) -> str | None:
    while isinstance(node, ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


@functools.cache
def visited(fields: tuple[str, ...]) -> list[str]:
    return [field for field in fields if field not in _UNVISITED]


class Transformer:
    """Like `ast.NodeTransformer`, which is too slow for every file of a project."""

    def __init__(self) -> None:
        self._methods: dict[type, Callable[[ast.AST], ast.AST]] = {}

    def visit(self, node: Node) -> Node:
        try:
            method = self._methods[type(node)]
        except KeyError:
            method = getattr(self, f"visit_{type(node).__name__}", self.visit_fields)
            self._methods[type(node)] = method
        return method(node)  # type: ignore[return-value]

    def visit_fields(self, node: Node) -> Node:
        values = node.__dict__
        for field in visited(node._fields):
            value = values.get(field)
            if type(value) is list:
                for place, item in enumerate(value):
                    if isinstance(item, ast.AST):
                        value[place] = self.visit(item)
            elif isinstance(value, ast.AST):
                values[field] = self.visit(value)
        return node

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return node

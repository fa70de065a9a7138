"""Making the nodes of rewritten code, and walking one function's part of a tree."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import TypeVar

OPERATORS = "ag__"
"""The name by which rewritten code reaches its `Operators`."""
RESULT, RETURNED = "result__", "returned__"

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
SCOPES = (*FUNCTIONS, ast.ClassDef)

_Node = TypeVar("_Node", bound=ast.AST)


def walk(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield these nodes and all within, except what is inside a function or class."""
    for node in nodes:
        yield node
        if not isinstance(node, SCOPES):
            yield from walk(ast.iter_child_nodes(node))


def at(origin: ast.stmt | ast.expr, node: _Node) -> _Node:
    """Place a new node at the start of another, so that tracebacks show the user's line."""
    line, column = origin.lineno, origin.col_offset
    vars(node).update(lineno=line, end_lineno=line, col_offset=column, end_col_offset=column)
    return node


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def assign(name: str, value: ast.expr | bool | None) -> ast.Assign:
    value = value if isinstance(value, ast.expr) else ast.Constant(value)
    return ast.Assign([ast.Name(name, ast.Store())], value)


def operator(name: str, *arguments: ast.expr) -> ast.Call:
    """Call one of the `Operators`."""
    return ast.Call(ast.Attribute(load(OPERATORS), name, ast.Load()), list(arguments), [])


def parameters(names: Iterable[str]) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def thunk(value: ast.expr) -> ast.Lambda:
    return ast.Lambda(parameters([]), value)


def define(name: str, names: Iterable[str], body: list[ast.stmt]) -> ast.FunctionDef:
    # The node's fields differ between Pythons.
    [node] = ast.parse("def f(): pass").body
    assert isinstance(node, ast.FunctionDef)
    node.name, node.args, node.body = name, parameters(names), body or [ast.Pass()]
    return node

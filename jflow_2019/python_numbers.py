"""Finding the variables that can only hold Python's own numbers, and so need no check."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence, Set

from jflow_2019.nodes import visited
from jflow_2019.python2 import scopes

_SCOPES = {*scopes.Function.__args__, *scopes.Comprehension.__args__, ast.ClassDef}
_ASSIGNMENTS = {ast.Assign, ast.AugAssign, ast.For}
_DECLARATIONS = {
    *(ast.arg, ast.alias, ast.Global, ast.Nonlocal, ast.ExceptHandler, ast.match_case),
    *(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef),
}
_BLOCKS = "body", "orelse", "handlers"
_NUMBER = ast.Constant(0)


def is_python_number(node: ast.expr | None, names: Set[str] = frozenset()) -> bool:
    match node:
        case ast.BinOp(left, _, right):
            return is_python_number(right, names) and is_python_number(left, names)
        case ast.UnaryOp(_, operand):
            return is_python_number(operand, names)
        case ast.Call(ast.Name("len" | "int" | "float" | "ord")) | ast.Constant():
            return True
    return isinstance(node, ast.Name) and node.id in names


def of_function(function: ast.FunctionDef) -> set[str]:
    """List such local variables. Without a loop they are not worth the search."""
    if not _has_loop(function):
        return set()
    bindings = list(_bindings([function.args, *function.body]))
    names = {name for name, _ in bindings}
    while others := {
        x for x, value in bindings if x in names and not is_python_number(value, names)
    }:
        names -= others
    return names


def of_loop(loop: ast.For, known: Set[str]) -> set[str]:
    """Give the loop's counter, if its body gives that no other value."""
    name = _counter(loop)
    is_new = name and name not in known
    return {name} if name and is_new and name not in dict(_bindings(loop.body)) else set()


def _has_loop(node: ast.AST) -> bool:
    inner = (statement for block in _BLOCKS for statement in getattr(node, block, ()))
    return isinstance(node, ast.For | ast.While) or any(map(_has_loop, inner))


def _counter(loop: ast.For) -> str | None:
    match loop.target, loop.iter:
        case ast.Name(name), ast.Call(ast.Name("range" | "xrange")):
            return name
        case ast.Tuple([ast.Name(name), _]), ast.Call(ast.Name("enumerate")):
            return name
    return None


def _bindings(nodes: Sequence[ast.AST]) -> Iterator[tuple[str, ast.expr | None]]:
    """Give each name that is bound, with its value if that is plain to see and in this scope."""
    values: dict[ast.AST, ast.expr] = {}
    waiting: list[object] = list(nodes)
    inner: list[object] = []
    for queue in waiting, inner:
        for node in queue:
            kind = type(node)
            if kind is ast.Name:
                if type(node.ctx) is ast.Store:  # type: ignore[attr-defined]
                    yield node.id, values.get(node)  # type: ignore[attr-defined,call-overload]
            elif kind is list:
                queue += node  # type: ignore[arg-type]
            elif kind is not ast.Constant and isinstance(node, ast.AST):
                parts = map(node.__dict__.get, visited(node._fields))
                (inner if kind in _SCOPES else queue).extend(parts)
                if kind in _ASSIGNMENTS:
                    values |= _assigned(node) if queue is waiting else {}
                elif kind in _DECLARATIONS:
                    yield from dict.fromkeys(_declared(node)).items()


def _declared(node: ast.AST) -> Sequence[str]:
    match node:
        case ast.Global(names) | ast.Nonlocal(names):
            return names
        case ast.arg(name) | ast.alias(asname=str(name)):
            return [name]
        case ast.match_case(pattern):
            parts = (vars(part) for part in ast.walk(pattern))
            return [part.get("name") or part.get("rest") or "" for part in parts]
    return [name] if (name := getattr(node, "name", "")) else []


def _assigned(node: ast.AST) -> dict[ast.AST, ast.expr]:
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            return dict(zip(targets, values))
        case ast.Assign(targets, value):
            return dict.fromkeys(targets, value)
        case ast.AugAssign(target, _, value):
            return {target: value}
        case ast.For(target) if _counter(node):
            return {target.elts[0] if isinstance(target, ast.Tuple) else target: _NUMBER}
    return {}

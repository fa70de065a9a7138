"""Which names a module, class, function or comprehension binds, and which it reads."""

from __future__ import annotations

import ast
from collections.abc import Iterator

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """Walk a scope, giving the scopes inside it without entering them."""
    waiting = list(ast.iter_child_nodes(scope))
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, Function | Comprehension | ast.ClassDef):
            waiting += ast.iter_child_nodes(node)


def bound_names(scope: ast.AST) -> set[str]:
    """List them. A star import binds `*`, and a module what its functions declare global."""
    names, declared = set[str](), set[str]()
    for node in own_nodes(scope):
        match node:
            case ast.Name(name, ast.Store() | ast.Del()) | ast.arg(name):
                names.add(name)
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                names.add(name)
            case ast.ExceptHandler(name=str(name)):
                names.add(name)
            case ast.alias(name, alias):
                names.add(alias or name.partition(".")[0])
            case ast.Global(some):
                declared.update(some)
    if isinstance(scope, ast.Module):
        return names.union(*(x.names for x in ast.walk(scope) if isinstance(x, ast.Global)))
    return names - declared


def read_names(scope: ast.AST) -> set[str]:
    """List the names that are read in a scope, or from it by the scopes inside."""
    names: set[str] = set()
    for node in own_nodes(scope):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, Function | Comprehension | ast.ClassDef):
            names |= read_names(node) - bound_names(node)
    return names

"""Finding the TensorFlow names that a syntax tree uses, through whatever aliases it gives them."""

from __future__ import annotations

import ast
import collections
from typing import NamedTuple

_PACKAGES = ("tensorflow", "tensorflow_core", "tensorflow_estimator", "jflow")
_LOOKUP_ERRORS = {"AttributeError", "ImportError", "ModuleNotFoundError"}
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Scope = collections.ChainMap[str, str | None]


class Use(NamedTuple):
    line: int
    path: str
    """The full name, starting with `tf`."""
    is_import: bool
    is_guarded: bool
    """Whether the program has a fallback for when the name is missing."""


def find_uses(tree: ast.Module) -> list[Use]:
    finder = _Finder()
    finder.visit(tree)
    # A function sees the names that its enclosing scopes bind after it, too.
    while finder.functions:
        finder.enter(*finder.functions.popleft())
    patches = tuple(f"{path}." for path in finder.patched)
    return [use for use in finder.uses if not f"{use.path}.".startswith(patches)]


def _module_path(module: str) -> str | None:
    package, dot, rest = module.partition(".")
    return "tf" + dot + rest if package in _PACKAGES else None


def _mentions(tree: ast.AST | None, names: set[str]) -> bool:
    nodes = ast.walk(tree) if tree else ()
    return any(isinstance(node, ast.Name) and node.id in names for node in nodes)


class _Finder(ast.NodeVisitor):
    def __init__(self) -> None:
        # Many files get `tf` from a module of their own, with `from ops import *`.
        self.scope: Scope = collections.ChainMap({"tf": "tf"})
        self.uses: list[Use] = []
        self.patched: set[str] = set()
        self.functions: collections.deque[tuple[Function, Scope, bool]] = collections.deque()
        self.is_guarded = False

    def _path(self, node: ast.AST) -> str | None:
        if isinstance(node, ast.Name):
            return self.scope.get(node.id)
        if isinstance(node, ast.Attribute) and (parent := self._path(node.value)):
            return f"{parent}.{node.attr}"
        return None

    def _note(self, line: int, path: str | None, is_import: bool = False) -> None:
        if path:
            self.uses.append(Use(line, path, is_import, self.is_guarded))

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            self._note(alias.lineno, _module_path(alias.name), is_import=True)
            bound = alias.name if alias.asname else alias.name.partition(".")[0]
            self.scope[alias.asname or bound] = _module_path(bound)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = None if node.level else _module_path(node.module or "")
        for alias in node.names:
            if module is None:
                self.scope[alias.asname or alias.name] = "tf" if alias.name == "tf" else None
            elif alias.name == "*":
                self._note(alias.lineno, module, is_import=True)
            else:
                path = self.scope[alias.asname or alias.name] = f"{module}.{alias.name}"
                self._note(alias.lineno, path, is_import=True)

    def visit_Assign(self, node: ast.Assign) -> None:
        path = self._path(node.value)
        self.visit(node.value)
        for target in node.targets:
            if isinstance(target, ast.Name):
                self.scope[target.id] = path
            else:
                self.visit(target)

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Store):
            self.scope[node.id] = None

    def visit_Call(self, node: ast.Call) -> None:
        if isinstance(node.func, ast.Name):
            self._note(node.lineno, self._path(node.func))
        self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        path = self._path(node)
        if path is None:
            self.generic_visit(node)
        elif isinstance(node.ctx, ast.Store):
            self.patched.add(path)
        else:
            self._note(node.lineno, path)

    def _visit_guarded(self, node: ast.AST, is_guard: bool) -> None:
        outer = self.is_guarded
        self.is_guarded = outer or is_guard
        self.generic_visit(node)
        self.is_guarded = outer

    def visit_Try(self, node: ast.Try) -> None:
        is_guard = any(_mentions(handler.type, _LOOKUP_ERRORS) for handler in node.handlers)
        self._visit_guarded(node, is_guard)

    def visit_If(self, node: ast.If | ast.IfExp) -> None:
        self._visit_guarded(node, _mentions(node.test, {"hasattr"}))

    def _visit_function(self, node: Function) -> None:
        for part in [node.args, *getattr(node, "decorator_list", ())]:
            self.visit(part)
        if not isinstance(node, ast.Lambda):
            self.scope[node.name] = None
        self.functions.append((node, self.scope, self.is_guarded))

    def _visit_comprehension(self, node: ast.AST) -> None:
        outer, self.scope = self.scope, self.scope.new_child()
        parts = ast.iter_child_nodes(node)
        for part in sorted(parts, key=lambda part: not isinstance(part, ast.comprehension)):
            self.visit(part)
        self.scope = outer

    def enter(self, node: Function, scope: Scope, is_guarded: bool) -> None:
        parameters = [part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)]
        self.scope, self.is_guarded = scope.new_child(dict.fromkeys(parameters)), is_guarded
        for statement in node.body if isinstance(node.body, list) else [node.body]:
            self.visit(statement)

    visit_IfExp = visit_If
    visit_FunctionDef = visit_AsyncFunctionDef = visit_Lambda = _visit_function
    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _visit_comprehension

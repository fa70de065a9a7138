"""Finding the modules and names that a syntax tree uses, through whatever aliases it gives them."""

from __future__ import annotations

import ast
import collections
from typing import NamedTuple

from jflow_2019.python2 import hints

TENSORFLOW = "tensorflow"
_ALIASES = "tensorflow_core", "tensorflow_estimator", "jflow"
_LOOKUP_ERRORS = {"AttributeError", "ImportError", "ModuleNotFoundError", "NameError"}
_ANY_ERROR = {"Exception", "BaseException"}
_GUARDS = {
    *("hasattr", "TYPE_CHECKING", "PY2", "PY3", "version", "version_info", "__version__"),
    *("python_version", "python_version_tuple", "platform"),
}
_DICT_METHODS = {"iteritems": 0, "iterkeys": 0, "itervalues": 0, "has_key": 1}
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Scope = collections.ChainMap[str, str | None]


class Use(NamedTuple):
    line: int
    path: str
    """The full name. Those that only Python 2 has built in start with `__builtin__`.

    A relative import starts with its dots.
    """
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


def _module_path(module: str) -> str:
    package, dot, rest = module.partition(".")
    return TENSORFLOW + dot + rest if package in _ALIASES else module


def _mentions(tree: ast.AST | None, names: set[str]) -> bool:
    nodes = ast.walk(tree) if tree else ()
    return any(
        getattr(node, "id", None) in names or getattr(node, "attr", None) in names for node in nodes
    )


class _Finder(ast.NodeVisitor):
    def __init__(self) -> None:
        # Many files get `tf` and `np` from a module of their own, with `from ops import *`.
        self.scope: Scope = collections.ChainMap({"tf": TENSORFLOW, "np": "numpy"})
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
        if node.level and node.module:
            self._note(node.lineno, "." * node.level + node.module, is_import=True)
        for alias in node.names:
            if module is None or (alias.name == "tf" and not module.startswith(TENSORFLOW)):
                self._note(alias.lineno, module, is_import=True)
                self.scope[alias.asname or alias.name] = TENSORFLOW if alias.name == "tf" else None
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
        elif node.id not in self.scope and hints.is_builtin_of_python_2(node.id):
            self._note(node.lineno, f"__builtin__.{node.id}")

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        outer, self.scope = self.scope, self.scope.new_child()
        first = len(self.functions)
        self.generic_visit(node)
        # Methods do not see the names of their class.
        for index in range(first, len(self.functions)):
            function, _, is_guarded = self.functions[index]
            self.functions[index] = function, outer, is_guarded
        self.scope = outer
        outer[node.name] = None

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> None:
        if node.name:
            self.scope[node.name] = None
        self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> None:
        if isinstance(node.func, ast.Name):
            self._note(node.lineno, self._path(node.func))
        elif isinstance(node.func, ast.Attribute):  # noqa: SIM102
            if _DICT_METHODS.get(node.func.attr) == len(node.args):
                self._note(node.lineno, f"__builtin__.dict.{node.func.attr}")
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
        # A handler for everything is a fallback only where the attempt is short.
        catches_all = any(not x.type or _mentions(x.type, _ANY_ERROR) for x in node.handlers)
        is_attempt = all(isinstance(x, ast.Import | ast.ImportFrom) for x in node.body[:-1])
        self._visit_guarded(node, is_guard or (catches_all and is_attempt))

    def visit_If(self, node: ast.If | ast.IfExp) -> None:
        self._visit_guarded(node, _mentions(node.test, _GUARDS))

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

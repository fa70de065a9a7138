"""Giving a syntax tree the meaning that it had in Python 2.

    a / b            __python2__.divide(a, b)
    a < b            __python2__.lt(a, b)
    map(f, rows)     __python2__.map(f, rows)
    d.iteritems      __python2__.member(d, "iteritems")
    d.keys()         __python2__.method(d, "keys")()
    import cPickle   cPickle = __python2__.module(__package__, "cPickle")

This happens in the same walk as the rewriting for the libraries of 2019.
"""

from __future__ import annotations

import ast
import copy
import functools
import itertools
from typing import NamedTuple

from jflow_2019.arithmetic import ORDERINGS
from jflow_2019.nodes import LOAD, STORE, Node, at, call, helper, together, variable
from jflow_2019.python2 import RUNTIME, scopes, table
from jflow_2019.python2.syntax import TUPLE_PARAMETER
from jflow_2019.rewriting import Rewriter, end_at_stop_iteration

_helper = functools.partial(helper, runtime=RUNTIME)
_call = functools.partial(call, runtime=RUNTIME)


class _Scope(NamedTuple):
    node: ast.AST
    names: set[str]


def _statement(origin: ast.AST, text: str) -> ast.stmt:
    (statement,) = ast.parse(text).body
    for node in ast.walk(statement):
        at(origin, node)
    return statement


def _unless_plain(call: ast.Call, plain: ast.expr, types: str) -> ast.expr:
    """Spare loops the call, where its operands are names and numbers of the listed types."""
    tests = []
    for operand in call.args:
        if isinstance(operand, ast.Name):
            tests.append(f"{operand.id}.__class__ in {RUNTIME}.{types}")
        elif not (isinstance(operand, ast.Constant) and type(operand.value) is int):
            return call
    if not tests:
        return plain
    test = vars(_statement(call, " and ".join(tests)))["value"]
    return at(call, ast.IfExp(test, copy.deepcopy(plain), call))


class Python2Rewriter(Rewriter):
    def __init__(self, has_numpy: bool = True, futures: frozenset[str] = frozenset()) -> None:
        super().__init__(has_numpy)
        self._futures = set(futures)
        self._scopes: list[_Scope] = []
        self._read: dict[ast.AST, set[str]] = {}
        self._callees: set[ast.expr] = set()
        self._temporaries = (f"__temporary{number}__" for number in itertools.count())

    # Scopes

    def _visit_scope(self, node: Node) -> Node:
        self._scopes.append(_Scope(node, scopes.bound_names(node)))
        if not isinstance(node, scopes.Comprehension | ast.Lambda):
            self._read[node] = scopes.read_names(node)
        self.visit_fields(node)
        self._scopes.pop()
        return node

    visit_Module = visit_Expression = visit_Lambda = visit_AsyncFunctionDef = _visit_scope
    visit_SetComp = visit_DictComp = visit_GeneratorExp = _visit_scope

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        first = int(ast.get_docstring(node) is not None)
        for parameter in node.args.args:
            if parameter.arg.startswith(TUPLE_PARAMETER.partition("{")[0]):
                assert parameter.annotation
                unpacking = f"{ast.unparse(parameter.annotation)} = {parameter.arg}"
                node.body.insert(first, _statement(parameter, unpacking))
                parameter.annotation = None
        return super().visit_FunctionDef(node)

    def visit_function(self, node: ast.FunctionDef) -> None:
        first = int(ast.get_docstring(node) is not None)
        inside = list(scopes.own_nodes(node))
        # A name could be used above its `global`.
        declared = [name for x in inside if isinstance(x, ast.Global) for name in x.names]
        self._visit_scope(node)
        end_at_stop_iteration(node)
        if declared:
            node.body.insert(first, at(node, ast.Global(declared)))

    def visit_arguments(self, node: ast.arguments) -> ast.arguments:
        """Defaults, such as that of `def f(cmp=cmp)`, belong to the scope outside."""
        inner = self._scopes.pop()
        self.visit_fields(node)
        self._scopes.append(inner)
        return node

    def visit_Global(self, node: ast.Global) -> ast.stmt:
        is_kept = isinstance(self._scopes[-1].node, ast.ClassDef | ast.AsyncFunctionDef)
        return node if is_kept else at(node, ast.Pass())

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.stmt:
        for statement in node.body:
            match statement:
                case ast.Assign([ast.Name("__metaclass__")], value) if not node.keywords:
                    node.keywords = [at(value, ast.keyword("metaclass", copy.deepcopy(value)))]
        is_affected = scopes.bound_names(node) & table.SPECIAL_METHODS
        self._visit_scope(node)
        if is_affected:
            node.decorator_list.append(_helper(node, "with_special_methods"))
        return node

    def visit_ListComp(self, node: ast.ListComp) -> ast.expr:
        """A list comprehension had no scope of its own."""
        outer = self._scopes[-1]
        read, bound = scopes.read_names(node), scopes.bound_names(node)
        self._visit_scope(node)
        if isinstance(outer.node, ast.ClassDef):
            known = (x for x in scopes.own_nodes(outer.node) if isinstance(x, ast.Name))
            above = {x.id for x in known if x.lineno < node.lineno and type(x.ctx) is ast.Store}
            if names := ", ".join(sorted((read - bound) & above)):
                closure = vars(_statement(node, f"(lambda {names}: 0)({names})"))["value"]
                closure.func.body = node
                return closure
        elif leaked := bound & self._read.get(outer.node, set()):
            self._leak(node, leaked)
            outer.names.update(leaked)
        return node

    def _leak(self, node: ast.ListComp, names: set[str]) -> None:
        renamed = {name: next(self._temporaries) for name in names}
        for loop in node.generators:
            for target in ast.walk(loop.target):
                if isinstance(target, ast.Name) and target.id in names:
                    leak = _statement(target, f"[{target.id} := {renamed[target.id]}]")
                    loop.ifs.insert(0, vars(leak)["value"])
                    target.id = renamed[target.id]

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.ExceptHandler:
        """The exception's name outlived its handler."""
        self.visit_fields(node)
        if name := node.name:
            node.name = next(self._temporaries)
            node.body.insert(0, _statement(node, f"{name} = {node.name}"))
        return node

    # Names and members

    def _is_local(self, name: str) -> bool:
        *outer, inner = self._scopes
        visible = [*(x for x in outer[1:] if not isinstance(x.node, ast.ClassDef)), inner]
        return bool(outer) and any(name in scope.names for scope in visible)

    def _is_builtin(self, name: str) -> bool:
        return not (self._is_local(name) or {name, "*"} & self._scopes[0].names)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        old = table.BUILTINS.get(node.id)
        if node in self._callees:
            old = table.CONSTRUCTORS.get(node.id, old)
        if not old or not isinstance(node.ctx, ast.Load) or self._is_local(node.id):
            return super().visit_Name(node)
        if self._is_builtin(node.id):
            return _helper(node, old)
        lookup = _statement(node, f"globals().get({node.id!r}, {RUNTIME}.{old})")
        return vars(lookup)["value"]

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return _call(node, "byte_string", node) if isinstance(node.value, bytes) else node

    def visit_For(self, node: ast.For) -> ast.stmt:
        match node.iter:
            case ast.Call(ast.Name("range" | "xrange" as name)):
                # Nothing else can see this list, so it need not be made.
                if self._is_builtin(name) and self._is_builtin("range"):
                    node.iter.func = at(node.iter, _KeptName("range", LOAD))
        return super().visit_For(node)

    def visit__KeptName(self, node: ast.Name) -> ast.expr:
        return variable(node, node.id)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        has_literals = all(
            isinstance(x, ast.Constant) and type(x.value) is not bytes for x in node.args
        )
        if not (has_literals and getattr(node.func, "attr", "") in table.TAKING_TEXT):
            self._callees.add(node.func)
        return super().visit_Call(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        is_read = isinstance(node.ctx, ast.Load)
        # `iter(file.readline, "")` would never end on bytes.
        is_called = node in self._callees or (node.attr == "readline" and is_read)
        if is_called and node.attr in table.CHANGED_METHODS:
            return _call(node, "method", self.visit(node.value), node.attr)
        if is_read and node.attr == "value" and getattr(node.value, "attr", "") == "bytes_list":
            return _call(node, "ByteStrings", self.visit_fields(node))
        if is_read and node.attr in table.REMOVED_MEMBERS:
            return _call(node, "member", self.visit(node.value), node.attr)
        return super().visit_Attribute(node)

    # Operators

    def _is_classic(self, node: ast.AST) -> bool:
        return isinstance(getattr(node, "op", None), ast.Div) and "division" not in self._futures

    def _names_in(self, node: ast.expr) -> list[str] | None:
        name = node.id if isinstance(node, ast.Name) else ""
        is_builtin = name in table.BUILTINS and not self._is_local(name)
        return None if is_builtin or self._is_classic(node) else super()._names_in(node)

    def operation(self, node: ast.BinOp, left: ast.expr, right: ast.expr) -> ast.expr:
        if self._is_classic(node):
            floor = at(node, ast.BinOp(left, ast.FloorDiv(), right))
            return _unless_plain(_call(node, "divide", left, right), floor, "INTEGERS")
        return super().operation(node, left, right)

    def _casts_update(self, node: ast.AugAssign) -> bool:
        return self._is_classic(node) or super()._casts_update(node)

    def update(self, node: ast.AugAssign, name: str) -> ast.stmt:
        if not self._is_classic(node):
            return super().update(node, name)
        quotient = _call(node, "divide_in_place", variable(node, name), self.visit(node.value))
        return at(node, ast.Assign([variable(node, name, STORE)], quotient))

    def comparison(self, node: ast.Compare) -> ast.expr:
        if not (name := ORDERINGS.get(type(node.ops[0]))):
            return super().comparison(node)
        self.visit_fields(node)
        return _unless_plain(_call(node, name, node.left, *node.comparators), node, "NUMBERS")

    # Imports

    def _package(self) -> str:
        return "None" if "absolute_import" in self._futures else "__package__"

    def visit_Import(self, node: ast.Import) -> ast.stmt:  # type: ignore[override]
        super().visit_Import(node)
        statements = []
        for alias in node.names:
            top, package = alias.name.partition(".")[0], self._package()
            bound = f"{RUNTIME}.module({package}, {alias.name!r}, {not alias.asname})"
            choice = (
                f"if {RUNTIME}.is_redirected({package}, {top!r}): {alias.asname or top} = {bound}"
            )
            statements.append(_statement(node, f"{choice}\nelse: import {ast.unparse(alias)}"))
        return together(node, statements)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.stmt:  # type: ignore[override]
        if node.module == "__future__":
            self._futures.update(alias.name for alias in node.names)
            return node
        if node.names[0].name == "*" and len(self._scopes) > 1:
            return _statement(node, f"{RUNTIME}.execute({ast.unparse(node)!r}, globals())")
        absolute = super().visit_ImportFrom(node)
        if node.level or not node.module:
            return absolute
        relative = at(node, ast.ImportFrom(node.module, node.names, 1))
        test = f"{RUNTIME}.is_sibling({self._package()}, {node.module.partition('.')[0]!r})"
        if node.module in table.MODULES:
            node.module = f"{table.LIBRARY}.{node.module}"
        if "absolute_import" in self._futures:
            return absolute
        return at(node, ast.If(vars(_statement(node, test))["value"], [relative], [absolute]))


class _KeptName(ast.Name):
    """A name that has Python 3's meaning."""

"""Rewriting the syntax tree of old code, so that it sees the old behaviours of `table.py`.

    np.array(rows)     __jflow__.callee(np.array, "array")(rows)
    image.tostring     __jflow__.member(image, "tostring")
    f(x) / y           __jflow__.truediv(*__jflow__.operands(f(x), y))
    f(x) + 1           __jflow__.widen(f(x)) + 1
    x[slices]          x[__jflow__.index(slices)], where `slices` is a list that has one
    total += loss      total += __jflow__.update(total, loss)

Arithmetic on plain names first checks whether any of them is NumPy's, since loops over Python's own
numbers must stay fast. Every new node has the position of the one that it replaces.
"""

from __future__ import annotations

import ast
import copy
from typing import TypeVar

from jflow_2019 import table
from jflow_2019.python2 import scopes

Node = TypeVar("Node", bound=ast.AST)

RUNTIME = "__jflow__"
_OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Pow: "pow"},
    **{ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.LShift: "lshift"},
    **{ast.BitAnd: "and_", ast.BitOr: "or_"},
}
_COLLECTIONS = ast.List, ast.Tuple, ast.Dict, ast.Set, ast.ListComp, ast.JoinedStr
_UNTOUCHED = {"annotation", "returns", "pattern", "type_params", "ctx", "op", "ops"}
# A target that has nothing else can be read twice.
_READS = (
    *(ast.Name, ast.Constant, ast.Attribute, ast.Subscript, ast.Slice, ast.Tuple),
    *(ast.BinOp, ast.UnaryOp, ast.operator, ast.unaryop, ast.expr_context),
)
_LOAD = ast.Load()


def at(origin: ast.AST, node: Node) -> Node:
    return ast.copy_location(node, origin)


def helper(origin: ast.AST, name: str) -> ast.expr:
    return at(origin, ast.Attribute(at(origin, ast.Name(RUNTIME, _LOAD)), name, _LOAD))


def call(origin: ast.AST, name: str, *arguments: ast.expr | str) -> ast.Call:
    nodes = [at(origin, ast.Constant(x)) if isinstance(x, str) else x for x in arguments]
    return at(origin, ast.Call(helper(origin, name), nodes, []))


def end_at_stop_iteration(node: ast.FunctionDef) -> None:
    """Have a StopIteration inside a generator end it, as it did until Python 3.7."""
    if not any(isinstance(each, ast.Yield | ast.YieldFrom) for each in scopes.own_nodes(node)):
        return
    # A context manager would swallow one that came from its `with` block.
    if not any("contextmanager" in ast.unparse(each) for each in node.decorator_list):
        first = int(ast.get_docstring(node) is not None)
        stop, leave = at(node, ast.Name("StopIteration", _LOAD)), at(node, ast.Return())
        handler = at(node, ast.ExceptHandler(stop, None, [leave]))
        node.body[first:] = [at(node, ast.Try(node.body[first:], [handler], [], []))]


class Rewriter:
    def __init__(self, has_numpy: bool = True) -> None:
        self._changed, self._members = table.by_name(table.CHANGED), table.by_name(table.MEMBERS)
        self._promotes = has_numpy and table.restores_numpy()
        # A notebook's cell, or a file with `from ops import *`, does not show its own imports.
        self._modules = {"np", "tf", *table.CHANGED}
        self._functions = {name: name for name in self._changed}
        self._slice_lists: set[str] = set()
        self._counters: frozenset[str] = frozenset()
        """The variables of the loops over a `range` that are being visited."""
        self._yields = 0

    def visit(self, node: Node) -> Node:
        method = getattr(self, f"visit_{type(node).__name__}", None)
        return method(node) if method else self.visit_fields(node)

    def visit_fields(self, node: Node) -> Node:
        for field in node._fields:
            if field not in _UNTOUCHED:
                value = getattr(node, field, None)
                if isinstance(value, list):
                    value[:] = [self.visit(x) if isinstance(x, ast.AST) else x for x in value]
                elif isinstance(value, ast.AST):
                    setattr(node, field, self.visit(value))
        return node

    def visit_Name(self, node: ast.expr) -> ast.expr:
        return node

    visit_Constant = visit_Name

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> ast.stmt:
        for alias in node.names:
            self._modules.add((alias.asname or alias.name).partition(".")[0])
            if alias.asname and alias.name in self._changed:
                self._functions[alias.asname] = alias.name
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.stmt:
        if node.names[0].name != "*" or node.level or node.module not in table.REMOVED:
            return Rewriter.visit_Import(self, node)
        imported = [row.name for row in table.rows(table.UNEXPORTED) if row.name in self._modules]
        rest = at(node, ast.Expr(call(node, "import_removed", node.module, *imported)))
        return at(node, ast.If(at(node, ast.Constant(True)), [node, rest], []))

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        node.value = self.visit(node.value)
        is_of_module = isinstance(node.value, ast.Name) and node.value.id in ("np", "tf", "K")
        if node.attr in self._members and isinstance(node.ctx, ast.Load) and not is_of_module:
            return call(node, "member", node.value, node.attr)
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        function = node.func
        name = None
        if isinstance(function, ast.Name):
            name = self._functions.get(function.id)
        elif isinstance(function, ast.Attribute) and _root(function) in self._modules:
            name = function.attr if function.attr in self._changed else None
        self.visit_fields(node)
        if name:
            node.func = call(function, "callee", node.func, name)
        return node

    def visit_Yield(self, node: ast.expr) -> ast.expr:
        self._yields += 1
        return self.visit_fields(node)

    visit_YieldFrom = visit_Yield

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        before = self._yields
        self.visit_fields(node)
        if self._yields > before:
            end_at_stop_iteration(node)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        key = self.visit_fields(node).slice
        is_list = isinstance(key, ast.List | ast.ListComp) and _has_slices(key)
        if is_list or (isinstance(key, ast.Name) and key.id in self._slice_lists):
            node.slice = call(key, "index", key)
        return node

    def visit_For(self, node: ast.For) -> ast.stmt:
        outer = self._counters
        match node:
            case ast.For(ast.Name(name), ast.Call(ast.Name("range" | "xrange"))) if self._promotes:
                parts = (part for statement in node.body for part in ast.walk(statement))
                if not any(_binds(part, name) for part in parts):
                    node.iter, self._counters = self.visit(node.iter), outer | {name}
                    node.body = list(map(self.visit, node.body))
                    self._counters = outer
                    node.orelse = list(map(self.visit, node.orelse))
                    return node
        return self.visit_fields(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        names = self._plain_names(node)
        if names is None:
            return self.operation(node, self.visit(node.left), self.visit(node.right))
        return self._guarded(node, names, node, self._unguarded(node)) if names else node

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        if self._promotes and _has_slices(node.value):
            targets = (x.value if isinstance(x, ast.Subscript) else x for x in node.targets)
            self._slice_lists.update(x.id for x in targets if isinstance(x, ast.Name))
        match self.visit_fields(node):
            case ast.Assign(
                [ast.Tuple([_, _, _])], ast.Call(ast.Attribute(attr="findContours")) as finding
            ):
                finding.func = call(node, "with_image", finding.func)
        if len(node.targets) == 1:
            node.value = self._stored(node.targets[0], node.value)
        return node

    def _stored(self, target: ast.expr, value: ast.expr) -> ast.expr:
        array = target
        while isinstance(array, ast.Subscript):
            array = array.value
        is_needed = self._promotes and table.REFUSES_VECTORS_OF_ONE and array is not target
        return call(value, "stored", array, value) if is_needed and _root(array) else value

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        self._cast_update(node)
        node.value = self._stored(node.target, node.value)
        return node

    def _cast_update(self, node: ast.AugAssign) -> None:
        target, value, names = node.target, node.value, self._plain_names(node.value)
        is_safe = all(isinstance(part, _READS) for part in ast.walk(target))
        # Counting in a dictionary is too common to slow, and its counters are Python's.
        is_count = not isinstance(target, ast.Name) and getattr(value, "value", None) == 1
        is_cast = self._promotes and is_safe and type(node.op) in _OPERATORS
        if not is_cast or is_count or _is_collection(value):
            self.visit_fields(node)
            return
        node.target = self.visit_fields(target)
        read = copy.deepcopy(node.target)
        casting = self.visit(value) if names is None else self._unguarded(value)
        if isinstance(read, ast.Subscript):
            has_slice = any(isinstance(part, ast.Slice) for part in ast.walk(read.slice))
            key = at(node, ast.Constant(None)) if has_slice else read.slice
            node.value = call(node, "update_item", read.value, key, casting)
            return
        read.ctx = _LOAD
        node.value = call(node, "update", read, casting)
        if names is not None and isinstance(target, ast.Name):
            node.value = self._guarded(node, [target.id, *names], value, node.value)

    def operation(self, node: ast.BinOp, left: ast.expr, right: ast.expr) -> ast.expr:
        name = _OPERATORS.get(type(node.op))
        if name == "mod" and _is_text(left) and self._promotes and table.REFUSES_VECTORS_OF_ONE:
            right = call(node, "formatted", right)
        if not (self._promotes and name) or _is_collection(left) or _is_collection(right):
            return at(node, ast.BinOp(left, node.op, right))
        if _gives_python_number(left) and _gives_python_number(right):
            pass
        elif _is_small(right):
            left = call(node, "widen", left)
        elif _is_small(left):
            right = call(node, "widen", right)
        else:
            return call(
                node, name, at(node, ast.Starred(call(node, "operands", left, right), _LOAD))
            )
        return at(node, ast.BinOp(left, node.op, right))

    def _plain_names(self, node: ast.expr) -> list[str] | None:
        """List the names that may be NumPy's, in arithmetic that can safely be read twice."""
        if isinstance(node, ast.Name):
            return [] if node.id in self._counters else [node.id]
        if isinstance(node, ast.Constant):
            return [] if isinstance(node.value, int | float) else None
        if isinstance(node, ast.UnaryOp) and not isinstance(node.operand, ast.BinOp):
            return self._plain_names(node.operand)
        if isinstance(node, ast.BinOp) and (right := self._plain_names(node.right)) is not None:
            left = self._plain_names(node.left)
            return None if left is None else left + right
        return None

    def _unguarded(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.BinOp) and self._plain_names(node):
            return self.operation(node, self._unguarded(node.left), self._unguarded(node.right))
        return node

    def _guarded(
        self, node: ast.AST, names: list[str], plain: ast.expr, cast: ast.expr
    ) -> ast.expr:
        if not self._promotes:
            return plain
        tests: list[ast.expr] = []
        for name in dict.fromkeys(names):
            kind = at(node, ast.Attribute(at(node, ast.Name(name, _LOAD)), "__class__", _LOAD))
            tests.append(at(node, ast.Compare(kind, [ast.In()], [helper(node, "NUMPY")])))
        test = at(node, ast.BoolOp(ast.Or(), tests)) if len(tests) > 1 else tests[0]
        return at(node, ast.IfExp(test, cast, plain))


def _root(node: ast.expr) -> str | None:
    while isinstance(node, ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def _has_slices(node: ast.expr) -> bool:
    """Say whether this plainly makes a slice, or a list that may have one."""
    match node:
        case ast.Call(ast.Name("slice")):
            return True
        case ast.List(parts) | ast.Call(ast.Name("list"), parts):
            return any(map(_has_slices, parts))
        case ast.ListComp(item) | ast.GeneratorExp(item):
            return _has_slices(item)
        case ast.BinOp(one, _, other) | ast.IfExp(_, one, other):
            # A long sum nests on its left, too deeply to follow.
            return _has_slices(other) or (not isinstance(one, ast.BinOp) and _has_slices(one))
    return False


def _binds(node: ast.AST, name: str) -> bool:
    if isinstance(node, ast.Name):
        return node.id == name and not isinstance(node.ctx, ast.Load)
    return isinstance(node, ast.arg) and node.arg == name


def _is_small(node: ast.expr) -> bool:
    """Say whether this is a number that every dtype of its kind can hold."""
    if not isinstance(node, ast.Constant):
        return False
    return (type(node.value) is int and node.value < 128) or (
        type(node.value) is float and node.value < 65000
    )


def _gives_python_number(node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp):
        return _gives_python_number(node.right) and _gives_python_number(node.left)
    if isinstance(node, ast.Call):
        return isinstance(node.func, ast.Name) and node.func.id in ("len", "int", "float", "ord")
    return isinstance(node, ast.Constant)


def _is_collection(node: ast.expr) -> bool:
    """Say whether an operand is plainly text or a container, and so needs no cast."""
    if isinstance(node, ast.BinOp):
        return _is_text(node.left) or _is_text(node.right)
    return _is_text(node) or isinstance(node, _COLLECTIONS)


def _is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str | bytes)

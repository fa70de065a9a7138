"""Rewriting operators, so that their operands are cast as NumPy 1 did.

    f(x) / y           __jflow__.truediv(*__jflow__.operands(f(x), y))
    f(x) + 1           __jflow__.widen(f(x)) + 1
    f(x) < y           __jflow__.lt(f(x), y)
    a < f(x) < b       __jflow__.link(a) < __jflow__.link(f(x)) < __jflow__.link(b)
    total += loss      total += __jflow__.update(total, loss)
    f(x).n += 1        a = f(x); b = a.n; b += 1; a.n = b; del a, b

An operator on plain names first checks whether any of them is NumPy's, since loops over Python's
own numbers must stay fast.
"""

from __future__ import annotations

import ast
import copy
import itertools
import struct

from jflow_2019 import table
from jflow_2019.nodes import LOAD, STORE, Transformer, at, call, helper, root, together, variable

_OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Pow: "pow"},
    **{ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.LShift: "lshift", ast.RShift: "rshift"},
    **{ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor"},
}
ORDERINGS: dict[type, str] = {ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}
_COMPARISONS = ORDERINGS | {ast.Eq: "eq", ast.NotEq: "ne"}
_COLLECTIONS = ast.List, ast.Tuple, ast.Dict, ast.Set, ast.ListComp, ast.JoinedStr


class ArithmeticRewriter(Transformer):
    def __init__(self, has_numpy: bool) -> None:
        super().__init__()
        self._promotes = has_numpy and table.restores_numpy()
        self._counters: frozenset[str] = frozenset()
        """The variables of the loops over a `range` that are being visited."""

    def visit_For(self, node: ast.For) -> ast.stmt:
        outer = self._counters
        match node:
            case ast.For(ast.Name(name), ast.Call(ast.Name("range" | "xrange"))) if self._promotes:
                if not _binds(node.body, name):
                    node.iter, self._counters = self.visit(node.iter), outer | {name}
                    node.body = list(map(self.visit, node.body))
                    self._counters = outer
                    node.orelse = list(map(self.visit, node.orelse))
                    return node
        return self.visit_fields(node)

    # Arithmetic

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        names = self._plain_names(node)
        if names is None:
            return self.operation(node, self.visit(node.left), self.visit(node.right))
        return self._guarded(node, names, node, self._unguarded(node))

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
                node, name, at(node, ast.Starred(call(node, "operands", left, right), LOAD))
            )
        return at(node, ast.BinOp(left, node.op, right))

    def _plain_names(self, *nodes: ast.expr) -> list[str] | None:
        """List the names that may be NumPy's, in arithmetic that has nothing else to rewrite."""
        names = []
        for node in nodes:
            if (found := self._names_in(node)) is None:
                return None
            names += found
        return names

    def _names_in(self, node: ast.expr) -> list[str] | None:
        match node:
            case ast.Name(name):
                return [] if name in self._counters else [name]
            case ast.Constant(int() | float()) | ast.Call(ast.Name("len"), [ast.Name()], []):
                return []
            case ast.UnaryOp(_, operand) if not isinstance(operand, ast.BinOp):
                return self._names_in(operand)
            case ast.BinOp(left, _, right):
                return self._plain_names(right, left)
        return None

    def _unguarded(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.BinOp) and self._names_in(node):
            return self.operation(node, self._unguarded(node.left), self._unguarded(node.right))
        return copy.copy(node) if isinstance(node, ast.Call) else node

    def _guarded(
        self, node: ast.AST, names: list[str], plain: ast.expr, cast: ast.expr
    ) -> ast.expr:
        if not (self._promotes and names):
            return plain
        tests: list[ast.expr] = []
        for name in dict.fromkeys(names):
            kind = at(node, ast.Attribute(variable(node, name), "__class__", LOAD))
            tests.append(at(node, ast.Compare(kind, [ast.In()], [helper(node, "NUMPY")])))
        test = at(node, ast.BoolOp(ast.Or(), tests)) if len(tests) > 1 else tests[0]
        return at(node, ast.IfExp(test, cast, plain))

    # Comparisons

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        operands = [node.left, *node.comparators]
        pairs = zip(node.ops, itertools.pairwise(operands))
        if all(isinstance(middle, ast.Name | ast.Constant) for middle in operands[1:-1]):
            parts = [self.comparison(at(node, ast.Compare(a, [op], [b]))) for op, (a, b) in pairs]
            return at(node, ast.BoolOp(ast.And(), parts)) if parts[1:] else parts[0]
        is_cast = any(self._casts(op, *pair) for op, pair in pairs)
        operands = list(map(self.visit, operands))
        if is_cast and all(type(op) in _COMPARISONS for op in node.ops):
            operands = [x if _is_number(x) else call(x, "link", x) for x in operands]
        return at(node, ast.Compare(operands[0], node.ops, operands[1:]))

    def comparison(self, node: ast.Compare) -> ast.expr:
        """Rewrite a comparison of two operands."""
        (op,), operands = node.ops, [node.left, *node.comparators]
        if not self._casts(op, *operands):
            return self.visit_fields(node)
        name, names = _COMPARISONS[type(op)], self._plain_names(*operands)
        if names is None:
            return call(node, name, *map(self.visit, operands))
        return self._guarded(node, names, node, call(node, name, *map(self._unguarded, operands)))

    def _casts(self, op: ast.cmpop, *operands: ast.expr) -> bool:
        if not self._promotes or type(op) not in _COMPARISONS:
            return False
        is_plain = all(map(_gives_python_number, operands))
        return not (is_plain or any(_is_exact(x) or _is_collection(x) for x in operands))

    # Assignments

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        if not self._casts_update(node):
            return self.visit_fields(node)
        if isinstance(node.target, ast.Name):
            return self.update(node, node.target.id)
        written = self.visit(node.target)
        # Anything but arithmetic might give the target's names other values.
        parts = _Temporaries(keeps_names=self._plain_names(node.value) is not None)
        target = parts.place(written)
        read = copy.copy(target)
        read.ctx = LOAD
        total = parts.bind(read)
        store = at(node, ast.Assign([target], self._stored(target, total)))
        # AutoGraph finds what a branch or a loop changes by looking for its target.
        unreached = at(node, ast.Assign([written], total))
        declared = at(node, ast.If(at(node, ast.Constant(False)), [unreached], []))
        steps = [*parts.bindings, self.update(node, total.id), store, parts.deletion(node)]
        return together(node, [declared, *steps] if parts.bindings[1:] else steps)

    def _casts_update(self, node: ast.AugAssign) -> bool:
        return self._promotes and type(node.op) in _OPERATORS and not _is_collection(node.value)

    def update(self, node: ast.AugAssign, name: str) -> ast.stmt:
        """Rewrite an augmented assignment as one to the variable `name`."""
        value, total, names = node.value, variable(node, name), self._plain_names(node.value)
        if names is None:
            value = call(node, "update", total, self.visit(value))
        else:
            cast = call(node, "update", total, self._unguarded(value))
            value = self._guarded(node, [name, *names], value, cast)
        return at(node, ast.AugAssign(variable(node, name, STORE), node.op, value))

    def _stored(self, target: ast.expr, value: ast.expr) -> ast.expr:
        if not (self._promotes and table.REFUSES_VECTORS_OF_ONE):
            return value
        array = target
        while isinstance(array, ast.Subscript):
            array = array.value
        return call(value, "stored", array, value) if array is not target and root(array) else value


class _Temporaries:
    """The variables of one statement, with which each part of its target is evaluated once."""

    def __init__(self, keeps_names: bool) -> None:
        self._keeps_names = keeps_names
        self._names: list[str] = []
        self.bindings: list[ast.stmt] = []

    def bind(self, value: ast.expr) -> ast.Name:
        self._names.append(name := f"__jflow{len(self._names)}__")
        self.bindings.append(at(value, ast.Assign([variable(value, name, STORE)], value)))
        return variable(value, name)

    def place(self, target: ast.Attribute | ast.Subscript) -> ast.Attribute | ast.Subscript:
        if isinstance(target, ast.Attribute):
            return at(target, ast.Attribute(self._part(target.value), target.attr, STORE))
        self._keeps_names &= not any(isinstance(x, ast.Call) for x in ast.walk(target))
        return at(target, ast.Subscript(self._part(target.value), self._part(target.slice), STORE))

    def _part(self, node: ast.expr) -> ast.expr:
        match node:
            case ast.Slice(lower, upper, step):
                return at(node, ast.Slice(*(x and self._part(x) for x in (lower, upper, step))))
            case ast.Tuple(items) if any(isinstance(item, ast.Slice) for item in items):
                return at(node, ast.Tuple(list(map(self._part, items)), LOAD))
            case ast.Starred(items):
                return at(node, ast.Starred(self._part(items), LOAD))
        is_kept = self._keeps_names and isinstance(node, ast.Name)
        return node if is_kept or isinstance(node, ast.Constant) else self.bind(node)

    def deletion(self, origin: ast.AST) -> ast.stmt:
        return at(origin, ast.Delete([variable(origin, name, ast.Del()) for name in self._names]))


def _binds(body: list[ast.stmt], name: str) -> bool:
    waiting: list[object] = list(body)
    for node in waiting:
        if isinstance(node, ast.Name):
            if node.id == name and not isinstance(node.ctx, ast.Load):
                return True
        elif isinstance(node, ast.AST):
            if isinstance(node, ast.arg) and node.arg == name:
                return True
            waiting += node.__dict__.values()
        elif type(node) is list:
            waiting += node
    return False


def _is_number(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, int | float)


def _is_small(node: ast.expr) -> bool:
    """Say whether this is a number that every dtype of its kind can hold."""
    if not isinstance(node, ast.Constant):
        return False
    return (type(node.value) is int and node.value < 128) or (
        type(node.value) is float and node.value < 65000
    )


def _is_exact(node: ast.expr) -> bool:
    """Say whether this is a constant that not even float16 rounds."""
    match node:
        case ast.UnaryOp(ast.USub(), operand):
            return _is_exact(operand)
        case ast.Constant(int(number) | float(number)):
            return number < 65000 and struct.unpack("e", struct.pack("e", number)) == (number,)
    return isinstance(node, ast.Constant) and node.value is None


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

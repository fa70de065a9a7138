"""Rewriting operators, so that their operands are cast as NumPy 1 did.

    f(x) / y           __jflow__.truediv(*__jflow__.operands(f(x), y))
    f(x) + 1           __jflow__.widen(f(x)) + 1
    f(x) < y           __jflow__.lt(f(x), y)
    a < f(x) < b       __jflow__.link(a) < __jflow__.link(f(x)) < __jflow__.link(b)
    x in f(y)          x in __jflow__.searched(f(y))
    total += loss      total += __jflow__.update(total, loss)
    f(x).n += 1        a = f(x); b = a.n; b += 1; a.n = b; del a, b
    x[i] = y           try: x[i] = y / except __jflow__.REFUSALS: x[i] = __jflow__.fitted(x, y)

An operator on plain names first checks whether any of them is NumPy's, since loops over Python's
own numbers must stay fast.
"""

from __future__ import annotations

import ast
import copy
import itertools
import struct

from jflow_2019 import python_numbers, table
from jflow_2019.nodes import LOAD, STORE, Transformer, at, call, helper, together, variable

_OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Pow: "pow"},
    **{ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.LShift: "lshift", ast.RShift: "rshift"},
    **{ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor"},
}
_RULES = {kind: "SIGNED_RULES" for kind in _OPERATORS if kind not in (ast.Add, ast.Sub, ast.Mult)}
_RULES[ast.Div] = "QUOTIENT_RULES"
ORDERINGS: dict[type, str] = {ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}
_COMPARISONS = ORDERINGS | {ast.Eq: "eq", ast.NotEq: "ne"}
_COLLECTIONS = ast.List, ast.Tuple, ast.Dict, ast.Set, ast.ListComp, ast.JoinedStr


class ArithmeticRewriter(Transformer):
    def __init__(self, has_numpy: bool) -> None:
        super().__init__()
        self._promotes = has_numpy and table.restores_numpy()
        self._numbers: frozenset[str] = frozenset()
        """The variables that hold only Python's numbers, in the part that is being visited."""
        self._is_global_loop = self._is_function = False

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        outer = self._numbers, self._is_global_loop, self._is_function
        self._is_global_loop, self._is_function = False, True
        if self._promotes:
            # Defaults and decorators belong to the scope outside.
            outside = (x for part in [node.args, *node.decorator_list] for x in ast.walk(part))
            numbers = python_numbers.of_function(node)
            self._numbers |= numbers and numbers - {getattr(x, "id", "") for x in outside}
        self.visit_function(node)
        self._numbers, self._is_global_loop, self._is_function = outer
        return node

    def visit_function(self, node: ast.FunctionDef) -> None:
        self.visit_fields(node)

    def visit_For(self, node: ast.For) -> ast.stmt:
        counter = python_numbers.of_loop(node, self._numbers) if self._promotes else set()
        node.target, node.iter = self.visit(node.target), self.visit(node.iter)
        return self._visit_loop(node, counter)

    def visit_While(self, node: ast.While) -> ast.stmt:
        node.test = self.visit(node.test)
        return self._visit_loop(node, set())

    def _visit_loop(self, node: ast.For | ast.While, counter: set[str]) -> ast.stmt:
        outer = self._numbers, self._is_global_loop
        self._numbers, self._is_global_loop = self._numbers | counter, not self._is_function
        node.body = list(map(self.visit, node.body))
        self._numbers, self._is_global_loop = outer
        node.orelse = list(map(self.visit, node.orelse))
        return node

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
        if self._are_numbers(left, right):
            pass
        elif _is_small(right):
            left = call(node, "widen", left)
        elif _is_small(left):
            right = call(node, "widen", right)
        else:
            operands = call(node, "operands", left, right, *_rules(node))
            return call(node, name, at(node, ast.Starred(operands, LOAD)))
        return at(node, ast.BinOp(left, node.op, right))

    def _are_numbers(self, *nodes: ast.expr) -> bool:
        return all(python_numbers.is_python_number(node, self._numbers) for node in nodes)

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
                return [] if name in self._numbers else [name]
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
        tests = [_is_among(node, name, "CAST") for name in dict.fromkeys(names)]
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
        if isinstance(op, ast.In | ast.NotIn) and self._promotes and _may_round(*operands):
            return self._search(self.visit_fields(node))
        if isinstance(op, ast.Eq | ast.NotEq) and self._promotes and _may_be_unlike(*operands):
            names = self._names_in(node.left)
            cast = call(node, _COMPARISONS[type(op)], self.visit(node.left), operands[1])
            return cast if names is None else self._guarded(node, names, node, cast)
        if not self._casts(op, *operands):
            return self.visit_fields(node)
        name, names = _COMPARISONS[type(op)], self._plain_names(*operands)
        if names is None:
            return call(node, name, *map(self.visit, operands))
        return self._guarded(node, names, node, call(node, name, *map(self._unguarded, operands)))

    def _search(self, node: ast.Compare) -> ast.expr:
        (values,) = node.comparators
        searched: ast.expr = call(values, "searched", values)
        if isinstance(values, ast.Name):
            searched = at(node, ast.IfExp(_is_among(node, values.id, "SEARCHED"), searched, values))
        return at(node, ast.Compare(node.left, node.ops, [searched]))

    def _casts(self, op: ast.cmpop, *operands: ast.expr) -> bool:
        if not self._promotes or type(op) not in _COMPARISONS:
            return False
        is_plain = self._are_numbers(*operands)
        return not (is_plain or any(_is_exact(x) or _is_collection(x) for x in operands))

    # Assignments

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        if not self._casts_update(node):
            return self.visit_fields(node)
        if isinstance(node.target, ast.Name):
            return self.update(node, node.target.id)
        # A call might give the target's names other values.
        is_plain = self._plain_names(node.value) is not None and not _has_call(node.target)
        written, parts = self.visit(node.target), _Temporaries(keeps_names=is_plain)
        target = parts.place(written)
        read = copy.copy(target)
        read.ctx = LOAD
        total = parts.bind(read)
        # AutoGraph finds what a branch or a loop changes by looking for its target.
        unreached = at(node, ast.Assign([written], at(node, ast.Constant(None))))
        declared = at(node, ast.If(at(node, ast.Constant(False)), [unreached], []))
        steps = [*parts.bindings, self.update(node, total.id), self._store(node, target, total)]
        steps.append(parts.release(node, self._is_global_loop))
        return together(node, [declared, *steps] if parts.bindings[1:] else steps)

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        target, value = node.targets[0], node.value
        if not (self._promotes and isinstance(target, ast.Subscript)) or node.targets[1:]:
            return self.visit_fields(node)
        if _is_text(target.slice) or _is_small(value) or _is_collection(value):
            return self.visit_fields(node)
        has_call = _has_call(target)
        parts = _Temporaries(keeps_names=not has_call)
        value = parts.part(self.visit(value))
        target = parts.place(self.visit(target)) if has_call else self.visit(target)
        release = [parts.release(node, self._is_global_loop)] if parts.bindings else []
        return together(node, [*parts.bindings, self._store(node, target, value), *release])

    def _casts_update(self, node: ast.AugAssign) -> bool:
        return self._promotes and type(node.op) in _OPERATORS and not _is_collection(node.value)

    def update(self, node: ast.AugAssign, name: str) -> ast.stmt:
        """Rewrite an augmented assignment as one to the variable `name`."""
        value, total, names = node.value, variable(node, name), self._plain_names(node.value)
        if names is None:
            value = call(node, "update", total, self.visit(value), *_rules(node))
        else:
            cast = call(node, "update", total, self._unguarded(value), *_rules(node))
            value = self._guarded(
                node, names if name in self._numbers else [name, *names], value, cast
            )
        return at(node, ast.AugAssign(variable(node, name, STORE), node.op, value))

    def _store(self, node: ast.stmt, target: ast.expr, value: ast.expr) -> ast.stmt:
        """Store a variable or a constant, and only if an array refuses it ask what NumPy 1 did."""
        store = at(node, ast.Assign([target], value))
        if not (self._promotes and isinstance(target, ast.Subscript)):
            return store
        again = at(node, ast.Assign([target], call(node, "fitted", target.value, value)))
        refusal = at(node, ast.ExceptHandler(helper(node, "REFUSALS"), None, [again]))
        return at(node, ast.Try([store], [refusal], [], []))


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
            return at(target, ast.Attribute(self.part(target.value), target.attr, STORE))
        return at(target, ast.Subscript(self.part(target.value), self.part(target.slice), STORE))

    def part(self, node: ast.expr) -> ast.expr:
        match node:
            case ast.Slice(lower, upper, step):
                return at(node, ast.Slice(*(x and self.part(x) for x in (lower, upper, step))))
            case ast.Tuple(items) if any(isinstance(item, ast.Slice) for item in items):
                return at(node, ast.Tuple(list(map(self.part, items)), LOAD))
            case ast.Starred(items):
                return at(node, ast.Starred(self.part(items), LOAD))
        is_kept = self._keeps_names and isinstance(node, ast.Name)
        return node if is_kept or isinstance(node, ast.Constant) else self.bind(node)

    def release(self, origin: ast.AST, is_global_loop: bool) -> ast.stmt:
        # Adding a global on each trip would slow every function of the module.
        if is_global_loop:
            targets: list[ast.expr] = [variable(origin, name, STORE) for name in self._names]
            return at(origin, ast.Assign(targets, at(origin, ast.Constant(None))))
        return at(origin, ast.Delete([variable(origin, name, ast.Del()) for name in self._names]))


def _is_among(origin: ast.AST, name: str, types: str) -> ast.expr:
    kind = at(origin, ast.Attribute(variable(origin, name), "__class__", LOAD))
    return at(origin, ast.Compare(kind, [ast.In()], [helper(origin, types)]))


def _may_be_unlike(left: ast.expr, right: ast.expr) -> bool:
    """Say whether this is `boxes == []` or `weights == "imagenet"`, which an array may meet."""
    if isinstance(right, ast.List):
        return not (right.elts or isinstance(left, ast.BinOp | ast.UnaryOp))
    return isinstance(left, ast.Name) and _is_text(right)


def _may_round(item: ast.expr, values: ast.expr) -> bool:
    """Say whether `item in values` may compare a number with one of NumPy's."""
    written = values.elts if isinstance(values, ast.List | ast.Tuple) else [values]
    is_hashed = isinstance(values, ast.Set | ast.Dict)
    is_plain = (all(_is_exact(x) or _is_text(x) for x in side) for side in ([item], written))
    return not (is_hashed or any(is_plain))


def _has_call(node: ast.expr) -> bool:
    return any(isinstance(part, ast.Call) for part in ast.walk(node))


def _rules(node: ast.BinOp | ast.AugAssign) -> list[ast.expr]:
    return [helper(node, _RULES[type(node.op)])] if type(node.op) in _RULES else []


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


def _is_collection(node: ast.expr) -> bool:
    """Say whether an operand is plainly text or a container, and so needs no cast."""
    if isinstance(node, ast.BinOp):
        return _is_text(node.left) or _is_text(node.right)
    return _is_text(node) or isinstance(node, _COLLECTIONS)


def _is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str | bytes)

"""Rewriting the syntax tree of old code, so that it sees the old behaviours of `table.py`.

    np.array(rows)     __jflow__.callee(np.array, "array")(rows)
    map(np.array, x)   map(__jflow__.passed(np.array, "array"), x)
    image.tostring     __jflow__.member(image, "tostring")
    x[slices]          x[__jflow__.index(slices)], where `slices` is a list that has one

The operators of `arithmetic.py` are rewritten in the same walk.
"""

from __future__ import annotations

import ast
import functools

from jflow_2019 import table
from jflow_2019.arithmetic import ArithmeticRewriter
from jflow_2019.nodes import at, call, root, together, variable
from jflow_2019.python2 import scopes

_OPERATORS_BY_NAME = "divmod", "pow", "round", "max", "min"


@functools.cache
def _names(module: str | None = None) -> frozenset[str]:
    """List the changed functions of a module, or of all."""
    listed = table.CHANGED if module is None else {module: table.CHANGED.get(module, "")}
    return frozenset(table.by_name(listed))


@functools.cache
def _member_names() -> frozenset[str]:
    return frozenset(table.by_name(table.MEMBERS))


def end_at_stop_iteration(node: ast.FunctionDef) -> None:
    """Have a StopIteration inside a generator end it, as it did until Python 3.7."""
    if not any(isinstance(each, ast.Yield | ast.YieldFrom) for each in scopes.own_nodes(node)):
        return
    # A context manager would swallow one that came from its `with` block.
    if not any("contextmanager" in ast.unparse(each) for each in node.decorator_list):
        first = int(ast.get_docstring(node) is not None)
        stop, leave = variable(node, "StopIteration"), at(node, ast.Return())
        handler = at(node, ast.ExceptHandler(stop, None, [leave]))
        node.body[first:] = [at(node, ast.Try(node.body[first:], [handler], [], []))]


class Rewriter(ArithmeticRewriter):
    def __init__(self, has_numpy: bool = True) -> None:
        super().__init__(has_numpy)
        self._changed, self._members = _names(), _member_names()
        # A notebook's cell, or a file with `from ops import *`, does not show its own imports.
        self._modules = {"np", "tf", *table.CHANGED}
        self._functions = {name: name for name in _names("builtins") - {"int", "float"}}
        """The changed functions that are known to have a name here, by that name."""
        self._slice_lists: set[str] = set()
        self._yields = 0

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> ast.stmt:
        for alias in node.names:
            self._modules.add((alias.asname or alias.name).partition(".")[0])
            if alias.name in self._changed and isinstance(node, ast.ImportFrom):
                self._functions[alias.asname or alias.name] = alias.name
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.stmt:
        if node.names[0].name != "*" or node.level or not node.module:
            return Rewriter.visit_Import(self, node)
        self._functions |= {name: name for name in _names(node.module)}
        if node.module not in table.REMOVED:
            return node
        imported = [row.name for row in table.rows(table.UNEXPORTED) if row.name in self._modules]
        rest = at(node, ast.Expr(call(node, "import_removed", node.module, *imported)))
        return together(node, [node, rest])

    def _function(self, node: ast.expr) -> str | None:
        """Give the name of the changed function that this may be."""
        if isinstance(node, ast.Name):
            return self._functions.get(node.id)
        if not (isinstance(node, ast.Attribute) and node.attr in self._changed):
            return None
        # `tf.reshape` and its like are most of a model, and are not NumPy's.
        if (module := root(node)) in ("tf", "K"):
            return node.attr if node.attr in _names("jflow") else None
        return node.attr if module in self._modules else None

    def _uncalled(self, node: ast.expr) -> ast.expr:
        """Visit an expression that is not passed on, and so may stay the real function."""
        match node := self.visit(node):
            case ast.Call(ast.Attribute(ast.Name("__jflow__"), "passed"), [function, _]):
                return function
        return node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self._functions and isinstance(node.ctx, ast.Load):
            return call(node, "passed", node, self._functions[node.id])
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        name = self._function(node)
        node.value = self._uncalled(node.value)
        if not isinstance(node.ctx, ast.Load):
            return node
        is_of_module = isinstance(node.value, ast.Name) and node.value.id in ("np", "tf", "K")
        found: ast.expr = node
        if node.attr in self._members and not is_of_module:
            found = call(node, "member", node.value, node.attr)
        return call(node, "passed", found, name) if name else found

    def visit_Call(self, node: ast.Call) -> ast.expr:
        function, name = node.func, self._function(node.func)
        if isinstance(function, ast.Name) and function.id in self._changed:
            name = name or function.id
        node.func = self._uncalled(function)
        takes_numbers = name == "round" or (name in _OPERATORS_BY_NAME and node.args[1:])
        if name and takes_numbers and not node.keywords:  # noqa: SIM102
            if (names := self._plain_names(*node.args)) is not None:
                old = call(function, "callee", node.func, name)
                cast = at(node, ast.Call(old, list(map(self._unguarded, node.args)), []))
                return self._guarded(node, names, node, cast)
        node.args = list(map(self.visit, node.args))
        for keyword in node.keywords:
            keyword.value = self.visit(keyword.value)
        if name:
            node.func = call(function, "callee", node.func, name)
        return node

    def comparison(self, node: ast.Compare) -> ast.expr:
        operands = node.left, *node.comparators
        if isinstance(node.ops[0], ast.Is | ast.IsNot) and any(map(self._function, operands)):
            left, right = (call(x, "real", self._uncalled(x)) for x in operands)
            node.left, node.comparators = left, [right]
            return node
        return super().comparison(node)

    def visit_Yield(self, node: ast.expr) -> ast.expr:
        self._yields += 1
        return self.visit_fields(node)

    visit_YieldFrom = visit_Yield

    def visit_function(self, node: ast.FunctionDef) -> None:
        before = self._yields
        self.visit_fields(node)
        if self._yields > before:
            end_at_stop_iteration(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        key = self.visit_fields(node).slice
        is_list = isinstance(key, ast.List | ast.ListComp) and _has_slices(key)
        if is_list or (isinstance(key, ast.Name) and key.id in self._slice_lists):
            node.slice = call(key, "index", key)
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        if self._promotes and _has_slices(node.value):
            targets = (x.value if isinstance(x, ast.Subscript) else x for x in node.targets)
            self._slice_lists.update(x.id for x in targets if isinstance(x, ast.Name))
        match node:
            case ast.Assign(
                [ast.Tuple([_, _, _])], ast.Call(ast.Attribute(attr="findContours")) as finding
            ):
                finding.func = call(node, "with_image", finding.func)
        return super().visit_Assign(node)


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

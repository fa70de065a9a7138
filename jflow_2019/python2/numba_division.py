"""Python 2 for Numba, which can compile only the part of the runtime that it is taught here."""

from __future__ import annotations

import ast
import operator

from numba import types
from numba.extending import overload

from jflow_2019.nodes import call, variable
from jflow_2019.python2 import RUNTIME, operators, syntax
from jflow_2019.python2.rewriting import Python2Rewriter


class _DivisionRewriter(Python2Rewriter):
    visit_Call = visit_Attribute = visit_Compare = Python2Rewriter.visit_fields  # type: ignore[assignment]

    def visit_Name(self, node: ast.Name) -> ast.expr:
        name = {"xrange": "range", "long": "int"}.get(node.id)
        return variable(node, name) if name and self._is_builtin(node.id) else node

    def operation(self, node: ast.BinOp, left: ast.expr, right: ast.expr) -> ast.expr:
        if self._is_classic(node):
            return call(node, "divide", left, right, runtime=RUNTIME)
        return super().operation(node, left, right)


def parse(text: str, path: str) -> ast.Module:
    return _DivisionRewriter(has_numpy=False).visit(syntax.translate(text, path).tree)


def _teach(
    function: operators.Operator, floor: operators.Operator, true: operators.Operator
) -> None:
    @overload(function, strict=False)
    def choose(left: types.Type, right: types.Type) -> operators.Operator:
        kinds = (getattr(each, "dtype", each) for each in (left, right))
        divide = floor if all(isinstance(x, types.Integer | types.Boolean) for x in kinds) else true
        return lambda left, right: divide(left, right)


_teach(operators.divide, operator.floordiv, operator.truediv)
_teach(operators.divide_in_place, operator.ifloordiv, operator.itruediv)

"""Replacing `break`, `continue` and early `return` by flags, which can be tensors."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from jflow.autograph.options import ConversionError
from jflow.autograph.syntax import RESULT, RETURNED, SCOPES, assign, at, load, walk

Stops = dict[ast.stmt, str]
"""The flag that ends each `for` loop early."""


class _Flags(NamedTuple):
    """One flag skips the rest of a loop's body, and the other its remaining trips."""

    skip: str
    stop: str


def remove_jumps(function: ast.FunctionDef) -> Stops:
    statements = (node for node in walk(function.body) if isinstance(node, ast.stmt))
    has_early_return = any(
        isinstance(jump, ast.Return)
        for node in statements
        if isinstance(node, ast.If | ast.For | ast.While)
        for jump in walk([node])
    )
    remover, last = _Remover(has_early_return), function.body[-1]
    if not has_early_return:
        function.body = remover.block(function.body, [])
        return remover.stops
    body = function.body if _always_jumps(function.body) else [*function.body, _return(last, None)]
    start = [at(function, assign(RETURNED, False)), at(function, assign(RESULT, None))]
    function.body = [*start, *remover.block(body, []), _return(last, load(RESULT))]
    return remover.stops


def _return(origin: ast.stmt, value: ast.expr | None) -> ast.stmt:
    return at(origin, ast.Return(value))


def _always_jumps(block: list[ast.stmt]) -> bool:
    return any(
        isinstance(node, ast.Return | ast.Break | ast.Continue | ast.Raise)
        or (isinstance(node, ast.If) and _always_jumps(node.body) and _always_jumps(node.orelse))
        for node in block
    )


def _unless(flag: str, block: list[ast.stmt]) -> list[ast.stmt]:
    return [at(block[0], ast.If(ast.UnaryOp(ast.Not(), load(flag)), block, []))] if block else []


class _Remover:
    def __init__(self, removes_returns: bool) -> None:
        self.stops: Stops = {}
        self._removes_returns, self._count = removes_returns, 0

    def _jumps(self, nodes: Iterable[ast.AST]) -> Iterator[ast.stmt]:
        """Yield the jumps that leave these nodes."""
        for node in nodes:
            if isinstance(node, ast.Break | ast.Continue) or (
                isinstance(node, ast.Return) and self._removes_returns
            ):
                yield node
            elif isinstance(node, ast.For | ast.While):
                yield from (jump for jump in self._jumps(node.body) if isinstance(jump, ast.Return))
                yield from self._jumps(node.orelse)
            elif not isinstance(node, (ast.expr, *SCOPES)):
                yield from self._jumps(ast.iter_child_nodes(node))

    def block(self, block: list[ast.stmt], loops: list[_Flags]) -> list[ast.stmt]:
        """Rewrite a block that lies in `loops`, of which the innermost comes last."""
        done: list[ast.stmt] = []
        for place, node in enumerate(block):
            if not any(self._jumps([node])):
                done += self._statement(node, loops)
                continue
            rest = block[place + 1 :]
            if _always_jumps([node]):
                rest = []
            elif isinstance(node, ast.If) and _always_jumps(node.body):
                node.orelse, rest = [*node.orelse, *rest], []
            elif isinstance(node, ast.If) and _always_jumps(node.orelse):
                node.body, rest = [*node.body, *rest], []
            done += self._statement(node, loops)
            return done + _unless(_skip_flag(loops), self.block(rest, loops))
        return done

    def _statement(self, node: ast.stmt, loops: list[_Flags]) -> list[ast.stmt]:
        match node:
            case ast.Continue() | ast.Break():
                return _set(node, _flags_of(node, loops), True)
            case ast.Return(value) if self._removes_returns:
                return [at(node, assign(RESULT, value)), *_set(node, _flags_of(node, loops), True)]
            case ast.For() | ast.While():
                return self._loop(node, loops)
            case ast.Try() | ast.TryStar():
                self._try(node, loops)
            case ast.If():
                node.body, node.orelse = (
                    self.block(node.body, loops),
                    self.block(node.orelse, loops),
                )
            case ast.With():
                node.body = self.block(node.body, loops)
            case ast.Match(_, cases):
                for case in cases:
                    case.body = self.block(case.body, loops)
        return [node]

    def _loop(self, node: ast.For | ast.While, loops: list[_Flags]) -> list[ast.stmt]:
        self._count += 1
        flags = _Flags(f"skip_{self._count}__", f"stop_{self._count}__")
        jumps = list(self._jumps(node.body))
        node.body = self.block(node.body, [*loops, flags])
        after, node.orelse = self.block(node.orelse, loops), []
        if jumps:
            node.body[:0] = _set(node, [flags.skip], False)
        if all(isinstance(jump, ast.Continue) for jump in jumps):
            return [node, *after]
        if isinstance(node, ast.While):
            goes_on = ast.UnaryOp(ast.Not(), load(flags.stop))
            node.test = at(node, ast.BoolOp(ast.And(), [goes_on, node.test]))
        else:
            self.stops[node] = flags.stop
        return [*_set(node, [flags.stop], False), node, *_unless(flags.stop, after)]

    def _try(self, node: ast.Try | ast.TryStar, loops: list[_Flags]) -> None:
        if any(isinstance(jump, ast.Return) for jump in walk(node.finalbody)) or any(
            self._jumps(node.finalbody)
        ):
            raise ConversionError("it has a break, continue or return in a finally block")
        jumps = list(self._jumps(node.body))
        # An exception on the way out, as from the end of a `with`, cancels a jump.
        cancelled = [flag for jump in jumps for flag in _flags_of(jump, loops)]
        for handler in node.handlers:
            undo = _set(handler.body[0], dict.fromkeys(cancelled), False)
            handler.body = undo + self.block(handler.body, loops)
        node.body, node.finalbody = self.block(node.body, loops), self.block(node.finalbody, loops)
        orelse = self.block(node.orelse, loops)
        node.orelse = _unless(_skip_flag(loops), orelse) if jumps else orelse


def _skip_flag(loops: list[_Flags]) -> str:
    return loops[-1].skip if loops else RETURNED


def _flags_of(jump: ast.stmt, loops: list[_Flags]) -> list[str]:
    if isinstance(jump, ast.Return):
        return [RETURNED, *(flag for flags in loops for flag in flags)]
    return list(loops[-1]) if isinstance(jump, ast.Break) else [loops[-1].skip]


def _set(origin: ast.stmt, flags: Iterable[str], value: bool) -> list[ast.stmt]:
    return [at(origin, assign(flag, value)) for flag in flags]

"""Which names a piece of a function reads and writes, and which are **live**: yet to be read."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence

from jflow.autograph.jumps import Stops
from jflow.autograph.syntax import FUNCTIONS, RESULT, RETURNED, SCOPES, walk

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def written(nodes: Iterable[ast.AST]) -> set[str]:
    """Give the names that these nodes bind or delete, in the scope that holds them."""
    names: set[str] = set()
    for node in nodes:
        match node:
            case ast.Name(name, ast.Store() | ast.Del()):
                names.add(name)
            case ast.alias(name, other):
                names.add(other or name.partition(".")[0])
            case ast.ExceptHandler() | ast.MatchAs() | ast.MatchStar() if node.name:
                names.add(node.name)
            case ast.MatchMapping(rest=str(name)):
                names.add(name)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                names.add(node.name)
        if isinstance(node, ast.comprehension):
            names |= written(node.ifs)
        elif not isinstance(node, SCOPES):
            names |= written(ast.iter_child_nodes(node))
    return names


def read(nodes: Iterable[ast.AST]) -> set[str]:
    """Give the names that these nodes use, in functions and comprehensions within them too."""
    names: set[str] = set()
    for node in nodes:
        inner = read(ast.iter_child_nodes(node))
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            inner = {node.id}
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            inner.add(node.target.id)
        elif isinstance(node, _COMPREHENSIONS):
            inner -= written(each.target for each in node.generators)
            inner |= read([node.generators[0].iter])
        elif isinstance(node, FUNCTIONS):
            body = node.body if isinstance(node.body, list) else [node.body]
            own = (written(body) | parameter_names(node.args)) - declared(body, ast.Nonlocal)
            inner = (inner - own) | read([node.args])
        names |= inner
    return names


def parameter_names(arguments: ast.arguments) -> set[str]:
    return {node.arg for node in ast.iter_child_nodes(arguments) if isinstance(node, ast.arg)}


def declared(body: Iterable[ast.AST], kind: type[ast.Global] | type[ast.Nonlocal]) -> set[str]:
    nodes = (node for node in walk(body) if isinstance(node, ast.Global | ast.Nonlocal))
    return {name for node in nodes if isinstance(node, kind) for name in node.names}


class Liveness:
    """What is live after each `if`, and at the start of each trip of a loop, by statement.

    The function has no jumps left, so this follows its structure and needs no flow graph.
    """

    def __init__(self, body: list[ast.stmt], stops: Stops) -> None:
        self._stops = stops
        self._local_functions: list[tuple[str, ast.AST]] = []
        for node in walk(body):
            match node:
                case ast.FunctionDef(name):
                    self._local_functions.append((name, node))
                case ast.Assign([ast.Name(name)], ast.Lambda()):
                    self._local_functions.append((name, node.value))
        self.live: dict[ast.stmt, set[str]] = {}
        self._before_block(body, set())

    def _called(self, nodes: Sequence[ast.AST]) -> list[ast.AST]:
        """Find the local functions that these nodes name, directly or through one another."""
        found: list[ast.AST] = []
        while self._local_functions:
            names = read([*nodes, *found])
            named = [function for name, function in self._local_functions if name in names]
            if len(named) == len(found):
                break
            found = named
        return found

    def _read(self, nodes: Sequence[ast.AST]) -> set[str]:
        return read([*nodes, *self._called(nodes)])

    def changed(self, nodes: Sequence[ast.AST]) -> set[str]:
        """Give the names that running these nodes may change, by calling a local function too."""
        functions = (node for node in self._called(nodes) if isinstance(node, ast.FunctionDef))
        return written(nodes).union(*(declared(node.body, ast.Nonlocal) for node in functions))

    def _before_block(self, block: list[ast.stmt], live: set[str]) -> set[str]:
        for node in reversed(block):
            live = self._before(node, live)
        return live

    def _before_simple(self, nodes: Sequence[ast.AST], live: set[str]) -> set[str]:
        return (live - written(nodes)) | self._read(nodes)

    def _before(self, node: ast.stmt, after: set[str]) -> set[str]:
        match node:
            case ast.If(test, body, orelse):
                # A branch's flag says whether its result counts.
                self.live[node] = after | {RETURNED} if RESULT in after else after
                either = self._before_block(body, after) | self._before_block(orelse, after)
                return self._before_simple([test], either)
            case ast.While(test, body):
                start = self._before_simple([test], after | self._before_block(body, set()))
                self.live[node] = start | after | self._before_block(body, start)
                return start
            case ast.For(target, iterable, body):
                start = after | self._before_simple([target], self._before_block(body, set()))
                start |= {self._stops[node]} if node in self._stops else set()
                self._before_block(body, start)
                self.live[node] = start
                return self._before_simple([iterable], start)
            case ast.With(items, body):
                return self._before_simple(items, self._before_block(body, after))
            case ast.Try() | ast.TryStar():
                after = self._before_block(node.finalbody, after)
                caught = set[str]().union(
                    *(self._before_block(each.body, after) - {each.name} for each in node.handlers)
                )
                return caught | self._before_block([*node.body, *node.orelse], after | caught)
            case ast.Match(subject, cases):
                live = after | self._read([subject])
                for case in cases:
                    inside = self._before_block(case.body, after)
                    inside = self._before_simple([case.guard] if case.guard else [], inside)
                    live |= self._before_simple([case.pattern], inside)
                return live
        return self._before_simple([node], after)

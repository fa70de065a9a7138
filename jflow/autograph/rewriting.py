"""Rewriting a function's tree, so that its control flow and its calls go through `Operators`.

Each block becomes a function that shares the variables of the one around it. So

    if x > 0:
        y = f(x)

becomes, but for the names,

    def if_true():
        nonlocal y
        y = ag__.callee(f)(x)
    ag__.if_statement(x > 0, if_true, if_false, lambda: [ag__.LiveName("y", lambda: y)])

The last argument lists the statement's **state**: what it may change, and whether that is live.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Sequence

from jflow.autograph import liveness
from jflow.autograph.jumps import Stops, remove_jumps
from jflow.autograph.options import ConversionError, ConversionOptions, Feature
from jflow.autograph.sources import Definition
from jflow.autograph.syntax import assign, at, define, load, operator, thunk, walk

BLOCKS = ("if_true__", "if_false__", "loop_test__", "loop_body__")
_IF_TRUE, _IF_FALSE, _LOOP_TEST, _LOOP_BODY = BLOCKS
_ELEMENT = "element__"


def rewrite(function: Definition, options: ConversionOptions, class_name: str) -> None:
    """Change a function in place. `class_name` is what its private names are mangled with."""
    body = function.body if isinstance(function.body, list) else [function.body]
    for node in walk(body):
        match node:
            case ast.Yield() | ast.YieldFrom():
                raise ConversionError("it is a generator")
            case ast.Call(ast.Name("locals" | "vars" as name), []) | ast.Call(
                # The second is how old code calls them.
                ast.Name("eval" | "exec" as name)
                | ast.Call(_, [ast.Name("eval" | "exec" as name), _]),
                [_],
            ):
                raise ConversionError(f"it calls {name}(), which would see other variables")
    if isinstance(function, ast.Lambda):
        function.body = _Rewriter(function, options, class_name).visit(function.body)
        return
    if options.uses(Feature.LISTS):
        _ListRewriter(function).generic_visit(function)
    # Code that follows a jump is dropped, but it still decides which names are local.
    bound = liveness.written(function.body)
    rewriter = _Rewriter(function, options, class_name)
    outside = rewriter.globals | rewriter.nonlocals | liveness.parameter_names(function.args)
    own = sorted((bound | liveness.written(function.body)) - outside)
    function.body = [
        *rewriter.declarations(rewriter.nonlocals),
        # This makes a name local without giving it a value.
        *(ast.AnnAssign(ast.Name(name, ast.Store()), ast.Constant(...), None, 1) for name in own),
        *rewriter.block(function.body),
    ] or [ast.Pass()]


class _Scoped(ast.NodeTransformer):
    """Leaves alone the classes and coroutines within. A method is converted when it is called."""

    def visit_ClassDef(self, node: ast.AST) -> ast.AST:
        return node

    visit_AsyncFunctionDef = visit_ClassDef


class _ListRewriter(_Scoped):
    """Makes each change to a list an assignment, since a list of the graph is a value."""

    def __init__(self, function: ast.FunctionDef) -> None:
        self._locals = liveness.written(function.body) | liveness.parameter_names(function.args)

    def visit_FunctionDef(self, node: ast.AST) -> ast.AST:
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        match node.value:
            case ast.Call(ast.Attribute(ast.Name(name), "append"), [element], []):
                return self._update(node, name, operator("append", load(name), element))
            case ast.Call(callee, [ast.Name(name), *_]) as call:
                if _last_name(callee) == "set_element_type":
                    typed = operator("typed_list", *call.args)
                    typed.keywords = call.keywords
                    return self._update(node, name, typed)
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        match node.targets:
            case [ast.Subscript(ast.Name(name), key)] if not _has_slice(key):
                return self._update(node, name, operator("set_item", load(name), key, node.value))
        return node

    def _update(self, node: ast.stmt, name: str, value: ast.expr) -> ast.stmt:
        return at(node, assign(name, value)) if name in self._locals else node


def _has_slice(key: ast.expr) -> bool:
    return any(isinstance(node, ast.Slice) for node in ast.walk(key))


def _last_name(node: ast.expr) -> str | None:
    return getattr(node, "attr", None) or getattr(node, "id", None)


def _support(node: ast.expr) -> set[str] | None:
    """Give the names on which a place such as `a.b[c]` depends, if it has so simple a form."""
    match node:
        case ast.Name(name):
            return {name}
        case ast.Constant():
            return set()
        case ast.Attribute(value) | ast.UnaryOp(_, value):
            return _support(value)
        case ast.Subscript(value, key):
            first, second = _support(value), _support(key)
            return None if first is None or second is None else first | second
    return None


class _Rewriter(_Scoped):
    def __init__(self, function: Definition, options: ConversionOptions, class_name: str) -> None:
        self._options, self._class_name = options, class_name
        self._self = [each.arg for each in [*function.args.posonlyargs, *function.args.args][:1]]
        self._stops: Stops = {}
        self.globals, self.nonlocals, body = set[str](), set[str](), list[ast.stmt]()
        if isinstance(function, ast.FunctionDef):
            self.globals = liveness.declared(function.body, ast.Global)
            self.nonlocals = liveness.declared(function.body, ast.Nonlocal)
            self._stops, body = remove_jumps(function), function.body
        self._liveness = liveness.Liveness(body, self._stops)

    # Statements

    def block(self, block: list[ast.stmt]) -> list[ast.stmt]:
        done: list[ast.stmt] = []
        for node in map(self.visit, block):
            done += node if isinstance(node, list) else [node]
        return done

    def declarations(self, names: set[str]) -> list[ast.stmt]:
        found: list[ast.stmt] = [ast.Global(sorted(self.globals))] if self.globals else []
        if shared := names - self.globals:
            found.append(ast.Nonlocal(sorted(shared)))
        return found

    def _define(self, name: str, block: list[ast.stmt], *parameters: str) -> ast.stmt:
        declarations = self.declarations(liveness.written(block))
        return define(name, parameters, [*declarations, *self.block(block)])

    def _state(
        self, node: ast.stmt, parts: Sequence[ast.AST], unkept: Sequence[str] = ()
    ) -> ast.expr:
        changed = self._liveness.changed(parts)
        live, outer = self._liveness.live[node].difference(unkept), self.globals | self.nonlocals
        symbols: dict[str, ast.expr] = {}
        for name in sorted(changed):
            kind = "Outer" if name in outer else "Live" if name in live else "Dead"
            symbols[name] = operator(f"{kind}Name", ast.Constant(name), thunk(load(name)))
        for part in walk(parts):
            if isinstance(part, ast.Attribute | ast.Subscript) and isinstance(part.ctx, ast.Store):
                support = _support(part)
                if support is not None and not support & changed:
                    symbols[ast.unparse(part)] = self._place(copy.deepcopy(part))
        return thunk(ast.List(list(symbols.values()), ast.Load()))

    def _place(self, node: ast.Attribute | ast.Subscript) -> ast.expr:
        name = ast.Constant(ast.unparse(node))
        if isinstance(node, ast.Subscript):
            return operator("Item", name, thunk(node.value), thunk(node.slice))
        is_private = node.attr.startswith("__") and not node.attr.endswith("__")
        prefix = f"_{self._class_name.lstrip('_')}" if is_private and self._class_name else ""
        return operator("Attribute", name, thunk(node.value), ast.Constant(prefix + node.attr))

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        state = self._state(node, [*node.body, *node.orelse])
        blocks = [self._define(_IF_TRUE, node.body), self._define(_IF_FALSE, node.orelse)]
        arguments = self.visit(node.test), load(_IF_TRUE), load(_IF_FALSE), state
        return [at(node, new) for new in [*blocks, ast.Expr(operator("if_statement", *arguments))]]

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        state = self._state(node, [node.test, *node.body])
        test = self._define(_LOOP_TEST, [at(node.test, ast.Return(node.test))])
        call = operator("while_statement", load(_LOOP_TEST), load(_LOOP_BODY), state)
        return [
            at(node, new) for new in [test, self._define(_LOOP_BODY, node.body), ast.Expr(call)]
        ]

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        body = [at(node, ast.Assign([node.target], load(_ELEMENT))), *node.body]
        state = self._state(node, body, list(liveness.written([node.target])))
        stop = thunk(load(self._stops[node])) if node in self._stops else ast.Constant(None)
        arguments = self.visit(node.iter), load(_LOOP_BODY), stop, state
        call = ast.Expr(operator("for_statement", *arguments))
        return [at(node, self._define(_LOOP_BODY, body, _ELEMENT)), at(node, call)]

    def visit_Global(self, node: ast.stmt) -> ast.stmt:
        return at(node, ast.Pass())

    visit_Nonlocal = visit_Global

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        """Drop the annotation, which a nonlocal name may not have."""
        if node.value is None:
            return at(node, ast.Pass())
        return self.visit(ast.copy_location(ast.Assign([node.target], node.value), node))

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        self.generic_visit(node)
        if not self._options.uses(Feature.ASSERT_STATEMENTS):
            return node
        message = thunk(node.msg or ast.Constant("Assertion error"))
        return at(node, ast.Expr(operator("assert_statement", node.test, message)))

    def visit_FunctionDef(self, node: Definition) -> Definition:
        """Convert it now, since it may be passed to something that is not converted."""
        try:
            rewrite(twin := copy.deepcopy(node), self._options, self._class_name)
        except ConversionError:
            return node
        return twin

    visit_Lambda = visit_FunctionDef

    # Expressions

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        match node:
            case ast.Call(ast.Name("super"), []) if self._class_name:
                node.args = [load("__class__"), *map(load, self._self)]
            case _:
                node.func = ast.copy_location(operator("callee", node.func), node.func)
        return node

    def _lazy(self, node: ast.expr, name: str, first: ast.expr, *rest: ast.expr) -> ast.expr:
        if liveness.written(rest):
            return node  # A lambda would keep to itself what `:=` assigns.
        return ast.copy_location(operator(name, first, *map(thunk, rest)), node)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        return self._lazy(node, "and_" if isinstance(node.op, ast.And) else "or_", *node.values)

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self.generic_visit(node)
        return self._lazy(node, "if_expression", node.test, node.body, node.orelse)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.Not):
            return ast.copy_location(operator("not_", node.operand), node)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        converts_equality = self._options.uses(Feature.EQUALITY_OPERATORS)
        has_equality = any(isinstance(kind, ast.Eq | ast.NotEq) for kind in node.ops)
        is_simple = len(node.ops) == 1 and not (converts_equality and has_equality)
        if is_simple or liveness.written(node.comparators):
            return node
        kinds = [ast.Constant(type(kind).__name__) for kind in node.ops]
        steps = zip(kinds, map(thunk, node.comparators))
        pairs = (ast.Tuple(list(step), ast.Load()) for step in steps)
        return ast.copy_location(operator("compare", node.left, *pairs), node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        is_read = isinstance(node.ctx, ast.Load) and not _has_slice(node.slice)
        if is_read and self._options.uses(Feature.LISTS):
            return ast.copy_location(operator("get_item", node.value, node.slice), node)
        return node

    def visit_match_case(self, node: ast.match_case) -> ast.match_case:
        node.guard, node.body = node.guard and self.visit(node.guard), self.block(node.body)
        return node

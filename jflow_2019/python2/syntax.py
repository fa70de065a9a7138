"""From the text of Python 2 to that of Python 3, in which everything stays on its line."""

from __future__ import annotations

import ast
import itertools
import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from fissix import pygram, pytree
from fissix.pgen2 import driver, parse, token, tokenize
from fissix.pytree import Leaf, Node

from jflow_2019.python2 import RUNTIME, strings

TUPLE_PARAMETER = "__tuple{}__"
"""The parameter that replaces a tuple. In a `def`, the tuple becomes its annotation."""

_NEW_KEYWORDS = "async", "await", "nonlocal"
_ESCAPES_THAT_DIFFER = re.compile(r"\\([uUN]|x[89a-fA-F]|[23][0-7][0-7])")
# From Python 3.14, `except A, b` catches both.
_MAY_READ_OTHERWISE = re.compile(
    rf"\bprint\b|\bexec\b|\bexcept\b.*,|{_ESCAPES_THAT_DIFFER.pattern}"
)
_PRINT_FUNCTION = re.compile(r"^from\s+__future__\s+import\s+(\([^)]*|[\w\s,\\]*)print_f", re.M)


class Translation(NamedTuple):
    tree: ast.Module
    constructs: list[tuple[int, str]]
    """The line and the name of each thing that Python 3 refuses."""


def translate(text: str, path: str, has_print_function: bool = False) -> Translation:
    """Parse Python 2, or failing that Python 3. Raise SyntaxError for what is neither."""
    with warnings.catch_warnings(action="ignore"):
        try:
            as_python_3: ast.Module | SyntaxError = ast.parse(text, path)
        except SyntaxError as error:
            as_python_3 = error
        if isinstance(as_python_3, ast.Module) and not _MAY_READ_OTHERWISE.search(text):
            return Translation(as_python_3, [])
        try:
            editor = _Editor(_parse(text + "\n", path, has_print_function))
        except SyntaxError as error:
            if isinstance(as_python_3, ast.Module):
                return Translation(as_python_3, [])
            # Python's own message is the better one, unless it is about Python 2's syntax.
            is_same_fault = (as_python_3.lineno or 0) in (0, error.lineno)
            raise (as_python_3 if is_same_fault or not error.lineno else error) from None
        return Translation(ast.parse(editor.edited(), path), sorted(editor.constructs))


def _parse(text: str, path: str, has_print_function: bool) -> Node:
    grammars = [pygram.python_grammar, pygram.python_grammar_no_print_statement]
    places = []
    for grammar in grammars[has_print_function or bool(_PRINT_FUNCTION.search(text)) :]:
        grammar = grammar.copy()
        del grammar.keywords["nonlocal"]
        try:
            return driver.Driver(grammar, pytree.convert).parse_string(text)
        except parse.ParseError as error:
            places.append(error.context[1])
        except IndentationError as error:
            error.filename = path
            raise
        except (tokenize.TokenError, KeyError):
            raise SyntaxError("invalid syntax") from None
    line, column = max(places)
    written = "".join(text.split("\n")[line - 1 : line])
    raise SyntaxError("invalid syntax", (path, line, column + 1, written))


def _leaves(node: Node | Leaf) -> list[Leaf]:
    return list(node.leaves())


def _is(node: Node | Leaf, value: str) -> bool:
    return isinstance(node, Leaf) and node.value == value


class _Editor:
    """Changes the values of the tree's leaves. Their prefixes hold all comments and line breaks."""

    def __init__(self, root: Node) -> None:
        self._root = root
        self._has_unicode_literals = False
        self._tuples = itertools.count()
        self.constructs: set[tuple[int, str]] = set()

    def edited(self) -> str:
        indented = list(self._indented_lines())
        for node in self._root.post_order():
            kind = token.tok_name.get(node.type) or pytree.type_repr(node.type)
            if edit := getattr(self, f"_edit_{kind.lower()}", None):
                edit(node)
        text = str(self._root)
        if "\t" not in text:
            return text
        try:
            ast.parse(text)
        except IndentationError as error:
            self.constructs.add((error.lineno or 1, "tabs mixed with spaces"))
        except SyntaxError:
            pass
        lines = text.split("\n")
        for line, column in indented:
            lines[line] = lines[line][:column].expandtabs() + lines[line][column:]
        return "\n".join(lines)

    def _indented_lines(self) -> Iterator[tuple[int, int]]:
        leaves = (x for x in self._root.leaves() if x.type not in (token.INDENT, token.DEDENT))
        for before, leaf in itertools.pairwise(leaves):
            if before.type == token.NEWLINE and leaf.column:
                yield leaf.lineno - 1, leaf.column

    def _found(self, node: Node | Leaf, construct: str) -> None:
        self.constructs.add((node.get_lineno(), construct))

    @staticmethod
    def _surround(node: Node | Leaf, before: str, after: str) -> None:
        leaves = _leaves(node)
        leaves[0].value = before + leaves[0].value
        leaves[-1].value += after

    def _edit_name(self, leaf: Leaf) -> None:
        if leaf.value == "unicode_literals":
            self._has_unicode_literals = True
        elif leaf.value in _NEW_KEYWORDS:
            self._found(leaf, f"`{leaf.value}` as a name")
            leaf.value += "_"

    def _edit_simple_stmt(self, node: Node) -> None:
        for child in node.children:
            if _is(child, "print"):
                child.value = f"{RUNTIME}.Printer().newline()"

    def _edit_print_stmt(self, node: Node) -> None:
        keyword, *rest = node.children
        last, leaves = _leaves(node)[-1], _leaves(rest[0])
        is_call = len(rest) == 1 and rest[0].type == pygram.python_symbols.atom
        if not (is_call and _is(leaves[0], "(")):
            self._found(node, "print statement")
        end = ")" if _is(rest[-1], ",") else ").newline()"
        for child in rest:
            if _is(child, ","):
                child.value = "" if child is last else ").item("
        keyword.value = f"{RUNTIME}.Printer().item("
        if _is(rest[0], ">>"):
            keyword.value, rest[0].value = f"{RUNTIME}.Printer(", ""
        last.value += end

    def _edit_exec_stmt(self, node: Node) -> None:
        keyword, code, *rest = node.children
        if rest or not _is(_leaves(code)[0], "("):
            self._found(node, "exec statement")
        keyword.value = f"{RUNTIME}.execute("
        if rest:
            rest[0].value = ","
        self._surround(node, "", ")")

    def _edit_except_clause(self, node: Node) -> None:
        if len(node.children) == 4 and _is(node.children[2], ","):
            self._found(node, "`except Error, name`")
            node.children[2].value = " as "

    def _edit_raise_stmt(self, node: Node) -> None:
        if len(node.children) > 2 and _is(node.children[2], ","):
            self._found(node, "`raise Error, message`")
            node.children[0].value = f"raise {RUNTIME}.exception("
            self._surround(node, "", ")")

    def _edit_notequal(self, leaf: Leaf) -> None:
        if leaf.value == "<>":
            self._found(leaf, "<> operator")
            leaf.value = "!="

    def _edit_atom(self, node: Node) -> None:
        first, last = node.children[0], node.children[-1]
        if first.type == token.BACKQUOTE:
            self._found(node, "backticks")
            first.value, last.value = " repr((", "))"
        elif first.type == token.STRING:
            is_bytes = [leaf.value[0] in "bB" for leaf in node.children]
            for leaf in itertools.compress(node.children, is_bytes) if not all(is_bytes) else ():
                self._found(leaf, "bytes joined to text")
                self._respell(leaf, strings.text(ast.literal_eval(leaf.value)))

    def _edit_testlist_safe(self, node: Node) -> None:
        self._found(node, "bare tuple in a comprehension")
        self._surround(node, "(", ")")

    def _edit_number(self, leaf: Leaf) -> None:
        if leaf.value[-1] in "lL":
            self._found(leaf, "long integer")
            leaf.value = leaf.value[:-1]
        if leaf.value.isdigit() and leaf.value[0] == "0" and leaf.value.strip("0"):
            self._found(leaf, "octal without 0o")
            leaf.value = "0o" + leaf.value

    def _edit_string(self, leaf: Leaf) -> None:
        quoted = leaf.value.lstrip("uUbBrRfF")
        prefix = leaf.value.removesuffix(quoted).lower()
        if prefix == "ur":
            self._found(leaf, "ur string")
            raw = ast.literal_eval("r" + quoted).encode("raw_unicode_escape")
            self._respell(leaf, raw.decode("raw_unicode_escape"))
        elif "b" in prefix and not quoted.isascii():
            self._found(leaf, "bytes that are not ASCII")
            self._respell(leaf, _bytes_of(quoted, "r" in prefix))
        elif not (prefix or self._has_unicode_literals) and _ESCAPES_THAT_DIFFER.search(quoted):
            try:
                ast.literal_eval(quoted)
            except SyntaxError:
                self._found(leaf, "backslash that Python 3 takes for an escape")
            self._respell(leaf, strings.text(_bytes_of(quoted, is_raw=False)))

    @staticmethod
    def _respell(leaf: Leaf, value: str | bytes) -> None:
        spelled = repr(value)
        leaf.value = spelled[:-1] + "\\\n" * leaf.value.count("\n") + spelled[-1]

    def _edit_parameters(self, node: Node) -> None:
        for name, pattern in self._tuple_parameters(node.children[1]):
            self._surround(pattern, f"{name}: ", "")

    def _edit_lambdef(self, node: Node) -> None:
        for name, pattern in self._tuple_parameters(node.children[1]):
            leaves = _leaves(pattern)
            names = "".join(leaf.value for leaf in leaves)
            # Without the tuple's brackets, a line break in it must be escaped.
            breaks = "".join(leaf.prefix for leaf in leaves[1:]).count("\n")
            for leaf in leaves[1:]:
                leaf.value = leaf.prefix = ""
            leaves[0].value = f" {name}" + "\\\n" * breaks
            self._surround(node.children[-1], "[", f" for {names} in [{name}]][0]")

    _edit_old_lambdef = _edit_lambdef

    def _tuple_parameters(self, parameters: Node | Leaf) -> Iterator[tuple[str, Node]]:
        symbols = pygram.python_symbols
        is_list = parameters.type in (symbols.typedargslist, symbols.varargslist)
        for each in parameters.children if is_list else [parameters]:
            if each.type in (symbols.tfpdef, symbols.vfpdef):
                self._found(each, "tuple parameter")
                yield TUPLE_PARAMETER.format(next(self._tuples)), each


def _bytes_of(quoted: str, is_raw: bool) -> bytes:
    """Read a literal in which only bytes have escapes."""
    by_byte = quoted.encode().decode("latin-1")
    if not is_raw:
        by_byte = re.sub(r"\\\\|\\(?=[uUN])", r"\\\\", by_byte)
    return ast.literal_eval("r" * is_raw + by_byte).encode("latin-1")

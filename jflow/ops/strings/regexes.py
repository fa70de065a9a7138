"""The ops that match and replace regular expressions."""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Callable

from jflow.formats import arrow_strings
from jflow.formats.packed_strings import pack
from jflow.graph import raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.strings import patterns
from jflow.ops.strings.elements import (
    CONTINUATIONS,
    decoded,
    each,
    encoded,
    estimated_bytes,
    is_utf8,
    on_joined,
)

no_gradient("RegexReplace", "StaticRegexReplace", "RegexFullMatch", "StaticRegexFullMatch")

_CLASS = r"\[\^?+\]?+(?:\[:\^?\w+:\]|\\.|[^]\\])*+\]"
_ONE_CLASS = re.compile(rf"(?:{_CLASS}|\\[dswDSW]|[\w ,])(\+?)")
_LITERAL = re.compile(r"[^\0\\.^$*+?()[\]{}|]+")
# A class without any of these has either all the characters beyond ASCII, or none.
_BEYOND_ASCII = re.compile(r"[^\0-\x7f]|\\[pPx0-7]")
# UTF-8 has no such byte.
_MARK, _MARKS = b"\xff", re.compile(b"\xff\xff+")
# A guess at how far apart matches lie, since each takes a call of RE2.
_BYTES_PER_MATCH = 24
# Arrow compiles the pattern for each batch, which takes about as long as this many calls.
_MANY_CALLS = 200

Shortcut = Callable[[bytes], bytes | None]
"""Rewrites strings that zeros join without calling RE2, or gives None where it cannot."""


def _class_shortcut(pattern: str, new: bytes) -> Shortcut | None:
    r"""For one class of characters, such as `\s+`, give a function that replaces its members.

    That turns each of them into a mark, and each mark into `new`. It leaves zeros alone.
    """
    if not (shape := _ONE_CLASS.fullmatch(pattern)) or "-[:" in pattern:
        return None
    matches, is_uniform = patterns.compiled(pattern).matches, not _BEYOND_ASCII.search(pattern)
    members = bytes(code for code in range(1, 128) if matches(bytes([code])))
    has_the_rest = matches("é".encode())
    members += bytes(range(0xC0, 0x100)) * has_the_rest
    table = bytes.maketrans(members, _MARK * len(members))

    def replace(text: bytes) -> bytes | None:
        if text.isascii():
            marked = text.translate(table)
        elif is_uniform and (is_utf8(text) if has_the_rest else _MARK not in text):
            marked = text.translate(table, CONTINUATIONS * has_the_rest)
        else:
            return None
        return (_MARKS.sub(_MARK, marked) if shape[1] and new else marked).replace(_MARK, new)

    return replace


def _matched_shape(x: Operand, *arguments: Operand) -> Shape:
    for argument in arguments:
        shape_rules.with_rank(argument, 0)
    return x.shape


def regex_full_match(input: TensorLike, pattern: TensorLike, name: str | None = None) -> Tensor:
    if isinstance(pattern, str | bytes):
        return raw.StaticRegexFullMatch(input, pattern=pattern, name=name)
    return raw.RegexFullMatch(input, pattern, name=name)


@kernel("StaticRegexFullMatch", shape=_matched_shape, elementwise=True)
def _static_full_match(cx: Context, x: Array, *, pattern: str) -> Array:
    matches = patterns.compiled(pattern).matches
    found = arrow_strings.full_matches(pack(x), pattern) if x.size >= _MANY_CALLS else None
    return each(matches, x, bool) if found is None else found.reshape(x.shape)


@kernel("RegexFullMatch", shape=_matched_shape)
def _full_match(cx: Context, x: Array, pattern: Array) -> Array:
    return _static_full_match(cx, x, pattern=decoded(pattern.item()))


def regex_replace(
    input: TensorLike,
    pattern: TensorLike,
    rewrite: TensorLike,
    replace_global: bool = True,
    name: str | None = None,
) -> Tensor:
    """Rewrite each match of a pattern in RE2's syntax, or only the first, in every string."""
    is_static = isinstance(pattern, str | bytes) and isinstance(rewrite, str | bytes)
    build = raw.StaticRegexReplace if is_static else raw.RegexReplace
    return build(input, pattern=pattern, rewrite=rewrite, replace_global=replace_global, name=name)


@functools.lru_cache(maxsize=128)
def _prepared(
    pattern: str, rewrite: str, every: bool
) -> tuple[patterns.Pattern, patterns.Rewrite, Shortcut | None]:
    compiled = patterns.compiled(pattern, bool(re.search(r"\\[1-9]", rewrite)))
    parts, is_valid = patterns.parse_rewrite(encoded(rewrite), compiled.groups)
    # RE2 cuts a bad rewrite short when it replaces every match, and otherwise replaces nothing.
    if not (is_valid or every):
        return compiled, [0], None
    if not every or len(parts) > 1 or not isinstance(new := parts[0], bytes) or b"\0" in new:
        return compiled, parts, None
    if _LITERAL.fullmatch(pattern):
        return compiled, parts, operator.methodcaller("replace", encoded(pattern), new)
    return compiled, parts, _class_shortcut(pattern, new)


@kernel("StaticRegexReplace", shape=_matched_shape, elementwise=True)
def _static_replace(
    cx: Context, x: Array, *, pattern: str, rewrite: str, replace_global: bool
) -> Array:
    compiled, parts, shortcut = _prepared(pattern, rewrite, replace_global)
    if shortcut and (results := on_joined(shortcut, x)) is not None:
        return results
    if replace_global and x.size + estimated_bytes(x) // _BYTES_PER_MATCH >= _MANY_CALLS:
        results = arrow_strings.replaced(pack(x), pattern, patterns.written(parts))
        if results is not None:
            return results.reshape(x.shape)
    return each(functools.partial(compiled.replace, parts, replace_global), x)


@kernel("RegexReplace", shape=_matched_shape)
def _replace(cx: Context, x: Array, pattern: Array, new: Array, *, replace_global: bool) -> Array:
    texts = {"pattern": decoded(pattern.item()), "rewrite": decoded(new.item())}
    return _static_replace(cx, x, replace_global=replace_global, **texts)

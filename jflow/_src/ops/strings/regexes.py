"""Matching and replacing with regular expressions, which are in RE2's syntax."""

from __future__ import annotations

import re

from jflow._src.graph import raw, shape_rules
from jflow._src.graph.context import Array, Context
from jflow._src.graph.registry import kernel, no_gradient
from jflow._src.graph.shape_rules import Operand, Shape
from jflow._src.graph.tensor import Tensor, TensorLike
from jflow._src.ops.strings import re2
from jflow._src.ops.strings.elements import decoded, each, encoded

no_gradient("RegexReplace", "StaticRegexReplace", "RegexFullMatch", "StaticRegexFullMatch")


def _matched_shape(x: Operand, *arguments: Operand) -> Shape:
    for argument in arguments:
        shape_rules.with_rank(argument, 0)
    return x.shape


def regex_full_match(input: TensorLike, pattern: TensorLike, name: str | None = None) -> Tensor:
    if isinstance(pattern, str | bytes):
        return raw.StaticRegexFullMatch(input, pattern=pattern, name=name)
    return raw.RegexFullMatch(input, pattern, name=name)


@kernel("StaticRegexFullMatch", shape=_matched_shape)
def _static_full_match(cx: Context, x: Array, *, pattern: str) -> Array:
    matchers = [re2.compiled(pattern, is_ascii).fullmatch for is_ascii in (False, True)]
    return each(lambda item: matchers[item.isascii()](decoded(item)) is not None, x, bool)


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
    is_static = isinstance(pattern, str | bytes) and isinstance(rewrite, str | bytes)
    build = raw.StaticRegexReplace if is_static else raw.RegexReplace
    return build(input, pattern=pattern, rewrite=rewrite, replace_global=replace_global, name=name)


@kernel("StaticRegexReplace", shape=_matched_shape)
def _static_replace(
    cx: Context, x: Array, *, pattern: str, rewrite: str, replace_global: bool
) -> Array:
    groups = re2.compiled(pattern).groups
    escapes = re.findall(r"\\(.?)", rewrite, re.DOTALL)
    cx.require(
        all(mark == "\\" or (mark.isdigit() and int(mark) <= groups) for mark in escapes),
        f"cannot rewrite with {rewrite!r}: a backslash must come before another, or before the "
        f"number of one of the pattern's {groups} groups.",
    )
    template = re.sub(r"\\(\d)|\\\\", lambda m: rf"\g<{m[1]}>" if m[1] else m[0], rewrite)

    def replace(item: bytes) -> bytes:
        search, text = re2.compiled(pattern, item.isascii()).search, decoded(item)
        pieces, position, last_end = [], 0, -1
        while position <= len(text) and (match := search(text, position)):
            start, end = match.span()
            if end == last_end:  # Unlike Python, RE2 skips an empty match that follows another.
                pieces.append(text[position : position + 1])
                position += 1
                continue
            pieces += text[position:start], match.expand(template) if escapes else rewrite
            position = last_end = end
            if not replace_global:
                break
        return encoded("".join(pieces) + text[position:])

    return each(replace, x)


@kernel("RegexReplace", shape=_matched_shape)
def _replace(cx: Context, x: Array, pattern: Array, new: Array, *, replace_global: bool) -> Array:
    texts = {"pattern": decoded(pattern.item()), "rewrite": decoded(new.item())}
    return _static_replace(cx, x, replace_global=replace_global, **texts)

"""The ops that match and replace regular expressions."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

from jflow.graph import raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.strings.elements import decoded, each, encoded, estimated_bytes
from jflow.ops.strings.matching import batches, engine, programs

no_gradient("RegexReplace", "StaticRegexReplace", "RegexFullMatch", "StaticRegexFullMatch")

_ONE_CLASS = re.compile(rf"(?:{programs.CLASS}|\\[dswDSW]|[\w ,])(\+?)")
_LITERAL = re.compile(r"[^\\.^$*+?()[\]{}|]+")
# A guess at how far apart matches lie, since each takes a call of RE2.
_BYTES_PER_MATCH = 24


class _Replacer(NamedTuple):
    """`function` rewrites one string, in about `cost` of the time that RE2 would take."""

    function: Callable[[bytes], bytes]
    cost: float
    rewrite: engine.Rewrite


def _ascii_class(pattern: str) -> re.Pattern[bytes] | None:
    r"""For one class of characters, such as `\s+`, list the ASCII ones that RE2 finds in it.

    Such a pattern matches often, and each call of RE2 costs as much as ten matches of that list,
    which cannot backtrack.
    """
    if not (shape := _ONE_CLASS.fullmatch(pattern)) or "-[:" in pattern:
        return None
    matches = engine.compiled(pattern).matches
    members = bytes(code for code in range(128) if matches(bytes([code])))
    return re.compile(b"[%s]%s" % (re.escape(members), shape[1].encode())) if members else None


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
    matches = engine.compiled(pattern).matches
    if not batches.is_worthwhile(x.size):
        return each(matches, x, bool)
    found, left = batches.full_matches(pattern, x.ravel())
    found[left] = each(matches, x.ravel()[left], bool)
    return found.reshape(x.shape)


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
def _replacer(pattern: str, rewrite: str, every: bool) -> _Replacer:
    compiled = engine.compiled(pattern, bool(re.search(r"\\[1-9]", rewrite)))
    parts, is_valid = engine.parse_rewrite(encoded(rewrite), compiled.groups)
    # RE2 cuts a bad rewrite short when it replaces every match, and otherwise replaces nothing.
    if not (is_valid or every):
        return _Replacer(bytes, 0, parts)
    replace = functools.partial(compiled.replace, parts, every)
    if len(parts) == 1 and isinstance(new := parts[0], bytes):
        if _LITERAL.fullmatch(pattern):
            old, most = encoded(pattern), -1 if every else 1
            return _Replacer(lambda text: text.replace(old, new, most), 0, parts)
        if listed := _ascii_class(pattern):
            # `new` holds no backslash, so it is its own template.
            sub, count = listed.sub, 0 if every else 1
            return _Replacer(
                lambda s: sub(new, s, count) if s.isascii() else replace(s), 0.4, parts
            )
    return _Replacer(replace, 1, parts)


@kernel("StaticRegexReplace", shape=_matched_shape, elementwise=True)
def _static_replace(
    cx: Context, x: Array, *, pattern: str, rewrite: str, replace_global: bool
) -> Array:
    replace, cost, parts = _replacer(pattern, rewrite, replace_global)
    if not batches.is_worthwhile(int(cost * (x.size + estimated_bytes(x) / _BYTES_PER_MATCH))):
        return each(replace, x)
    results, left = batches.replaced(pattern, x.ravel(), parts, replace_global)
    results[left] = each(replace, x.ravel()[left])
    return results.reshape(x.shape)


@kernel("RegexReplace", shape=_matched_shape)
def _replace(cx: Context, x: Array, pattern: Array, new: Array, *, replace_global: bool) -> Array:
    texts = {"pattern": decoded(pattern.item()), "rewrite": decoded(new.item())}
    return _static_replace(cx, x, replace_global=replace_global, **texts)

"""Matching and replacing with regular expressions, which RE2 runs in linear time."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

from jflow.graph import errors, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.strings.elements import decoded, each, encoded, quoted

no_gradient("RegexReplace", "StaticRegexReplace", "RegexFullMatch", "StaticRegexFullMatch")

Spans = list[tuple[int, int]]

_ESCAPE = re.compile(rb"\\(.?)", re.DOTALL)
_ONE_CLASS = re.compile(r"(?:\[\^?+\]?+(?:\[:\^?\w+:\]|\\.|[^]\\])*+\]|\\[dswDSW]|[\w ,])(\+?)")
# What RE2 steps over after an empty match: a character, surrogates included, or else one byte.
_CHARACTER = re.compile(
    rb"[\xc2-\xdf][\x80-\xbf]|(?:\xe0[\xa0-\xbf]|[\xe1-\xef][\x80-\xbf])[\x80-\xbf]"
    rb"|(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf]{2}|.?",
    re.DOTALL,
)


class _Pattern(NamedTuple):
    """Each function takes a text, a start and an end. It gives each group's span, or (-1, -1)."""

    search: Callable[[bytes, int, int], Spans]
    full_match: Callable[[bytes, int, int], Spans]
    groups: int


@functools.lru_cache(maxsize=128)
def _compiled(pattern: str, captures: bool) -> _Pattern:
    import re2

    options = re2.Options()
    options.log_errors, options.never_capture = False, not captures
    try:
        compiled = re2.compile(encoded(pattern), options)
    except (re2.error, UnicodeDecodeError) as error:
        cause = decoded(error.args[0]) if isinstance(error.args[0], bytes) else "invalid UTF-8"
        raise errors.invalid(
            f"has an invalid pattern, {quoted(encoded(pattern))}: {cause}.\nPatterns are in RE2's "
            "syntax, which has no lookaround and no backreference."
        ) from None
    # The methods that imitate Python's `re` take three times as long as the binding under them,
    # and `sub` has other rules for empty matches and rewrites than RE2's own.
    engine = compiled._regexp
    anchors = engine.Anchor.UNANCHORED, engine.Anchor.ANCHOR_BOTH
    search, full_match = (functools.partial(engine.Match, anchor) for anchor in anchors)
    return _Pattern(search, full_match, compiled.groups)


@functools.lru_cache(maxsize=128)
def _ascii_class(pattern: str) -> re.Pattern[bytes] | None:
    r"""For one class of characters, such as `\s+`, list the ASCII ones that RE2 finds in it.

    Such a pattern matches often, and each call of RE2 costs as much as ten matches of that list,
    which cannot backtrack.
    """
    if not (shape := _ONE_CLASS.fullmatch(pattern)):
        return None
    match = _compiled(pattern, False).full_match
    members = bytes(code for code in range(128) if match(bytes([code]), 0, 1)[0][0] == 0)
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
    match = _compiled(pattern, False).full_match
    return each(lambda text: match(text, 0, len(text))[0][0] == 0, x, bool)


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


def _parse_rewrite(rewrite: bytes, groups: int) -> tuple[list[bytes | int], bool]:
    """Give the texts and group numbers before the first bad escape, and whether there is none."""
    first, *rest = _ESCAPE.split(rewrite)
    parts: list[bytes | int] = [first]
    for mark, text in zip(rest[::2], rest[1::2]):
        if mark != b"\\" and not mark.isdigit():
            return parts, False
        if mark == b"\\":
            parts.append(mark)
        elif int(mark) <= groups:  # A group that the pattern lacks is empty.
            parts.append(int(mark))
        parts.append(text)
    return parts, True


@kernel("StaticRegexReplace", shape=_matched_shape, elementwise=True)
def _static_replace(
    cx: Context, x: Array, *, pattern: str, rewrite: str, replace_global: bool
) -> Array:
    search, _, groups = _compiled(pattern, bool(re.search(r"\\[1-9]", rewrite)))
    parts, is_valid = _parse_rewrite(encoded(rewrite), groups)
    # RE2 cuts a bad rewrite short when it replaces every match, and otherwise replaces nothing.
    if not (is_valid or replace_global):
        return x
    fixed = parts[0] if len(parts) == 1 and isinstance(parts[0], bytes) else None

    def replace(text: bytes) -> bytes:
        pieces: list[bytes] = []
        size, position, copied, last_end = len(text), 0, 0, -1
        while position <= size:
            spans = search(text, position, size)
            start, end = spans[0]
            if start < 0:
                break
            if end != last_end:  # An empty match straight after another match does not count.
                pieces.append(text[copied:start])
                if fixed is not None:
                    pieces.append(fixed)
                else:
                    for part in parts:
                        pieces.append(text[slice(*spans[part])] if isinstance(part, int) else part)
                position = copied = last_end = end
                if not replace_global:
                    break
            else:
                position += len(_CHARACTER.match(text, position)[0]) or 1  # type: ignore[index]
        return b"".join(pieces) + text[copied:] if pieces else text

    if fixed is None or not (listed := _ascii_class(pattern)):
        return each(replace, x)
    count = 0 if replace_global else 1  # `fixed` holds no backslash, so it is its own template.
    return each(lambda s: listed.sub(fixed, s, count) if s.isascii() else replace(s), x)


@kernel("RegexReplace", shape=_matched_shape)
def _replace(cx: Context, x: Array, pattern: Array, new: Array, *, replace_global: bool) -> Array:
    texts = {"pattern": decoded(pattern.item()), "rewrite": decoded(new.item())}
    return _static_replace(cx, x, replace_global=replace_global, **texts)

"""Regular expressions. Patterns are in RE2's syntax, which is translated to Python's."""

from __future__ import annotations

import functools
import itertools
import re
import sys
import unicodedata
from collections.abc import Callable

from jflow._src.graph import errors, raw, shape_rules
from jflow._src.graph.context import Array, Context
from jflow._src.graph.registry import kernel, no_gradient
from jflow._src.graph.shape_rules import Operand, Shape
from jflow._src.graph.tensor import Tensor, TensorLike
from jflow._src.ops.strings.elements import decoded, each, encoded

_POSIX_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "ascii": r"\x00-\x7f",
    "blank": r"\t ",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\t-\r ",
    "upper": "A-Z",
    "word": "0-9A-Z_a-z",
    "xdigit": "0-9A-Fa-f",
}
# In RE2 these know only ASCII, although `.` and case folding know all of Unicode.
_PERL_CLASSES = {"d": "0-9", "s": r"\t\n\f\r ", "w": _POSIX_CLASSES["word"]}
_ANCHORS = {r"\z": r"\Z", r"\b": r"(?a:\b)", r"\B": r"(?a:\B)"}
_CLASS = r"\[:\^?\w+:\]|\\[pP](?:\{\^?\w+\}|\w)|\\x\{\w+\}|\\."
_BRACKETS = rf"\[\^?\]?(?:{_CLASS}|[^\]])*\]"
_TOKEN = re.compile(rf"\\Q.*?(?:\\E|\Z)|{_BRACKETS}|{_CLASS}|\$", re.DOTALL)
_BRACKETED_TOKEN = re.compile(rf"{_CLASS}|[\[&|~]", re.DOTALL)
_MULTILINE = re.compile(r"\(\?[is]*m")

no_gradient("RegexReplace", "StaticRegexReplace", "RegexFullMatch", "StaticRegexFullMatch")


def _ranges(belongs: Callable[[str], bool]) -> str:
    """Write the characters that pass a test as the inside of a pair of brackets."""
    runs = itertools.groupby(map(chr, range(sys.maxunicode + 1)), belongs)
    members = (list(run) for is_member, run in runs if is_member)
    return "".join(f"{re.escape(run[0])}-{re.escape(run[-1])}" for run in members)


@functools.cache
def _members(token: str) -> str | None:
    """Spell out a named class, for use between brackets. Any other token gives None."""
    name = token[2:].strip("{^:]}")
    if token.startswith("[:") and name in _POSIX_CLASSES:
        members = _POSIX_CLASSES[name]
    elif token[1:].lower() in _PERL_CLASSES:
        members = _PERL_CLASSES[token[1].lower()]
    elif token[:2].lower() == r"\p":
        if not re.fullmatch("[CLMNPSZ][a-z]?", name):
            message = (
                f"does not support {token}. List the script's ranges, as in [\\x{{4e00}}-...]."
            )
            raise errors.UnimplementedError(None, None, message)
        members = _ranges(lambda character: unicodedata.category(character).startswith(name))
    else:
        return None
    if token[1].isupper() == ("^" in token):
        return members
    outside = re.compile(f"[^{members}]")
    return _ranges(lambda character: bool(outside.match(character)))


def _literal(token: str) -> str:
    if token.startswith(r"\x{"):
        return re.escape(chr(int(token[3:-1], 16)))
    return "\\" + token if len(token) == 1 else token


def _translate(pattern: str) -> str:
    def rewrite(match: re.Match[str]) -> str:
        token = match[0]
        if token == "$":
            return token if _MULTILINE.search(pattern) else r"\Z"
        if token.startswith(r"\Q"):
            return re.escape(token[2:].removesuffix(r"\E"))
        if token.startswith("["):
            return "[" + _BRACKETED_TOKEN.sub(lambda m: _members(m[0]) or _literal(m[0]), token[1:])
        if token[1].lower() in _PERL_CLASSES:
            return f"[{'^' * token[1].isupper()}{_PERL_CLASSES[token[1].lower()]}]"
        members = _members(token)
        return f"[{members}]" if members else _ANCHORS.get(token) or _literal(token)

    return _TOKEN.sub(rewrite, pattern)


@functools.lru_cache(maxsize=256)
def _compile(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(_translate(pattern))
    except (re.error, ValueError) as error:
        raise errors.invalid(f"cannot use the pattern {pattern!r}: {error}.") from None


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
    matches = _compile(pattern).fullmatch
    return each(lambda item: matches(decoded(item)) is not None, x, bool)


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
    compiled = _compile(pattern)
    escapes = re.findall(r"\\(.?)", rewrite, re.DOTALL)
    cx.require(
        all(mark == "\\" or (mark.isdigit() and int(mark) <= compiled.groups) for mark in escapes),
        f"cannot rewrite with {rewrite!r}: a backslash must come before another, or before the "
        f"number of one of the pattern's {compiled.groups} groups.",
    )
    template = re.sub(r"\\(\d)|\\\\", lambda m: rf"\g<{m[1]}>" if m[1] else m[0], rewrite)

    def replace(item: bytes) -> bytes:
        last_end = -1

        def expand(match: re.Match[str]) -> str:
            # Unlike Python, RE2 finds no empty match directly after another match.
            nonlocal last_end
            is_echo, last_end = match.end() == last_end, match.end()
            return "" if is_echo else match.expand(template) if escapes else rewrite

        return encoded(compiled.sub(expand, decoded(item), 0 if replace_global else 1))

    return each(replace, x)


@kernel("RegexReplace", shape=_matched_shape)
def _replace(cx: Context, x: Array, pattern: Array, new: Array, *, replace_global: bool) -> Array:
    texts = {"pattern": decoded(pattern.item()), "rewrite": decoded(new.item())}
    return _static_replace(cx, x, replace_global=replace_global, **texts)

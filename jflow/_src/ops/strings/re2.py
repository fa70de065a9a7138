"""Compiling patterns in RE2's syntax, by translating them to Python's."""

from __future__ import annotations

import functools
import itertools
import re
import sys
import unicodedata
from collections.abc import Callable

from jflow._src.graph import errors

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
_SPELLINGS = {
    "$": r"(?:\Z|(?=\n^))",  # The `^` can match there only under the flag `m`.
    "{,": r"\{,",
    r"\z": r"\Z",
    r"\b": r"(?a:\b)",
    r"\B": r"(?!(?a:\b))",
}
# No class matches a byte that is not UTF-8.
_NOT_A_STRAY_BYTE = r"(?<![\udc80-\udcff])"
_CLASS = r"\[:\^?\w+:\]|\\[pP](?:\{\^?\w+\}|\w)|\\x\{\w+\}|\\."
_BRACKETS = rf"\[\^?\]?(?:{_CLASS}|[^\]])*\]"
_TOKEN = re.compile(rf"\\Q.*?(?:\\E|\Z)|{_BRACKETS}|{_CLASS}|\(\?[-ims]+\)|\{{,|[$.(|)]", re.S)
_BRACKETED_TOKEN = re.compile(rf"{_CLASS}|[\[&|~]", re.DOTALL)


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


def _one_character(token: str) -> str | None:
    """Translate a token that matches any of several characters. Any other gives None."""
    if token == ".":
        return token
    if token.startswith("["):
        return "[" + _BRACKETED_TOKEN.sub(lambda m: _members(m[0]) or _literal(m[0]), token[1:])
    if token[1:].lower() in _PERL_CLASSES:
        return f"[{'^' * token[1].isupper()}{_PERL_CLASSES[token[1].lower()]}]"
    members = _members(token)
    return members and f"[{members}]"


def _translate(pattern: str, is_ascii: bool) -> str:
    # RE2's `(?i)` holds to the end of its group, so each becomes a `(?i:` that stays open as long.
    open_flags: list[list[str]] = [[]]

    def rewrite(match: re.Match[str]) -> str:
        token, flags = match[0], open_flags[-1]
        if token == "(":
            open_flags.append([])
            return token
        if token.startswith("(?"):
            flags.append(token[:-1] + ":")
            return flags[-1]
        if token == "|":
            return ")" * len(flags) + token + "".join(flags)
        if token == ")":
            return ")" * len(open_flags.pop()) + token if len(open_flags) > 1 else token
        if token.startswith(r"\Q"):
            return re.escape(token[2:].removesuffix(r"\E"))
        if choice := _one_character(token):
            return choice if is_ascii else f"(?:{choice}{_NOT_A_STRAY_BYTE})"
        return _SPELLINGS.get(token) or _literal(token)

    return _TOKEN.sub(rewrite, pattern) + ")" * len(open_flags[0])


@functools.lru_cache(maxsize=256)
def compiled(pattern: str, is_ascii: bool = True) -> re.Pattern[str]:
    """Compile for text from `elements.decoded`. The pattern is faster if that text `is_ascii`."""
    try:
        return re.compile(_translate(pattern, is_ascii))
    except (re.error, ValueError) as error:
        raise errors.invalid(f"cannot use the pattern {pattern!r}: {error}.") from None

"""Matching and rewriting one string at a time, with RE2."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

from jflow.graph import errors
from jflow.ops.strings.elements import decoded, encoded, quoted

Spans = list[tuple[int, int]]
Rewrite = list[bytes | int]
"""The texts and the numbers of groups that take the place of a match."""

_ESCAPE = re.compile(rb"\\(.?)", re.DOTALL)
# What RE2 steps over after an empty match: a character, surrogates included, or else one byte.
_CHARACTER = re.compile(
    rb"[\xc2-\xdf][\x80-\xbf]|(?:\xe0[\xa0-\xbf]|[\xe1-\xef][\x80-\xbf])[\x80-\xbf]"
    rb"|(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf]{2}|.?",
    re.DOTALL,
)


class Pattern(NamedTuple):
    """Each function takes a text, a start and an end. It gives each group's span, or (-1, -1)."""

    search: Callable[[bytes, int, int], Spans]
    full_match: Callable[[bytes, int, int], Spans]
    groups: int

    def matches(self, text: bytes) -> bool:
        return self.full_match(text, 0, len(text))[0][0] == 0

    def replace(self, rewrite: Rewrite, every: bool, text: bytes) -> bytes:
        pieces: list[bytes] = []
        search, size, position, copied, last_end = self.search, len(text), 0, 0, -1
        while position <= size:
            spans = search(text, position, size)
            start, end = spans[0]
            if start < 0:
                break
            if end != last_end:  # An empty match straight after another match does not count.
                pieces.append(text[copied:start])
                for part in rewrite:
                    pieces.append(text[slice(*spans[part])] if isinstance(part, int) else part)
                position = copied = last_end = end
                if not every:
                    break
            else:
                position += len(_CHARACTER.match(text, position)[0]) or 1  # type: ignore[index]
        return b"".join(pieces) + text[copied:] if pieces else text


@functools.lru_cache(maxsize=128)
def compiled(pattern: str, captures: bool = False) -> Pattern:
    import re2

    options = re2.Options()
    options.log_errors, options.never_capture = False, not captures
    try:
        found = re2.compile(encoded(pattern), options)
    except (re2.error, UnicodeDecodeError) as error:
        cause = decoded(error.args[0]) if isinstance(error.args[0], bytes) else "invalid UTF-8"
        raise errors.invalid(
            f"has an invalid pattern, {quoted(encoded(pattern))}: {cause}.\nPatterns are in RE2's "
            "syntax, which has no lookaround and no backreference."
        ) from None
    # The methods that imitate Python's `re` take three times as long as the binding under them,
    # and `sub` has other rules for empty matches and rewrites than RE2's own.
    engine = found._regexp
    anchors = engine.Anchor.UNANCHORED, engine.Anchor.ANCHOR_BOTH
    search, full_match = (functools.partial(engine.Match, anchor) for anchor in anchors)
    return Pattern(search, full_match, found.groups)


def parse_rewrite(rewrite: bytes, groups: int) -> tuple[Rewrite, bool]:
    """Give the parts before the first bad escape, and whether there is none."""
    first, *rest = _ESCAPE.split(rewrite)
    parts: Rewrite = [first]
    for mark, text in zip(rest[::2], rest[1::2]):
        if mark != b"\\" and not mark.isdigit():
            return parts, False
        if mark == b"\\":
            parts.append(mark)
        elif int(mark) <= groups:  # A group that the pattern lacks is empty.
            parts.append(int(mark))
        parts.append(text)
    return parts, True


def written(rewrite: Rewrite) -> bytes:
    """Give a rewrite in RE2's syntax."""
    return b"".join(
        rb"\%d" % x if isinstance(x, int) else x.replace(b"\\", rb"\\") for x in rewrite
    )

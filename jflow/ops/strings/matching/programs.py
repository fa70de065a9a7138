"""Turning a pattern that RE2 has accepted into the program of a nondeterministic automaton.

Only the structure is parsed. An *atom*, which matches one character, stays a pattern for RE2.
"""

from __future__ import annotations

import dataclasses
import re
from typing import NamedTuple

GROUPS = 10
"""A rewrite can name only so many groups, of which the first is the whole match."""
CLASS = r"\[\^?+\]?+(?:\[:\^?\w+:\]|\\.|[^]\\])*+\]"

_MOST_INSTRUCTIONS = 5000
_TOKEN = re.compile(
    r"(?P<repeat>(?:[*+?]|\{(?P<least>0|[1-9]\d{0,3})(?:,(?P<most>0|[1-9]\d{0,3}|))?\})\??)"
    r"|(?P<flags>\(\?(?P<set>[imsU]*)(?:-(?P<cleared>[imsU]+))?[:)])"
    r"|(?P<group>\((?:\?P?<\w+>|(?!\?)))|(?P<close>\))|(?P<bar>\|)"
    r"|(?P<assertion>[$^]|\\[Abz])"
    rf"|(?P<atom>{CLASS}|\\[pPx]\{{[^}}]*\}}|\\[pP]\w|\\x\w\w|\\[adfnrstvwDSW\W_]|(?!\{{\d)[^\\(\[])"
    r"|(?P<other>.)",
    re.ASCII | re.DOTALL,
)
_BOUNDS = {"*": (0, None), "+": (1, None), "?": (0, 1)}


class Unsupported(Exception):
    """The pattern is too large, or has a rare form on which only RE2 knows what it does."""


class Instruction(NamedTuple):
    """A step of a thread, after which it goes on at each of the relative `jumps`, the best first.

    It needs the next character to match its `atom`, or its `assertion` to hold, if it has one.
    `saves` has a bit for each bound of a group that lies here. One with no jumps is the match.
    """

    jumps: tuple[int, ...] = (1,)
    atom: str = ""
    assertion: str = ""
    saves: int = 0


class _Fragment(NamedTuple):
    code: list[Instruction]
    can_be_empty: bool


@dataclasses.dataclass
class _Group:
    flags: frozenset[str]
    number: int | None
    alternatives: list[list[_Fragment]] = dataclasses.field(default_factory=lambda: [[]])

    def fragment(self) -> _Fragment:
        branches = [[step for part in parts for step in part.code] for parts in self.alternatives]
        code = branches.pop()
        for branch in reversed(branches):
            skip = Instruction((len(code) + 1,))
            code = _limited([Instruction((1, len(branch) + 2)), *branch, skip, *code])
        if self.number is not None and self.number < GROUPS:
            start = 1 << 2 * self.number
            code = [Instruction(saves=start), *code, Instruction(saves=start << 1)]
        empty = any(all(part.can_be_empty for part in parts) for parts in self.alternatives)
        return _Fragment(_limited(code), empty)


def program(pattern: str, is_full: bool) -> list[Instruction]:
    """Give a program that finds the first match, or one that must match the whole text."""
    if "-[:" in pattern:  # This bracket may end a range, or start the name of a class.
        raise Unsupported
    groups, count = [_Group(frozenset(), 0)], 0
    for token in _TOKEN.finditer(pattern):
        group, text = groups[-1], token[0]
        parts = group.alternatives[-1]
        match token.lastgroup:
            case "atom":
                flags = "".join(sorted(group.flags & {"i", "s"}))
                parts.append(_Fragment([Instruction(atom=f"(?{flags}:{text})")], False))
            case "assertion":
                kind = text if "m" in group.flags else {"^": r"\A", "$": r"\z"}.get(text, text)
                parts.append(_Fragment([Instruction(assertion=kind)], True))
            case "repeat" if parts:
                parts.append(_repeated(parts.pop(), token, "U" in group.flags))
            case "flags":
                changed = group.flags.union(token["set"]).difference(token["cleared"] or "")
                if text.endswith(":"):
                    groups.append(_Group(changed, None))
                else:
                    group.flags = changed
            case "group":
                count += 1
                groups.append(_Group(group.flags, count))
            case "close":
                groups[-2].alternatives[-1].append(groups.pop().fragment())
            case "bar":
                group.alternatives.append([])
            case _:
                raise Unsupported
    code, match = groups[0].fragment().code, Instruction(())
    if is_full:
        return [*code, Instruction(assertion=r"\z"), match]
    return [Instruction((2, 1)), Instruction((-1,), "(?s:.)"), *code, match]


def _repeated(part: _Fragment, token: re.Match[str], swaps_greed: bool) -> _Fragment:
    text, size = token[0], len(part.code)
    if token["least"] is None:
        least, most = _BOUNDS[text[0]]
    else:
        least = int(token["least"])
        most = None if token["most"] == "" else int(token["most"] or least)
    if (part.can_be_empty and most != 1) or size * (most or least) > _MOST_INSTRUCTIONS:
        raise Unsupported
    is_lazy = (len(text) > 1 and text.endswith("?")) != swaps_greed

    def choice(more: int, enough: int) -> Instruction:
        return Instruction((enough, more) if is_lazy else (more, enough))

    if most is None:
        code = [*part.code * max(least, 1), choice(-size, 1)]
        return _Fragment(code if least else [choice(1, len(code) + 1), *code], not least)
    code = part.code * least
    for left in range(most - least, 0, -1):
        code += [choice(1, left * (size + 1)), *part.code]
    return _Fragment(code, part.can_be_empty or not least)


def _limited(code: list[Instruction]) -> list[Instruction]:
    if len(code) > _MOST_INSTRUCTIONS:
        raise Unsupported
    return code

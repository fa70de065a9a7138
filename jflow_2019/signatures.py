"""Calling a function as its old signature allowed."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

Result = TypeVar("Result")


def old_form(
    function: Callable[..., Result], names: Mapping[str, str] = {}, order: Sequence[str] = ()
) -> Callable[..., Result]:
    """Have `function` take keywords by their old `names`, and keyword-only arguments by position.

    A keyword whose new name is empty is dropped. `order` lists the old positional parameters, where
    they are not today's in today's order.
    """
    first, rest = 0, order
    if not order:
        parameters = inspect.signature(function).parameters.values()
        kinds = [each.kind for each in parameters]
        first = sum(kind < inspect.Parameter.VAR_POSITIONAL for kind in kinds)
        if inspect.Parameter.VAR_POSITIONAL not in kinds:
            rest = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]

    @functools.wraps(function, updated=())
    def old(*arguments: object, **options: object) -> Result:
        if first < len(arguments) <= first + len(rest):
            arguments, options = arguments[:first], dict(zip(rest, arguments[first:]), **options)
        renamed = {names.get(key, key): value for key, value in options.items()}
        renamed.pop("", None)
        return function(*arguments, **renamed)

    return old


def from_table(function: Callable[..., Result], text: str) -> Callable[..., Result]:
    """Read what the table has in brackets after a function's name."""
    parts = [part.partition(">") for part in text.strip("()").split(",") if part]
    names = {old: new for old, arrow, new in parts if arrow}
    return old_form(function, names, [old for old, arrow, _ in parts if not arrow])

"""Sharing out the arguments of `compile` and `fit` among a model's outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any


def per_output(
    argument: str, given: object, names: Sequence[str], absent: object = None
) -> list[Any]:
    """Take a dictionary by output name, a list in the outputs' order, or one value for all."""
    if isinstance(given, Mapping):
        if unknown := [key for key in given if key not in names]:
            raise ValueError(f"{argument} names {unknown}, but the outputs are {list(names)}.")
        return [given.get(name, absent) for name in names]
    if isinstance(given, list | tuple):
        if len(given) != len(names):
            raise ValueError(
                f"{argument} has {len(given)} entries, and needs one for each of {list(names)}."
            )
        return list(given)
    return [absent if given is None else given] * len(names)

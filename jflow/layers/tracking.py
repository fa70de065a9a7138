"""Keeping an attribute out of a checkpoint, or adding to it what is no attribute."""

from __future__ import annotations

_UNTRACKED = "_untracked_attributes"
_NAMED = "_named_dependencies"


class NoDependency:
    """Wraps a value for one assignment. The attribute is then the value itself."""

    def __init__(self, value: object) -> None:
        self.value = value


class Tracker:
    """An object that owns the variables among its attributes."""

    def __setattr__(self, name: str, value: object) -> None:
        if isinstance(value, NoDependency):
            value = value.value
            vars(self)[_UNTRACKED] = {*vars(self).get(_UNTRACKED, ()), name}
        elif name in (untracked := vars(self).get(_UNTRACKED, ())):
            vars(self)[_UNTRACKED] = untracked - {name}
        super().__setattr__(name, value)

    def _no_dependency(self, value: object) -> NoDependency:
        return NoDependency(value)

    def _track_trackable(self, trackable: object, name: str, overwrite: bool = False) -> object:
        """Follow `trackable` as if it were the attribute `name`, without making it one."""
        named = vars(self).setdefault(_NAMED, {})
        if not overwrite and named.get(name, trackable) is not trackable:
            raise ValueError(f"Another object is tracked as '{name}'. Pass overwrite=True.")
        named[name] = trackable
        return trackable


def tracked_attributes(owner: object) -> dict[str, object]:
    found = vars(owner)
    if _UNTRACKED not in found and _NAMED not in found:
        return found
    left_out = {*found.get(_UNTRACKED, ()), _NAMED}
    kept = {name: value for name, value in found.items() if name not in left_out}
    return kept | found.get(_NAMED, {})

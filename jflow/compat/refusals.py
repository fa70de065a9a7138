"""Stand-ins for the parts of TensorFlow that jflow does not have.

A stand-in is a class, so a program can import it, subclass it, and pass it to `isinstance`. Only a
call fails, which lets the many programs run that merely offer such a feature behind a flag.
"""

from __future__ import annotations

import abc
import functools
from typing import Any, NoReturn


class Refusal(abc.ABCMeta):
    """An ABCMeta, so that a subclass of a stand-in may be abstract."""

    _path: str
    _reason: tuple[str, str]

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(explain(cls))

    def __getattr__(cls, name: str) -> Refusal:
        if name.startswith("_"):
            raise AttributeError(name)
        return stand_in(f"{cls._path}.{name}", cls._reason)


@functools.cache
def stand_in(path: str, reason: tuple[str, str]) -> Refusal:
    """Make the stand-in for `path`. `reason` is the feature's name and what to do instead."""
    refusal = Refusal(path.rpartition(".")[2], (), {"_path": path, "_reason": reason})
    refusal.__doc__ = explain(refusal)
    return refusal


def explain(refusal: Refusal) -> str:
    feature, advice = refusal._reason
    return f"jflow does not support {feature} ({refusal._path}). {advice}"

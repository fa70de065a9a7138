"""AutoGraph's settings: its optional features, whether it is on, and what it logs."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import os
import threading
from collections.abc import Iterable, Iterator

from jflow.platform import logging


class Feature(enum.Enum):
    """A conversion that happens only on request."""

    ALL = "ALL"
    AUTO_CONTROL_DEPS = "AUTO_CONTROL_DEPS"
    ASSERT_STATEMENTS = "ASSERT_STATEMENTS"
    BUILTIN_FUNCTIONS = "BUILTIN_FUNCTIONS"
    EQUALITY_OPERATORS = "EQUALITY_OPERATORS"
    LISTS = "LISTS"
    NAME_SCOPES = "NAME_SCOPES"

    @classmethod
    def all(cls) -> tuple[Feature, ...]:
        return tuple(cls)

    @classmethod
    def all_but(cls, exclude: Features) -> tuple[Feature, ...]:
        left_out = {cls.ALL, *_listed(exclude)}
        return tuple(feature for feature in cls if feature not in left_out)


Features = Feature | Iterable[Feature] | None


def _listed(features: Features) -> frozenset[Feature]:
    return frozenset([features] if isinstance(features, Feature) else map(Feature, features or ()))


@dataclasses.dataclass(frozen=True, init=False)
class ConversionOptions:
    """How to convert a function. If `recursive`, so are the functions that it calls."""

    recursive: bool
    optional_features: frozenset[Feature]

    def __init__(
        self,
        recursive: bool = False,
        user_requested: bool = False,
        internal_convert_user_code: bool = True,
        optional_features: Features = Feature.ALL,
    ) -> None:
        if not internal_convert_user_code:
            raise ValueError("For internal_convert_user_code=False, just call the function.")
        vars(self).update(recursive=bool(recursive), optional_features=_listed(optional_features))

    def uses(self, feature: Feature) -> bool:
        return feature in self.optional_features or Feature.ALL in self.optional_features


USUAL = ConversionOptions(recursive=True, optional_features=None)


class _Status(threading.local):
    is_enabled = True


status = _Status()


@contextlib.contextmanager
def enabled(is_enabled: bool) -> Iterator[None]:
    """Say whether datasets and layers convert their functions in this block."""
    outer, status.is_enabled = status.is_enabled, is_enabled
    try:
        yield
    finally:
        status.is_enabled = outer


_verbosity: int | None = None
_logs_to_stdout = False


def set_verbosity(level: int, alsologtostdout: bool = False) -> None:
    """From 1, log each function that is converted or cannot be. From 2, log its new code too."""
    global _verbosity, _logs_to_stdout
    _verbosity, _logs_to_stdout = level, alsologtostdout


def verbosity() -> int:
    return int(os.environ.get("AUTOGRAPH_VERBOSITY") or 0) if _verbosity is None else _verbosity


def log(level: int, message: str) -> None:
    if verbosity() >= level:
        logging.info("%s", message)
        if _logs_to_stdout:
            print(message)


class AutoGraphError(Exception):
    pass


class ConversionError(AutoGraphError):
    """A function cannot be converted. The message says why."""

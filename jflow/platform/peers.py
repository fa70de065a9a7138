"""What code that writes files, reads a clock or draws a seed must ask when many hosts run it.

In a single process each function does the obvious thing, at no cost.
"""

from __future__ import annotations

import contextlib
import functools
import math
import os
from collections.abc import Callable
from typing import Any

from jflow.graph import errors

TIMEOUT_SWITCH = "JFLOW_PEER_TIMEOUT"
_DEFAULT_TIMEOUT = 300

job: Any = None
"""The `distributed.hosts.job.Job` that this process has joined, if any."""


class LostPeerError(errors.UnavailableError):
    """Another process has died, or never came."""


class OutOfStepError(errors.AbortedError):
    """Processes that should do the same thing do not."""


class DisagreementError(errors.InvalidArgumentError):
    """Processes were given different descriptions of their job."""


FINAL = (LostPeerError, OutOfStepError, DisagreementError)
"""A new session cannot recover from these. The whole job has to start again."""


def timeout() -> float:
    """Give the seconds for which a process waits for another that is late or silent."""
    text = os.environ.get(TIMEOUT_SWITCH) or _DEFAULT_TIMEOUT
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise ValueError(f"{TIMEOUT_SWITCH} is {text!r}. Set it to a number of seconds.")


def is_first() -> bool:
    return job is None or job.index == 0


def gathered(activity: str, value: Any) -> list[Any]:
    """List each process's `value`, which must suit JSON. A background thread has only its own."""
    return job.gather(activity, value) if job is not None and job.is_in_step() else [value]


def first(activity: str, value: Any) -> Any:
    return gathered(activity, value)[0]


def once(action: Callable[..., None]) -> Callable[..., None]:
    """Decorate a function that process 0 runs for all. The others wait, and share its OpError."""

    @functools.wraps(action)
    def run(*args: Any, **kwargs: Any) -> None:
        if job is None:
            return action(*args, **kwargs)
        try:
            if job.index == 0:
                with job.alone():
                    action(*args, **kwargs)
        except errors.OpError as error:
            gathered(action.__name__, [error.error_code, error.message])
            raise
        if failure := first(action.__name__, None):
            code, message = failure
            raise errors.exception_type_from_error_code(code)(None, None, message, code)

    return run


def entropy(purpose: str, size: int) -> bytes:
    """Draw fresh bytes, which are the same on every host unless each has its own data."""
    return os.urandom(size) if job is None else job.entropy(purpose, size)


def _after_fork() -> None:
    global job
    job = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

"""The settings of TensorFlow's eager runtime. Here an op always raises its own error, and a tensor
goes to whichever device needs it, so they change no result."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from jflow.compat.config import list_logical_devices
from jflow.eager.switches import enable_eager_execution
from jflow.platform import flags

SYNC, ASYNC = range(2)
DEVICE_PLACEMENT_EXPLICIT, DEVICE_PLACEMENT_WARN, DEVICE_PLACEMENT_SILENT = range(3)


def set_execution_mode(mode: int | None) -> None:
    if mode not in (None, SYNC, ASYNC):
        raise ValueError(f"The execution mode is tfe.SYNC or tfe.ASYNC, not {mode!r}.")


def execution_mode(mode: int | None) -> contextlib.AbstractContextManager[None]:
    set_execution_mode(mode)
    return contextlib.nullcontext()


def async_wait() -> None:
    """No op is left whose error could still come."""


def num_gpus() -> int:
    return len(list_logical_devices("GPU"))


def run(main: Callable[..., object] | None = None, argv: list[str] | None = None) -> None:
    """Call `tf.app.run` under eager execution."""
    enable_eager_execution()
    flags.run(main, argv)

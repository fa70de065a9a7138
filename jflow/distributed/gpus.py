"""Which of a host's GPUs a process takes, and how much of their memory.

XLA reads these settings when it starts, so as in TensorFlow the first session's options hold.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Protocol

from jflow.graph import errors
from jflow.platform import jax_internals

_SETTINGS = ("jax_cuda_visible_devices", "jax_rocm_visible_devices")

place: tuple[int, int] | None = None
"""In a job, this process's number among those of its host, and how many those are."""

assigned: Sequence[int] | None = None
"""The GPUs that a scheduler has given this process."""

visible: Sequence[int] | None = None
"""The GPUs that `set_visible_devices` has left for sessions."""

is_chosen = False
"""Whether XLA sees only the GPUs of a `visible_device_list`."""


class Options(Protocol):
    allow_growth: bool
    per_process_gpu_memory_fraction: float
    visible_device_list: str


def allow_growth() -> None:
    """Have XLA take a GPU's memory as it needs it, if it has yet to start."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def set_options(options: Options) -> None:
    global is_chosen
    if options.allow_growth:
        allow_growth()
    fraction = options.per_process_gpu_memory_fraction
    # XLA refuses to start if both spellings are set.
    if fraction and "XLA_CLIENT_MEM_FRACTION" not in os.environ:
        os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", f"{fraction:g}")
    if place is not None and options.visible_device_list and not jax_internals.has_started():
        _show(numbers("visible_device_list", options.visible_device_list))
        is_chosen = True


def follow_environment() -> None:
    """Apply the variables as they are now, which a script may have changed since it began."""
    if os.environ.get("TF_FORCE_GPU_ALLOW_GROWTH") == "true":
        allow_growth()
    if is_chosen or jax_internals.has_started():
        return
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    count = None if listed is None else listed.count(",") + 1
    if given := os.environ.get("JAX_LOCAL_DEVICE_IDS"):
        _show(numbers("JAX_LOCAL_DEVICE_IDS", given))
    elif own := assigned or (place is not None and place[1] > 1 and place[:1]):
        # Where that variable leaves a process only its own GPU, the number of that is 0.
        _show([number % count if count else number for number in own])


def numbers(setting: str, text: str) -> list[int]:
    words = [word.strip() for word in text.split(",")]
    if not all(map(str.isdecimal, words)):
        raise errors.invalid(f"{setting} is '{text}'. List numbers of GPUs, with commas between.")
    return list(map(int, words))


def _show(chosen: Sequence[int]) -> None:
    import jax

    for setting in _SETTINGS:
        jax.config.update(setting, ",".join(map(str, chosen)))

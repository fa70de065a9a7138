"""JAX's 64-bit mode, for the length of a block and never longer."""

from __future__ import annotations

import jax

from jflow.platform.interrupts import Deferral


class enabled(Deferral):
    """Like `jax.enable_x64`, which Ctrl-C can leave switched on as it is entered or left."""

    __slots__ = ("_mode",)

    def __init__(self, value: bool = True) -> None:
        super().__init__()
        self._mode = jax.enable_x64(value)

    def __enter__(self) -> None:
        super().__enter__()
        self._mode.__enter__()

    def __exit__(self, *_: object) -> None:
        self._mode.__exit__(None, None, None)
        super().__exit__()

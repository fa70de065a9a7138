"""Keeping fsspec's event loop usable until the program's last moment.

The loop looks up host names in a thread pool, and Python closes every pool when the main thread
ends. Other threads and exit handlers still save and flush after that.
"""

from __future__ import annotations

import asyncio
import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ParamSpec, TypeVar

import fsspec.asyn

_P = ParamSpec("_P")
_T = TypeVar("_T")


class _LastingExecutor(ThreadPoolExecutor):
    def submit(self, fn: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> Future[_T]:
        try:
            return super().submit(fn, *args, **kwargs)
        except RuntimeError:
            future: Future[_T] = Future()
        try:
            future.set_result(fn(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


def is_current() -> bool:
    return threading.current_thread() is fsspec.asyn.iothread[0]


def prepare() -> None:
    _prepare(fsspec.asyn.get_loop())


@functools.cache
def _prepare(loop: asyncio.AbstractEventLoop) -> None:
    loop.set_default_executor(_LastingExecutor(thread_name_prefix="fsspec"))

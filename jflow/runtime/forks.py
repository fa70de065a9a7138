"""Leaving a forked child sessions that it can use.

XLA's threads do not exist in the child, so any call to it would hang. The interpreter still works,
provided that no lock was held at the fork, and no variable was still being computed.
"""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from typing import TYPE_CHECKING

from jflow.backends.cells import Memory
from jflow.platform import jax_internals

if TYPE_CHECKING:
    from jflow.graph.graph import Graph
    from jflow.runtime.store import Store

REASON = "this process was forked after XLA had started"

is_xla_lost = False

_graphs: weakref.WeakSet[Graph] = weakref.WeakSet()
_stores: weakref.WeakSet[Store] = weakref.WeakSet()
_watching = threading.RLock()
_held = contextlib.ExitStack()


def watch(graph: Graph, store: Store) -> None:
    with _watching:
        _graphs.add(graph)
        _stores.add(store)


def _before_fork() -> None:
    _watching.acquire()
    for store in _stores:
        _held.enter_context(store.lock)
        for cell in [] if is_xla_lost else list(store.cells.values()):
            if hasattr(cell.device, "block_until_ready"):
                with contextlib.suppress(RuntimeError):  # Whoever reads the value gets its error.
                    cell.device.block_until_ready()
    for graph in _graphs:
        _held.enter_context(graph._lock)


def _release() -> None:
    _held.close()
    _watching.release()


def _in_child() -> None:
    global is_xla_lost
    is_xla_lost = jax_internals.has_started()
    Memory.may_donate = not is_xla_lost
    _release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_release, after_in_child=_in_child)

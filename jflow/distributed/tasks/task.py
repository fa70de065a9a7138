"""`Task`: one member of a cluster, which serves its own state and knows where the others are."""

from __future__ import annotations

import atexit
import multiprocessing.util
import os

from jflow.distributed import addresses
from jflow.distributed.tasks.calls import Peer
from jflow.distributed.tasks.service import Service
from jflow.distributed.tasks.transport import Transport
from jflow.runtime.store import Store

Name = tuple[str, int]
"""A task's job and its index in that job."""

# How long a task that ends gives its callers to take their last answers.
_LINGER_SECONDS = 1

_running: list[Task] = []


class Task:
    """`peers` has an entry for each of `names`, among which the ps tasks come first."""

    def __init__(self, cluster: dict[Name, str], name: Name) -> None:
        for address in cluster.values():
            addresses.split(address)
        self.names = sorted(cluster, key=lambda task: (task[0] != "ps", task))
        self._transport = Transport(cluster.values())
        self._label, self._address = _label(name), cluster[name]
        self.peers = [Peer(self._transport, _label(each), cluster[each]) for each in self.names]

    def serve(self, store: Store) -> None:
        self._service = Service(self._transport, self._label, self._address, store)
        if not _running:
            atexit.register(_stop_all)
            # A child of `multiprocessing` ends without running what `atexit` has.
            multiprocessing.util.Finalize(None, _stop_all, exitpriority=0)
        _running.append(self)

    def hang_up(self) -> None:
        for peer in self.peers:
            peer.close()

    def stop(self, linger: float) -> None:
        """Stop serving once every caller has hung up, or after `linger` seconds."""
        _running.remove(self)
        self._service.stop(linger)


def _label(name: Name) -> str:
    return "/job:{}/task:{}".format(*name)


def _stop_all() -> None:
    """End this process's tasks. All hang up first, so that none lingers for another."""
    for task in _running:
        task.hang_up()
    for task in _running.copy():
        task.stop(_LINGER_SECONDS)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_running.clear)

"""Noticing that this process was forked from one in which XLA had started.

XLA's threads do not exist in the child, so any call to it would hang. The interpreter still works.
"""

import os
import sys

REASON = "this process was forked after XLA had started"

is_xla_lost = False


def _after_fork() -> None:
    global is_xla_lost
    bridge = sys.modules.get("jax._src.xla_bridge")
    is_xla_lost = bridge is not None and bridge.backends_are_initialized()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

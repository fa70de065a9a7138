"""The script of the process that keeps the coordination service. `coordination.py` starts it.

It runs without jflow on its path, and so is given the path of `platform/jax_internals.py`.
"""

import os
import runpy
import select
import signal
import sys
import time

_EXTRA_LINGER_SECONDS = 4


def _keep(
    internals: str, address: str, size: int, parent: int, heartbeat_seconds: int, timeout: int
) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # The job may still want to save.
    start_service = runpy.run_path(internals)["start_service"]
    _service = start_service(address, size, heartbeat_seconds, timeout)
    while os.getppid() == parent:
        time.sleep(0.1)
    is_released = select.select([0], [], [], 0)[0] and os.read(0, 1)
    time.sleep(0 if is_released else heartbeat_seconds + _EXTRA_LINGER_SECONDS)
    os._exit(0)


if __name__ == "__main__":
    _keep(sys.argv[1], sys.argv[2], *map(int, sys.argv[3:]))

"""JAX fixes its device count at start-up, so the tests that need eight run in one child process.

To run them directly: JAX_NUM_CPU_DEVICES=8 pytest tests/distributed/eight_devices
"""

import os

collect_ignore = [] if os.environ.get("JAX_NUM_CPU_DEVICES") == "8" else ["eight_devices"]

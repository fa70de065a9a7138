"""The functions of `distributed/` that `runtime/` calls. Each is loaded on first use."""

import importlib
from typing import Any

_MODULES = {
    "make_placement": "jflow.distributed.strategy",
    "gather_array": "jflow.distributed.hosts.whole",
    "session_devices": "jflow.distributed.listing",
}


def call(name: str, *args: Any, **kwargs: Any) -> Any:
    return load(name)(*args, **kwargs)


def load(name: str) -> Any:
    return getattr(importlib.import_module(_MODULES[name]), name)

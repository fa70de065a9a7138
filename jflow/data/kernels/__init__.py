"""The kernels of dataset ops. Each makes a `Source`; see `data/streams.py`."""

import importlib
import pkgutil


def register_all() -> None:
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        importlib.import_module(module.name)

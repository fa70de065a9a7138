"""Ops, a file for each family: builder, shape rule, kernel and gradient side by side."""

import importlib
import pkgutil


def register_all() -> None:
    """Import every family, which fills the registry and gives tensors their operators."""
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        importlib.import_module(module.name)

"""Ops, a file for each family: builder, shape rule, kernel and gradient side by side."""

import importlib
import pkgutil


def register_all() -> None:
    """Import every family, which fills the registry and gives tensors their operators.

    A module whose name starts with an underscore imports JAX, and so waits for its first use.
    """
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        if not module.name.rpartition(".")[2].startswith("_"):
            importlib.import_module(module.name)

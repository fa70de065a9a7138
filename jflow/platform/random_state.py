"""Keeping jflow's late imports out of the program's random numbers.

Two dependencies draw from the global generators as they are imported. That happens at the first
compile or save, and would give a seeded program other batches than it has under TensorFlow.
"""

from __future__ import annotations

import importlib.abc
import importlib.machinery
import random
from typing import Any

import numpy as np

from jflow.platform import jax_internals

_DRAWING_MODULES = (*jax_internals.MODULES_THAT_DRAW, "rich.style")


class _RestoringLoader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: Any) -> None:
        python_state, numpy_state = random.getstate(), np.random.get_state()
        try:
            super().exec_module(module)
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


class RestoringFinder(importlib.abc.MetaPathFinder):
    """Has those modules loaded so that the generators end as they began."""

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> Any:
        if fullname not in _DRAWING_MODULES:
            return None
        spec = importlib.machinery.PathFinder.find_spec(fullname, path)
        if spec is None or not isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            return None
        spec.loader = _RestoringLoader(fullname, spec.loader.path)
        return spec

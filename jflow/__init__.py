"""Run TensorFlow 1 programs on JAX: `import jflow as tf`.

The names of this module come from the tables in `compat/names/`.
"""

import sys as _sys

from jflow import ops as _ops
from jflow.compat import namespaces as _namespaces
from jflow.platform import random_state as _random_state

_ops.register_all()
_namespaces.populate_packages()
_sys.meta_path.insert(0, _namespaces.NamespaceFinder(__name__))
_sys.meta_path.insert(0, _random_state.RestoringFinder())

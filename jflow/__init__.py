"""Run TensorFlow 1 programs on JAX: `import jflow as tf`.

The names of this module come from the tables in `_src/compat/names/`.
"""

import sys as _sys

from jflow._src import ops as _ops
from jflow._src.compat import namespaces as _namespaces
from jflow._src.platform import random_state as _random_state

_ops.register_all()
_namespaces.populate(_sys.modules[__name__], "tf")
_sys.meta_path.insert(0, _namespaces.NamespaceFinder(__name__))
_sys.meta_path.insert(0, _random_state.RestoringFinder())

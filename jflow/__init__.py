"""Run TensorFlow 1 programs on JAX: `import jflow as tf`.

The names of this module come from the tables in `compat/names/`. Here each higher folder's
implementation is also registered with the lower folder that calls it.
"""

import sys as _sys

from jflow.cli import relaunch as _relaunch

_relaunch.at_once_if_plain()

# Early, since deep in a chain of imports CPython keeps remapping its stack, at a cost of 10 ms.
import numpy as _numpy  # noqa: F401

from jflow.graph import collector as _collector

with _collector.importing():
    from jflow import ops as _ops
    from jflow.compat import namespaces as _namespaces
    from jflow.compat import old_pickles as _old_pickles
    from jflow.data import extension as _datasets
    from jflow.estimator import columns as _columns
    from jflow.graph import protobuf as _protobuf
    from jflow.interop import extension as _jax_calls
    from jflow.layers.keras import objects as _keras_objects
    from jflow.platform import random_state as _random_state
    from jflow.serialization import codec as _codec
    from jflow.serialization import extensions as _extensions

    _ops.register_all()
_protobuf.register(_codec.ProtobufCodec())
_extensions.register(_datasets.DATASETS)
_extensions.register(_jax_calls.JAX_CALLS)
_keras_objects.register_layers(_columns.keras_layers)
_namespaces.populate_packages()
_sys.meta_path.insert(0, _namespaces.NamespaceFinder(__name__))
_sys.meta_path.insert(0, _old_pickles.StoredModuleFinder())
_sys.meta_path.insert(0, _random_state.RestoringFinder())

"""The few methods of graph objects that a higher layer implements.

`graph.as_graph_def()` needs protobuf, whose import is slow, and code that this folder may not
import. Each hook is named here and loaded on first use.
"""

import importlib
from typing import Any

_MODULES = {
    "graph_def": "jflow.serialization.export",
    "node_def": "jflow.serialization.export",
    "op_def": "jflow.serialization.export",
    "create_op": "jflow.serialization.attributes",
    "read_attribute": "jflow.serialization.attributes",
    "Function": "jflow.data.function",
    "register_all": "jflow.data.kernels",
    "IteratorSaveable": "jflow.train.checkpoints.iterators",
    "stored_function": "jflow.interop.jax_in_graph",
    "shape_proto": "jflow.formats.tensor_proto",
    "make_placement": "jflow.distributed.strategy",
    "gather_array": "jflow.distributed.hosts.whole",
    "session_devices": "jflow.distributed.listing",
    "make_tensor_proto": "jflow.formats.tensor_proto",
}


def call(name: str, *args: Any, **kwargs: Any) -> Any:
    return load(name)(*args, **kwargs)


def load(name: str) -> Any:
    return getattr(importlib.import_module(_MODULES[name]), name)

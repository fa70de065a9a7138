"""The few methods of graph objects that a higher layer implements.

`graph.as_graph_def()` needs protobuf, whose import is slow, and code that this folder may not
import. Each hook is named here and loaded on first use.
"""

import importlib
from typing import Any

_MODULES = {
    "graph_def": "jflow._src.serialization.export",
    "node_def": "jflow._src.serialization.export",
    "op_def": "jflow._src.serialization.export",
    "create_op": "jflow._src.serialization.attributes",
    "read_attribute": "jflow._src.serialization.attributes",
    "Function": "jflow._src.data.function",
    "register_all": "jflow._src.data.kernels",
    "IteratorSaveable": "jflow._src.train.checkpoints.iterators",
    "stored_function": "jflow._src.interop.jax_op",
    "shape_proto": "jflow._src.formats.tensor_proto",
    "make_placement": "jflow._src.distributed.strategy",
    "gather_array": "jflow._src.distributed.hosts.whole",
    "session_devices": "jflow._src.distributed.listing",
    "make_tensor_proto": "jflow._src.formats.tensor_proto",
}


def call(name: str, *args: Any, **kwargs: Any) -> Any:
    return load(name)(*args, **kwargs)


def load(name: str) -> Any:
    return getattr(importlib.import_module(_MODULES[name]), name)

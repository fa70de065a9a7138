"""Every protobuf message of TensorFlow 1, by its own name: `protos.GraphDef()`.

Importing this module is free: protobuf loads when the first message is used. TensorBoard ships
most of the messages, and `declared_protos.py` declares the others.
"""

import importlib
from typing import Any

MAX_MESSAGE_BYTES = 2**31 - 1

_FROM_TENSORBOARD = {
    "allocation_description": "AllocationDescription",
    "attr_value": "AttrValue NameAttrList",
    "cluster": "ClusterDef JobDef",
    "config": """
        CallableOptions ConfigProto GPUOptions GraphOptions OptimizerOptions RunMetadata RunOptions
        SessionMetadata TensorConnection ThreadPoolOptionProto
    """,
    "cost_graph": "CostGraphDef",
    "debug": "DebugOptions DebugTensorWatch",
    "event": "Event LogMessage SessionLog TaggedRunMetadata",
    "function": "FunctionDef FunctionDefLibrary GradientDef",
    "graph": "GraphDef",
    "histogram": "HistogramProto",
    "meta_graph": "AssetFileDef CollectionDef MetaGraphDef SignatureDef TensorInfo",
    "node_def": "NodeDef",
    "op_def": "OpDef OpDeprecation OpList",
    "resource_handle": "ResourceHandleProto",
    "rewriter_config": "AutoParallelOptions RewriterConfig ScopedAllocatorOptions",
    "rpc_options": "RPCOptions",
    "saver": "SaverDef",
    "step_stats": """
        AllocationRecord AllocatorMemoryUsed DeviceStepStats MemoryStats NodeExecStats NodeOutput
        StepStats
    """,
    "summary": "Summary SummaryDescription SummaryMetadata",
    "tensor": "TensorProto VariantTensorDataProto",
    "tensor_description": "TensorDescription",
    "tensor_shape": "TensorShapeProto",
    "trackable_object_graph": "TrackableObjectGraph",
    "types": "DataType",
    "variable": "SaveSliceInfoDef VariableAggregation VariableDef VariableSynchronization",
    "versions": "VersionDef",
}
_FILES = {name: file for file, names in _FROM_TENSORBOARD.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name in _FILES:
        home = f"tensorboard.compat.proto.{_FILES[name]}_pb2"
    elif name == "DecodeError":
        home = "google.protobuf.message"
    elif name[0].isupper():
        home = "jflow.formats.declared_protos"
    else:
        raise AttributeError(f"There is no protobuf message named {name}.")
    globals()[name] = value = getattr(importlib.import_module(home), name)
    return value

"""The messages that TensorBoard ships. Use them through `protos`."""

# ruff: noqa: F401

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.allocation_description_pb2 import AllocationDescription
from tensorboard.compat.proto.attr_value_pb2 import AttrValue, NameAttrList
from tensorboard.compat.proto.cluster_pb2 import ClusterDef, JobDef
from tensorboard.compat.proto.config_pb2 import (
    CallableOptions,
    ConfigProto,
    GPUOptions,
    GraphOptions,
    OptimizerOptions,
    RunMetadata,
    RunOptions,
    SessionMetadata,
    TensorConnection,
    ThreadPoolOptionProto,
)
from tensorboard.compat.proto.cost_graph_pb2 import CostGraphDef
from tensorboard.compat.proto.debug_pb2 import DebugOptions, DebugTensorWatch
from tensorboard.compat.proto.event_pb2 import Event, LogMessage, SessionLog, TaggedRunMetadata
from tensorboard.compat.proto.function_pb2 import FunctionDef, FunctionDefLibrary, GradientDef
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.histogram_pb2 import HistogramProto
from tensorboard.compat.proto.meta_graph_pb2 import (
    AssetFileDef,
    CollectionDef,
    MetaGraphDef,
    SignatureDef,
    TensorInfo,
)
from tensorboard.compat.proto.node_def_pb2 import NodeDef
from tensorboard.compat.proto.op_def_pb2 import OpDef, OpDeprecation, OpList
from tensorboard.compat.proto.resource_handle_pb2 import ResourceHandleProto
from tensorboard.compat.proto.rewriter_config_pb2 import (
    AutoParallelOptions,
    RewriterConfig,
    ScopedAllocatorOptions,
)
from tensorboard.compat.proto.rpc_options_pb2 import RPCOptions
from tensorboard.compat.proto.saved_object_graph_pb2 import SavedObjectGraph
from tensorboard.compat.proto.saver_pb2 import SaverDef
from tensorboard.compat.proto.step_stats_pb2 import (
    AllocationRecord,
    AllocatorMemoryUsed,
    DeviceStepStats,
    MemoryStats,
    NodeExecStats,
    NodeOutput,
    StepStats,
)
from tensorboard.compat.proto.struct_pb2 import StructuredValue
from tensorboard.compat.proto.summary_pb2 import Summary, SummaryDescription, SummaryMetadata
from tensorboard.compat.proto.tensor_description_pb2 import TensorDescription
from tensorboard.compat.proto.tensor_pb2 import TensorProto, VariantTensorDataProto
from tensorboard.compat.proto.tensor_shape_pb2 import TensorShapeProto
from tensorboard.compat.proto.trackable_object_graph_pb2 import TrackableObjectGraph
from tensorboard.compat.proto.types_pb2 import DataType
from tensorboard.compat.proto.variable_pb2 import (
    SaveSliceInfoDef,
    VariableAggregation,
    VariableDef,
    VariableSynchronization,
)
from tensorboard.compat.proto.versions_pb2 import VersionDef

# Generated classes have no docstrings, so `help` would say nothing of these.
AttrValue.__doc__ = "One attribute of an op, in the field for its kind, such as `i`, `s` or `list`."
ClusterDef.__doc__ = "The jobs of a cluster as a message, which `ClusterSpec.as_cluster_def` gives."
ConfigProto.__doc__ = "The settings of a Session, such as `device_count` and `gpu_options`."
Event.__doc__ = "One record of an event file: a time, a step, and a summary, graph or log entry."
GPUOptions.__doc__ = "The part of a ConfigProto about which GPUs to use and how much memory."
GraphDef.__doc__ = "A graph's ops as the list `node`, without collections or variables' values."
GraphOptions.__doc__ = "The part of a ConfigProto about how a graph is rewritten before it runs."
HistogramProto.__doc__ = "Counts in `bucket`, with the upper edge of each in `bucket_limit`."
JobDef.__doc__ = "One job of a ClusterDef: its name, and a map from task indices to addresses."
LogMessage.__doc__ = "A line of text and its level, as an Event holds them."
MetaGraphDef.__doc__ = "A GraphDef with its collections, saver and signatures, as in `.meta` files."
NameAttrList.__doc__ = "A function's name and attributes, as the `func` of an AttrValue."
NodeDef.__doc__ = "One op of a GraphDef, whose inputs are names, with `^` before a control input."
OptimizerOptions.__doc__ = "The part of GraphOptions about folding and compiling, not training."
RunMetadata.__doc__ = "A message that `Session.run` fills with the timings that RunOptions ask for."
RunOptions.__doc__ = "Settings for one `Session.run`, such as `trace_level` and `timeout_in_ms`."
SaverDef.__doc__ = "The names of a Saver's ops in its graph, and how many checkpoints it keeps."
SessionLog.__doc__ = "An Event's note that training started, stopped or wrote a checkpoint."
Summary.__doc__ = "A list `value` of tagged results, which a summary op gives in serialized form."
Summary.Value.__doc__ = "A `tag` with one result, such as a `simple_value`, `histo` or `image`."
SummaryDescription.__doc__ = "A `type_hint` that says what kind of data a tensor summary holds."
SummaryMetadata.__doc__ = "The TensorBoard plugin, display name and description of a summary."
TaggedRunMetadata.__doc__ = "A serialized RunMetadata, with the tag that TensorBoard lists it by."
TensorInfo.__doc__ = "The name, dtype and shape of an input or output in a SavedModel's signature."

"""Protobuf messages, and the generated modules that programs import them from."""

_TYPES = """
    FLOAT DOUBLE INT32 UINT8 INT16 INT8 STRING COMPLEX64 INT64 BOOL QINT8 QUINT8 QINT32 BFLOAT16
    QINT16 QUINT16 UINT16 COMPLEX128 HALF RESOURCE VARIANT UINT32 UINT64
"""
_TYPE_NAMES = ["DT_INVALID"] + [f"DT_{t}{ref}" for t in _TYPES.split() for ref in ("", "_REF")]
_CODES = """
    ABORTED ALREADY_EXISTS CANCELLED DATA_LOSS DEADLINE_EXCEEDED FAILED_PRECONDITION INTERNAL
    INVALID_ARGUMENT NOT_FOUND OK OUT_OF_RANGE PERMISSION_DENIED RESOURCE_EXHAUSTED UNAUTHENTICATED
    UNAVAILABLE UNIMPLEMENTED UNKNOWN
"""
_FEATURES = "BytesList Feature FeatureList FeatureLists Features FloatList Int64List"

_GENERATED = {
    "core.example.example": "Example SequenceExample",
    "core.example.feature": _FEATURES,
    "core.framework.allocation_description": "AllocationDescription",
    "core.framework.attr_value": "AttrValue NameAttrList",
    "core.framework.cost_graph": "CostGraphDef",
    "core.framework.device_attributes": """
        DeviceAttributes DeviceLocality InterconnectLink LocalLinks
    """,
    "core.framework.function": "FunctionDef FunctionDefLibrary GradientDef",
    "core.framework.graph": "GraphDef",
    "core.framework.node_def": "NodeDef",
    "core.framework.op_def": "OpDef OpDeprecation OpList",
    "core.framework.reader_base": "ReaderBaseState",
    "core.framework.resource_handle": "ResourceHandleProto",
    "core.framework.step_stats": """
        AllocationRecord AllocatorMemoryUsed DeviceStepStats MemoryStats NodeExecStats NodeOutput
        StepStats
    """,
    "core.framework.summary": "HistogramProto Summary SummaryDescription SummaryMetadata",
    "core.framework.tensor": "TensorProto VariantTensorDataProto",
    "core.framework.tensor_description": "TensorDescription",
    "core.framework.tensor_shape": "TensorShapeProto",
    "core.framework.tensor_slice": "TensorSliceProto",
    "core.framework.types": " ".join(["DataType", *(f"{n}=DataType.{n}" for n in _TYPE_NAMES)]),
    "core.framework.variable": """
        SaveSliceInfoDef VariableAggregation VariableDef VariableSynchronization
    """,
    "core.framework.versions": "VersionDef",
    "core.lib.core.error_codes": " ".join(["Code", *(f"{n}=Code.{n}" for n in _CODES.split())]),
    "core.protobuf.cluster": "ClusterDef JobDef",
    "core.protobuf.config": """
        CallableOptions ConfigProto GPUOptions GraphOptions OptimizerOptions RPCOptions RunMetadata
        RunOptions SessionMetadata TensorConnection ThreadPoolOptionProto
    """,
    "core.protobuf.control_flow": "CondContextDef ControlFlowContextDef ValuesDef WhileContextDef",
    "core.protobuf.debug": "DebugOptions DebugTensorWatch",
    "core.protobuf.meta_graph": "AssetFileDef CollectionDef MetaGraphDef SignatureDef TensorInfo",
    "core.protobuf.named_tensor": "NamedTensorProto",
    "core.protobuf.queue_runner": "QueueRunnerDef",
    "core.protobuf.rewriter_config": "AutoParallelOptions RewriterConfig ScopedAllocatorOptions",
    "core.protobuf.saved_model": "SavedModel",
    "core.protobuf.saver": "SaverDef",
    "core.protobuf.tensor_bundle": "BundleEntryProto BundleHeaderProto",
    "core.protobuf.tensorflow_server": "ServerDef",
    "core.protobuf.trackable_object_graph": "TrackableObjectGraph",
    "core.util.event": "Event LogMessage SessionLog TaggedRunMetadata",
    "core.util.saved_tensor_slice": """
        SavedSlice SavedSliceMeta SavedTensorSliceMeta SavedTensorSlices
    """,
    "python.training.checkpoint_state": "CheckpointState",
}

NAMES = {
    "formats.protos": {
        "tf": """
            AttrValue ConfigProto Event GPUOptions GraphDef GraphOptions HistogramProto LogMessage
            MetaGraphDef NameAttrList NodeDef OptimizerOptions RunMetadata RunOptions SessionLog
            Summary SummaryMetadata TensorInfo
        """,
        "tf.train": f"{_FEATURES} ClusterDef Example JobDef SaverDef SequenceExample ServerDef",
        "tf.summary": "Event SessionLog Summary SummaryDescription TaggedRunMetadata",
        **{f"tf.{file}_pb2": messages for file, messages in _GENERATED.items()},
    },
    "formats.tensor_proto": {
        "tf tf.contrib.util": "make_ndarray make_tensor_proto",
        "tf.python.framework.tensor_util": "MakeNdarray=make_ndarray make_tensor_proto",
    },
}

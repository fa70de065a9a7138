"""The messages that TensorBoard lacks, built from their field numbers. Use them through `protos`.

They live in the protobuf package `jflow`, so TensorFlow can be imported into the same process. A
field is `number name type`, then its oneof if it has one. `type[]` repeats, and `type{}` is a map
from strings. An enumeration that is not TensorBoard's is an int32, which is the same on the wire.
"""

from __future__ import annotations

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

from jflow.formats import tensorboard_protos

_MESSAGES = {
    # Examples
    "BytesList": "1 value bytes[]",
    "FloatList": "1 value float[]",
    "Int64List": "1 value int64[]",
    "Feature": """
        1 bytes_list BytesList kind, 2 float_list FloatList kind, 3 int64_list Int64List kind
    """,
    "Features": "1 feature Feature{}",
    "FeatureList": "1 feature Feature[]",
    "FeatureLists": "1 feature_list FeatureList{}",
    "Example": "1 features Features",
    "SequenceExample": "1 context Features, 2 feature_lists FeatureLists",
    # Checkpoints
    "CheckpointState": """
        1 model_checkpoint_path string, 2 all_model_checkpoint_paths string[],
        3 all_model_checkpoint_timestamps double[], 4 last_preserved_timestamp double
    """,
    "TensorSliceProto": "1 extent TensorSliceProto.Extent[]",
    "TensorSliceProto.Extent": "1 start int64, 2 length int64 has_length",
    "BundleHeaderProto": "1 num_shards int32, 2 endianness int32, 3 version VersionDef",
    "BundleEntryProto": """
        1 dtype DataType, 2 shape TensorShapeProto, 3 shard_id int32, 4 offset int64, 5 size int64,
        6 crc32c fixed32, 7 slices TensorSliceProto[]
    """,
    "SavedSliceMeta": """
        1 name string, 2 shape TensorShapeProto, 3 type DataType, 4 slice TensorSliceProto[]
    """,
    "SavedTensorSliceMeta": "1 tensor SavedSliceMeta[], 2 versions VersionDef",
    "SavedSlice": "1 name string, 2 slice TensorSliceProto, 3 data TensorProto",
    "SavedTensorSlices": "1 meta SavedTensorSliceMeta, 2 data SavedSlice",
    # Meta graphs and what their collections hold
    "SavedModel": "1 saved_model_schema_version int64, 2 meta_graphs MetaGraphDef[]",
    "QueueRunnerDef": """
        1 queue_name string, 2 enqueue_op_name string[], 3 close_op_name string,
        4 cancel_op_name string, 5 queue_closed_exception_types int32[]
    """,
    "ValuesDef": "1 values string[], 2 external_values string{}",
    "ControlFlowContextDef": "1 cond_ctxt CondContextDef ctxt, 2 while_ctxt WhileContextDef ctxt",
    "CondContextDef": """
        1 context_name string, 2 pred_name string, 3 pivot_name string, 4 branch int32,
        5 values_def ValuesDef, 6 nested_contexts ControlFlowContextDef[]
    """,
    "WhileContextDef": """
        1 context_name string, 2 parallel_iterations int32, 3 back_prop bool, 4 swap_memory bool,
        5 pivot_name string, 6 pivot_for_pred_name string, 7 pivot_for_body_name string,
        8 loop_exit_names string[], 9 values_def ValuesDef, 10 loop_enter_names string[],
        11 maximum_iterations_name string, 12 nested_contexts ControlFlowContextDef[]
    """,
    # Profiles
    "GraphNodeProto": """
        1 name string, 2 exec_micros int64, 3 requested_bytes int64, 4 parameters int64,
        6 total_exec_micros int64, 7 total_requested_bytes int64, 8 total_parameters int64,
        10 devices string[], 11 shapes TensorShapeProto[], 12 children GraphNodeProto[],
        13 float_ops int64, 14 total_float_ops int64, 17 accelerator_exec_micros int64,
        18 cpu_exec_micros int64, 19 total_accelerator_exec_micros int64,
        20 total_cpu_exec_micros int64, 21 run_count int64, 22 total_run_count int64,
        23 total_definition_count int64, 24 peak_bytes int64, 25 residual_bytes int64,
        26 output_bytes int64, 27 total_peak_bytes int64, 28 total_residual_bytes int64,
        29 total_output_bytes int64
    """,
    "MultiGraphNodeProto": """
        1 name string, 2 exec_micros int64, 3 requested_bytes int64, 4 parameters int64,
        5 float_ops int64, 6 total_exec_micros int64, 7 total_requested_bytes int64,
        8 total_parameters int64, 9 total_float_ops int64, 10 graph_nodes GraphNodeProto[],
        11 children MultiGraphNodeProto[], 12 accelerator_exec_micros int64,
        13 cpu_exec_micros int64, 14 total_accelerator_exec_micros int64,
        15 total_cpu_exec_micros int64, 16 peak_bytes int64, 17 residual_bytes int64,
        18 output_bytes int64, 19 total_peak_bytes int64, 20 total_residual_bytes int64,
        21 total_output_bytes int64
    """,
    "AdviceProto": "1 checkers AdviceProto.Checker{}",
    "AdviceProto.Checker": "2 reports string[]",
    "OpLogEntry": "1 name string, 2 float_ops int64, 3 types string[]",
    "OpLogProto": "1 log_entries OpLogEntry[]",
    # The runtime
    "NamedTensorProto": "1 name string, 2 tensor TensorProto",
    "ReaderBaseState": """
        1 work_started int64, 2 work_finished int64, 3 num_records_produced int64,
        4 current_work bytes
    """,
    "ServerDef": """
        1 cluster ClusterDef, 2 job_name string, 3 task_index int32,
        4 default_session_config ConfigProto, 5 protocol string
    """,
    "InterconnectLink": "1 device_id int32, 2 type string, 3 strength int32",
    "LocalLinks": "1 link InterconnectLink[]",
    "DeviceLocality": "1 bus_id int32, 2 numa_node int32, 3 links LocalLinks",
    "DeviceAttributes": """
        1 name string, 2 device_type string, 4 memory_limit int64, 5 locality DeviceLocality,
        6 incarnation fixed64, 7 physical_device_desc string
    """,
}
_DOCSTRINGS = {
    "BytesList": "The byte strings of a Feature, as the list `value`; text must be encoded first.",
    "FloatList": "The floats of a Feature, as the list `value`, stored in 32 bits each.",
    "Int64List": "The integers of a Feature, as the list `value`.",
    "Feature": "A flat list of values: one of `bytes_list`, `float_list` and `int64_list`.",
    "Features": "A map, called `feature`, from names to Feature messages.",
    "FeatureList": "A list, called `feature`, with one Feature for each step of a sequence.",
    "FeatureLists": "A map, called `feature_list`, from names to FeatureList messages.",
    "Example": "A record of named `features`, which `tf.parse_example` reads once serialized.",
    "SequenceExample": "A record with `context` for a whole sequence and `feature_lists` by step.",
    "ServerDef": "A cluster, with the job name and task index that one server has in it.",
}
_CODES = """
    OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS
    PERMISSION_DENIED RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED
    INTERNAL UNAVAILABLE DATA_LOSS UNAUTHENTICATED
"""
_PACKAGE = "jflow"
_Field = descriptor_pb2.FieldDescriptorProto


def _set_type(file: Any, field: Any, kind: str) -> None:
    if kind.islower():
        field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")
    elif kind in _MESSAGES:
        field.type_name = f".{_PACKAGE}.{kind}"
    else:
        borrowed = getattr(tensorboard_protos, kind).DESCRIPTOR
        field.type_name = f".{borrowed.full_name}"
        if borrowed.file.name not in file.dependency:
            file.dependency.append(borrowed.file.name)


def _add_field(file: Any, message: Any, number: str, name: str, kind: str, oneof: str = "") -> None:
    label = _Field.LABEL_REPEATED if kind[-1] in "]}" else _Field.LABEL_OPTIONAL
    field = message.field.add(name=name, number=int(number), label=label)
    if kind.endswith("{}"):
        entry = message.nested_type.add(name=name.title().replace("_", "") + "Entry")
        entry.options.map_entry = True
        _add_field(file, entry, "1", "key", "string")
        _add_field(file, entry, "2", "value", kind[:-2])
        field.type_name = f".{_PACKAGE}.{message.name}.{entry.name}"
    else:
        _set_type(file, field, kind.removesuffix("[]"))
    if oneof:
        if not message.oneof_decl:
            message.oneof_decl.add(name=oneof)
        field.oneof_index = 0


def _build_classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="jflow.proto", package=_PACKAGE, syntax="proto3")
    messages: dict[str, Any] = {}
    for path, fields in _MESSAGES.items():
        parent, _, name = path.rpartition(".")
        siblings = messages[parent].nested_type if parent else file.message_type
        messages[path] = siblings.add(name=name)
        for field in fields.split(","):
            _add_field(file, messages[path], *field.split())
    codes = [{"name": name, "number": number} for number, name in enumerate(_CODES.split())]
    file.enum_type.add(name="Code", value=codes)
    pool = descriptor_pool.Default()
    added = pool.AddSerializedFile(file.SerializeToString())
    classes: dict[str, Any] = {"Code": EnumTypeWrapper(added.enum_types_by_name["Code"])}
    for path in _MESSAGES:
        found = message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{_PACKAGE}.{path}"))
        found.__module__, found.__qualname__ = __name__, path  # So that pickle finds the class.
        found.__doc__ = _DOCSTRINGS.get(path)
        parent, _, name = path.rpartition(".")
        if parent:
            setattr(classes[parent], name, found)
        else:
            classes[name] = found
    return classes


globals().update(_build_classes())

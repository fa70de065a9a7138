"""SignatureDefs, which name the inputs and outputs of a stored model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from jflow.formats import protos
from jflow.graph import dtypes
from jflow.graph.composite import SparseTensor
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import require_graph
from jflow.graph.graph import Graph
from jflow.graph.tensor import Tensor
from jflow.ops.ragged.tensor import RaggedTensor
from jflow.ops.variables.slice_info import in_scope
from jflow.train.saved_model import constants

_SPARSE_PARTS = ("indices", "values", "dense_shape")


def build_tensor_info(tensor: Any) -> Any:
    require_graph("build_tensor_info", "Use tf.saved_model.save")
    if isinstance(tensor, RaggedTensor):
        raise NotImplementedError(
            "jflow cannot put a RaggedTensor in a signature. List its flat_values and row_splits."
        )
    info = protos.TensorInfo(
        dtype=tensor.dtype.as_datatype_enum, tensor_shape=tensor.get_shape().as_proto()
    )
    if isinstance(tensor, SparseTensor):
        for part in _SPARSE_PARTS:
            setattr(info.coo_sparse, f"{part}_tensor_name", getattr(tensor, part).name)
    else:
        info.name = tensor.name
    return info


def tensor_names(info: Any) -> list[str]:
    if info.HasField("coo_sparse"):
        return [getattr(info.coo_sparse, f"{part}_tensor_name") for part in _SPARSE_PARTS]
    if not info.name:
        raise ValueError("A TensorInfo needs a name or a coo_sparse. Use build_tensor_info.")
    return [info.name]


def get_tensor_from_tensor_info(
    tensor_info: Any, graph: Graph | None = None, import_scope: str | None = None
) -> Any:
    find = (graph or get_default_graph()).get_tensor_by_name
    parts = [find(in_scope(name, import_scope)) for name in tensor_names(tensor_info)]
    return parts[0] if len(parts) == 1 else SparseTensor(*parts)


def build_signature_def(inputs: Any = None, outputs: Any = None, method_name: Any = None) -> Any:
    return protos.SignatureDef(inputs=inputs, outputs=outputs, method_name=method_name)


def _signature(inputs: Mapping[str, Any], outputs: Mapping[str, Any], method_name: str) -> Any:
    infos = ({k: build_tensor_info(t) for k, t in side.items()} for side in (inputs, outputs))
    return build_signature_def(next(infos), next(infos), method_name)


def supervised_signature_def(
    inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor], is_training: bool
) -> Any:
    methods = constants.SUPERVISED_EVAL_METHOD_NAME, constants.SUPERVISED_TRAIN_METHOD_NAME
    return _signature(inputs, outputs, methods[is_training])


def _checked(tensor: Any, dtype: dtypes.DType, role: str) -> Tensor:
    if not isinstance(tensor, Tensor) or tensor.dtype.base_dtype is not dtype:
        raise ValueError(f"This signature's {role} must be a {dtype.name} tensor, not {tensor!r}.")
    return tensor


def predict_signature_def(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Any:
    if not inputs or not outputs:
        raise ValueError("A prediction signature needs at least one input and one output.")
    return _signature(inputs, outputs, constants.PREDICT_METHOD_NAME)


def regression_signature_def(examples: Tensor, predictions: Tensor) -> Any:
    return _signature(
        {constants.REGRESS_INPUTS: _checked(examples, dtypes.string, "examples")},
        {constants.REGRESS_OUTPUTS: _checked(predictions, dtypes.float32, "predictions")},
        constants.REGRESS_METHOD_NAME,
    )


_CLASSIFY_OUTPUTS = {
    constants.CLASSIFY_OUTPUT_CLASSES: dtypes.string,
    constants.CLASSIFY_OUTPUT_SCORES: dtypes.float32,
}


def classification_signature_def(examples: Tensor, classes: Any, scores: Any) -> Any:
    given = zip(_CLASSIFY_OUTPUTS.items(), (classes, scores))
    outputs = {key: _checked(t, dtype, key) for (key, dtype), t in given if t is not None}
    if not outputs:
        raise ValueError("A classification signature needs classes, scores or both.")
    inputs = {constants.CLASSIFY_INPUTS: _checked(examples, dtypes.string, "examples")}
    return _signature(inputs, outputs, constants.CLASSIFY_METHOD_NAME)


def is_valid_signature(signature_def: Any) -> bool:
    """Say whether TensorFlow Serving accepts the signature."""
    if signature_def is None or not (signature_def.inputs and signature_def.outputs):
        return False
    if signature_def.method_name == constants.PREDICT_METHOD_NAME:
        return True
    allowed = {
        constants.CLASSIFY_METHOD_NAME: _CLASSIFY_OUTPUTS,
        constants.REGRESS_METHOD_NAME: {constants.REGRESS_OUTPUTS: dtypes.float32},
    }.get(signature_def.method_name, {})
    inputs, outputs = (
        {key: dtypes.as_dtype(info.dtype) for key, info in side.items()}
        for side in (signature_def.inputs, signature_def.outputs)
    )
    return (
        inputs == {constants.REGRESS_INPUTS: dtypes.string} and outputs.items() <= allowed.items()
    )

"""Grouping elements by a key, and bucketing sequences by length."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from jflow.data import operands, structure
from jflow.data.dataset import Dataset, DatasetSpec, dataset_function
from jflow.data.experimental.transformations import Transformation
from jflow.data.function import Function, trace
from jflow.data.operands import int64
from jflow.graph import dtypes, raw
from jflow.graph.shapes import TensorShape
from jflow.graph.specs import TensorSpec
from jflow.graph.tensor import Tensor
from jflow.ops.host.assertions import assert_less

_KEY = TensorSpec([], dtypes.int64)


def _integer_function(func: Callable[..., Any], spec: Any, user: str) -> Function:
    return operands.scalar_function(lambda *args: int64(func(*args), "key"), spec, user, _KEY.dtype)


def _grouped(dataset: Dataset, op_type: str, spec: Any, **functions: Function) -> Dataset:
    captured = (function.captured for function in functions.values())
    return dataset._then(op_type, *captured, spec=spec, **functions)


def group_by_window(
    key_func: Any, reduce_func: Any, window_size: Any = None, window_size_func: Any = None
) -> Transformation:
    if (window_size is None) == (window_size_func is None):
        raise ValueError("Pass either window_size or window_size_func, and not both.")

    def transform(dataset: Dataset) -> Dataset:
        user, own = "group_by_window", dataset.element_spec
        key = _integer_function(key_func, own, user)
        reduce, spec = dataset_function(reduce_func, (_KEY, DatasetSpec(own)), user)
        size = _integer_function(window_size_func or (lambda _: window_size), _KEY, user)
        functions = {"key_func": key, "reduce_func": reduce, "window_size_func": size}
        return _grouped(dataset, "GroupByWindowDataset", spec, **functions)

    return transform


@dataclasses.dataclass
class Reducer:
    init_func: Callable[..., Any]
    reduce_func: Callable[..., Any]
    finalize_func: Callable[..., Any]


def group_by_reducer(key_func: Any, reducer: Reducer) -> Transformation:
    def transform(dataset: Dataset) -> Dataset:
        user, own = "group_by_reducer", dataset.element_spec
        key = operands.scalar_function(key_func, own, user, dtypes.int64)
        start, first = trace(reducer.init_func, _KEY, user)
        reduce, last = operands.stepper(reducer.reduce_func, first, own, user)
        finish, spec = trace(reducer.finalize_func, structure.relaxed(first, last), user)
        functions = {"init_func": start, "reduce_func": reduce, "finalize_func": finish}
        return _grouped(dataset, "GroupByReducerDataset", spec, key_func=key, **functions)

    return transform


def reduce_dataset(dataset: Dataset, reducer: Reducer) -> Any:
    return reducer.finalize_func(dataset.reduce(reducer.init_func(0), reducer.reduce_func))


def bucket_by_sequence_length(
    element_length_func: Any,
    bucket_boundaries: Sequence[int],
    bucket_batch_sizes: Sequence[int],
    padded_shapes: Any = None,
    padding_values: Any = None,
    pad_to_bucket_boundary: bool = False,
    no_padding: bool = False,
    drop_remainder: Any = False,
) -> Transformation:
    if len(bucket_batch_sizes) != len(bucket_boundaries) + 1:
        raise ValueError("bucket_batch_sizes needs one more entry than bucket_boundaries.")

    def bucket_of(*element: Any) -> Tensor:
        length = raw.Cast(element_length_func(*element), DstT=dtypes.int64)
        passed = raw.GreaterEqual(length, int64(list(bucket_boundaries), "boundaries"))
        return raw.Sum(raw.Cast(passed, DstT=dtypes.int64), 0)

    def size_of(bucket: Tensor) -> Tensor:
        return raw.GatherV2(int64(list(bucket_batch_sizes), "sizes"), bucket, 0)

    def up_to_boundary(bucket: Tensor, spec: Any, given: Any) -> Any:
        advice = "pad_to_bucket_boundary needs every length to be below max(bucket_boundaries)."
        check = assert_less(bucket, int64(len(bucket_boundaries), "count"), message=advice)
        with bucket.graph.control_dependencies([check]):
            length = raw.GatherV2(int64(list(bucket_boundaries), "boundaries"), bucket, 0) - 1

        def fill(_: Any, shape: Any) -> list[Any]:
            return [length if size is None else size for size in TensorShape(shape).as_list()]

        return structure.map_structure(fill, spec, given)

    def batches(bucket: Tensor, window: Dataset) -> Dataset:
        if no_padding:
            return window.batch(size_of(bucket), drop_remainder)
        given = window.output_shapes if padded_shapes is None else padded_shapes
        if pad_to_bucket_boundary:
            given = up_to_boundary(bucket, window.element_spec, given)
        return window.padded_batch(size_of(bucket), given, padding_values, drop_remainder)

    return group_by_window(bucket_of, batches, window_size_func=size_of)

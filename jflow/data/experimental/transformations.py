"""Functions that return a transformation for `Dataset.apply`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jflow.data import operands, structure
from jflow.data.dataset import Dataset, dataset_function
from jflow.data.operands import int64
from jflow.data.streams import AUTOTUNE
from jflow.graph import dtypes, raw, static
from jflow.graph.arguments import renamed
from jflow.graph.conversion import convert
from jflow.graph.specs import SparseTensorSpec, TensorSpec

Transformation = Callable[[Dataset], Dataset]


def map_and_batch(
    map_func: Any,
    batch_size: Any,
    num_parallel_batches: Any = None,
    drop_remainder: Any = False,
    num_parallel_calls: Any = None,
) -> Transformation:
    """Map on a thread for each core, or on `num_parallel_calls`, and keep a batch ready."""
    if num_parallel_batches is not None and num_parallel_calls is not None:
        raise ValueError("Give num_parallel_batches or num_parallel_calls, not both.")
    calls = AUTOTUNE if num_parallel_calls is None else num_parallel_calls

    def transform(dataset: Dataset) -> Dataset:
        mapped = dataset.map(map_func, raw.Cast(calls, DstT=dtypes.int32))
        return mapped.batch(batch_size, drop_remainder).prefetch(1)

    return transform


def batch_and_drop_remainder(batch_size: Any) -> Transformation:
    """Give a function for `Dataset.apply` that makes only full batches, of a static size."""
    return lambda dataset: dataset.batch(batch_size, drop_remainder=True)


def padded_batch_and_drop_remainder(
    batch_size: Any, padded_shapes: Any, padding_values: Any = None
) -> Transformation:
    return lambda dataset: dataset.padded_batch(batch_size, padded_shapes, padding_values, True)


def dense_to_sparse_batch(batch_size: Any, row_shape: Any) -> Transformation:
    def transform(dataset: Dataset) -> Dataset:
        if not isinstance(dataset.element_spec, TensorSpec):
            raise TypeError(f"dense_to_sparse_batch needs single tensors, not {dataset!r}.")
        shape = operands.padded_shape(TensorSpec(None), row_shape)
        sizes = static.constant_value_as_shape(shape)
        spec = SparseTensorSpec(sizes, dataset.element_spec.dtype)._batch(None)
        size = int64(batch_size, "batch_size")
        return dataset._then("DenseToSparseBatchDataset", size, shape, spec=spec)

    return transform


def sliding_window_batch(
    window_size: Any, stride: Any = None, window_shift: Any = None, window_stride: Any = 1
) -> Transformation:
    shift = renamed("window_shift", window_shift, "stride", stride)

    def transform(dataset: Dataset) -> Dataset:
        sizes = int64(window_size, "size"), int64(shift, "shift", 1), int64(window_stride, "stride")
        spec = structure.map_structure(lambda s: s._batch(None), dataset.element_spec)
        return dataset._then("SlidingWindowDataset", *sizes, spec=spec)

    return transform


def unbatch() -> Transformation:
    return Dataset.unbatch


def enumerate_dataset(start: Any = 0) -> Transformation:
    return lambda dataset: dataset.enumerate(start)


def shuffle_and_repeat(buffer_size: Any, count: Any = None, seed: Any = None) -> Transformation:
    return lambda dataset: dataset.shuffle(buffer_size, seed).repeat(count)


def parallel_interleave(
    map_func: Any,
    cycle_length: Any,
    block_length: Any = 1,
    sloppy: Any = False,
    buffer_output_elements: Any = None,
    prefetch_input_elements: Any = None,
) -> Transformation:
    """Give a function for `Dataset.apply` that interleaves, reading ahead in each dataset."""

    def transform(dataset: Dataset) -> Dataset:
        f, spec = dataset_function(map_func, dataset.element_spec, "parallel_interleave")
        cycle, run = int64(cycle_length, "cycle_length"), int64(block_length, "block_length")
        ahead = 2 * run if buffer_output_elements is None else buffer_output_elements
        inputs = cycle, run, sloppy, ahead, int64(prefetch_input_elements, "prefetch", 0)
        return dataset._then("ParallelInterleaveDataset", f.captured, *inputs, f=f, spec=spec)

    return transform


def sloppy_interleave(map_func: Any, cycle_length: Any, block_length: Any = 1) -> Transformation:
    return parallel_interleave(map_func, cycle_length, block_length, sloppy=True)


def ignore_errors() -> Transformation:
    return lambda dataset: dataset._then("IgnoreErrorsDataset")


def unique() -> Transformation:
    def transform(dataset: Dataset) -> Dataset:
        if dataset.output_types not in (dtypes.int32, dtypes.int64, dtypes.string):
            raise TypeError(f"unique needs single int32, int64 or string tensors, not {dataset!r}.")
        return dataset._then("UniqueDataset")

    return transform


def take_while(predicate: Any) -> Transformation:
    def transform(dataset: Dataset) -> Dataset:
        f = operands.scalar_function(predicate, dataset.element_spec, "take_while", dtypes.bool)
        return dataset._then("TakeWhileDataset", f.captured, predicate=f)

    return transform


def scan(initial_state: Any, scan_func: Any) -> Transformation:
    def state_of(result: Any) -> Any:
        if not isinstance(result, tuple) or len(result) != 2:
            raise TypeError("The scan function must return a pair: the new state and an output.")
        return result[0]

    def transform(dataset: Dataset) -> Dataset:
        state = structure.normalize(initial_state)
        specs = structure.spec_of(state), dataset.element_spec
        f, (_, spec) = operands.stepper(scan_func, *specs, "scan", state_of)
        return dataset._then("ScanDataset", structure.encode(state), f.captured, f=f, spec=spec)

    return transform


def assert_element_shape(expected_shapes: Any) -> Transformation:
    def check(tensor: Any, shape: Any) -> Any:
        return raw.EnsureShape(convert(tensor), shape=shape)

    def transform(dataset: Dataset) -> Dataset:
        def check_all(*parts: Any) -> Any:
            element = structure.pack_sequence_as(dataset.element_spec, structure.flatten(parts))
            return structure.map_structure(check, element, expected_shapes)

        return dataset.map(check_all)

    return transform


def prefetch_to_device(device: Any, buffer_size: Any = None) -> Transformation:
    """Prefetch on the host. The step that uses an element moves it to its device."""
    return lambda dataset: dataset.prefetch(buffer_size)


def copy_to_device(target_device: Any, source_device: Any = "/cpu:0") -> Transformation:
    """Change nothing: the step that uses an element moves it to its device."""
    return lambda dataset: dataset

"""`tf.data.Dataset`. Each method builds one op, whose kernel is in `kernels/`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.data import iterator, operands, structure
from jflow.data.function import Function, trace
from jflow.data.kernels.sources import Generator
from jflow.data.operands import int64
from jflow.data.options import Options
from jflow.data.streams import AUTOTUNE
from jflow.graph import behavior, dtypes, raw, shape_rules, static
from jflow.graph.composite import SparseTensor
from jflow.graph.conversion import convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import executing_eagerly_outside_functions
from jflow.graph.scopes import name_scope
from jflow.graph.shapes import TensorShape
from jflow.graph.signatures import signature
from jflow.graph.specs import SparseTensorSpec, TensorSpec, TypeSpec
from jflow.graph.tensor import Tensor


class Dataset(structure.Structured):
    """A sequence of elements, each a tensor or tuples and dictionaries of tensors."""

    def __init__(self, variant_tensor: Tensor, element_spec: Any, options: Any = None) -> None:
        self._variant_tensor = variant_tensor
        self.element_spec = element_spec
        self._options = options

    def _then(self, op_type: str, *inputs: Any, spec: Any = None, **attributes: Any) -> Dataset:
        """Build the op that takes this dataset and `inputs`, and has elements like `spec`."""
        spec = self.element_spec if spec is None else spec
        attributes |= structure.attributes(spec)
        if "output_types" not in signature(op_type).attributes:
            del attributes["output_types"]
        variant = raw.build(op_type, self._variant_tensor, *inputs, **attributes)
        return Dataset(variant, spec, self._options)

    @property
    def _type_spec(self) -> DatasetSpec:
        return DatasetSpec(self.element_spec)

    _carrier = "_variant_tensor"

    def __iter__(self) -> Any:
        if get_default_graph()._is_eager:
            return iterator.EagerIterator(self)
        raise RuntimeError(
            "A dataset cannot be looped over while building a graph. Run "
            "dataset.make_one_shot_iterator().get_next() in a session until OutOfRangeError."
        )

    def _element_reader(self) -> Callable[[], iterator.Optional]:
        return iterator.element_reader(self._variant_tensor, self.element_spec)

    def __repr__(self) -> str:
        shapes = structure.map_structure(str, self.output_shapes)
        return f"<DatasetV1Adapter shapes: {shapes}, types: {self.output_types!r}>".replace("'", "")

    # Sources

    @staticmethod
    def from_tensors(tensors: Any) -> Dataset:
        """Make a dataset whose only element is the whole of `tensors`."""
        with name_scope("normalize_element"):
            element = structure.normalize(tensors)
        spec = structure.spec_of(element)
        shapes = structure.attributes(spec)["output_shapes"]
        return Dataset(raw.TensorDataset(structure.encode(element), output_shapes=shapes), spec)

    @staticmethod
    def from_tensor_slices(tensors: Any) -> Dataset:
        """Make one element of each row of the tensors, whose first sizes must agree."""
        with name_scope("normalize_element"):
            element = structure.normalize(tensors)
        spec = structure.map_structure(lambda s: s._unbatch(), structure.spec_of(element))
        components = operands.encode_rows(element)
        try:
            lengths = (tensor._shape[0] for tensor in components if tensor._shape)
            shape_rules.merge_sizes(*lengths, what="first dimensions")
        except ValueError as error:
            raise ValueError(f"Dataset.from_tensor_slices {error}") from None
        shapes = structure.attributes(spec)["output_shapes"]
        return Dataset(raw.TensorSliceDataset(components, output_shapes=shapes), spec)

    @staticmethod
    def from_sparse_tensor_slices(sparse_tensor: SparseTensor) -> Dataset:
        """Give each row as a tuple of its indices, values and shape."""
        if not isinstance(sparse_tensor, SparseTensor):
            raise TypeError(f"Expected a SparseTensor, not {sparse_tensor!r}.")
        rank = sparse_tensor.indices.shape[1] - 1
        types = dtypes.int64, sparse_tensor.dtype, dtypes.int64
        spec = structure.from_legacy(types, ([None, rank], [None], [rank]))
        return Dataset(raw.SparseTensorSliceDataset(*sparse_tensor._components()), spec)

    @staticmethod
    def from_generator(
        generator: Callable[..., Any],
        output_types: Any,
        output_shapes: Any = None,
        args: Any = None,
    ) -> Dataset:
        """Call `generator(*args)` for each pass, and ask it only for items that are needed."""
        if not callable(generator):
            raise TypeError("`generator` must be callable: pass the function, not its result.")
        spec = structure.from_legacy(output_types, output_shapes)
        functions = dict.fromkeys(
            ["init_func", "next_func", "finalize_func"], Generator(generator, spec)
        )
        inputs = [convert(arg, name="args") for arg in (() if args is None else args)]
        attributes = structure.attributes(spec)
        return Dataset(raw.GeneratorDataset(inputs, [], [], **functions, **attributes), spec)

    @staticmethod
    def range(*args: Any) -> Dataset:
        """Count in int64 scalars, with the arguments of Python's `range`."""
        if not 1 <= len(args) <= 3:
            raise ValueError(f"Dataset.range takes 1 to 3 arguments, not {len(args)}.")
        bounds = (0, *args, 1) if len(args) == 1 else (*args, 1)
        inputs = map(int64, bounds, ["start", "stop", "step"])
        return source("RangeDataset", TensorSpec([], dtypes.int64), *inputs)

    @staticmethod
    def list_files(file_pattern: Any, shuffle: bool | None = None, seed: Any = None) -> Dataset:
        """List the files that match, in a new random order for each pass unless `shuffle=False`."""
        with name_scope("list_files"):
            patterns = convert(file_pattern, dtypes.string, "file_pattern")
            files = Dataset(raw.MatchingFilesDataset(patterns), TensorSpec([], dtypes.string))
            if shuffle is None or shuffle:
                return files.shuffle(raw.DatasetCardinality(files._variant_tensor), seed)
            return files

    @staticmethod
    def zip(datasets: Any) -> Dataset:
        """Read a nest of datasets in step, as elements so nested, until the shortest ends."""
        parts = structure.flatten(datasets)
        for part in parts:
            if not isinstance(part, Dataset):
                found = type(part).__name__
                raise TypeError(f"Dataset.zip takes a tuple or dict of datasets, not a {found}.")
        spec = structure.map_structure(lambda part: part.element_spec, datasets)
        return source("ZipDataset", spec, [part._variant_tensor for part in parts])

    # Order and length

    def concatenate(self, dataset: Dataset) -> Dataset:
        """Go on to the elements of `dataset`, which need the same nesting and dtypes."""
        spec = structure.relaxed(self.element_spec, dataset.element_spec)
        return self._then("ConcatenateDataset", dataset._variant_tensor, spec=spec)

    def repeat(self, count: Any = None) -> Dataset:
        """Go through the elements `count` times, or for ever if it is None or -1."""
        count = int64(count, "count", -1)
        if inputs := vars(self._variant_tensor).get("_shuffled"):
            # TensorFlow fuses the two, which decides the order that a seed gives.
            unshuffled = Dataset(inputs[0], self.element_spec, self._options)
            return unshuffled._then("ShuffleAndRepeatDataset", *inputs[1:], count)
        return self._then("RepeatDataset", count)

    def shuffle(
        self, buffer_size: Any, seed: Any = None, reshuffle_each_iteration: bool | None = None
    ) -> Dataset:
        """Draw at random from a buffer. With a `seed`, the order is TensorFlow's."""
        size, seeds = int64(buffer_size, "buffer_size"), operands.seeds(seed)
        reshuffles = reshuffle_each_iteration is None or bool(reshuffle_each_iteration)
        if reshuffles and behavior.enabled.version_2 and executing_eagerly_outside_functions():
            return self._then("ShuffleDatasetV2", size, raw.AnonymousRandomSeedGenerator(*seeds)[0])
        shuffled = self._then("ShuffleDataset", size, *seeds, reshuffle_each_iteration=reshuffles)
        if reshuffles:
            vars(shuffled._variant_tensor)["_shuffled"] = self._variant_tensor, size, *seeds
        return shuffled

    def take(self, count: Any) -> Dataset:
        """Stop after at most `count` elements; -1 keeps them all."""
        return self._then("TakeDataset", int64(count, "count"))

    def skip(self, count: Any) -> Dataset:
        """Drop the first `count` elements, or all of them if it is -1."""
        return self._then("SkipDataset", int64(count, "count"))

    def shard(self, num_shards: Any, index: Any) -> Dataset:
        """Keep the elements whose position modulo `num_shards` is `index`."""
        return self._then("ShardDataset", int64(num_shards, "num_shards"), int64(index, "index"))

    def enumerate(self, start: Any = 0) -> Dataset:
        """Turn each element into `(index, element)`, with an int64 index."""
        return Dataset.zip((Dataset.range(start, np.iinfo(np.int64).max), self))

    def cache(self, filename: Any = "") -> Dataset:
        """Replay the first complete pass in later ones, from memory unless a file is named."""
        return self._then("CacheDataset", convert(filename, dtypes.string, "filename"))

    def prefetch(self, buffer_size: Any) -> Dataset:
        """Let up to `buffer_size` elements be prepared before they are asked for."""
        return self._then("PrefetchDataset", int64(buffer_size, "buffer_size", AUTOTUNE))

    # Batches

    def batch(self, batch_size: Any, drop_remainder: Any = False) -> Dataset:
        """Stack runs of elements on a new first axis; by default the last may be short."""
        size, drop, known = operands.batch_settings(batch_size, drop_remainder)
        spec = structure.map_structure(lambda s: s._batch(known), self.element_spec)
        return self._then("BatchDatasetV2", size, drop, spec=spec)

    def padded_batch(
        self,
        batch_size: Any,
        padded_shapes: Any,
        padding_values: Any = None,
        drop_remainder: Any = False,
    ) -> Dataset:
        """Batch elements padded at their ends; a size of None means the batch's longest."""
        size, drop, known = operands.batch_settings(batch_size, drop_remainder)
        own = self.element_spec
        if padding_values is None:
            padding_values = structure.map_structure(lambda _: None, own)
        shapes = structure.map_structure(operands.padded_shape, own, padded_shapes)
        values = structure.map_structure(operands.padding_value, own, padding_values)

        def describe(shape: Tensor, value: Tensor) -> TensorSpec:
            return TensorSpec(static.constant_value_as_shape(shape), value.dtype)._batch(known)

        spec = structure.map_structure(describe, shapes, values)
        inputs = size, structure.flatten(shapes), structure.flatten(values), drop
        return self._then("PaddedBatchDatasetV2", *inputs, spec=spec)

    def unbatch(self) -> Dataset:
        """Split each element along its first axis, whose size may vary between elements."""
        spec = structure.map_structure(lambda s: s._unbatch(), self.element_spec)
        batches = self
        if any(isinstance(leaf, SparseTensorSpec) for leaf in structure.flatten(spec)):
            batches = self.map(lambda *parts: operands.encode_rows(parts))
        return batches._then("UnbatchDataset", spec=spec)

    def window(
        self, size: Any, shift: Any = None, stride: Any = 1, drop_remainder: Any = False
    ) -> Dataset:
        """Group elements into datasets of `size`, which start `shift` (or `size`) apart."""
        sizes = size, size if shift is None else shift, stride
        inputs = map(int64, sizes, ["size", "shift", "stride"])
        spec = structure.map_structure(DatasetSpec, self.element_spec)
        return self._then("WindowDataset", *inputs, drop_remainder, spec=spec)

    # Functions

    def map(self, map_func: Callable[..., Any], num_parallel_calls: Any = None) -> Dataset:
        """Apply a function to each element. It runs on many at once if that is the same."""
        f, spec = trace(map_func, self.element_spec, "map")
        if num_parallel_calls is None:
            return self._then("MapDataset", f.captured, f=f, spec=spec)
        calls = convert(num_parallel_calls, dtypes.int32, "num_parallel_calls")
        return self._then("ParallelMapDataset", f.captured, calls, f=f, spec=spec)

    def filter(self, predicate: Callable[..., Any]) -> Dataset:
        """Keep the elements for which `predicate` gives a true scalar tensor."""
        f = operands.scalar_function(predicate, self.element_spec, "filter", dtypes.bool)
        return self._then("FilterDataset", f.captured, predicate=f)

    map_with_legacy_function = map
    filter_with_legacy_function = filter

    def flat_map(self, map_func: Callable[..., Any]) -> Dataset:
        """Map each element to a dataset, and read those to their ends one after another."""
        f, spec = dataset_function(map_func, self.element_spec, "flat_map")
        return self._then("FlatMapDataset", f.captured, f=f, spec=spec)

    def interleave(
        self,
        map_func: Callable[..., Any],
        cycle_length: Any = AUTOTUNE,
        block_length: Any = 1,
        num_parallel_calls: Any = None,
    ) -> Dataset:
        """Map elements to datasets, and take turns among `cycle_length` of those at a time."""
        f, spec = dataset_function(map_func, self.element_spec, "interleave")
        inputs = (
            f.captured,
            int64(cycle_length, "cycle_length"),
            int64(block_length, "block_length"),
        )
        if num_parallel_calls is None:
            return self._then("InterleaveDataset", *inputs, f=f, spec=spec)
        calls = int64(num_parallel_calls, "num_parallel_calls")
        return self._then("ParallelInterleaveDatasetV2", *inputs, calls, f=f, spec=spec)

    def reduce(self, initial_state: Any, reduce_func: Callable[..., Any]) -> Any:
        """Give the last value of `state = reduce_func(state, element)`, as tensors."""
        with name_scope("initial_state"):
            state = structure.normalize(initial_state)
        first = structure.spec_of(state)
        f, last = operands.stepper(reduce_func, first, self.element_spec, "reduce")
        spec = structure.relaxed(first, last)
        inputs = self._variant_tensor, structure.encode(state), f.captured
        return structure.decode(spec, raw.ReduceDataset(*inputs, f=f, **structure.attributes(spec)))

    def apply(self, transformation_func: Callable[[Dataset], Dataset]) -> Dataset:
        """Give `transformation_func(self)`: it gets the whole dataset, not each element."""
        dataset = transformation_func(self)
        if not isinstance(dataset, Dataset):
            raise TypeError(f"`transformation_func` must return a Dataset, not {dataset!r}.")
        return dataset

    # Options and iterators

    def options(self) -> Options:
        """Give a copy of the options set on this dataset and on those it was made from."""
        return Options().merge(self._options or Options())

    def with_options(self, options: Options) -> Dataset:
        """Give the same elements, with `options` merged into those already set."""
        return Dataset(self._variant_tensor, self.element_spec, self.options().merge(options))

    def make_one_shot_iterator(self) -> iterator.Iterator:
        """Make an iterator that needs no initializer, and cannot be started again."""
        return iterator.make_one_shot_iterator(self)

    def make_initializable_iterator(self, shared_name: str | None = None) -> iterator.Iterator:
        """Make an iterator that starts, or starts again, when its `initializer` is run."""
        return iterator.make_initializable_iterator(self, shared_name)


class DatasetSpec(TypeSpec):
    """Describes a dataset that is an element of another, as a window is."""

    value_type = Dataset

    def __init__(self, element_spec: Any, dataset_shape: Any = ()) -> None:
        self._element_spec = element_spec
        self._dataset_shape = TensorShape(dataset_shape)

    def _fields(self) -> tuple[Any, ...]:
        return self._element_spec, self._dataset_shape

    def _decode(self, tensor: Tensor) -> Dataset:
        return Dataset(tensor, self._element_spec)


def source(op_type: str, spec: Any, *inputs: Any) -> Dataset:
    return Dataset(raw.build(op_type, *inputs, **structure.attributes(spec)), spec)


def dataset_function(func: Any, spec: Any, user: str) -> tuple[Function, Any]:
    """Trace a function that returns a dataset, and give the spec of that dataset's elements."""
    function, result = trace(func, spec, user)
    if not isinstance(result, DatasetSpec):
        raise TypeError(f"The function of {user} must return a Dataset, not {result}.")
    return function, result._element_spec

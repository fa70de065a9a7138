"""Whole pipelines that give batches of named columns, from CSV files or Example records."""

from __future__ import annotations

import collections
import itertools
import math
import os
from collections.abc import Callable, Sequence
from typing import Any

from jflow.data.dataset import Dataset
from jflow.data.experimental import transformations
from jflow.data.experimental.csv_sample import CsvSample
from jflow.data.readers import CsvDataset, TFRecordDataset
from jflow.graph import dtypes, errors
from jflow.graph.conversion import constant
from jflow.ops.parsing.features import parse_example
from jflow.ops.strings.numbers import read_numbers
from jflow.platform import file_io

_NUMBER_TYPES = (dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64)
_FLOAT32_MAX = 3.4028234e38


def _matching(file_pattern: Any) -> list[str]:
    patterns = [file_pattern] if isinstance(file_pattern, str | os.PathLike) else file_pattern
    if not (paths := file_io.glob(patterns)):
        raise ValueError(f"No files match {file_pattern}.")
    return paths


def _epochs(dataset: Dataset, count: Any, shuffle: bool, buffer_size: int, seed: Any) -> Dataset:
    dataset = dataset.shuffle(buffer_size, seed) if shuffle else dataset
    return dataset if count == 1 else dataset.repeat(count)


def _with_label(dataset: Dataset, key: str | None, argument: str) -> Dataset:
    if key is None:
        return dataset
    if key not in dataset.element_spec:
        raise ValueError(f"{argument} is {key!r}, which is none of {list(dataset.element_spec)}.")
    return dataset.map(lambda features: (features, features.pop(key)))


def parse_example_dataset(features: Any, num_parallel_calls: Any = 1) -> Any:
    if features is None:
        raise ValueError("parse_example_dataset needs a dictionary of features.")
    return lambda dataset: dataset.map(lambda x: parse_example(x, features), num_parallel_calls)


def make_batched_features_dataset(
    file_pattern: Any,
    batch_size: Any,
    features: Any,
    reader: Callable[..., Dataset] = TFRecordDataset,
    label_key: str | None = None,
    reader_args: Any = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10000,
    shuffle_seed: Any = None,
    prefetch_buffer_size: Any = None,
    reader_num_threads: int | None = None,
    parser_num_threads: int | None = None,
    sloppy_ordering: bool = False,
    drop_final_batch: bool = False,
) -> Dataset:
    files = Dataset.list_files(file_pattern, shuffle, shuffle_seed)
    records = files.interleave(lambda f: reader(f, *reader_args or ()), reader_num_threads or 1)
    if records.output_types == (dtypes.string, dtypes.string):
        records = records.map(lambda key, value: value)
    records = _epochs(records, num_epochs, shuffle, shuffle_buffer_size, shuffle_seed)
    batches = records.batch(batch_size, drop_final_batch or num_epochs is None)
    parsed = batches.apply(parse_example_dataset(features, parser_num_threads or 1))
    return _with_label(parsed, label_key, "label_key").prefetch(prefetch_buffer_size)


def read_batch_features(
    file_pattern: Any,
    batch_size: Any,
    features: Any,
    reader: Callable[..., Dataset] = TFRecordDataset,
    reader_args: Any = None,
    randomize_input: bool = True,
    num_epochs: int | None = None,
    capacity: int = 10000,
) -> Any:
    settings = reader, None, reader_args, num_epochs, randomize_input, capacity
    dataset = make_batched_features_dataset(file_pattern, batch_size, features, *settings)
    return dataset.make_one_shot_iterator().get_next()


def _inferred_default(texts: list[bytes]) -> Any:
    """Give a zero of the narrowest type that holds every value, or else an empty string."""
    for dtype in _NUMBER_TYPES if texts else ():
        wide = dtypes.float64 if dtype is dtypes.float32 else dtype
        try:
            values = read_numbers(texts, wide, str)
        except errors.InvalidArgumentError:
            continue
        # As in TensorFlow, a column that holds "nan" or "inf" is text.
        if (values < (math.inf if wide is dtype else _FLOAT32_MAX)).all():
            return constant([0], dtype)
    return constant([""])


def _column_numbers(selected: Sequence[Any], names: list[str]) -> list[int]:
    numbers = {names.index(column) if column in names else column for column in selected}
    if len(numbers) < len(selected) or not numbers.issubset(range(len(names))):
        raise ValueError(f"select_columns, {selected}, must be distinct columns of {names}.")
    return sorted(numbers)


def _declares(defaults: Any, selected: Sequence[Any] | None, names: list[str]) -> bool:
    """Tell whether the program gives types that fit the header, and so means what it says."""
    if defaults is None or selected is None:
        return defaults is not None and len(defaults) == len(names)
    return all(column in names or column in range(len(names)) for column in selected)


def make_csv_dataset(
    file_pattern: Any,
    batch_size: Any,
    column_names: Any = None,
    column_defaults: Any = None,
    label_name: str | None = None,
    select_columns: Any = None,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    header: bool = True,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10000,
    shuffle_seed: Any = None,
    prefetch_buffer_size: Any = None,
    num_parallel_reads: int | None = None,
    sloppy: bool = False,
    num_rows_for_inference: int | None = 100,
    compression_type: Any = None,
    ignore_errors: bool = False,
) -> Dataset:
    paths = _matching(file_pattern)
    sample = CsvSample(paths, compression_type, field_delim, use_quote_delim)
    if column_names is None and not header:
        raise ValueError("Files without a header need column_names.")
    names = sample.header() if column_names is None else list(column_names)
    if column_names is None and not _declares(column_defaults, select_columns, names):
        sample.check_header()
    elif header and column_names is not None:
        sample.check_header_is_first(names)
    if len(set(names)) < len(names):
        raise ValueError(
            f"Cannot have duplicate column names: {names}. Rename them, or if that line is a "
            "title, remove it: the header must be the first line."
        )
    chosen = _column_numbers(names if select_columns is None else select_columns, names)
    if column_defaults is None:
        rows = list(itertools.islice(sample.rows(len(names), header), num_rows_for_inference))
        absent = b"", na_value.encode()
        columns = ([row[n] for row in rows if row[n] not in absent] for n in chosen)
        column_defaults = list(map(_inferred_default, columns))
    if len(column_defaults) != len(chosen):
        raise ValueError(f"There are {len(column_defaults)} defaults for {len(chosen)} columns.")

    def read(path: Any) -> Dataset:
        dialect = field_delim, use_quote_delim, na_value, select_columns and chosen
        records = CsvDataset(path, column_defaults, compression_type, None, header, *dialect)
        return records.apply(transformations.ignore_errors()) if ignore_errors else records

    files = Dataset.from_tensor_slices(paths)
    files = files.shuffle(len(paths), shuffle_seed) if shuffle else files
    records = files.interleave(read, num_parallel_reads or 1)
    records = _epochs(records, num_epochs, shuffle, shuffle_buffer_size, shuffle_seed)
    batches = records.batch(batch_size, drop_remainder=num_epochs is None)
    keys = [names[number] for number in chosen]
    named = batches.map(lambda *columns: collections.OrderedDict(zip(keys, columns)))
    return _with_label(named, label_name, "label_name").prefetch(prefetch_buffer_size)

"""Datasets that read files. A `buffer_size` is accepted, and never changes what is read."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jflow.data import structure
from jflow.data.dataset import Dataset
from jflow.data.operands import int64
from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.specs import TensorSpec
from jflow.graph.tensor import Tensor

_RECORD = TensorSpec([], dtypes.string)


def _text(value: Any, name: str) -> Tensor:
    return convert("" if value is None else value, dtypes.string, name)


class _FileDataset(Dataset):
    """The records of files that a tensor or a dataset names, in turn or several at a time."""

    def __init__(self, filenames: Any, parallel: Any, read: Callable[[Tensor], Tensor]) -> None:
        if not isinstance(filenames, Dataset):
            names = raw.Reshape(convert(filenames, dtypes.string), [-1], name="flat_filenames")
            if parallel is None:
                super().__init__(read(names), _RECORD)
                return
            filenames = Dataset.from_tensor_slices(names)
        if not _RECORD.is_compatible_with(filenames.element_spec):
            raise TypeError(f"`filenames` must hold scalar strings, not {filenames.element_spec}.")

        def read_one(name: Tensor) -> Dataset:
            return Dataset(read(name), _RECORD)

        if parallel is None:
            records = filenames.flat_map(read_one)
        else:
            records = filenames.interleave(read_one, parallel, num_parallel_calls=parallel)
        super().__init__(records._variant_tensor, _RECORD)


class _CompressedDataset(_FileDataset):
    _OP_TYPE: str

    def __init__(
        self,
        filenames: Any,
        compression_type: Any = None,
        buffer_size: Any = None,
        num_parallel_reads: Any = None,
    ) -> None:
        settings = _text(compression_type, "compression_type"), int64(buffer_size, "buffer_size", 0)
        super().__init__(
            filenames, num_parallel_reads, lambda names: raw.build(self._OP_TYPE, names, *settings)
        )


class TextLineDataset(_CompressedDataset):
    """The lines of text files. A byte order mark is dropped, and UTF-16 becomes UTF-8."""

    _OP_TYPE = "TextLineDataset"


class TFRecordDataset(_CompressedDataset):
    """The records of TFRecord files. After a damaged record, reading goes on in the next file."""

    _OP_TYPE = "TFRecordDataset"


class FixedLengthRecordDataset(_FileDataset):
    """Strings of `record_bytes` bytes, cut from between each file's header and footer."""

    def __init__(
        self,
        filenames: Any,
        record_bytes: Any,
        header_bytes: Any = None,
        footer_bytes: Any = None,
        buffer_size: Any = None,
        compression_type: Any = None,
        num_parallel_reads: Any = None,
    ) -> None:
        settings = (
            int64(header_bytes, "header_bytes", 0),
            int64(record_bytes, "record_bytes"),
            int64(footer_bytes, "footer_bytes", 0),
            int64(buffer_size, "buffer_size", 0),
            _text(compression_type, "compression_type"),
        )
        super().__init__(
            filenames,
            num_parallel_reads,
            lambda names: raw.FixedLengthRecordDatasetV2(names, *settings),
        )


class CsvDataset(Dataset):
    """A tuple of scalars for each record. A dtype among the defaults marks a required column."""

    def __init__(
        self,
        filenames: Any,
        record_defaults: Any,
        compression_type: Any = None,
        buffer_size: Any = None,
        header: Any = False,
        field_delim: Any = ",",
        use_quote_delim: Any = True,
        na_value: Any = "",
        select_cols: Any = None,
    ) -> None:
        defaults = [
            convert([], default) if isinstance(default, dtypes.DType) else convert(default)
            for default in record_defaults
        ]
        variant = raw.CSVDataset(
            _text(filenames, "filenames"),
            _text(compression_type, "compression_type"),
            int64(buffer_size, "buffer_size", 0),
            header,
            field_delim,
            use_quote_delim,
            na_value,
            [] if select_cols is None else select_cols,
            defaults,
            output_shapes=[()] * len(defaults),
        )
        super().__init__(variant, tuple(TensorSpec([], default.dtype) for default in defaults))


class SqlDataset(Dataset):
    def __init__(
        self, driver_name: Any, data_source_name: Any, query: Any, output_types: Any
    ) -> None:
        spec = structure.map_structure(lambda dtype: TensorSpec([], dtype), output_types)
        variant = raw.SqlDataset(driver_name, data_source_name, query, **structure.attributes(spec))
        super().__init__(variant, spec)


class TFRecordWriter:
    """Builds an op that writes a dataset of scalar strings as a file."""

    def __init__(self, filename: Any, compression_type: Any = None) -> None:
        self._settings = _text(filename, "filename"), _text(compression_type, "compression_type")

    def write(self, dataset: Dataset) -> Operation:
        if not isinstance(dataset, Dataset) or not _RECORD.is_compatible_with(dataset.element_spec):
            raise TypeError(f"TFRecordWriter writes a dataset of scalar strings, not {dataset!r}.")
        return raw.DatasetToTFRecord(dataset._variant_tensor, *self._settings)

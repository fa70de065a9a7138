"""TFRecord files, plain or compressed.

A record is its length in eight bytes, a checksum of those, the data, and a checksum of the data.
"""

from __future__ import annotations

import dataclasses
import functools
import io
import struct
import weakref
import zlib
from collections.abc import Iterator
from typing import IO, Any

from jflow.formats.crc import extender, mask, masked_crc32c
from jflow.graph import errors
from jflow.platform import storage
from jflow.platform.paths import as_path, file_errors
from jflow.platform.text import as_bytes

MAX_RECORD_BYTES = 1 << 31
"""The limit on one record, which is also protobuf's limit on one message."""

_HEADER = struct.Struct("<QI")
_CHECKSUM = struct.Struct("<I")
_BLOCK = 1 << 20
# Each read from the system gives up the GIL, which may take milliseconds to come back.
_BUFFER = 1 << 18
_GZIP = 16  # Added to zlib's window size, this selects the gzip wrapper.
_FLUSH_MARKER = b"\x00\x00\xff\xff"


class TFRecordCompressionType:
    NONE = 0
    ZLIB = 1
    GZIP = 2


@dataclasses.dataclass
class TFRecordOptions:
    """How a file is compressed. The flush mode and buffer sizes never change what is read back."""

    compression_type: Any = None
    flush_mode: int | None = None
    input_buffer_size: int | None = None
    output_buffer_size: int | None = None
    window_bits: int | None = None
    compression_level: int | None = None
    compression_method: int | None = None
    mem_level: int | None = None
    compression_strategy: int | None = None

    compression_type_map = {0: "", 1: "ZLIB", 2: "GZIP"}

    def __post_init__(self) -> None:
        self.get_compression_type_string(self.compression_type)

    @classmethod
    def get_compression_type_string(cls, options: Any) -> str:
        """Give "", "ZLIB" or "GZIP" for options, a `TFRecordCompressionType` or such a name."""
        if isinstance(options, TFRecordOptions):
            options = options.compression_type
        if isinstance(options, bytes):
            options = options.decode()
        name = cls.compression_type_map.get(options or 0, options)
        if name not in cls.compression_type_map.values():
            raise ValueError(f"The compression type is '', 'ZLIB' or 'GZIP', not {options!r}.")
        return name


def _as_options(options: Any) -> TFRecordOptions:
    return options if isinstance(options, TFRecordOptions) else TFRecordOptions(options)


def _window_bits(options: TFRecordOptions) -> int | None:
    """Give zlib's `wbits`, or None for a file that is not compressed."""
    kind = options.get_compression_type_string(options)
    default = zlib.MAX_WBITS + (_GZIP if kind == "GZIP" else 0)
    return (options.window_bits or default) if kind else None


class _Inflater(io.RawIOBase):
    """Decompresses a file, and never more of it at a time than was asked for."""

    def __init__(self, file: IO[bytes], window_bits: int) -> None:
        self._file, self._window_bits = file, window_bits
        self._stream = zlib.decompressobj(window_bits)
        self._tail = _FLUSH_MARKER

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            stream = self._stream
            data = (stream.unused_data if stream.eof else stream.unconsumed_tail) or self._more()
            if stream.eof:
                if not data:
                    return 0
                self._stream = stream = zlib.decompressobj(self._window_bits)  # joined by `cat`
            if result := stream.decompress(data, len(buffer)):
                buffer[: len(result)] = result
                return len(result)
            if not data:
                # A file whose writer has flushed but not closed it is whole as far as it goes.
                if stream.eof or self._tail == _FLUSH_MARKER:
                    return 0
                raise zlib.error("the compressed data ends early")

    def _more(self) -> bytes:
        data = self._file.read(io.DEFAULT_BUFFER_SIZE * 8)
        self._tail = (self._tail + data)[-len(_FLUSH_MARKER) :]
        return data

    def close(self) -> None:
        self._file.close()
        super().close()


def open_compressed(path: Any, options: Any = None) -> IO[bytes]:
    """Open any file for reading, decompressed as `options` say. Damage raises `zlib.error`."""
    window_bits = _window_bits(_as_options(options))
    with file_errors(path) as given:
        file = storage.open_file(given, buffering=_BUFFER)
    return file if window_bits is None else io.BufferedReader(_Inflater(file, window_bits), 1 << 16)


def read_up_to(file: IO[bytes], length: int) -> bytes:
    """Read `length` bytes, taking memory only for as many as are really there."""
    if length <= _BLOCK:
        return file.read(length)
    blocks = []
    while length and (block := file.read(min(length, _BLOCK))):
        blocks.append(block)
        length -= len(block)
    return b"".join(blocks)


class _Damage(Exception):
    pass


@functools.lru_cache(1 << 12)
def _length(header: bytes) -> int:
    if len(header) < _HEADER.size:
        raise _Damage("the file ends within its header")
    length, checksum = _HEADER.unpack(header)
    if masked_crc32c(header[:8]) != checksum:
        raise _Damage("its length fails its checksum")
    if length > MAX_RECORD_BYTES:
        raise _Damage(f"it claims {length} bytes, and the limit is {MAX_RECORD_BYTES}")
    return length


def tf_record_iterator(path: Any, options: Any = None) -> Iterator[bytes]:
    """Yield each record of a file. `options` may also be just a compression type."""
    with open_compressed(path, options) as file, file_errors(path) as name:
        read, extend, pack, index = file.read, extender(), _CHECKSUM.pack, 0
        try:
            while header := read(_HEADER.size):
                length = _length(header)
                data = read(length) if length <= _BLOCK else read_up_to(file, length)
                if (footer := read(_CHECKSUM.size)) != pack(mask(extend(0, data))):
                    if len(footer) < _CHECKSUM.size:
                        raise _Damage(f"the file ends after {len(data)} of its {length} bytes")
                    raise _Damage("its data fails its checksum")
                yield data
                index += 1
        except (_Damage, zlib.error) as problem:
            advice = "Write or copy the file again."
            if index == 0:
                advice = "Check that it is a whole TFRecord file, and its compression type."
            message = f"{name} has a corrupted record at number {index}: {problem}. {advice}"
            raise errors.DataLossError(None, None, message) from None


@functools.lru_cache(1 << 12)
def _header(length: int) -> bytes:
    return _HEADER.pack(length, masked_crc32c(length.to_bytes(8, "little")))


def framed(data: bytes) -> bytes:
    if len(data) > MAX_RECORD_BYTES:
        raise errors.invalid(
            f"A record holds at most {MAX_RECORD_BYTES} bytes, not {len(data)}. Split the data."
        )
    return b"".join([_header(len(data)), data, _CHECKSUM.pack(mask(extender()(0, data)))])


def _compressor(options: TFRecordOptions) -> Any:
    if (window_bits := _window_bits(options)) is None:
        return None
    settings: dict[str, Any] = {
        "level": options.compression_level,
        "method": options.compression_method,
        "memLevel": options.mem_level,
        "strategy": options.compression_strategy,
    }
    given = {name: value for name, value in settings.items() if value is not None}
    try:
        return zlib.compressobj(wbits=window_bits, **given)
    except (ValueError, zlib.error) as error:
        raise errors.invalid(f"zlib refuses {options}: {error}.") from None


def _finish(file: IO[bytes], compressor: Any) -> None:
    with file_errors(file.name), file:
        if compressor is not None:
            file.write(compressor.flush())


class TFRecordWriter:
    """Writes records. One that is never closed still finishes its file, at exit at the latest."""

    def __init__(self, path: Any, options: Any = None) -> None:
        self._path = as_path(path)
        self._compressor = _compressor(_as_options(options))
        self._errors = file_errors(path)
        with self._errors:
            self._file = storage.open_file(self._path, "wb")
        self._finish = weakref.finalize(self, _finish, self._file, self._compressor)

    def write(self, record: Any) -> None:
        self._check_open()
        parts = [framed(as_bytes(record))]
        with self._errors:
            # No bytecode runs between compressing and writing, so Ctrl-C cannot drop the output.
            compressor = self._compressor
            self._file.writelines(map(compressor.compress, parts) if compressor else parts)

    def flush(self) -> None:
        self._check_open()
        with self._errors:
            if self._compressor:
                self._file.writelines(map(self._compressor.flush, [zlib.Z_SYNC_FLUSH]))
            self._file.flush()

    def close(self) -> None:
        self._finish()

    def _check_open(self) -> None:
        if self._file.closed:
            raise errors.FailedPreconditionError(
                None, None, f"The writer of {self._path} is closed."
            )

    def __enter__(self) -> TFRecordWriter:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

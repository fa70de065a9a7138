"""Bytes that mix with text, as Python 2's did. Pickles name this module."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from jflow_2019.python2.strings import binary, mixing, native, text


class ByteString(np.bytes_):
    """Bytes that equal their text, and print as it. Their methods take text as well.

    NumPy would take any other subclass of `bytes` for the digits of an int8.
    """

    def __new__(cls, data: bytes | list[int]) -> ByteString:
        return super().__new__(cls, bytes(data))

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return ByteString, (bytes(self),)

    def __str__(self) -> str:
        return text(self)

    def __repr__(self) -> str:
        return bytes.__repr__(self)[1:]

    def __format__(self, specification: str) -> str:
        return format(text(self), specification)

    def __hash__(self) -> int:
        return hash(text(self))

    def __getitem__(self, index: int | slice) -> ByteString:  # type: ignore[override]
        part = bytes.__getitem__(self, index)
        return ByteString([part] if isinstance(part, int) else part)

    def __iter__(self) -> Iterator[ByteString]:  # type: ignore[override]
        return (ByteString([byte]) for byte in bytes.__iter__(self))

    def __add__(self, other: str | bytes) -> ByteString:  # type: ignore[override]
        return ByteString(bytes.__add__(self, binary(other)))

    def __radd__(self, other: str | bytes) -> str | bytes:  # type: ignore[misc]
        if isinstance(other, str):
            return native(binary(other) + bytes(self))
        return ByteString(other + bytes(self)) if isinstance(other, bytes) else NotImplemented

    def __mod__(self, values: object) -> ByteString:
        return ByteString(binary(text(self) % values))

    def format(self, *values: object, **named: object) -> ByteString:
        return ByteString(binary(text(self).format(*values, **named)))

    def join(self, parts: Iterable[str | bytes]) -> ByteString:  # type: ignore[override]
        return ByteString(bytes.join(self, map(binary, parts)))


for _name in """
    __contains__ __eq__ __ge__ __gt__ __le__ __lt__ __mul__ __ne__ __rmul__ capitalize center count
    endswith find index ljust lower lstrip partition replace rfind rindex rjust rpartition rsplit
    rstrip split splitlines startswith strip title upper zfill
""".split():  # noqa: SIM905
    setattr(ByteString, _name, mixing(getattr(bytes, _name)))

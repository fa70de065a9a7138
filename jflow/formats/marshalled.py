"""Reading the code objects that Python 3.5 to 3.10 marshalled, whose layout `marshal` has lost."""

from __future__ import annotations

import io
import marshal
import struct
from typing import Any, NamedTuple

_SHARED = 0x80
"""The bit of a type's byte which says that a later reference may name the value."""
_FIXED_BYTES = {"N": 0, "T": 0, "F": 0, ".": 0, "i": 4, "g": 8, "y": 16}


class Code(NamedTuple):
    """`variables` starts with the parameters. `is_recent` means Python 3.8 or later."""

    is_recent: bool
    positional_count: int
    keyword_only_count: int
    flags: int
    instructions: bytes
    constants: tuple[object, ...]
    names: tuple[str, ...]
    variables: tuple[str, ...]
    free_variables: tuple[str, ...]
    cell_variables: tuple[str, ...]
    filename: str
    name: str
    first_line: int


def read_code(data: bytes) -> Code:
    """Raise ValueError for what any other Python wrote."""
    try:
        code = _Reader(data).value()
    except (EOFError, IndexError, RecursionError, struct.error) as error:
        raise ValueError("It is not a code object of Python 3.5 to 3.10.") from error
    if not isinstance(code, Code):
        raise ValueError("It is not a code object.")
    return code


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data, self._stream = data, io.BytesIO(data)
        self._shared: list[object] = []

    def _integer(self, form: str = "<i") -> int:
        return struct.unpack(form, self._stream.read(struct.calcsize(form)))[0]

    def value(self) -> Any:
        start, tag = self._stream.tell(), self._integer("B")
        place = len(self._shared)
        if tag & _SHARED:
            self._shared.append(None)
        value = self._of_kind(chr(tag & ~_SHARED), start)
        if tag & _SHARED:
            self._shared[place] = value
        return value

    def _of_kind(self, kind: str, start: int) -> object:
        if kind == "r":
            return self._shared[self._integer()]
        if kind == "c":
            return self._code()
        if kind in "()>":
            items = [self.value() for _ in range(self._integer("B" if kind == ")" else "<i"))]
            return frozenset(items) if kind == ">" else tuple(items)
        if kind in _FIXED_BYTES:
            size = _FIXED_BYTES[kind]
        elif kind in "zZ":
            size = self._integer("B")
        elif kind in "stuaAl":
            size = abs(self._integer()) * (2 if kind == "l" else 1)
        else:
            raise ValueError(f"It has a value of the unknown type {kind!r}.")
        # Numbers and strings are stored as they are today.
        return marshal.loads(self._data[start : self._stream.seek(size, io.SEEK_CUR)])

    def _code(self) -> Code:
        counts = [self._integer() for _ in range(5)]
        # Python 3.8 added a count, where earlier ones go on to the bytes of the instructions.
        if is_recent := self._data[self._stream.tell()] & ~_SHARED != ord("s"):
            counts = [counts[0], *counts[2:], self._integer()]
        fields = [self.value() for _ in range(8)]
        if list(map(type, fields)) != [bytes, *[tuple] * 5, str, str]:
            raise ValueError("It is not a code object of Python 3.5 to 3.10.")
        first_line, _line_table = self._integer(), self.value()
        return Code._make([is_recent, counts[0], counts[1], counts[4], *fields, first_line])

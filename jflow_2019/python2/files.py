"""Python 2's files, which held bytes in every mode, and its print statement.

To a library, such as pickle or NumPy, each is a binary file. But its lines are text, and it takes
text too. `members.py` decides what `read` gives to Python 2 code.
"""

from __future__ import annotations

import atexit
import contextlib
import io
import sys
from collections.abc import Iterable
from typing import IO, TYPE_CHECKING

from jflow_2019.python2.strings import binary, native, shown, text

if TYPE_CHECKING:
    _Base = io.BufferedIOBase
else:
    _Base = object


class File(_Base):
    """Goes in front of one of the binary files of `io`."""

    encoding = None
    is_text = False
    is_unbuffered = False
    has_universal_newlines = False

    def __next__(self) -> str:  # type: ignore[override]
        if line := self.readline():
            return text(line)
        raise StopIteration

    def readline(self, size: int | None = -1) -> bytes:
        line = super().readline(size)
        if self.has_universal_newlines and b"\r" in line:
            line, _, rest = line.partition(b"\r")
            self.seek(-len(rest.removeprefix(b"\n")), io.SEEK_CUR)
            return line + b"\n"
        return line

    def readlines(self, hint: int = -1) -> list[str]:  # type: ignore[override]
        return io.IOBase.readlines(self, hint)  # type: ignore[return-value]

    def write(self, data: str | bytes) -> int:  # type: ignore[override]
        count = super().write(binary(data))
        if self.is_unbuffered:
            self.flush()
        return count

    def writelines(self, lines: Iterable[str | bytes]) -> None:  # type: ignore[override]
        for line in lines:
            self.write(line)


class Reader(File, io.BufferedReader):  # type: ignore[misc]
    pass


class Writer(File, io.BufferedWriter):  # type: ignore[misc]
    pass


class Updater(File, io.BufferedRandom):  # type: ignore[misc]
    pass


class StringIO(File, io.BytesIO):  # type: ignore[misc]
    is_text = True

    def __init__(self, initial: str | bytes = "") -> None:
        io.BytesIO.__init__(self, binary(initial))

    def getvalue(self) -> str | bytes:  # type: ignore[override]
        return native(super().getvalue())


def around(stream: io.RawIOBase | io.BufferedIOBase, is_text: bool = False) -> File:
    kind = (Updater if stream.readable() else Writer) if stream.writable() else Reader
    file = kind(stream)  # type: ignore[arg-type]
    file.is_text = is_text
    return file


def open(
    name: str | int, mode: str = "r", buffering: int = -1, *more: object, **options: object
) -> File | IO[str]:
    if more or options:  # Only Python 3 has these, so it is what the caller expects.
        return io.open(name, mode, buffering, *more, **options)  # type: ignore[call-overload]  # noqa: UP020
    # C's library went by the first letter, and so took modes such as "rw" and "wa".
    access = (mode.replace("U", "").replace("b", "").replace("t", "") or "r")[0]
    file = around(io.FileIO(text(name), access + "+" * ("+" in mode)), "b" not in mode)
    file.is_unbuffered, file.has_universal_newlines = buffering in (0, 1), "U" in mode
    return file


class _FileType(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, io.IOBase)


class file(metaclass=_FileType):
    """Opens a file when it is called, and is the type of all of them."""

    def __new__(cls, *arguments: str, **options: str) -> File | IO[str]:  # type: ignore[misc]
        return open(*arguments, **options)  # type: ignore[arg-type]


def write(stream: IO[str], data: str) -> None:
    is_binary = isinstance(stream, io.BufferedIOBase | io.RawIOBase)
    stream.write(binary(data) if is_binary else data)  # type: ignore[arg-type]


def set_softspace(stream: object, is_due: bool) -> None:
    """Note whether the next item that is printed needs a space before it."""
    with contextlib.suppress(AttributeError):
        stream.softspace = is_due  # type: ignore[attr-defined]


class Printer:
    """One print statement. It writes each item before the next is evaluated."""

    def __init__(self, stream: IO[str] | None = None) -> None:
        self._stream = stream

    def _current(self) -> IO[str]:
        return sys.stdout if self._stream is None else self._stream

    def item(self, value: object) -> Printer:
        stream, data = self._current(), shown(value)
        if getattr(stream, "softspace", False):
            write(stream, " ")
        write(stream, data)
        ends_line = isinstance(value, str | bytes) and data.endswith(tuple("\t\n\v\f\r"))
        set_softspace(stream, not ends_line)
        return self

    def newline(self) -> None:
        write(self._current(), "\n")
        set_softspace(self._current(), False)


def raw_input(prompt: object = "") -> str:
    if getattr(sys.stdout, "softspace", False):
        write(sys.stdout, " ")
        set_softspace(sys.stdout, False)
    return text(input(shown(prompt)))


@atexit.register
def _end_output() -> None:
    if getattr(sys.stdout, "softspace", False) and not getattr(sys.stdout, "closed", False):
        Printer().newline()
    # A stream needed only `write`. Python 3 exits with an error if it cannot flush one.
    for name in "stdout", "stderr":
        if not hasattr(getattr(sys, name), "flush"):
            setattr(sys, name, getattr(sys, f"__{name}__"))

"""Unsigned integers written seven bits to a byte, low bits first."""

from __future__ import annotations

import itertools

_LONGEST = 10
_ONE_BYTE = [bytes([number]) for number in range(0x80)]


def encode(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def field(key: bytes, content: bytes) -> bytes:
    """Give a protobuf field that holds text or a message."""
    size = len(content)
    return key + (_ONE_BYTE[size] if size < 0x80 else encode(size)) + content


def decode(data: bytes, position: int, count: int = 1) -> tuple[list[int], int]:
    """Read `count` numbers, and say where they end. Raises ValueError if `data` ends first."""
    numbers = []
    for _ in range(count):
        number = 0
        for index, byte in enumerate(data[position : position + _LONGEST]):
            number |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                break
        else:
            raise ValueError("a length is cut short")
        numbers.append(number)
        position += index + 1
    return numbers, position


def split(data: bytes, position: int, lengths: list[int]) -> list[bytes]:
    """Cut the rest of `data` into strings of the given lengths, which must use all of it."""
    bounds = list(itertools.accumulate(lengths, initial=position))
    if bounds[-1] != len(data):
        raise ValueError("the lengths of its strings do not add up to its size")
    return [data[start:stop] for start, stop in itertools.pairwise(bounds)]

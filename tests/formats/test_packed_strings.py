"""Strings go into one buffer, and come back the same."""

import numpy as np
import pytest

from jflow.formats.packed_strings import PADDING, pack, unpack

BATCHES = {
    "none": [],
    "one empty": [b""],
    "few": [b"a", b"", b"\0b"],
    "many": [b"%d" % n * (n % 3) for n in range(300)],
    "many with zeros": [bytes(range(n)) for n in range(100)],
    "a few odd ones": [b"word"] * 300 + [b"a\0", b"\0", b"long" * 20, b"last"],
    "long": [b"\xff" * 5 * n for n in range(60)],
}


@pytest.mark.parametrize("strings", BATCHES.values(), ids=BATCHES)
def test_round_trip(strings):
    data, starts, ends = pack(np.array(strings, object))
    assert [data[start:end].tobytes() for start, end in zip(starts, ends)] == strings
    assert all(data[end : end + 1 + PADDING].size > PADDING and not data[end] for end in ends)
    assert unpack(data, starts[::-1], ends[::-1]).tolist() == strings[::-1]

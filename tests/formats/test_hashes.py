"""Each way of hashing, on every length up to 300, beside a checksum of TensorFlow's buckets."""

import zlib

import numpy as np
import pytest

from jflow.formats.fingerprint import FARMHASH
from jflow.formats.hashes import MURMUR, siphash
from jflow.ops.strings.hashing import fingerprints

_RNG = np.random.RandomState(0)
STRINGS = [_RNG.bytes(size) for size in range(301)]
HASHES = {
    "farmhash": (FARMHASH, 2200377667),
    "murmur": (MURMUR, 1828774142),
    "siphash": (siphash((3, -5)), 2924875499),
}


@pytest.mark.parametrize("function, expected", HASHES.values(), ids=HASHES)
def test_alone_and_together(function, expected, loop_tier):
    alone = np.array([function.of_one(each) for each in STRINGS], np.uint64)
    assert zlib.crc32((alone % (2**63 - 1)).tobytes()) == expected
    for copies in 1, 30:
        assert function.of_strings(STRINGS * copies).tolist() == alone.tolist() * copies


def test_remembered_hashes_are_the_same():
    expected = np.array([FARMHASH.of_one(each) for each in STRINGS], np.uint64)
    rng = np.random.RandomState(1)
    for count in [0, 1, 200, 5, 70, 200, 200, 3000] * 2:
        places = rng.randint(0, 140, count)
        assert np.array_equal(fingerprints(np.array(STRINGS, object)[places]), expected[places])

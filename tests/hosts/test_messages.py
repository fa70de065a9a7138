"""What passes between processes."""

import numpy as np
import pytest

import jflow as tf
from jflow.distributed import messages

ARRAYS = [
    np.bool_(True),
    np.array([True, False, True]),
    np.arange(6.0).reshape(2, 3).T,
    np.array([b"odd", b"", b"a\n\0"], object),
    np.arange(10, dtype=np.int64)[::3],
    np.zeros((0, 3), np.float32),
    np.array(1.5, tf.bfloat16.as_numpy_dtype),
    np.broadcast_to(np.complex128(1j), (2, 2)),
]


@pytest.mark.parametrize("header", [None, "a", {"key": "é\n"}], ids=repr)
def test_arrays_arrive_unchanged_and_aligned(header):
    found, arrays = messages.unpack(messages.pack(header, ARRAYS))
    assert found == header
    for array, sent in zip(arrays, ARRAYS, strict=True):
        np.testing.assert_array_equal(array, sent, strict=True)
        assert array.flags.aligned

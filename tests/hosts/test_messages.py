"""What passes between processes."""

from unittest import mock

import numpy as np
import pytest

import jflow as tf
from jflow.distributed import messages
from jflow.distributed.hosts import group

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


def test_a_message_arrives_though_it_takes_longer_than_one_poll():
    member = group.Group("localhost:1", ["first", "second"], 1)
    member.client = client = mock.Mock()
    client.blocking_key_value_get_bytes.side_effect = RuntimeError("DEADLINE_EXCEEDED: too long")
    client.key_value_try_get_bytes.side_effect = {"value": b"long"}.get
    assert member.wait("value", 0, idle=pytest.fail) == b"long"


def test_a_member_disconnects_straight_after_a_roll_call():
    """Otherwise the others may all be in the next one, and wait for its heartbeat to lapse."""
    member = group.Group("localhost:1", ["first", "second"], 1)
    member.client = client = mock.Mock(**{"get_live_nodes.return_value": [0, 1]})
    client.key_value_try_get_bytes.return_value = None
    member._leaving.set()
    member._watch()
    assert [name for name, *_ in client.method_calls[-2:]] == ["get_live_nodes", "shutdown"]


@pytest.mark.cluster
def test_the_service_keeps_only_recent_messages(start, addresses):
    (found,) = start("", "lanes.py", *addresses[:2]).results()
    assert (found["small"][0], found["large"][0]) == (300, 1)
    assert found["small"][1] < 270
    assert found["large"][2] < 9 << 20

"""Reading a part of a stored tensor, as each host of a job does for a sharded variable."""

import tracemalloc

import numpy as np
import pytest

import jflow as tf
from jflow.formats.checkpoints import pieces


@pytest.fixture
def stored(tmp_path, monkeypatch):
    value = np.arange(1000 * 300, dtype=np.int32).reshape(1000, 100, 3)
    tf.Session().run(tf.raw_ops.SaveV2(
        prefix=str(tmp_path / "c"), tensor_names=["v"], shape_and_slices=[""], tensors=[value]
    ))  # fmt: skip
    monkeypatch.setattr(pieces, "BLOCK_BYTES", 7 * 1200)
    return value, tf.train.NewCheckpointReader(str(tmp_path / "c"))


@pytest.mark.parametrize(
    "rows, columns", [((0, 100), (0, 100)), ((995, 5), (3, 9)), ((8, 2), (0, 1))]
)
def test_only_the_part_is_held(stored, rows, columns):
    (value, reader), box = stored, (rows, columns, (0, 3))
    tracemalloc.start()
    found = reader.read("v", box)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(found, value[pieces.index_within(box, pieces.whole(value.shape))])
    assert peak < value.nbytes / 3


def test_damage_is_noticed(stored, tmp_path):
    (data,) = tmp_path.glob("c.data-*")
    content = bytearray(data.read_bytes())
    content[len(content) // 2] ^= 1
    data.write_bytes(content)
    with pytest.raises(tf.errors.DataLossError, match="checksum"):
        stored[1].read("v", ((400, 200), (0, 100), (0, 3)))

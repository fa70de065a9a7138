"""The indexes of tables, beside a dictionary."""

import numpy as np

from jflow.ops.lookup.indexes import IntegerIndex


def test_integer_index(loop_tier):
    rng, index, rows = np.random.RandomState(0), IntegerIndex(np.dtype(np.int64)), {}
    for count in [0, 1, 4, 700, 2, 3000, 50]:
        keys = rng.randint(-500, 500, (count, 1)) * rng.choice([1, 832040, 2**54], (count, 1))
        found = index.find(keys)
        assert found.tolist() == [rows.get(key, -1) for key in keys.ravel().tolist()]
        new = keys[found < 0]
        added = [rows.setdefault(key, len(rows)) for key in new.ravel().tolist()]
        assert index.add(new).tolist() == added
    assert index.keys().ravel().tolist() == list(rows)

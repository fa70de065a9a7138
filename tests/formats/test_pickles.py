"""What an earlier jflow pickled still loads. `pickled.py` wrote the golden files."""

import functools
import pickle
import types
from pathlib import Path

import pickled
import pytest

import jflow as tf

GOLDEN = {
    path.name.partition(".")[0]: pickled.read(path)
    for path in sorted(Path(__file__).with_name("golden").glob("pickles_*.xz"))
}

_IN_GRAPH_MODE = "tf.python.framework.test_util.run_deprecated_v1"
# Each was the same function as another name, which is therefore what its pickle holds.
SPLIT = {
    "tf.config.experimental.get_visible_devices": "tf.config.experimental.list_physical_devices",
    "tf.contrib.eager.run_all_tests_in_graph_and_eager_modes": _IN_GRAPH_MODE,
    "tf.disable_eager_execution": "tf.disable_v2_behavior",
    "tf.disable_tensor_equality": "tf.disable_v2_behavior",
    "tf.disable_v2_tensorshape": "tf.disable_v2_behavior",
    "tf.compat.v2.constant": "tf.constant",
}


@pytest.mark.parametrize("file", ["pickles_1", "pickles_2"])
def test_each_public_name_loads_as_what_it_is_today(file):
    """If this fails because code has moved, add a row to the table in compat/old_pickles.py."""
    wrong = []
    for path in GOLDEN[file].keys() - pickled.INSTANCES.keys():
        try:
            loaded = pickle.loads(GOLDEN[file][path])
        except AttributeError as error:
            wrong.append(f"{path}: {error}")
            continue
        today = functools.reduce(getattr, SPLIT.get(path, path).split(".")[1:], tf)
        is_by_name = isinstance(today, type | types.FunctionType)
        if not (loaded is today if is_by_name else type(loaded) is type(today)):
            wrong.append(f"{path}: {loaded!r}")
    assert sorted(wrong) == []


@pytest.mark.parametrize(
    "file, name",
    [(file, name) for file in GOLDEN for name in GOLDEN[file] if name in pickled.INSTANCES],
)
def test_an_instance_behaves_as_a_new_one(file, name):
    make, use = pickled.INSTANCES[name]
    with tf.Graph().as_default():
        expected = use(make())
    assert use(pickle.loads(GOLDEN[file][name])) == expected


def test_a_name_that_is_gone_is_reported():
    with pytest.raises(AttributeError, match="Absent"):
        pickle.loads(b"cjflow._src.absent\nAbsent\n.")

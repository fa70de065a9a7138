"""Record the names in TensorFlow 1.15's public modules, for `tools/compatibility.py`.

$TF1 tools/record_names.py
"""

import __future__

import functools
import textwrap
import types
from pathlib import Path

import tensorflow as tf

MODULES = """
    audio bitwise data data.experimental debugging distributions dtypes errors estimator
    feature_column gfile graph_util image initializers io keras.backend keras.layers layers linalg
    logging lookup losses math metrics nest nn nn.rnn_cell profiler random saved_model sets signal
    sparse strings summary test train contrib.crf contrib.framework contrib.layers
    contrib.legacy_seq2seq contrib.rnn contrib.seq2seq contrib.slim contrib.training
"""


def resolve(path):
    return functools.reduce(getattr, path.split(".")[1:], tf)


def modules_under(path):
    """List a module and those inside it, but for the raw ops and the versions in `compat`."""
    found = [path]
    for name in dir(resolve(path)):
        value = getattr(resolve(path), name)
        is_own = isinstance(value, types.ModuleType) and value.__name__.startswith("tensor")
        if is_own and name[0] != "_" and name not in ("raw_ops", "v1", "v2"):
            found += modules_under(f"{path}.{name}")
    return found


def listing(path):
    module = resolve(path)
    public = set(dir(module)) - set(__future__.all_feature_names)
    return sorted(
        name
        for name in public
        if name[0] != "_" and not isinstance(getattr(module, name), types.ModuleType)
    )


def main():
    paths = ["tf"] + ["tf." + name for name in MODULES.split()] + modules_under("tf.compat.v2")
    blocks = [textwrap.fill(" ".join([path, *listing(path)]), 100) for path in paths]
    Path(__file__).with_name("tensorflow_names.txt").write_text("\n\n".join(blocks) + "\n")


if __name__ == "__main__":
    main()

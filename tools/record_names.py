"""Record the names in TensorFlow 1.15's public modules, for `tools/compatibility.py`.

$TF1 tools/record_names.py
"""

import __future__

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


def listing(path):
    module = tf
    for part in path.split(".")[1:]:
        module = getattr(module, part)
    public = set(dir(module)) - set(__future__.all_feature_names)
    return sorted(
        name
        for name in public
        if name[0] != "_" and not isinstance(getattr(module, name), types.ModuleType)
    )


def main():
    paths = ["tf"] + ["tf." + name for name in MODULES.split()]
    blocks = [textwrap.fill(" ".join([path, *listing(path)]), 100) for path in paths]
    Path(__file__).with_name("tensorflow_names.txt").write_text("\n\n".join(blocks) + "\n")


if __name__ == "__main__":
    main()

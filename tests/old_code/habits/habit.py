"""Printing what one habit gives, in a form that old and new releases share.

Each other file here has the habits of one library, and beside it what they gave in 2019.
`$TF1 with_pandas.py > with_pandas.txt` records that, with the release that the file names on the
PYTHONPATH.
"""

import os
import tempfile
import warnings

import numpy as np

warnings.simplefilter("ignore")
_folder = tempfile.TemporaryDirectory()
os.chdir(_folder.name)


def _plain(value):
    if isinstance(value, (list, tuple)):
        return list(map(_plain, value))
    array = np.asarray(value)
    return (array.astype(float).round(4) + 0.0 if array.dtype.kind == "f" else array).tolist()


def show(name, habit):
    try:
        print(name, _plain(habit()))
    except Exception as error:
        print(name, "raises", type(error).__name__, *[error] * ("WHY" in os.environ))

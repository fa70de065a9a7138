"""Running a case, and comparing what it saw with what TensorFlow 1.15.5 saw.

A case is a function of the module `tf`, in `cases/AREA.py`: either `case_NAME(tf)` or a value of
the dictionary `CASES`. It runs in a new default graph and an empty working directory, and returns
what it observed. `expected/AREA.json` holds TensorFlow's answers; `record.py` writes them.
"""

import importlib
import json
import os
import tempfile
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
RTOL, ATOL = 1e-4, 1e-5


def encode(value):
    """Turn an observation into JSON, keeping container kinds, dtypes and shapes."""
    if isinstance(value, (np.ndarray, np.generic)):
        array = np.asarray(value)
        if array.dtype.kind in "OSU":
            dtype, data = "object", [encode(item) for item in array.ravel().tolist()]
        elif array.dtype.kind == "c":
            dtype = array.dtype.name
            data = np.stack([array.real, array.imag], -1).ravel().tolist()
        elif array.dtype.kind in "iub":
            dtype, data = array.dtype.name, array.ravel().tolist()
        else:
            dtype, data = array.dtype.name, array.astype(np.float64).ravel().tolist()
        return {"dtype": dtype, "shape": list(array.shape), "data": data}
    if isinstance(value, bytes):
        return {"bytes": value.decode("latin-1")}
    if isinstance(value, dict):
        return {"dict": {str(key): encode(item) for key, item in value.items()}}
    if isinstance(value, tuple):
        return {"tuple": [encode(item) for item in value]}
    if isinstance(value, list):
        return [encode(item) for item in value]
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    raise TypeError(f"a case returned a {type(value).__name__}; return plain or NumPy values")


def difference(got, want, rtol, atol, where="result"):
    """Describe the first place where two encoded observations differ, or return None."""
    if isinstance(want, float) and isinstance(got, float):
        if np.isclose(got, want, rtol=rtol, atol=atol, equal_nan=True):
            return None
    elif isinstance(want, dict) and isinstance(got, dict) and want.keys() == got.keys():
        keys = sorted(want, key=lambda key: key == "data")
        found = (difference(got[k], want[k], rtol, atol, f"{where}.{k}") for k in keys)
        return next(filter(None, found), None)
    elif isinstance(want, list) and isinstance(got, list) and len(want) == len(got):
        found = (
            difference(g, w, rtol, atol, f"{where}[{i}]") for i, (g, w) in enumerate(zip(got, want))
        )
        return next(filter(None, found), None)
    elif type(got) is type(want) and got == want:
        return None
    return f"{where}: got {got!r:.200}, TensorFlow gave {want!r:.200}"


def load_cases(area):
    module = importlib.import_module(area)
    cases = {name[5:]: case for name, case in vars(module).items() if name.startswith("case_")}
    cases.update(getattr(module, "CASES", {}))
    return cases


def expected_path(area):
    return HERE / "expected" / (area + ".json")


def recorded_areas():
    return sorted(path.stem for path in (HERE / "expected").glob("*.json"))


def load_expected(area):
    return json.loads(expected_path(area).read_text())


def observe(tf, case):
    home = os.getcwd()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        try:
            tf.reset_default_graph()
            np.random.seed(0)
            return encode(case(tf))
        finally:
            os.chdir(home)


def fault(tf, case, expected):
    """Run a case, and describe how it differs from TensorFlow's answer, or return None."""
    rtol, atol = getattr(case, "tolerance", (RTOL, ATOL))
    return difference(observe(tf, case), expected, rtol, atol)

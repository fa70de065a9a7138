"""Files that TensorFlow 1 wrote, and what TensorFlow 1.15.5 read from them.

A fixture is a folder of `files/` with an expected.json that lists checks. A check names one of
`openers.py`, its arguments and the result; numeric arrays live in expected.npz.
"""

import contextlib
import gzip
import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
from openers import OPENERS

HERE = Path(__file__).resolve().parent


@contextlib.contextmanager
def inside(folder):
    previous = os.getcwd()
    os.chdir(str(folder))
    try:
        yield
    finally:
        os.chdir(previous)


def observe(tf, fixture, check):
    """Run one check in a new graph, on a copy of the fixture with *.packed files unzipped."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "fixture")
        shutil.copytree(str(fixture), str(copy), ignore=shutil.ignore_patterns("expected.*"))
        for packed in list(copy.rglob("*.packed")):
            packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
        with inside(copy), tf.Graph().as_default():
            try:
                return OPENERS[check["opener"]](tf, **check["arguments"])
            except Exception as error:
                if "raises" in check and isinstance(error, getattr(tf.errors, check["raises"])):
                    return check["raises"]
                raise


def load_checks(fixture):
    def decode(item):
        if "$array" in item:
            return arrays[item["$array"]]
        if "$bytes" in item:
            return item["$bytes"].encode("latin-1")
        if "$strings" in item:
            return np.array(item["$strings"], dtype=object).reshape(item["shape"])
        return item

    arrays = {}
    if (fixture / "expected.npz").exists():
        with np.load(str(fixture / "expected.npz")) as archive:
            arrays = dict(archive)
    return json.loads((fixture / "expected.json").read_text(), object_hook=decode)["checks"]


def differences(got, want, tolerance, where="result"):
    """Yield a description of each place where two results differ. No tolerance means exact."""
    if isinstance(want, dict) and isinstance(got, dict):
        if got.keys() != want.keys():
            yield "%s: keys %.200r are missing or extra" % (where, sorted(set(got) ^ set(want)))
        for key in sorted(set(got) & set(want)):
            yield from differences(got[key], want[key], tolerance, "%s[%r]" % (where, key))
    elif isinstance(want, list) and isinstance(got, list):
        if len(got) != len(want):
            yield "%s: got %d items, TensorFlow gave %d" % (where, len(got), len(want))
        for index, pair in enumerate(zip(got, want)):
            yield from differences(*pair, tolerance, "%s[%d]" % (where, index))
    elif isinstance(want, np.ndarray) and isinstance(got, np.ndarray):
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            kinds = (got.dtype, list(got.shape), want.dtype, list(want.shape))
            yield "%s: got %s %s, TensorFlow gave %s %s" % (where, *kinds)
            return
        if want.dtype.kind in "fc":
            same = np.isclose(got, want, rtol=tolerance, atol=tolerance / 10, equal_nan=True)
        else:
            same = got == want
        for index in np.flatnonzero(np.logical_not(same))[:1]:
            pair = (got.flat[index], want.flat[index])
            yield "%s, element %d: got %.100r, TensorFlow gave %.100r" % (where, index, *pair)
    elif type(got) is not type(want) or got != want:
        yield "%s: got %.100r, TensorFlow gave %.100r" % (where, got, want)

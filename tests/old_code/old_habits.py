"""What programs of 2019 did with Python and its libraries. Each line of output is one habit.

`$TF1 $PWD/old_habits.py > old_habits.txt` records what they gave then, with SciPy 1.2, Pillow 6 and
PyYAML 5.1 on the PYTHONPATH.
"""

import argparse
import array
import base64
import collections
import fractions
import functools
import imp
import inspect
import io
import itertools
import json
import math
import operator
import os
import pickle
import random
import runpy
import tempfile
import threading
import warnings
from html.parser import HTMLParser
from importlib.machinery import SourceFileLoader
from xml.etree import ElementTree

import h5py
import matplotlib.style
import numpy as np
import scipy.misc
import scipy.sparse
import tensorflow as tf
import yaml
from numpy import asarray as as_array
from numpy.lib.arraysetops import unique
from PIL import Image, ImageDraw
from scipy.misc import *
from scipy.sparse.linalg.eigen.arpack import eigsh

warnings.simplefilter("ignore")
os.chdir(tempfile.mkdtemp())


def show(name, *values):
    def described(x):
        is_numpy = isinstance(x, (np.ndarray, np.generic))
        return f"{x.dtype.name}:{x.tolist()}" if is_numpy else repr(x)

    print(name, *map(described, values))


single, pixels = np.ones(1, "f4"), np.uint8([200, 100])
labels, loss = tf.Session().run([tf.constant(pixels), tf.constant(0.5)])

show("removed names", np.float is float, np.NINF, np.product([2, 3]), np.asscalar(single))
show(
    "more of them", np.cast["int32"](2.5), np.asfarray([1]), np.in1d([[1, 2]], [2]), unique([1, 1])
)
show("ragged", np.array([[1], [2, 3]]), as_array([[1], []]), np.shape([[1], [2, 3]]))
show("no copy", np.array(1, copy=False), np.array(single, copy=False) is single)
show("wrapping", np.array([-1, 256], np.uint8), np.asarray([300], dtype="i1"))
show("iterables", np.vstack(x for x in [[1], [2]]), np.hstack(map(abs, [-1, 2])))
show("linspace", np.linspace(0, loss, 3))
show(
    "bytes",
    np.fromstring(pixels.tostring(), "u1"),
    pixels[0].tostring(),
    np.fromstring("1", sep=" "),
)
show(
    "one element",
    int(single),
    float(single),
    math.log(single),
    "%.1f %d %s" % (single, single, single),
)
row = np.zeros(2)
row[0] = single
row[1] += single * 2
show("stored", row)
show("methods", pixels.ptp(), np.int16([1]).newbyteorder().tolist())
show("beside an array", single / np.sqrt(4), np.sqrt(4) * single, single * np.array(2.0))
show("too large for it", pixels * 256, pixels * -1, single * 100000, pixels + 100)
show("in functions", np.maximum(single, np.sqrt(4)), np.clip(single, 0, np.sqrt(4)))
show(
    "between scalars", labels[0] + 100, labels[0] << 8 | labels[1], loss * 2, -loss + 1, loss + loss
)
show("sum", sum(labels), sum([loss], 1), sum([[1]], []), sum([]), json.dumps(0.0 + loss))


class Totals:
    def __init__(self):
        self.total, total, named, listed, key = 0, 0, {"a": 0}, [0], "a"
        for label in labels:
            total += label
            self.total += label
            named[key] += label
            listed[0] += label * 1
        show("totals", total, self.total, named[key], listed[0])


Totals()
nested, image, rest, one = {0: [0, 0]}, np.zeros((1, 1, 1), "u1"), 1000, [labels[0]]
for at in (0, 1):
    nested[at * 0][-1] += labels[at]
image[:, :, 0] += np.int64(3)
one[0] += 100
rest -= pixels
show("places", nested[0][1], image, one[0], rest, sum([0, *labels]), np.array(200, "u1") * 2)
pixels.tofile("pixels")
show("mapped", np.memmap("pixels") * 256, np.linspace(-3, 3, 5, dtype=int))
show("by keyword", np.clip(single, a_min=np.float64(0), a_max=np.float64(1)))
np.array, real = lambda x: "patched", np.array
patched, np.array = np.array(1), real
show("a patch is kept", patched)
calls, alias = itertools.count(), single
single += np.sqrt(4)
counts = collections.Counter()
counts[next(calls)] += next(calls)
show("in place, and once", alias is single, single, next(calls), dict(counts))
show("text and lists", "%d" % labels[0] + "!", [1] * labels[1] == [1] * 100, [1] + pixels[:1])
show(
    "beside small numbers",
    *[
        x
        for dtype in ("?", "u1", "u8", "f2")
        for x in (np.ones(1, dtype)[0] + 1, 0.5 * np.ones(1, dtype)[0], np.ones(1, dtype) * 2)
    ],
)

numbers = [1, 127, 128, 256, -1, -129, 70000, 2**40, 0.5, 7e4, 1e39, 1j, True]
dtypes = ["?", "u1", "i1", "u2", "i4", "i8", "u8", "f2", "f4", "f8", "c8"]
scalars = [np.dtype(dtype).type(3) for dtype in dtypes] + [np.array(3.0), np.int64(70000)]
for left in scalars + [np.full(1, 3, dtype) for dtype in dtypes]:
    kinds = [((left * right).dtype, np.asarray(right + left).dtype) for right in numbers + scalars]
    print("promotion", *(f"{a.str[1:]}{'' if a == b else b.str}" for a, b in kinds))

np.save("ragged.npy", [[1], [2, 3]])
np.savez("ragged.npz", rows=[[1], [2, 3]])
rows = np.load("ragged.npy", allow_pickle=True), np.load("ragged.npz", allow_pickle=True)["rows"]
show("saved", *rows)
mask = tf.train.Int64List(value=np.array([True, False])), tf.train.Int64List(value=[True, 2])
show("Int64List", *(list(each.value) for each in mask))

with h5py.File("old.h5") as file:
    file.attrs.update(one=b"a", many=[b"b"], text="c")
    data = file.create_dataset("x", data=2)
    data.attrs["name"] = b"d"
    show("h5py", file.attrs["one"], list(file.attrs["many"]) == [b"b"], file.attrs.get("text"))
    file.attrs["none"] = []
    show("an empty attribute", bool(file.attrs["none"]))
    show("a dataset", data.value, data.attrs["name"])
show("Pillow", Image.ANTIALIAS == Image.LANCZOS)
matplotlib.style.use("seaborn-darkgrid")
show("Matplotlib", matplotlib.rcParams["axes.grid"])
show("SciPy", round(float(eigsh(np.diag([1.0, 2.0, 5.0]), 1)[0][0]), 6))
show("more SciPy", scipy.misc.comb(4, 2) == 6, scipy.ones(1), scipy.sparse.eye(1).tocsr().A)
show("YAML", yaml.load("a: !!python/tuple [1]"), list(yaml.load_all("1\n---\n2")))
grey, colour = np.float32([[-1, 0], [0.3, 2]]), np.arange(18).reshape(3, 2, 3) ** 2
scipy.misc.imsave("colour.png", colour)
scipy.misc.toimage(grey, cmin=0, cmax=1, mode="P").save("palette.png")
show("imread", *(scipy.misc.imread(name)[1] for name in ("colour.png", "palette.png")))
show(
    "as grey",
    scipy.misc.imread("colour.png", True).round(2)[0],
    scipy.misc.imread("colour.png", mode="1")[2],
)
show("imresize", scipy.misc.imresize(grey, (1, 3)), scipy.misc.imresize(grey, 150, "nearest"))
show("by a fraction", scipy.misc.imresize(colour, 0.7), scipy.misc.imresize(grey, 0.5, mode="F"))
show("imrotate", imrotate(grey, 90), scipy.misc.bytescale(grey * 0))

with open("settings.py", "w") as file:
    file.write("import numpy as np\nrows = np.array([[1], []])\n")
random.seed(np.int64(3))
show("random", random.sample({1, 2, 3}, 2), random.randint(0, 4 / 2))
show("imp", imp.load_source("settings", "settings.py").rows, bool(imp.find_module("json")))
with open("settings.py", "rU") as file:
    show("files", file.read(6), json.load(io.StringIO("1"), encoding="utf-8"))
show("printed", str([np.float32(1.5), np.int64(2), np.True_]), repr(np.str_("a")))
steps = [(np.ones(2), 1), (np.zeros(2), 0)]
rows = [[1], [2, 3]]
joined = np.vstack(steps), np.concatenate([rows, rows]), np.append(rows, rows), np.stack(steps, 1)
moved = np.transpose(steps), np.reshape(steps, -1), np.delete(rows, 0), np.expand_dims(rows, 0)
show("ragged parts", [x.shape for x in joined + moved], np.size(rows), len(np.array_split(rows, 2)))
places = np.array([]), np.append([], [0, 1]), [0, 7]
show("loose indices", [np.delete([4, 5, 6], x) for x in places], np.insert([4, 5], places[1], 9))
show("where of a scalar", np.where(None), np.where(np.float32(2) > 1), np.nonzero(3))
show("kinds", [np.issubdtype(x, y) for x in (np.float32, np.int8, np.uint8) for y in (float, int)])
show("flat inverse", np.unique([[2, 1], [1, 2]], return_inverse=True)[1], np.unique([[1], [1]]))
show("solved vectors", np.linalg.solve([np.eye(2), 2 * np.eye(2)], [[1, 2], [3, 4]]))
show("integers with points", np.loadtxt(["1.5 2.0e0"], np.int32), np.loadtxt(["3"], np.uint8))
show("delimiters", np.loadtxt(["a", "1::2", "3::4"], delimiter="::", skiprows=1, usecols=1))
show("whole lines", np.loadtxt(["a b", "c"], str, delimiter="\n").tolist())
show("old keywords", np.unravel_index(3, dims=(2, 3)), np.histogram2d([1], [1], 1, normed=True)[0])
np.random.seed(1)
show("ragged draws", np.random.choice(rows), np.random.permutation(rows), np.copy(rows))
order = [1, 2, 3, 4]
random.shuffle(order, lambda: 0.3)
show("shuffle", order, HTMLParser().unescape("&lt;"), np.histogram([0, 4], 2, normed=True)[0])
mask = Image.fromarray(np.uint8([[0, 9]])).resize((4, 2))
ImageDraw.Draw(mask).rectangle([(1, 1), (0, 1)], 5)
show("nearest", np.asarray(mask))


def annotated(a: int, b=1, *, c="c", **d) -> str:
    pass


spec = inspect.getargspec(lambda a, b=1, *c: 0)
show(
    "signature",
    inspect.formatargspec(*inspect.getfullargspec(annotated)),
    inspect.formatargspec(*spec, formatvalue=lambda _: ""),
)
show("gcd", fractions.gcd(12, 18), fractions.gcd(12, -18), base64.encodestring(b"a"))
show("inspect", inspect.getargspec(lambda a, b=1, **c: 0), isinstance([], collections.Sequence))
show("members", array.array("b", [65]).tostring(), threading.current_thread().isAlive())
window = [slice(None)] * 2
window[1] = slice(1)
show("a list of slices", np.eye(2)[window].tolist())
show("lists of grids", type(np.meshgrid([1], [2])), type(np.gradient(np.eye(2))))
show("XML", [child.tag for child in ElementTree.fromstring("<a><b/></a>").getchildren()])


@tf.function
def halved(x):
    scale = np.ones(1, "f4") / np.sqrt(4)
    if x[0] > 0:
        x = x * tf.constant(scale)
    return x


show("AutoGraph", tf.Session().run(halved(tf.ones(1))))


class Logged(collections.UserDict):
    def __getitem__(self, key):
        trail.append("get")
        return super().__getitem__(key)

    def __setitem__(self, key, value):
        trail.append("set")
        super().__setitem__(key, value)


def noted(name, value):
    trail.append(name)
    return value


def updated():
    global key
    counts = Logged(a=np.uint8(255))
    noted("owner", counts)[noted("key", "a")] += noted("value", 1)
    counts[key] += globals().update(key="b") or 1
    return counts.data, sorted(locals())


trail, key, tenth = [], "a", np.float32(0.1)
show("an update's order", updated(), trail)
trail = []
chains = (
    noted(1, 0.1) < noted(2, tenth) < noted(3, 1),
    noted(4, 0.1) == noted(5, tenth) < noted(6, 1),
)
show("a chain's order", *chains, trail, 0.1 < tenth <= np.float64(0.1))


def counted(pixel):
    total, other, step = 0, 0, 100
    for _ in range(2):
        total, other = other + step, pixel
    return [total] + [step + 100 for step in [pixel]]


show("a counter that turns NumPy's", *counted(np.uint8(200)))
ragged, convert, real = [[1], []], np.array, np.load
show(
    "passed on", *map(np.shape, [ragged]), convert(ragged), convert is np.array, *map(sum, [pixels])
)
add = pickle.loads(pickle.dumps(np.add))
show(
    "a passed ufunc", add(tenth, 1), add.reduce([1, 2]), {np.add: 1}[add], isinstance(add, np.ufunc)
)
np.load = lambda *arguments: real(*arguments, allow_pickle=True)
rows, np.load = np.load("ragged.npy"), real
show("a patch that calls the real one", rows, np.load("ragged.npy", allow_pickle=True))
layers = [[np.ones(2), np.ones(1)], [np.zeros(2), np.ones(1)]]
show("ragged averages", *np.mean(layers, 0), *np.sum(layers, 0), *np.subtract(*layers))
show("operator", functools.reduce(operator.add, pixels, 0), operator.eq(tenth, 0.1))
show("sum rounds at each step", sum([0.1] * 10), sum(0.1 for _ in range(10)))


def executed(x=0):
    exec("x = y = 1")
    return x, eval("y")


show("exec in a function", executed())
scope = {}
exec("def made(x): return x + 100", scope)
show(
    "text",
    scope["made"](pixels[0]),
    (lambda x: eval(" x + 100"))(pixels[0]),
    eval("x + 100", {"__builtins__": None}, {"x": pixels[0]}),
    eval(compile("pixels[0] + 100", "<text>", "eval")),
    *map(eval, ["tenth * 2"]),
)
boxes, nothing = np.ones((2, 4)), np.array([])
show("unlike", boxes != [], boxes[0] == [], boxes == "auto", boxes == boxes.T, bool(nothing != []))
show("Numeric's dtypes", boxes.astype("Float32").dtype.name, np.dtype("UInt8").name)
show(
    "by path",
    runpy.run_path("settings.py")["rows"],
    SourceFileLoader("a", "settings.py").load_module().rows,
)


@tf.function(experimental_autograph_options=tf.autograph.experimental.Feature.EQUALITY_OPERATORS)
def tallied(x):
    box = argparse.Namespace(counts=argparse.Namespace(ones=0))
    for i in tf.range(3):
        if x[i] == x[0]:
            box.counts.ones += 1
    return box.counts.ones


show("AutoGraph's updates", tf.Session().run(tallied(tf.constant([1, 2, 1]))))

"""The values that the sweep gives to ops, written once for every dtype.

Every number is exact in bfloat16 and float16, so each library starts from the same bits.
"""

import numpy as np

NAN, INF = float("nan"), float("inf")
HUGE = 2.0**100  # float16 takes 2**15 in its place


class Data:
    """An input that takes the dtype under test. Calling it repeats its values to fill a shape.

    For integers, an infinity stands for the extreme of the dtype.
    """

    def __init__(self, name, reals, integers=None, complexes=None, shape=None):
        self.name, self.shape = name, np.shape(reals) if shape is None else shape
        self.reals = np.ravel(reals).astype(np.float64)
        self.integers = self.reals if integers is None else np.ravel(integers)
        self.complexes = self.reals if complexes is None else np.ravel(complexes)

    def __call__(self, *shape):
        return Data(self.name, self.reals, self.integers, self.complexes, shape)

    def __repr__(self):
        return self.name + (str(list(self.shape)) if self.name.split(" but ")[0].isalpha() else "")

    def without(self, *values):
        def rest(pool):
            return [x for x in pool if not any(x == v or (x != x and v != v) for v in values)]

        pools = map(rest, (self.reals, self.integers, self.complexes))
        return Data(f"{self.name} but {values}", *pools, shape=self.shape)

    def column(self):
        return self(-1, 1)

    def array(self, dtype):
        """Make the NumPy value, given a dtype of either library."""
        if dtype.is_complex:
            flat = self.complexes
        elif dtype.is_integer:
            signed = self.integers if dtype.min else np.abs(self.integers)
            limits = {INF: dtype.max, -INF: dtype.min}
            flat = [limits[x] if x in limits else int(x) for x in signed]
        elif dtype.name == "bool":
            flat = self.integers > 0
        elif dtype.name == "string":
            flat = [b"%g" % x for x in self.integers]
        else:
            flat = self.reals
            if dtype.name == "float16":
                flat = np.where(np.abs(flat) == HUGE, np.sign(flat) * 2.0**15, flat)
            if dtype.name == "bfloat16":
                flat = flat.astype(np.float32)
        with np.errstate(over="ignore"):
            flat = np.array(flat, object if dtype.is_integer else None).astype(dtype.as_numpy_dtype)
        if -1 in self.shape:
            return flat.reshape(self.shape)
        return flat[np.arange(int(np.prod(self.shape))) % len(flat)].reshape(self.shape)


class Held:
    """An input that is a variable. It starts with `value`, or with none if not `initialized`."""

    def __init__(self, value, initialized=True):
        self.value, self.initialized = value, initialized

    def __repr__(self):
        return f"{'held' if self.initialized else 'unset'} {self.value}"


def of(values):
    """Give these very values in the dtype under test."""
    return Data(str(values), values)


def long(values):
    return np.array(values, np.int64)


def no_indices(*shape):
    return np.zeros(shape or (0,), np.int32)


def _quarters(name, integers):
    reals = np.array(integers) / 4
    return Data(name, reals, integers, reals + 1j * np.roll(reals, 3))


# The lengths are prime, so that no two rows of a filled shape are alike.
plain = _quarters("plain", [3, -5, 3, 0, 7, -2, 7, 1, -5, 6, 2, -1, 4, -7, 5, 0, -3])
other = _quarters("other", [3, 2, -6, 1, -1, 5, -4, 2, 7, -3, 6])
positive = _quarters("positive", [2, 7, 1, 4, 9, 3, 5, 12, 6, 10, 8, 11, 13])
distinct = _quarters("distinct", [(i * 37) % 101 - 50 for i in range(101)])
fraction = Data("fraction", np.array([1, 6, 3, 8, 0, 5, 5, 2, 7, 4, 8]) / 8, range(11))

edges = Data(
    "edges",
    [NAN, INF, -INF, 0, -0.0, 1, -1, 0.5, -0.5, 2.5, -7, 3, HUGE],
    [INF, -INF, 0, 1, -1, 2, -2, 3, 7, -7, 100],
    [0, 1, -1, 1j, -2j, 0.5 + 0.25j, -2.5 + 1.5j, 3 - 7j],
    shape=(-1,),
)
wide = Data(
    "wide",
    [*edges.reals, -HUGE, 2**-13, -(2**-13), 1.5, -1.5, -2.5, 6, 10, -10, 20, -20, 100, -100],
    edges.integers,
    [*edges.complexes, 2**-13 + 2**-13 * 1j, -0.5 - 0.5j, 20 + 1j],
    shape=(-1,),
)
# As a [5, 3] matrix, its rows hold one NaN, both infinities, ties, only -inf, and one inf.
rough = Data(
    "rough",
    [1, NAN, 2, INF, -INF, 0, 3, 3, -1, -INF, -INF, -INF, 0.5, INF, -2],
    [INF, INF, 2, INF, -INF, 0, 3, 3, -1, -INF, -INF, -INF, 100, 100, 100],
    plain.complexes,
    shape=(5, 3),
)
extreme = Data("extreme", [1, 4, *rough.reals[2:]], rough.integers, plain.complexes, shape=(5, 3))

"""The standard library of Python 3.7, the last that TensorFlow 1 ran on."""

from __future__ import annotations

import builtins
import collections
import functools
import importlib.machinery
import importlib.util
import inspect
import itertools
import json
import math
import numbers
import os
import random
import sys
from collections.abc import Callable, Iterable, Mapping, MutableSequence, Sequence, Set
from types import ModuleType
from typing import IO, TYPE_CHECKING

from jflow_2019 import comparisons, loading, python2, runtime

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

ArgSpec = collections.namedtuple("ArgSpec", "args varargs keywords defaults")


def getargspec(func: Callable[..., object]) -> ArgSpec:
    spec = inspect.getfullargspec(func)
    if spec.kwonlyargs or spec.annotations:
        # Callers catch this, and then turn to getfullargspec.
        raise ValueError(f"{func!r} has keyword-only parameters or annotations.")
    return ArgSpec(*spec[:4])


def formatargspec(
    args: Sequence[str],
    varargs: str | None = None,
    varkw: str | None = None,
    defaults: Sequence[object] | None = None,
    kwonlyargs: Sequence[str] = (),
    kwonlydefaults: Mapping[str, object] | None = None,
    annotations: Mapping[str, object] = {},
    formatvalue: Callable[[object], str] = lambda value: f"={value!r}",
) -> str:
    values = {**dict(zip(args[::-1], (defaults or ())[::-1])), **(kwonlydefaults or {})}

    def written(name: str) -> str:
        kind = f": {inspect.formatannotation(annotations[name])}" if name in annotations else ""
        return name + kind + (formatvalue(values[name]) if name in values else "")

    star = ["*" + written(varargs or "")] if varargs or kwonlyargs else []
    stars = ["**" + written(varkw)] if varkw else []
    parts = [*map(written, args), *star, *map(written, kwonlyargs or ()), *stars]
    result = written("return").removeprefix("return").replace(":", " ->", 1)
    return f"({', '.join(parts)}){result}"


def gcd(a: int, b: int) -> int:
    return -math.gcd(a, b) if (b or a) < 0 else math.gcd(a, b)


def spec_from_file_location(
    name: str, location: str | None = None, **options: object
) -> importlib.machinery.ModuleSpec | None:
    spec = importlib.util.spec_from_file_location(name, location, **options)  # type: ignore[arg-type]
    return spec and loading.for_old_code(spec)


def load_source(name: str, pathname: str, file: object = None) -> ModuleType:
    return loading.RewritingLoader(name, os.fspath(pathname)).load_module()


def find_module(
    name: str, path: Sequence[str] | None = None
) -> tuple[None, str | None, tuple[str, str, int]]:
    """Serve the programs that ask whether a module is there, or where."""
    spec = (
        importlib.machinery.PathFinder.find_spec(name, path)
        if path
        else importlib.util.find_spec(name)
    )
    if spec is None:
        raise ImportError(f"No module named {name!r}", name=name)
    folder = next(iter(spec.submodule_search_locations or ()), None)
    return (None, folder, ("", "", 5)) if folder else (None, spec.origin, (".py", "r", 1))


def open(file: str, mode: str = "r", *more: object, **options: object) -> IO[str] | IO[bytes]:
    return builtins.open(file, mode.replace("U", "") or "r", *more, **options)  # type: ignore[call-overload]


# From 3.12 on, Python's own sum makes up for the rounding of floats.
_SUMMED_ALIKE = {int, bool} if sys.version_info >= (3, 12) else {int, bool, float}


def sum(iterable: Iterable[object], /, start: object = 0) -> object:
    if type(iterable) in (list, tuple, range):
        return _sum_of_sequence(iterable, start)  # type: ignore[arg-type]
    # Arrays are taken one at a time, since a generator may give one buffer again and again.
    terms, count = iter(iterable), 1
    while some := list(itertools.islice(terms, count)):
        start = _sum_of_sequence(some, start)
        count = 256 if type(start) in (int, float) or isinstance(start, numbers.Number) else 1
    return start


def _sum_of_sequence(terms: Sequence[object], total: object) -> object:
    if type(total) in _SUMMED_ALIKE and _SUMMED_ALIKE.issuperset(map(type, terms)):
        return builtins.sum(terms, total)  # type: ignore[call-overload]
    builtins.sum((), total)  # type: ignore[call-overload]  # It refuses text.
    if type(total) not in runtime.CAST and runtime.CAST.isdisjoint(map(type, terms)):
        return functools.reduce(runtime.add, terms, total)
    for term in terms:
        total, term = runtime.operands(total, term)
        total = total + term  # type: ignore[operator]
    return total


add, sub, mul = map(runtime.casting, (runtime.add, runtime.sub, runtime.mul))
truediv = runtime.casting(runtime.truediv, runtime.QUOTIENT_RULES)
floordiv = runtime.casting(runtime.floordiv, runtime.SIGNED_RULES)
mod = runtime.casting(runtime.mod, runtime.SIGNED_RULES)
lt, le, gt, ge, eq, ne = runtime.lt, runtime.le, runtime.gt, runtime.ge, runtime.eq, runtime.ne
max, min, sorted, sort = comparisons.max, comparisons.min, comparisons.sorted, comparisons.sort
index, count, remove = comparisons.index, comparisons.count, comparisons.remove
divmod = runtime.casting(builtins.divmod, runtime.SIGNED_RULES)  # type: ignore[arg-type]


def pow(base: object, exp: object, mod: object = None) -> object:
    return builtins.pow(*runtime.operands(base, exp, runtime.SIGNED_RULES), mod)  # type: ignore[call-overload]


def round(number: object, ndigits: int | None = None) -> object:
    """NumPy's scalars kept their dtype, even with no `ndigits`."""
    if ndigits is None and type(number) in runtime.NUMPY:
        # A package that claims Python 3.7 may count on the `int` that NumPy 1.19 gave.
        ndigits = 0 if python2.may_apply(sys._getframe(1).f_code.co_filename) else None
    return builtins.round(number, ndigits)  # type: ignore[call-overload]


def _without_encoding(read: Callable[..., object]) -> Callable[..., object]:
    return lambda *arguments, encoding=None, **options: read(*arguments, **options)


load, loads = _without_encoding(json.load), _without_encoding(json.loads)


def _taking_whole_floats(draw: Callable[..., int]) -> Callable[..., int]:
    @functools.wraps(draw)
    def old(*bounds: object, **options: object) -> int:
        whole = (int(x) if isinstance(x, float) and x.is_integer() else x for x in bounds)
        return draw(*whole, **options)

    return old if sys.version_info >= (3, 12) else draw


randint, randrange = _taking_whole_floats(random.randint), _taking_whole_floats(random.randrange)


def sample(
    population: Sequence[object] | Set[object], k: int, **options: list[int]
) -> list[object]:
    return random.sample(
        tuple(population) if isinstance(population, Set) else population, k, **options
    )


def shuffle(x: MutableSequence[object], random: Callable[[], float] | None = None) -> None:
    if random is None:
        return sys.modules["random"].shuffle(x)
    for last in range(len(x) - 1, 0, -1):
        other = int(random() * (last + 1))
        x[last], x[other] = x[other], x[last]


def unescape(self: object, s: str) -> str:
    return importlib.import_module("html").unescape(s)


def seed(a: object = None, version: int = 2) -> None:
    is_plain = a is None or isinstance(a, int | float | str | bytes | bytearray)
    random.seed(a if is_plain else hash(a) % 2**64, version)  # type: ignore[arg-type]


def getchildren(self: Element) -> list[Element]:
    return list(self)

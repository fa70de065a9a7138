"""The functions and classes of Python 2's standard library that differ from today's."""

from __future__ import annotations

import bz2
import codecs
import configparser
import gzip
import io
import json
import math
import random
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterable, MutableSequence, Sequence
from typing import IO

from jflow_2019.python2 import files
from jflow_2019.python2.strings import byte_string, converted, mixing, text

Function = Callable[..., object]


def floor(x: float) -> float:
    return float(math.floor(x)) if math.isfinite(x) else float(x)


def ceil(x: float) -> float:
    return float(math.ceil(x)) if math.isfinite(x) else float(x)


def setdefaultencoding(name: str) -> None:
    """Text and bytes always mix as UTF-8, which is what programs asked for."""
    if codecs.lookup(name).name not in ("utf-8", "ascii"):
        raise ValueError(f"jflow's default encoding is UTF-8, so it cannot be set to {name!r}.")


def exc_clear() -> None:
    """Python now forgets an exception when its handler ends."""


def join(words: Iterable[str], sep: str = " ") -> str:
    return sep.join(words)


class _Draws(random.Random):
    """Scales one float of the shared generator for each choice, so a seed gives the old draws."""

    def random(self) -> float:
        return random.random()

    def _randbelow(self, n: int) -> int:
        return int(random.random() * n) if n < 2**53 else random.randrange(n)


_draws = _Draws(0)
choice = _draws.choice


def randrange(*bounds: float) -> int:
    if any(bound != int(bound) for bound in bounds):
        raise ValueError(f"randrange takes whole numbers, not {bounds}")
    return _draws.randrange(*map(int, bounds))


def randint(a: float, b: float) -> int:
    return randrange(a, b + 1)


def sample(population: Iterable[object], k: int) -> list[object]:
    return _draws.sample(population if isinstance(population, Sequence) else list(population), k)


def shuffle(x: MutableSequence[object], random: Callable[[], float] = random.random) -> None:
    for last in range(len(x) - 1, 0, -1):
        other = int(random() * (last + 1))
        x[last], x[other] = x[other], x[last]


def _on_text(function: Function) -> Function:
    def old(pattern: object, *arguments: object, **options: object) -> object:
        if isinstance(getattr(pattern, "pattern", pattern), bytes):
            return mixing(function)(pattern, *arguments, **options)
        return function(pattern, *map(text, arguments), **options)

    return old


match, search, sub = _on_text(re.match), _on_text(re.search), _on_text(re.sub)
split, findall = _on_text(re.split), _on_text(re.findall)


def dumps(obj: object, *, encoding: str = "utf-8", **options: object) -> str:
    return json.dumps(_decoded(obj, encoding), **options)  # type: ignore[arg-type]


def dump(obj: object, fp: IO[str], **options: str) -> None:
    files.write(fp, dumps(obj, **options))


def _decoded(value: object, encoding: str) -> object:
    if isinstance(value, dict):
        return {_decoded(k, encoding): _decoded(v, encoding) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_decoded(part, encoding) for part in value]
    return value.decode(encoding) if isinstance(value, bytes) else value


def check_output(*arguments: str, **options: object) -> object:
    return converted(subprocess.check_output(*arguments, **options), byte_string)  # type: ignore[call-overload]


def TemporaryFile(mode: str = "w+b", bufsize: int = -1, *names: str, **options: str) -> files.File:
    options |= dict(zip(("suffix", "prefix", "dir"), names))
    raw = tempfile.TemporaryFile("w+b", 0, **options)  # type: ignore[call-overload]  # noqa: SIM115
    return files.around(raw, "b" not in mode)


class GzipFile(files.File, gzip.GzipFile):  # type: ignore[misc]
    pass


def open_gzip(filename: str, mode: str = "rb", *more: object, **options: object) -> object:
    if "t" in mode and options.keys() - {"compresslevel"}:
        return gzip.open(filename, mode, *more, **options)  # type: ignore[call-overload]
    file = GzipFile(filename, mode.replace("t", ""), *more, **options)  # type: ignore[call-overload]
    file.is_text = "b" not in mode
    return file


class BZ2File(files.File, bz2.BZ2File):  # type: ignore[misc]
    pass


def open_encoded(
    filename: str, mode: str = "r", encoding: str | None = None, *more: str, **options: str
) -> object:
    if encoding is None:
        return files.open(filename, mode)
    return codecs.open(filename, mode.replace("U", ""), encoding, *more, **options)  # type: ignore[arg-type]


def _under_text(wrap: Function) -> Function:
    """Programs wrapped the standard streams, which were binary."""
    return lambda stream, *more, **options: wrap(
        stream.buffer if isinstance(stream, io.TextIOWrapper) else stream, *more, **options
    )


def getreader(encoding: str) -> Function:
    return _under_text(codecs.getreader(encoding))


def getwriter(encoding: str) -> Function:
    return _under_text(codecs.getwriter(encoding))


class ConfigParser(configparser.ConfigParser):
    def __init__(self, *arguments: object, **options: object) -> None:
        old = {"strict": False, "inline_comment_prefixes": (";",)}
        super().__init__(*arguments, **(old | options))  # type: ignore[call-overload]

    def set(self, section: str, option: str, value: object = None) -> None:
        super().set(section, option, None if value is None else str(value))

    readfp = configparser.ConfigParser.read_file  # type: ignore[assignment]

"""What rewritten Python 2 code uses, under the built-in name `__python2__`.

The bytecode of a saved Keras `Lambda` may use these names, so they never change.
"""

# ruff: noqa: F401
from __future__ import annotations

import builtins
import contextlib
import io
import sys
from builtins import int, memoryview, str  # noqa: UP029
from functools import reduce
from sys import intern

from jflow_2019.python2 import RUNTIME, modules
from jflow_2019.python2.evaluation import eval, execfile, execute, input
from jflow_2019.python2.files import Printer, file, open, raw_input
from jflow_2019.python2.functions import (
    apply,
    chr,
    exception,
    filter,
    map,
    max,
    min,
    new_bytes,
    new_str,
    new_unicode,
    ord,
    range,
    reload,
    round,
    sorted,
    zip,
)
from jflow_2019.python2.members import member, method
from jflow_2019.python2.modules import is_redirected, is_sibling, module
from jflow_2019.python2.operators import (
    cmp,
    divide,
    divide_in_place,
    ge,
    gt,
    le,
    lt,
    with_special_methods,
)
from jflow_2019.python2.strings import ByteStrings, byte_string

INTEGERS, NUMBERS = {int}, {int, float}
xrange, unichr = builtins.range, builtins.chr
basestring, StandardError = (str, bytes), Exception


def start() -> None:
    vars(builtins)[RUNTIME] = sys.modules[__name__]
    sys.meta_path.append(modules.Library())
    # They carried bytes, whatever the locale.
    for stream in sys.stdin, sys.stdout:
        if isinstance(stream, io.TextIOWrapper):
            with contextlib.suppress(io.UnsupportedOperation):  # It has been read from.
                stream.reconfigure(encoding="utf-8", errors="surrogateescape")

"""Scalar loops in plain Python and under Numba."""

import logging
import textwrap

import numpy as np
import pytest

from jflow.platform.loops import loop, subroutine


@subroutine
def item(data, at):
    return int(data[at])


@loop(steps=lambda data, count: count)
def total(data, count):
    found = 0
    for at in range(count):
        found += item(data, at)
    return found


@loop(steps=lambda words: len(words), checked=False)
def square(words):
    for at in range(len(words)):
        words[at] *= words[at]


def test_a_loop_takes_any_layout(loop_tier):
    data = np.arange(200, dtype=np.uint8)
    layouts = data, data[::2], np.frombuffer(data.tobytes(), np.uint8), data.astype(np.int32)
    assert [total(each, 100) for each in layouts] == [4950, 9900, 4950, 4950]


def test_an_index_out_of_bounds_raises(loop_tier):
    with pytest.raises(IndexError):
        total(np.ones(3, np.uint8), 4)


@pytest.mark.filterwarnings("error")
def test_integers_wrap_quietly(loop_tier):
    square(words := np.array([2**32 + 1], np.uint64))
    assert words.tolist() == [2**33 + 1]


def test_compiling_logs_nothing(caplog):
    caplog.set_level(logging.DEBUG)
    assert total(np.ones(10**5, np.int8), 10**5) == 10**5
    assert not caplog.records


SCRIPT = """
    import sys, numpy as np
    from jflow.platform.loops import loop
    fill = loop(steps=len)(lambda x: x.fill(7))
    fill(np.zeros(100))
    print("numba" in sys.modules)
    fill(x := np.zeros(10**5))
    print("numba" in sys.modules, x[-1])
"""


def test_only_much_work_starts_numba_which_needs_no_cache(python):
    assert python("-c", textwrap.dedent(SCRIPT)).stdout.split() == ["False", "True", "7.0"]


FORKING = """
    import os, threading, numpy as np
    from jflow.platform import loops
    fill, x = loops.loop(steps=len)(lambda x: x.fill(7)), np.zeros(10**5)
    taken = threading.Event()
    def compile_for_ever():
        loops._compiler.lock.acquire()
        taken.set()
    # A hook that is registered first runs last, after the fork has waited for the compiler.
    START.append(lambda: (threading.Thread(target=compile_for_ever).start(), taken.wait()))
    if not os.fork():
        fill(x)
        print(x[-1])
    else:
        os.wait()
        os._exit(0)
"""


def test_a_child_forked_during_a_compile_interprets(python):
    hook = "import os; START = []; os.register_at_fork(before=lambda: START[0]())"
    assert python("-c", hook + textwrap.dedent(FORKING)).stdout.split() == ["7.0"]

"""On Python's own values, a converted function does what the function does."""

import contextlib
import functools

import pytest

import jflow as tf

CALLS = 0


def loops_with_else(n):
    log = []
    for i in range(3):
        j = 0
        while j < 3:
            j += 1
            if j == n:
                break
            if i == n:
                continue
            log.append((i, j))
        else:
            log.append("no break")
            continue
        if i > 1:
            break
    else:
        log.append("end")
    return log, i


def return_from_loops(n):
    source = iter(range(5))
    for i in source:
        for j in range(i):
            if j == n:
                return i, list(source)
    if n > 3:
        return None


def exceptions(n):
    log = []
    for i in range(4):
        try:
            if i == n:
                continue
            log.append(6 // (i - 1))
        except ZeroDivisionError as error:
            if n > 2:
                raise
            log.append(str(error))
        else:
            log.append("else")
        finally:
            log.append("finally")
    return log


@contextlib.contextmanager
def failing_at_the_end():
    yield
    raise KeyError


def cancelled_returns(n):
    if n == 0:
        with contextlib.suppress(ZeroDivisionError):
            return 1 / n
    try:
        with failing_at_the_end():
            if n == 1:
                return "lost"
    except KeyError:
        pass
    return "end"


def scopes(n):
    global CALLS
    CALLS, total = 0, 0

    def add(k):
        nonlocal total
        if k:
            total += k

    if n:
        import math as maths

        CALLS += 1
        add(maths.factorial(n))
        kept: int = 1
        del kept
    return CALLS, total, [k for k in range(n) if k and not k % 2]


def newer_syntax(n, /, *rest, scale=2, **named):
    while (m := n * scale) < 5:
        n += 1
    match n, m:
        case (3, found) if found and n:
            return f"{found=}"
        case (other, _):
            if other and (twice := 2 * other) > 4:
                return twice, 0 < n <= m != 8, rest, named


def recursive(n):
    return n * recursive(n - 1) if n else 1


class Base:
    def value(self, n):
        return n + 1


class Derived(Base):
    def value(self, n):
        self.__hidden = __local = 0
        if n:
            self.__hidden = __local = super().value(n)
        return vars(self), __local


def callees(n):
    def generated():
        if n:
            yield n

    def formatted(k):
        if k:
            return sorted(locals())

    class Local:
        size = 1 if n else 2

    pair = (lambda k: k or "first", lambda k: k and (lambda: k or "inner")())
    methods = Derived().value(n), functools.partial(recursive, n)()
    return list(generated()), formatted(n), Local.size, [f(n) for f in pair], methods


def outcome(function, n):
    try:
        return function(n)
    except ArithmeticError as error:
        return repr(error)


FUNCTIONS = [loops_with_else, return_from_loops, exceptions, cancelled_returns, scopes]


@pytest.mark.parametrize("function", [*FUNCTIONS, newer_syntax, recursive, callees])
def test_a_converted_function_gives_the_same_results(function):
    converted = tf.autograph.to_graph(function)
    assert "ag__" in tf.autograph.to_code(function)
    assert [outcome(converted, n) for n in range(5)] == [outcome(function, n) for n in range(5)]

"""Arithmetic on symbolic sizes agrees with that on numbers, whatever the symbols turn out to be."""

import itertools
import operator
import random

import pytest

from jflow.graph import symbolic


@pytest.fixture
def scope():
    return symbolic.Scope(as_array=None)


def sizes(scope, *hints):
    return [scope.size(scope.add(hint, 0, 9, fed=True)) for hint in hints]


def value(size, scope, *numbers):
    return symbolic.evaluate(size, dict(zip(scope.symbols, numbers)).get, symbolic.ON_NUMBERS)


def formula(choices, depth):
    if not depth:
        constant = choices.randint(-3, 5)
        return choices.choice([lambda a, b: a, lambda a, b: b, lambda a, b: constant])
    left, right, divisor = *(formula(choices, depth - 1) for _ in "lr"), choices.choice([2, 3, -2])
    functions = [operator.add, operator.sub, operator.mul, symbolic.larger, symbolic.smaller]
    functions += [lambda x, y: x // divisor + y, lambda x, y: x % divisor - y]
    function = choices.choice(functions)
    return lambda a, b: function(left(a, b), right(a, b))


@pytest.mark.parametrize("seed", range(30))
def test_a_formula_has_the_right_value_and_stays_within_its_extent(scope, seed):
    compute = formula(random.Random(seed), 3)
    size = compute(*sizes(scope, 4, 7))
    low, high = symbolic.extent(size)
    for numbers in itertools.product(range(10), repeat=2):
        assert low <= value(size, scope, *numbers) == compute(*numbers) <= high
    assert not scope.guards


def test_a_comparison_goes_by_the_hints_and_leaves_a_guard(scope):
    a, b = sizes(scope, 4, 7)
    assert a < b and a >= 3
    assert scope.symbols[0].low == 3
    (guard,) = scope.guards
    assert [value(guard, scope, 5, other) >= 0 for other in (4, 5, 6)] == [False, False, True]


def test_sizes_are_unified_only_if_they_were_equal_in_the_typical_run(scope):
    a, b, c = sizes(scope, 4, 5, 7)
    assert a != c and not scope.unify()
    assert a + 1 != b and scope.unify()
    assert 2 * b == 2 * a + 2

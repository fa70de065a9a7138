"""Functions as old Pythons marshalled them. To write them with one:

python3.6 tests/formats/lambdas.py > tests/formats/keras/lambdas-3.6.json
"""

import base64
import json
import marshal

SCALE = 3


def arithmetic(x):
    return -((x / 127.5 - 1.0) ** 2) + x // 2 % 5 * SCALE + 10**20 + abs(1j)


def slices(x):
    rows = [[x, 1, 2], [3, 4, 5]]
    first, (a, b, c) = rows[0][::-1], rows[1]
    a, b, c = c, a, b
    return first[1:], a, b, c, (..., None, b"\xff", "é")


def keywords(x, step=2):
    from math import floor

    return sorted([x, floor(2.5), step], reverse=True), {"a": x, "b": 1}, {x: 1}, divmod(*[x, 2])


def branches(x):
    assert x is not None
    if x in {1, 2} or not 0 < x <= 9:
        return "never"
    return (x and 1, 0 or x) if x > 3 else None


def loops(x):
    totals = [0]
    for step in range(x):
        if step == 1:
            continue
        if step > 4:
            break
        totals[0] += step
    while x > 2:
        x -= 2
    return totals, x


def inner_functions(x):
    def shifted(y, by=1, *rest, times=2, **named):
        return y * times + by + x + len(rest) + len(named)

    return [shifted(y) for y in range(3) if y], sum(y * x for y in (1, 2)), shifted(1, 2, 3, z=0)


def guarded(x):
    try:
        return 1 / x
    except ZeroDivisionError:
        return 0


FUNCTIONS = [arithmetic, slices, keywords, branches, loops, inner_functions, guarded]

if __name__ == "__main__":
    stored = {f.__name__: [marshal.dumps(f.__code__), f.__defaults__, None] for f in FUNCTIONS}
    for parts in stored.values():
        parts[0] = base64.b64encode(parts[0]).decode()
    print(json.dumps(stored))

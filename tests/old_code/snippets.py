"""Generated arithmetic, comparisons and assignments. Each line of output is one, with its result.

`$TF1 snippets.py > snippets.txt` records what NumPy 1.18 gave. To search further, give a count and
a seed, and compare the output of `$TF1` with that of `jflow run`.
"""

import collections
import random
import re
import sys
import types
import warnings

import numpy as np

INTEGERS = "uint8 uint8 int8 uint16 int32 int64 uint64".split()
FLOATS = "float32 float32 float32 float64 float64 float16".split()
NUMBERS = "0 1 2 3 100 200 255 256 -1 -200 70000 16777217 0.5 0.7 0.7 -0.7 1e-08 1e5 True".split()
ARITHMETIC = "+ + - * * / // % ** << >> & | ^".split()
COMPARISONS = "< <= == != > >=".split()
FUNCTIONS = """
    divmod({},{}) pow({},{}) sum([{},{}]) sum([{},{},{}]) sum([{}],{}) round({}) round({},1) abs({})
    np.add({},{}) np.multiply({},{}) np.maximum({},{}) np.fmin({},{}) np.mod({},{}) np.divmod({},{})
    np.floor_divide({},{}) np.greater({},{}) np.equal({},{}) np.bitwise_and({},{}) np.hypot({},{})
    np.left_shift({},{}) np.where(True,{},{}) np.where([True,False],{},{}) np.clip({},{},{})
    np.asarray({}).clip({},{}) np.dot({},{}) np.result_type({},{}) np.isclose({},{})
    list(map(np.subtract,[{}],[{}])) np.array([{},{}]) np.append({},{}) np.floor({}) np.ceil({})
    np.full(1,{},np.asarray({}).dtype) np.sqrt({}) np.round({},1) np.square({})
    np.uint8({}) np.int16({}) np.full(1,{},np.uint8) np.fix({})
""".split()
SEARCHES = [
    *("max({},{})", "min({},{},{})", "max([{},{}])", "min(iter([{},{}]))", "sorted([{},{},{}])"),
    *("max([({},1),({},0)])", "sorted([{},{}],key=same,reverse=True)", "[{},{}];x.sort()"),
    *("{} in [{},{}]", "{} not in same(({},))", "{} in np.float32([{}])", "[{},{}].count({})"),
    *("[{},{}].index({})", "[{},{}];x.remove({})", "({},) in [({},)]"),
]
NEAR = """
    0.7 0.7 np.float32(0.7) np.float32(0.7) np.float16(0.7) np.float64(0.7) 0.1 np.float32(0.1)
    16777217 np.float32(16777216) np.int64(16777217) 2049 np.float16(2048) 1 np.float32([0.7])
""".split()
PLACES = """
    x box.x rows[0] rows[-1:][0] queue[0] table['x'] same(box).x same(table)[same('x')]
""".split()


def value(draw):
    form = draw.choice(["", "", "np.{}({})", "np.{}({})", "np.array({1},np.{0})", "array", "array"])
    if not form:
        return f"({draw.choice(NUMBERS)})"
    dtype = draw.choice(draw.choice([INTEGERS, FLOATS, FLOATS + ["bool_"]]))
    numbers = ["0.7", "0.7", "-0.7", "3", "1e-08", "200"] if "float" in dtype else ["1", "3", "127"]
    numbers += ["255"] * (dtype == "uint8")
    if form == "array":
        return f"np.{dtype}([{draw.choice(numbers)},{draw.choice(numbers)}])"
    return form.format(dtype, draw.choice(numbers))


def snippet(draw):
    """Give statements that leave their result in `x`."""
    lines = []

    def operand():
        text, name = value(draw), "abcdef"[len(lines)]
        if draw.random() < 0.5:
            return text
        lines.append(f"{name}={text}")
        return name

    kind, operator = draw.randrange(6), draw.choice(ARITHMETIC)
    if kind == 0:
        last = f"x={operand()}{operator}{operand()}"
    elif kind == 1:
        last = f"x={operand()}{draw.choice('+-*/')}{operand()}{draw.choice('+-*/')}{operand()}"
    elif kind == 2:
        steps = (draw.choice(COMPARISONS) + operand() for _ in range(draw.choice([1, 1, 2])))
        last = f"x={operand()}{''.join(steps)}"
    elif kind == 3:
        place = draw.choice(PLACES)
        last = f"{place}={value(draw)};{place}{operator}={operand()};x={place}"
    elif kind == 4 and draw.random() < 0.2:
        place = draw.choice(["x[0]", "x[:1]", "x[[0]]"])
        start = f"x=np.{draw.choice(INTEGERS + FLOATS)}([100,1])"
        last = f"{start};{place}{draw.choice(['', '', *'+-*/'])}={operand()}"
    else:
        form = draw.choice(FUNCTIONS)
        last = "x=" + form.format(*(operand() for _ in range(form.count("{}"))))
    return ";".join([*lines, last])


def search(draw):
    """Give a statement in which Python compares numbers that differ by their rounding."""
    form, first = draw.choice(SEARCHES), draw.choice(NEAR)
    rest = [draw.choice(NEAR) for _ in range(form.count("{}") - 1)]
    return f"a={first};x=" + form.format(draw.choice(["a", first]), *rest)


def masked(draw):
    array, number = f"np.ma.array(np.{draw.choice(INTEGERS + FLOATS)}([3,0.7]))", value(draw)
    pair = draw.sample([draw.choice(["a", array]), number], 2)
    return f"a={array};x=" + draw.choice([*"+-*", *COMPARISONS]).join(pair)


def described(x):
    if isinstance(x, (list, tuple)):
        return " ".join(map(described, x))
    if isinstance(x, (np.ndarray, np.generic)):
        return f"{x.dtype.str[1:]}:{described(x.tolist())}"
    if isinstance(x, float):
        # The last bit of a power depends on the processor.
        return f"{x:.5e}" if np.isfinite(x) else "overflow"
    return str(x)


def result(text):
    names = {"np": np, "box": types.SimpleNamespace(), "same": lambda x: x, "rows": [0]}
    names.update(queue=collections.deque([0]), table=collections.UserDict())
    try:
        exec(text, names)
    except (TypeError, ValueError, ArithmeticError):
        return "refused"
    return described(names["x"])


def main(count=600, seed=0):
    warnings.simplefilter("ignore")
    draw = random.Random(seed)
    for make in [snippet] * count + [search, search, masked] * (count // 10):
        text = make(draw)
        is_endless = re.search(r"\*\*|<<|pow", text) and re.search("70000|16777217", text)
        if not is_endless:
            print(text, "gives", result(text))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

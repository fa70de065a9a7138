"""Statements whose arithmetic has one right answer, which any change to its roundings would show.

They work on whole numbers, equal operands, small constants and saturated activations. Each gives a
number that tells which elements are finite, zero or whole, so that no tolerance hides a difference.
"""

import operator

import numpy as np

SHAPE = (2, 6)
SMALL = [1e-10, 1e-7, 1e-20, 1e-3]
DIVISORS = [3, 7, 41, 49, 10, 0.1, 2000]
CONSTANTS = [0, 1, 1, 2, 0.5, 0.1, 0.007, 1e10, 1e30, *DIVISORS, *SMALL]
EXTREMES = [0, 1, -1, 1e-30, 1e20, 3e9, -3e9, np.inf, -np.inf, np.nan]
OPERATORS = [operator.add, operator.sub, operator.mul, operator.truediv]


def feed_operands(w):
    """Make the placeholders. The first two are equal, which a compiler cannot know."""
    generator = np.random.RandomState(w.choices.randint(0, 999))
    divisor = w.choices.choice(DIVISORS)
    twins = generator.uniform(0.1, 2, (3, *SHAPE))
    multiples = generator.randint(1, 60, (3, *SHAPE)) * divisor
    arrays = [twins, twins, multiples, generator.choice(EXTREMES, (3, *SHAPE))]
    w.operands = [w.feed(list(array.astype(w.dtype)), [None, SHAPE[1]]) for array in arrays]
    w.divisors = [divisor, w.setting(lambda: w.dtype(divisor))]


def expression(w, tf, depth):
    if depth == 0:
        return w.choices.choice(w.operands)
    return w.choices.choice(FORMS)(w, tf, expression(w, tf, depth - 1))


def with_operand(w, tf, x):
    y = w.choices.choice([*w.operands, *w.divisors, x])
    apply = w.choices.choice(OPERATORS)
    return apply(x, y) if w.chance() else apply(y, x)


def with_constants(w, tf, x):
    kinds = OPERATORS[:2] if w.chance() else OPERATORS[2:]
    for _ in range(2):
        apply, constant = w.choices.choice(kinds), w.choices.choice(CONSTANTS)
        x = apply(x, constant) if w.chance() else apply(constant, x)
    return x


def saturated(w, tf, x):
    sign = 2 * tf.cast(x > 1, w.dtype) - 1
    options = [
        lambda: tf.sigmoid(sign * 800),
        lambda: tf.tanh(sign * 30),
        lambda: tf.nn.relu6(sign * 7) / 6,
        lambda: tf.nn.softmax((w.operands[0] + sign) * 1e10),
        lambda: tf.exp((sign - 1) * (50 if w.dtype == np.float32 else 360)),
    ]
    p = w.choices.choice(options)()
    return 1 - p + w.choices.choice(SMALL) if w.chance() else p


def cancelled(w, tf, x):
    a, b = (operand * x for operand in w.operands[:2]) if w.chance() else w.operands[:2]
    options = [
        lambda: a * a - 2 * a * b + b * b,
        lambda: tf.square(a) - a * b,
        lambda: a * 0.3 + b * -0.3,
        lambda: a / b,
        lambda: a - 0.007 * (b / 0.007),
    ]
    return w.choices.choice(options)()


def divided(w, tf, x):
    y = w.choices.choice([*w.divisors, tf.reduce_max(tf.abs(x), 1, keepdims=True)])
    return w.choices.choice([operator.truediv, operator.floordiv, operator.mod])(x, y)


def converted(w, tf, x):
    options = [
        lambda: tf.cast(tf.cast(x, w.choices.choice(["int32", "int64", "uint8"])), w.dtype),
        lambda: tf.cast(tf.cast(x, tf.float32), w.dtype),
        lambda: x * tf.cast(w.operands[0] > 1, w.dtype),
        lambda: w.choices.choice([tf.floor, tf.round, tf.sign, tf.nn.relu])(x),
    ]
    return w.choices.choice(options)()


def chosen(w, tf, x):
    # Adding zero leaves no choice between 0 and -0.
    options = [
        lambda: w.choices.choice([tf.reduce_max, tf.reduce_min])(x, 1, keepdims=True) + 0 * x * x,
        lambda: tf.cast(w.choices.choice([tf.argmax, tf.argmin])(x, 1), w.dtype)[:, None] + x,
        lambda: tf.cast(tf.nn.top_k(tf.where(tf.is_nan(x), w.operands[0], x), 6)[1], w.dtype),
        lambda: w.choices.choice([tf.maximum, tf.minimum])(x, w.choices.choice(w.operands)),
    ]
    return w.choices.choice(options)()


FORMS = [with_operand, with_constants, saturated, cancelled, divided, converted, chosen]


def kinds(w, tf, x, *others):
    """Give each element a number for its kind."""
    tests = [tf.is_nan(x), tf.is_inf(x), tf.equal(x, 0), x > 0, *others]
    return tf.add_n([tf.cast(test, w.dtype) * 2**place for place, test in enumerate(tests)])


def rounded_once(w, tf):
    """Compare the last bits of basic arithmetic."""
    x = expression(w, tf, w.choices.randint(1, 4))
    bits = tf.bitcast(x, tf.int32 if w.dtype == np.float32 else tf.int64)
    is_odd = tf.is_finite(x) & tf.equal(bits % 2, 1)
    return w.probe(kinds(w, tf, x, tf.equal(x, tf.floor(x)), is_odd)), SHAPE


def out_of_range(w, tf):
    """Compare where functions overflow or leave their domain, since their last bits may differ."""
    x = expression(w, tf, w.choices.randint(0, 3))
    # Near the edges of the range, or of zero, rounding would decide.
    far = tf.where(tf.abs(x) > 1e3, x, tf.ones_like(x))
    options = [
        lambda: tf.log(tf.minimum(x, 0.5)),
        lambda: tf.log(tf.exp(far)),
        lambda: tf.sqrt(tf.minimum(x, 1e30)),
        lambda: tf.exp(far) / tf.exp(far),
        lambda: tf.pow(tf.minimum(x, 1e10), 0.9),
    ]
    return w.probe(kinds(w, tf, w.choices.choice(options)())), SHAPE


STATEMENTS = [rounded_once] * 4 + [out_of_range] * 2

"""Random TF1 programs. Every choice comes from one `random.Random`, and none from `tf`.

So a seed gives the same program under jflow and under TensorFlow 1.15.
"""

import collections

import numpy as np

Value = collections.namedtuple("Value", "tensor shape")
Program = collections.namedtuple("Program", "fetches feeds variables")

MAX_DEPTH = 2
MAX_ELEMENTS = 200
UNARY = ["tanh", "sin", "sigmoid", "negative", "abs", "atan", "stop_gradient", "identity", "asinh"]
BINARY = ["add", "subtract", "multiply", "maximum", "minimum", "squared_difference"]
REDUCTIONS = ["reduce_sum", "reduce_mean", "reduce_max", "reduce_min", "reduce_prod"]


class Writer:
    """Builds statements, each of which makes a float64 value from earlier ones."""

    def __init__(self, tf, choices):
        self.tf, self.choices = tf, choices
        self.feeds, self.pool, self.depth = {}, [], 0
        self.has_loops = False
        self.counter = tf.get_variable("counter", initializer=np.int64(0), use_resource=True)
        self.weights = tf.Variable(self.numbers((3,)), name="weights", use_resource=True)
        self.count = self.feed(np.int32(choices.randint(0, 3)))
        self.flag = self.feed(np.bool_(choices.randint(0, 1)))
        self.sources = []
        for _ in range(choices.randint(1, 3)):
            shape = tuple(choices.choice([3, 3, 2, 2, 1, 0]) for _ in range(choices.randint(0, 3)))
            self.sources.append(self.feed(self.numbers(shape), hide=True))
            self.pool.append(Value(self.sources[-1], shape))
        self.pool.append(Value(self.weights.read_value(), (3,)))

    def numbers(self, shape):
        return np.random.RandomState(self.choices.randint(0, 999)).uniform(-2, 2, shape)

    def feed(self, value, hide=False):
        shape = [None if hide and self.chance() else size for size in np.shape(value)]
        placeholder = self.tf.placeholder(np.asarray(value).dtype, shape)
        self.feeds[placeholder] = value
        return placeholder

    def chance(self):
        return self.choices.randint(0, 1) == 1

    def pick(self, rank=0, filled=False):
        fit = [v for v in self.pool if len(v.shape) >= rank and not (filled and 0 in v.shape)]
        if fit:
            return fit[-1 - self.choices.randint(0, min(len(fit) - 1, 5))]
        return Value(self.scalar() * self.numbers((2,) * rank), (2,) * rank)

    def scalar(self):
        return self.tf.sin(self.tf.reduce_sum(self.pick().tensor))

    def axis(self, x):
        return self.choices.randint(-len(x.shape), len(x.shape) - 1)

    def like(self, shape):
        """Make a bounded value of this shape."""
        same = [v.tensor for v in self.pool[-4:] if v.shape == shape]
        return self.tf.tanh(same[-1] if same else self.scalar() * self.numbers(shape))

    def statements(self, most):
        for _ in range(self.choices.randint(1, most)):
            kinds = PLAIN + (NESTING if self.depth < MAX_DEPTH else [])
            tensor, shape = self.choices.choice(kinds)(self, self.tf)
            if np.prod(shape) <= MAX_ELEMENTS and len(shape) <= 4:
                self.pool.append(Value(tensor, tuple(int(size) for size in shape)))

    def block(self, given, shape):
        """Build a branch or a body that sees the `given` values, and return its result."""
        outer = self.pool
        self.pool, self.depth = outer + given, self.depth + 1
        self.statements(3)
        result = self.like(shape) + self.scalar()
        if self.chance():
            with self.tf.control_dependencies([result]):
                counted = self.counter.assign_add(1, read_value=False)
            with self.tf.control_dependencies([counted]):
                result = self.tf.identity(result)
        self.pool, self.depth = outer, self.depth - 1
        return result


def shape_after(function, *values):
    return np.shape(function(*(np.zeros(value.shape) for value in values)))


def unary(w, tf):
    x = w.pick()
    return getattr(tf, w.choices.choice(UNARY))(x.tensor), x.shape


def binary(w, tf):
    x, y = w.pick(), w.pick()
    if any(m != n and 1 not in (m, n) for m, n in zip(x.shape[::-1], y.shape[::-1])):
        y = Value(w.like(x.shape[1:]), x.shape[1:])
    # The offset keeps `maximum` off ties, which rounding could break either way.
    result = getattr(tf, w.choices.choice(BINARY))(tf.atan(x.tensor), y.tensor + 0.137)
    return result, shape_after(np.add, x, y)


def reduction(w, tf):
    name = w.choices.choice(REDUCTIONS)
    x, keep = w.pick(1, filled=name != "reduce_sum"), w.chance()
    axis = w.axis(x)
    result = getattr(tf, name)(tf.sin(x.tensor + w.numbers(x.shape)), axis, keep)
    return result, shape_after(lambda a: a.sum(axis, keepdims=keep), x)


def reshape(w, tf):
    x = w.pick(1, filled=True)
    rows = tf.shape(x.tensor)[0]
    return tf.reshape(x.tensor, [-1, rows]), (np.prod(x.shape[1:]), x.shape[0])


def transpose(w, tf):
    x = w.pick(2)
    return tf.transpose(x.tensor), x.shape[::-1]


def join(w, tf):
    x = w.pick(1)
    axis, (ours, numpy) = (
        w.axis(x),
        w.choices.choice([(tf.concat, np.concatenate), (tf.stack, np.stack)]),
    )
    return ours([x.tensor, w.like(x.shape)], axis), shape_after(lambda a: numpy([a, a], axis), x)


def subscript(w, tf):
    x = w.pick(1, filled=True)
    keys = [np.s_[::-1], np.s_[1:], np.s_[..., -1], np.s_[None, :1], np.s_[..., ::2]]
    key = w.choices.choice(keys)
    return x.tensor[key], shape_after(lambda a: a[key], x)


def by_count(w, tf):
    x, count = w.pick(1, filled=True), int(w.feeds[w.count])
    if w.chance():
        return x.tensor[w.count % x.shape[0]], x.shape[1:]
    return x.tensor[: w.count], (min(count, x.shape[0]), *x.shape[1:])


def gather(w, tf):
    x = w.pick(1, filled=True)
    indices = (tf.range(3) * w.choices.randint(0, 2) + w.count) % x.shape[0]
    return tf.gather(tf.cos(x.tensor), indices), (3, *x.shape[1:])


def along_axis(w, tf):
    x = w.pick(1, filled=True)
    axis = w.axis(x)
    options = [
        lambda: tf.cumsum(x.tensor, axis, exclusive=w.chance(), reverse=w.chance()),
        lambda: tf.reverse(x.tensor, [axis]),
        lambda: tf.nn.softmax(x.tensor),
    ]
    return w.choices.choice(options)(), x.shape


def product(w, tf):
    x = w.pick(2)
    return tf.matmul(x.tensor, w.like(x.shape), transpose_a=True), (
        *x.shape[:-2],
        *x.shape[-1:] * 2,
    )


def select(w, tf):
    x = w.pick()
    return tf.where(x.tensor > 0.31, tf.sin(x.tensor), w.like(x.shape)), x.shape


def mask(w, tf):
    flat = tf.reshape(w.pick().tensor, [-1])
    return tf.reduce_sum(tf.sin(tf.boolean_mask(flat, flat > 0.31))), ()


def integers(w, tf):
    x = w.pick()
    whole = tf.cast(tf.atan(x.tensor) * 5.3 + 0.11, w.choices.choice([tf.int32, tf.int64]))
    divide = w.choices.choice([tf.floordiv, tf.floormod, tf.truncatediv])
    return tf.cast(divide(whole, w.choices.choice([2, -3])), tf.float64), x.shape


def gradient(w, tf):
    x, y = w.pick(), w.scalar()
    if w.has_loops or w.depth:  # TensorFlow has no second derivative through a loop.
        return x
    (found,) = tf.gradients(y, x.tensor)
    return (x.tensor if found is None else tf.atan(found)), x.shape


def branch(w, tf):
    shape = w.pick().shape
    predicate = w.flag if w.chance() else w.scalar() > 0.31
    return tf.cond(predicate, lambda: w.block([], shape), lambda: w.block([], shape)), shape


def loop(w, tf):
    x, w.has_loops = w.pick(), True
    conditions = [
        lambda i, h: i < 2,
        lambda i, h: i < w.count,
        lambda i, h: (i < 3) & (tf.reduce_sum(h) < 0.71),
    ]

    def body(i, h):
        scaled = Value(h * tf.cast(i + 1, tf.float64), x.shape)
        return i + 1, tf.reshape(w.block([scaled], x.shape), x.shape)

    first = tf.reshape(x.tensor, x.shape)
    return tf.while_loop(w.choices.choice(conditions), body, (0, first))[1], x.shape


def rows(w, tf):
    x, w.has_loops = w.pick(1, filled=True), True
    shape = x.shape[1:]

    def step(*values):
        return tf.reshape(w.block([Value(v, shape) for v in values], shape), shape)

    if w.chance():
        return tf.map_fn(step, x.tensor), x.shape
    return tf.scan(step, x.tensor, tf.reshape(w.like(shape), shape), reverse=w.chance()), x.shape


PLAIN = [unary, binary, binary, reduction, reshape, transpose, join, subscript, by_count, gather]
PLAIN += [along_axis, product, select, mask, integers, gradient]
NESTING = [branch, branch, loop, loop, rows]


def build(tf, choices):
    """Build a program in the default graph: some values, their gradients and a training step."""
    w = Writer(tf, choices)
    w.statements(8)
    values = [value.tensor for value in w.pool[-3:]]
    loss = tf.add_n([tf.reduce_sum(tf.sin(value)) for value in values])
    found = tf.gradients(loss, [*w.sources, w.weights])
    found = [tf.constant(np.float64(0)) if g is None else tf.convert_to_tensor(g) for g in found]
    with tf.control_dependencies([*values, *found]):
        updated = tf.identity(w.weights.assign_sub(tf.tanh(found[-1] + np.zeros(3)) / 4))
    return Program([*values, *found, updated], w.feeds, [w.counter.read_value()])


def run(session, program, initializer):
    """Take two steps, since the interpreter's second is not its first, and read the variables."""
    session.run(initializer)
    steps = [session.run(program.fetches, program.feeds) for _ in range(2)]
    return [np.asarray(value) for value in (*steps[0], *steps[1], *session.run(program.variables))]

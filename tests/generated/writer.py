"""What the statements of one random program share: feeds, variables and the values so far."""

import collections

import numpy as np

Value = collections.namedtuple("Value", "tensor shape")

MAX_DEPTH = 2
MAX_ELEMENTS = 200


class Writer:
    """Builds statements, each of which makes a value of the program's dtype from earlier ones.

    Attributes:
      size: the most statements at the top level. A block has fewer.
      feeds: for each placeholder, its value in each of three steps. The first two have the same
        shapes, counts and flags.
      order: the tensor that the next use of `memory` must wait for, so that TensorFlow cannot race.
      is_once_differentiable: TensorFlow lacks the second derivative of something built so far.
      precision: the narrowest dtype whose rounding the results have.
      operands, divisors: what the exact statements start from.
      probes: their results outside any branch or loop, which are all fetched.
    """

    def __init__(self, tf, choices, plain, nesting, size):
        self.tf, self.choices, self.plain, self.nesting = tf, choices, plain, nesting
        self.dtype = choices.choice([np.float32, np.float64])
        self.feeds, self.pool, self.depth, self.size = {}, [], 0, size
        self.is_once_differentiable, self.precision = False, self.dtype
        self.operands, self.divisors, self.probes = [], [], []
        self.counter = tf.get_variable("counter", initializer=np.int64(0), use_resource=True)
        self.weights, self.table, self.memory = map(self.variable, [(3,), (4, 2), (3, 2)])
        self.count = self.setting(lambda: np.int32(choices.randint(0, 3)))
        self.flag = self.setting(lambda: np.bool_(self.chance()))
        rows = [choices.randint(1, 4)] * 2 + [choices.randint(1, 4)]
        self.batch = self.feed([self.numbers((size, 2)) for size in rows], [None, 2])
        self.sources = []
        for _ in range(choices.randint(1, 3)):
            shape = tuple(choices.choice([3, 3, 2, 2, 1, 0]) for _ in range(choices.randint(0, 3)))
            declared = [None if self.chance() else size for size in shape]
            self.sources.append(self.feed([self.numbers(shape) for _ in rows], declared))
            self.pool.append(Value(self.sources[-1], shape))
        self.pool.append(Value(tf.sin(self.weights), (3,)))
        self.order = tf.constant(0)

    def numbers(self, shape):
        generator = np.random.RandomState(self.choices.randint(0, 999))
        return generator.uniform(-2, 2, shape).astype(self.dtype)

    def variable(self, shape):
        return self.tf.Variable(self.numbers(shape), use_resource=self.chance())

    def feed(self, values, shape):
        placeholder = self.tf.placeholder(values[0].dtype, shape)
        self.feeds[placeholder] = values
        return placeholder

    def setting(self, draw):
        return self.feed([draw()] * 2 + [draw()], [])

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

    def shaped(self, x):
        return self.tf.reshape(x.tensor, x.shape)

    def untied(self, x):
        """Make a value without ties, which rounding could break either way."""
        return self.tf.sin(x.tensor + self.numbers(x.shape))

    def probe(self, kinds):
        """Keep the result of an exact statement, and make it a bounded value with no gradient."""
        self.probes += [] if self.depth else [self.tf.cast(kinds, self.tf.int32)]
        return self.tf.stop_gradient(self.tf.sin(kinds))

    def statements(self, most):
        for _ in range(self.choices.randint(1, most)):
            kinds = self.plain + (self.nesting if self.depth < MAX_DEPTH else [])
            tensor, shape = self.choices.choice(kinds)(self, self.tf)
            if np.prod(shape) <= MAX_ELEMENTS and len(shape) <= 4:
                self.pool.append(Value(tensor, tuple(int(size) for size in shape)))

    def after(self, *tensors):
        """Enter a scope whose ops wait for `tensors`, which may be outside this branch or loop."""
        return self.tf.control_dependencies([self.tf.identity(tensor) for tensor in tensors])

    def then(self, tensor):
        """Make the next use of `memory` wait for `tensor` too."""
        with self.after(tensor):
            self.order = self.tf.identity(self.order)

    def block(self, given, shape):
        """Build a branch or a body that sees the `given` values, and return its result."""
        outer, order = self.pool, self.order
        self.pool, self.depth = outer + given, self.depth + 1
        self.statements(self.size // 4 + 1)
        result = self.like(shape) + self.scalar()
        if self.chance():
            with self.tf.control_dependencies([result]):
                counted = self.counter.assign_add(1, read_value=False)
            with self.tf.control_dependencies([counted]):
                result = self.tf.identity(result)
        if self.order is not order:
            with self.after(self.order):
                result = self.tf.identity(result)
        self.pool, self.order, self.depth = outer, order, self.depth - 1
        return self.tf.reshape(result, shape)

"""The ways in which the sweep calls a case. Each gives a function that does the work once."""

import collections
import functools
import tempfile

import numpy as np

BATCH = 16
SIZES = {"small": 16, "large": 16384}

Sparse = collections.namedtuple("Sparse", "indices values dense_shape")
Ragged = collections.namedtuple("Ragged", "values row_splits")


class Op:
    """A function of tensors, and for each argument a function that makes it from a size.

    An argument that is no array, such as a table, is passed as it is.
    """

    ways = ("session", "eager")

    def __init__(self, function, *makers):
        self.function, self.makers = function, makers

    def rows(self):
        """A large input is timed in a session only, since the kernel then takes all the time."""
        return [("session", "large"), *((way, "small") for way in self.ways)]

    def inputs(self, size):
        """Give the inputs' arrays, and a function from a tensor for each to the arguments."""
        np.random.seed(0)
        inputs = [make(size) for make in self.makers]

        def arguments(tf, tensors):
            rest = iter(tensors)
            return [_rebuilt(tf, each, rest) for each in inputs]

        return [_aligned(array) for each in inputs for array in _arrays(each)], arguments

    def prepare(self, tf, size):
        """Give the arrays, and a function from a tensor for each to a flat tuple of results."""
        arrays, arguments = self.inputs(size)
        return arrays, lambda *tensors: _dense(tf, self.function(*arguments(tf, tensors)))

    def dataset(self, tf, size, stack):
        arrays, function = self.prepare(tf, size)
        function = tf.autograph.experimental.do_not_convert()(function)
        return tf.data.Dataset.from_tensors(tuple(arrays)).repeat().map(function).batch(BATCH)

    def queued(self, tf, size, stack):
        arrays, function = self.prepare(tf, size)
        results = function(*[tf.Variable(array, trainable=False) for array in arrays])
        shapes = [np.shape(each) for each in _session(tf, stack).run(results)]
        return tf.train.batch(list(results), BATCH, capacity=BATCH, shapes=shapes)

    def eager(self, tf, size, stack):
        arrays, arguments = self.inputs(size)
        return functools.partial(self.function, *arguments(tf, map(tf.constant, arrays)))


class Stateful(Op):
    """An op that only makes sense in a session."""

    ways = ("session",)


class Mapped(Op):
    """An op that is also common in a dataset's function."""

    ways = ("session", "eager", "dataset")


class Queued(Op):
    """An op that is also common in a dataset's function, and in front of a queue."""

    ways = ("session", "eager", "dataset", "queue")


class Reader:
    """A source of records, whose length is the size.

    `write` takes a folder and the size, and gives the source. `dataset` and `queued` take that, and
    give a batched dataset and a batch from a queue.
    """

    def __init__(self, write, dataset, queued=None):
        self._write, self._dataset, self._queued = write, dataset, queued

    def rows(self):
        ways = ["dataset", "queue"] if self._queued else ["dataset"]
        return [(way, size) for way in ways for size in ("small", "large")] + [("eager", "small")]

    def _source(self, size, stack):
        np.random.seed(0)
        return self._write(stack.enter_context(tempfile.TemporaryDirectory()), size)

    def dataset(self, tf, size, stack):
        return self._dataset(self._source(size, stack))

    def queued(self, tf, size, stack):
        return self._queued(self._source(size, stack))

    def eager(self, tf, size, stack):
        iterator = iter(self.dataset(tf, size, stack))
        return lambda: next(iterator)


class Chore:
    """Something that a program does around its steps, with a small and a large size of its own."""

    def __init__(self, build, small, large):
        self._build, self._sizes = build, {"small": small, "large": large}

    def rows(self):
        return [("program", label) for label, size in self._sizes.items() if size]

    def call(self, tf, size, stack):
        root = stack.enter_context(tempfile.TemporaryDirectory())
        factor = size // SIZES["large"]
        own = factor * self._sizes["large"] if factor else self._sizes["small"]
        return self._build(tf, lambda: tempfile.mkdtemp(dir=root), own)


def _arrays(x):
    return list(x) if isinstance(x, (Sparse, Ragged)) else [x] * isinstance(x, np.ndarray)


def _aligned(array):
    """Place an array where TensorFlow can be fed it without a copy."""
    if array.dtype == object:
        return array
    room = np.empty(array.nbytes + 64, np.uint8)
    placed = np.ndarray(array.shape, array.dtype, room, -room.ctypes.data % 64)
    placed[...] = array
    return placed


def _rebuilt(tf, x, tensors):
    parts = [next(tensors) for _ in _arrays(x)]
    if isinstance(x, Sparse):
        return tf.SparseTensor(*parts)
    if isinstance(x, Ragged):
        return tf.RaggedTensor.from_row_splits(*parts, validate=False)
    return parts[0] if parts else x


def _dense(tf, x):
    if isinstance(x, dict):
        x = list(x.values())
    elif isinstance(x, tf.SparseTensor):
        x = x.indices, x.values, x.dense_shape
    elif isinstance(x, tf.RaggedTensor):
        x = x.values, x.row_splits
    if isinstance(x, (list, tuple)):
        return tuple(tensor for each in x for tensor in _dense(tf, each))
    return (x,)


def _session(tf, stack):
    session = stack.enter_context(tf.Session())
    variables = tf.global_variables() + tf.local_variables()
    for ops in [each.initializer for each in variables], tf.get_collection("table_initializer"):
        if ops:
            session.run(ops)
    return session


def in_session(tf, case, size, stack):
    stack.enter_context(tf.Graph().as_default())
    arrays, function = case.prepare(tf, size)
    feeds = {tf.placeholder(tf.as_dtype(each.dtype), each.shape): each for each in arrays}
    results = function(*feeds)
    session = _session(tf, stack)
    return lambda: session.run(results, feeds)


def in_dataset(tf, case, size, stack):
    stack.enter_context(tf.Graph().as_default())
    iterator = tf.data.make_initializable_iterator(case.dataset(tf, size, stack))
    batch, session = iterator.get_next(), _session(tf, stack)
    session.run(iterator.initializer)
    return lambda: session.run(batch)


def in_queue_runner(tf, case, size, stack):
    stack.enter_context(tf.Graph().as_default())
    batch = case.queued(tf, size, stack)
    session, coordinator = _session(tf, stack), tf.train.Coordinator()
    stack.callback(coordinator.join, tf.train.start_queue_runners(session, coordinator))
    stack.callback(coordinator.request_stop)
    return lambda: session.run(batch)


def eagerly(tf, case, size, stack):
    return case.eager(tf, size, stack)


def in_program(tf, case, size, stack):
    stack.enter_context(tf.Graph().as_default())
    return case.call(tf, size, stack)


WAYS = {
    "program": in_program,
    "session": in_session,
    "dataset": in_dataset,
    "queue": in_queue_runner,
    "eager": eagerly,
}

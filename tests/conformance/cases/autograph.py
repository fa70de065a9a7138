"""AutoGraph: in tf.function, by hand in a graph, in dataset functions and in layers."""

import collections
import contextlib
import functools
import io

import numpy as np
from eager import eagerly
from support import evaluate, raised

Point = collections.namedtuple("Point", "x y")
X = np.float32([[1, -2], [3, 4], [-5, 6]])


def tried(tf, function, *calls):
    """Call a tf.function with each set of arguments as tensors, and count its traces too."""
    traces = []

    @tf.function
    def counted(*args):
        traces.append(1)
        return function(*args)

    calls = [call if isinstance(call, tuple) else (call,) for call in calls]
    return [[counted(*map(tf.constant, call)) for call in calls], len(traces)]


def elements(tf, dataset):
    return evaluate(tf, dataset.batch(100).make_one_shot_iterator().get_next())


@eagerly
def case_conditionals(tf):
    def sign(x):
        if x > 0:
            name, only_here = "plus", x * 2
            x = only_here
        elif x < 0:
            name = "minus"
        else:
            name, x = "zero", 7
        return name, x

    def early(x):
        if x > 10:
            return Point(x, {"a": 1.0})
        x += 1
        if x > 5:
            x = -x
        else:
            return Point(0, {"a": 2.0})
        return Point(x, {"a": 3.0})

    def logic(x, y):
        return [x > 0 and y > 0, x > 0 or y > 0 or x < y, not x > 0, x if x > y else y]

    def lazy(i):
        return i < 3 and tf.gather(X, i)[0] > 0

    def truthy(x):
        return 1 if x else 2

    return [
        tried(tf, sign, 3, -3, 0),
        tried(tf, early, 20, 7, 1),
        tried(tf, logic, (1, 2), (-1, 2), (-1, -2)),
        tried(tf, lazy, 1, 2, 9),
        tried(tf, truthy, [True], [[False]]),
    ]


@eagerly
def case_loops(tf):
    def collatz(n):
        steps = 0
        while n > 1:
            n = n // 2 if tf.equal(n % 2, 0) else 3 * n + 1
            steps += 1
        return steps

    def jumps(n):
        total = 0
        for i in tf.range(n):
            if tf.equal(i % 3, 0):
                continue
            for j in range(i):
                if j > 2:
                    break
                total += j
            if total > 12:
                break
            total += 1
        return total

    def endless(x):
        while tf.constant(True):
            x = x / 2
            if x < 1:
                break
        return x

    def rows(x):
        sums, state = tf.TensorArray(tf.float32, 0, dynamic_size=True), tf.zeros([2])
        for row in x:
            state = state * 0.5 + row
            sums = sums.write(sums.size(), state)
        return sums.stack()

    def ranges(a, b, step):
        digits = 0
        for i in range(a, b, step):
            digits = digits * 10 + i
        for i in range(a, b):
            digits += i
        return digits

    def unrolled(x):
        found = []
        for i, (a, b) in enumerate(zip([1, 2, 3], "abc")):
            if b == "c":
                break
            if x > a:
                x -= i
            found.append(x)
        return found

    return [
        tried(tf, collatz, 1, 6, 27),
        tried(tf, jumps, 0, 4, 20),
        tried(tf, endless, 100.0),
        tried(tf, rows, X),
        tried(tf, ranges, (1, 6, 2), (6, 1, -2)),
        tried(tf, unrolled, 0, 5),
    ]


@eagerly
def case_arrays_are_lists_in_functions(tf):
    def fibonacci(n):
        array = tf.TensorArray(tf.int32, 0, dynamic_size=True).unstack([0, 1])
        for i in range(2, n):
            array = array.write(i, array.read(i - 1) + array.read(i - 2))
        return array.stack()

    def forked(n):
        empty, total = tf.TensorArray(tf.int32, 0, dynamic_size=True, element_shape=[]), 0
        for i in tf.range(n):
            array = empty
            for j in tf.range(i + 1):
                array = array.write(array.size(), j)
            total += tf.reduce_sum(array.write(0, 100).stack() + array.stack())
        return total

    def overwritten(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            array = tf.TensorArray(tf.float32, 3).unstack(x)
            for i in tf.range(4):
                array = array.write(i % 2, array.read(i % 2) * array.read(2))
            y = array.scatter([2], x[:1]).stack()
        return y, tape.gradient(y, x)

    return [tried(tf, fibonacci, 2, 9), tried(tf, forked, 4, 4), tried(tf, overwritten, X, X)]


@eagerly
def case_bare_assertions(tf):
    def checked(x):
        tf.debugging.assert_positive(x)
        return x + 1

    return [tried(tf, checked, 2, 1), raised(lambda: tried(tf, checked, 0))]


@eagerly
def case_builtins(tf):
    @tf.function(input_signature=[tf.TensorSpec([None, 2]), tf.TensorSpec([], tf.string)])
    def f(x, text):
        array = tf.TensorArray(tf.int32, 4)
        return len(x), len(x[0]), int(x[0, 1]), float(len(x)), abs(x), float(text), len(array)

    return f(X, "2.5")


@eagerly
def case_datasets(tf):
    numbers, seen = tf.data.Dataset.range(6), tf.Variable(0, dtype=tf.int64)
    zero = tf.constant(0, tf.int64)

    @tf.function
    def total(dataset):
        found = zero
        for i, (a, b) in enumerate(zip(dataset, dataset.map(lambda x: x * x))):
            found += i * a + b
            seen.assign_add(1)
        return found

    @tf.function
    def until(source, limit):
        found = zero
        for x in source:
            found += x
            if x >= limit:
                break
        return found

    @tf.function
    def grown():
        found = tf.zeros([0], tf.int64)
        for batch in numbers.batch(4):
            seen.assign_add(10)
            found = tf.concat([found, batch], 0)
        return found

    @tf.function
    def nested():
        for _ in tf.range(2):
            for x in numbers:
                seen.assign_add(x * 100)

    iterator = iter(numbers)
    return [
        [total(numbers), total(numbers.take(0)), total(numbers), seen.numpy()],
        [until(numbers, 3), until(numbers, 30), until(iterator, 2), next(iterator)],
        [grown(), seen.numpy(), nested(), seen.numpy()],
    ]


@eagerly
def case_attributes_items_and_calls(tf):
    class Base:
        def halved(self, x):
            return x // 2 if x > 4 else x

    class Counter(Base):
        def __call__(self, n):
            self.count, table = tf.constant(0), {"all": tf.constant(0)}
            for i in tf.range(n):
                self.count += self.halved(i)
            if n > 2:
                table["all"] = -self.count
            return self.count, table

        def halved(self, x):
            return super().halved(x) + 1

    def clipped(limit, x):
        def inner(y):
            if y > limit:
                y = limit
            return y

        return inner(x), tf.map_fn(inner, tf.stack([x, -x])), (lambda y: y if y > 0 else -y)(x)

    return [tried(tf, Counter(), 0, 8), tried(tf, functools.partial(clipped, 3), 2, -9)]


@eagerly
def case_effects(tf):
    v, log = tf.Variable(0), tf.Variable("")

    @tf.function
    def fizzbuzz(n):
        for i in tf.range(1, n + 1):
            if tf.equal(i % 3, 0):
                log.assign(log + "fizz ")
            elif tf.equal(i % 5, 0):
                log.assign(log + "buzz ")
            else:
                v.assign_add(i)
        if v < 100:
            v.assign(v * 2)

    @tf.function
    def countdown():
        trips = 0
        while v.assign_sub(7) > 0:
            trips += 1
        return trips

    return [fizzbuzz(tf.constant(7)), v.numpy(), log.numpy(), countdown(), v.numpy()]


@eagerly
def case_gradients(tf):
    w = tf.Variable([0.5, -0.25])

    @tf.function
    def loss(x):
        state = tf.zeros([2])
        for row in x:
            state = tf.tanh(state + row * w)
            if row[0] > 0:
                state *= 2
        return tf.reduce_sum(state)

    @tf.function
    def train(dataset):
        last = 0.0
        for x in dataset:
            with tf.GradientTape() as inner:
                last = tf.reduce_sum((x * w - 1) ** 2)
                if last > 5:
                    last = tf.sqrt(last)
            w.assign_sub(0.1 * inner.gradient(last, w))
        return last

    with tf.GradientTape() as tape:
        x = tf.constant(X)
        tape.watch(x)
        y = loss(x)
    return [y, tape.gradient(y, [x, w]), train(tf.data.Dataset.from_tensor_slices(X)), w]


@eagerly
def case_errors(tf):
    def undefined_in_else(x):
        if x > 0:
            y = x
        return y

    def undefined_before_loop(x):
        for i in tf.range(x):
            y = i
        return y

    def one_return(x):
        if x > 0:
            return x

    def return_in_loop(x):
        for i in tf.range(x):
            if i > 1:
                return i
        return x

    def branch_dtypes(x):
        if x > 0:
            x = tf.cast(x, tf.float32)
        return x

    def branch_structures(x):
        if x > 0:
            x = [x, x]
        return x

    def loop_dtypes(x):
        y = tf.constant(0.0)
        for i in tf.range(x):
            y = i
        return y

    def loop_shapes(x):
        y = tf.ones([0, 2])
        for _ in tf.range(x):
            y = tf.concat([y, tf.ones([1, 2])], 0)
        return y

    def none_before_loop(x):
        y = None
        for i in tf.range(x):
            y = i
        return y

    def python_while(x):
        while True:
            if x > 5:
                break
            x += 1
        return x

    def python_for(x):
        for i in range(3):
            if x > i:
                break
            x += 1
        return x

    def scalar(x):
        for y in x:
            x += y
        return x

    def enumerated(x):
        return [y for _, y in enumerate(tf.range(x))]

    def raises(x):
        if x > 0:
            raise KeyError("always, while tracing")
        return x

    def undecided(x):
        return x if x > 0 else -x

    functions = {name: f for name, f in sorted(locals().items()) if name not in ("tf", "undecided")}
    x = tf.constant(3)
    found = {name: raised(lambda: tf.function(f)(x)) for name, f in functions.items()}
    return [
        found,
        raised(lambda: tf.function(undecided, autograph=False)(x)),
        raised(lambda: tf.function(tf.autograph.experimental.do_not_convert(undecided))(x)),
    ]


def case_to_graph(tf):
    def helper(x):
        return x if x > 0 else -x

    def f(x, scale=2):
        while x < 20:
            x = helper(x) * scale
        return x

    def limited(x):
        while x < 100:
            tf.autograph.experimental.set_loop_options(maximum_iterations=3)
            x += 1
        return x

    x = tf.placeholder(tf.int32, [])
    converted = tf.autograph.to_graph(f)
    return [
        evaluate(tf, [converted(x), converted(x, scale=5), tf.function(f)(x)], {x: -3}),
        evaluate(tf, tf.contrib.autograph.convert(recursive=True)(f)(x), {x: 3}),
        evaluate(tf, tf.autograph.to_graph(limited)(x), {x: 3}),
        converted(-3),
        raised(lambda: tf.autograph.to_graph(f, recursive=False)(x)),
        "while x" in tf.autograph.to_code(f),
        "while x" in tf.compat.v2.autograph.to_code(f),
        tf.compat.v2.autograph.to_graph(f)(7),
    ]


def case_optional_features(tf):
    autograph, Feature = tf.contrib.autograph, tf.autograph.experimental.Feature
    v, x = tf.Variable(0, use_resource=True), tf.placeholder(tf.int32, [])

    @autograph.convert(optional_features=Feature.LISTS)
    def squares(n):
        found = []
        autograph.set_element_type(found, tf.int32)
        for i in range(n):
            found.append(i * i)
        found[0] = found[2]
        return autograph.stack(found)

    @autograph.convert(optional_features=Feature.ALL)
    def checked(n):
        assert n != 0, "zero"
        print("n is", n)
        tf.autograph.trace("traced")
        v.assign_add(n)
        return tf.add(n, 1), n == 4

    def negated(n):
        return -n

    with contextlib.redirect_stdout(io.StringIO()) as printed:
        y, session = checked(x), tf.Session()
        session.run(v.initializer)
        results = session.run([squares(x), y], {x: 4}), session.run(v)
    options = autograph.ConversionOptions(recursive=True, optional_features=None)
    return [
        results,
        printed.getvalue(),
        autograph.to_graph(negated, experimental_optional_features=Feature.NAME_SCOPES)(x).name,
        raised(lambda: session.run(y, {x: 0})),
        session.run(
            autograph.converted_call(lambda n: n if n > 0 else 9, options, (x,), {}), {x: 0}
        ),
        sorted(feature.name for feature in Feature.all_but(Feature.LISTS)),
        len(Feature.all()),
        autograph.set_element_type([], tf.int32),
    ]


def case_dataset_functions(tf):
    def fold(x):
        while x > 3:
            x -= 3
        return x

    def keep(x):
        return x > 0 and not x > 8

    def add_odd(total, x):
        if x % 2 > 0:
            total += x
        return total

    def checked(x):
        if x > 7:
            tf.debugging.Assert(x < 9, [x])
        return x

    def shaped(x):
        return len(tf.range(x)), float(x)

    def chosen(x):
        if x > 4:
            return tf.data.Dataset.range(2)
        return tf.data.Dataset.from_tensors(x)

    numbers = tf.data.Dataset.range(10)
    return [
        elements(tf, numbers.filter(keep).map(lambda x: (fold(x), 1 if x > 4 else 0))),
        elements(tf, numbers.map(fold, num_parallel_calls=2).map(shaped)),
        elements(tf, numbers.flat_map(chosen)),
        evaluate(tf, numbers.reduce(np.int64(0), add_odd)),
        raised(lambda: elements(tf, numbers.map(checked))),
        raised(lambda: numbers.map(tf.autograph.experimental.do_not_convert(fold))),
    ]


def case_anonymous_iterators(tf):
    kinds = {"output_types": [tf.int64], "output_shapes": [[]]}
    handle, deleter = tf.raw_ops.AnonymousIteratorV2(**kinds)
    dataset = tf.data.experimental.to_variant(tf.data.Dataset.range(5, 9))
    with tf.control_dependencies([tf.raw_ops.MakeIterator(dataset=dataset, iterator=handle)]):
        first = tf.raw_ops.IteratorGetNext(iterator=handle, **kinds)
    with tf.control_dependencies(first):
        done = tf.raw_ops.DeleteIterator(handle=handle, deleter=deleter)
    session = tf.Session()
    return [session.run([first, done]) for _ in range(2)]


def case_layers(tf):
    class Gate(tf.keras.layers.Layer):
        def call(self, x, training=None):
            if training:
                x = x * 2
            for _ in range(tf.shape(x)[0]):
                x += 1
            return x

    class Old(tf.layers.Layer):
        def call(self, x):
            return x if tf.reduce_sum(x) > 0 else -x

    class Model(tf.keras.Model):
        def call(self, x):
            return Old()(x) if tf.shape(x)[0] > 2 else x * 0

    x, training = tf.placeholder(tf.float32, [None, 2]), tf.placeholder(tf.bool, [])
    outputs = [Gate()(x, training=training), Old()(x), Model()(x)]
    outputs += tf.gradients(outputs[0], x)
    model = tf.keras.Sequential([Gate(input_shape=[2])])
    return [
        evaluate(tf, outputs, {x: X, training: True}),
        evaluate(tf, outputs, {x: -X[1:], training: False}),
        model.predict(X),
    ]

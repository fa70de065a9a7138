"""What an iterator remembers: the counters of seeded random ops, and a position to restore."""

import numpy as np
from datasets import outcomes, pipeline, records, write
from support import raised


def draw(tf, seed=1):
    return tf.random_uniform([], 0, 100, tf.int64, seed=seed)


def noise(tf, count=3, seed=1):
    return tf.data.Dataset.range(count).map(lambda _: draw(tf, seed))


def twice(tf, dataset):
    return tf.data.Dataset.zip((dataset, dataset))


def in_a_loop(tf, n):
    def body(i, digits):
        return i + 1, digits * 100 + draw(tf)

    return tf.while_loop(lambda i, _: i < 2, body, [0, n], parallel_iterations=1)[1]


def digits(dataset):
    return dataset.reduce(np.int64(0), lambda total, n: total * 100 + n)


DRAWS = {
    "zip": lambda tf, D, X: twice(tf, noise(tf)),
    "concatenate": lambda tf, D, X: (lambda d: d.concatenate(d))(noise(tf)),
    "choose": lambda tf, D, X: X.choose_from_datasets([noise(tf)] * 2, D.range(2).repeat(3)),
    "repeat after": lambda tf, D, X: twice(tf, noise(tf)).repeat(2),
    "repeat before": lambda tf, D, X: D.range(3).repeat(2).map(lambda _: draw(tf)),
    "passes cut short": lambda tf, D, X: noise(tf, 50).take(5).repeat(3),
    "shuffle and repeat": lambda tf, D, X: noise(tf).shuffle(2, 1).repeat(2),
    "batch": lambda tf, D, X: twice(tf, noise(tf, 9).prefetch(1).batch(4)),
    "cache": lambda tf, D, X: noise(tf).cache().repeat(2),
    "within flat_map": lambda tf, D, X: twice(tf, D.range(2).flat_map(lambda _: noise(tf))),
    "within interleave": lambda tf, D, X: D.range(3).interleave(lambda _: noise(tf), 2),
    "zip within flat_map": lambda tf, D, X: D.range(2).flat_map(lambda _: twice(tf, noise(tf))),
    "captured": lambda tf, D, X: (lambda d: d.flat_map(lambda n: d.map(lambda m: (n, m))))(
        noise(tf)
    ),
    "interleave's function": lambda tf, D, X: twice(
        tf, D.range(3).interleave(lambda _: D.from_tensors(draw(tf)).repeat(2), 2)
    ).repeat(2),
    "cond": lambda tf, D, X: twice(
        tf, D.range(4).map(lambda n: tf.cond(n % 2 > 0, lambda: draw(tf), lambda: -draw(tf)))
    ).repeat(2),
    "loop": lambda tf, D, X: twice(tf, D.range(2).map(lambda n: in_a_loop(tf, n))).repeat(2),
    "filter": lambda tf, D, X: twice(tf, D.range(6).filter(lambda _: draw(tf) > 50)).repeat(2),
    "take_while": lambda tf, D, X: (
        D.range(6).apply(X.take_while(lambda _: draw(tf) > 30)).repeat(3)
    ),
    "scan": lambda tf, D, X: twice(tf, D.range(3).apply(X.scan(0, lambda s, _: (s, draw(tf))))),
    "windows": lambda tf, D, X: D.range(4).apply(
        X.group_by_window(lambda n: n % 2, lambda _, window: window.map(lambda _: draw(tf)), 2)
    ),
    "reduce within map": lambda tf, D, X: D.range(3).map(lambda _: digits(noise(tf))),
}


def case_each_iterator_and_reduction_draws_afresh(tf):
    dataset = noise(tf)
    first, second = dataset.make_initializable_iterator(), dataset.make_initializable_iterator()
    a, b, total = first.get_next(), second.get_next(), digits(dataset)
    c = dataset.make_one_shot_iterator().get_next()
    steps = [first.initializer, a, second.initializer, b, a, first.initializer, a, b, c, total]
    with tf.Session() as session:
        return repr([np.asarray(session.run(step)).tolist() for step in [*steps, total, a, c]])


def case_the_seed_of_the_graph_pairs_readers_and_varies_epochs(tf):
    tf.set_random_seed(5)
    D, shared = tf.data.Dataset, noise(tf, 40, None)
    wide = shared.map(lambda n: tf.fill([50000], n)).map(lambda row: row[0])
    dataset = D.zip((shared, wide, noise(tf, 40, None))).take(20).repeat(2).batch(40)
    nested = D.range(2).flat_map(lambda _: noise(tf, 20, None)).batch(40)
    iterator = D.zip((dataset, nested)).make_initializable_iterator()
    element, found = iterator.get_next(), []
    with tf.Session() as session:
        for _ in range(2):
            session.run(iterator.initializer)
            found.append(np.array(tf.nest.flatten(session.run(element))))
    rows = found[0]
    varies = [bool((row[:20] != row[20:]).any()) for row in rows]
    return bool((rows == found[1]).all()), bool((rows[:3] == rows[0]).all()), varies


def restored(build, count=2):
    """Save after `count` elements, and go on in a new graph."""

    def start(tf, session):
        iterator = build(tf, tf.data.Dataset, tf.data.experimental).make_initializable_iterator()
        session.run([tf.global_variables_initializer(), tf.tables_initializer()])
        session.run(iterator.initializer)
        saveable = tf.data.experimental.make_saveable_from_iterator(iterator)
        return iterator.get_next(), tf.train.Saver([saveable])

    def case(tf):
        with tf.Graph().as_default(), tf.Session() as session:
            element, saver = start(tf, session)
            before = outcomes(tf, session, element, count)
            failure = raised(lambda: saver.save(session, "./input", write_meta_graph=False))
            if failure:
                return failure
        with tf.Graph().as_default(), tf.Session() as session:
            element, saver = start(tf, session)
            saver.restore(session, "./input")
            return before, outcomes(tf, session, element)

    return case


def after(tf, effect):
    def function(n):
        with tf.control_dependencies([effect(n)]):
            return n + 1

    return tf.data.Dataset.range(4).map(function)


def looked_up(tf):
    entries = tf.lookup.KeyValueTensorInitializer(np.int64([1, 2]), np.int64([5, 6]))
    return tf.data.Dataset.range(4).map(tf.lookup.StaticHashTable(entries, -1).lookup)


def with_a_variable(tf):
    offset = tf.Variable(np.int64(1), use_resource=True)
    return tf.data.Dataset.range(4).map(lambda n: n + offset)


POSITIONS = {
    "the end": lambda tf, D, X: D.range(1),
    "training": lambda tf, D, X: (
        D.range(7).shuffle(4, 1).repeat(2).map(tf.square).batch(3).prefetch(2)
    ),
    "text": lambda tf, D, X: tf.data.TextLineDataset([write("a", b"1\n2\n3\n")] * 2),
    "records": lambda tf, D, X: tf.data.TFRecordDataset(records(tf, "a", [b"1", b"2", b"3"])),
    "interleave": lambda tf, D, X: D.range(4).interleave(D.range, 2, 2, 2),
    "a table": lambda tf, D, X: looked_up(tf),
    "an assertion": lambda tf, D, X: after(tf, lambda n: tf.Assert(n >= 0, [n])),
    "a loop": lambda tf, D, X: after(tf, lambda n: tf.map_fn(tf.square, tf.range(n + 1))),
    "stateless Python": lambda tf, D, X: after(tf, lambda n: tf.py_func(abs, [n], tf.int64, False)),
    "Python": lambda tf, D, X: after(tf, lambda n: tf.py_func(abs, [n], tf.int64)),
    "a generator": lambda tf, D, X: D.from_generator(lambda: range(4), tf.int64),
    "a variable": lambda tf, D, X: with_a_variable(tf),
    "a reduction": lambda tf, D, X: after(tf, lambda n: digits(D.range(n))),
    "a nested random op": lambda tf, D, X: D.range(2).flat_map(lambda _: noise(tf)),
}
CASES = {f"draws: {name}": pipeline(build) for name, build in DRAWS.items()}
CASES.update({f"restoring {name}": restored(build) for name, build in POSITIONS.items()})


def case_a_position_among_the_saveable_objects(tf):
    iterator = tf.data.Dataset.range(9).make_one_shot_iterator()
    step = tf.train.get_or_create_global_step().assign_add(1)
    saveable = tf.contrib.data.make_saveable_from_iterator(iterator)
    tf.add_to_collection(tf.GraphKeys.SAVEABLE_OBJECTS, saveable)
    element, seen = iterator.get_next(), []
    for _ in range(2):
        with tf.train.MonitoredTrainingSession(checkpoint_dir="run") as session:
            seen += [session.run([element, step])[0] for _ in range(2)]
    return seen, [name for name, _ in tf.train.list_variables("run")]


def case_a_position_in_an_object_checkpoint(tf):
    iterator = tf.data.Dataset.range(9).make_one_shot_iterator()
    element, checkpoint = iterator.get_next(), tf.train.Checkpoint(input=iterator)
    with tf.Session() as session:
        session.run(element)
        path = checkpoint.save("./objects")
        session.run(element)
        checkpoint.restore(path).assert_consumed().run_restore_ops()
        return session.run(element), [name for name, _ in tf.train.list_variables(path)]


def case_a_position_needs_its_own_initialized_pipeline(tf):
    D = tf.data.Dataset
    iterator = tf.data.Iterator.from_structure(tf.int64)
    saver = tf.train.Saver([tf.data.experimental.make_saveable_from_iterator(iterator)])
    with tf.Session() as session:
        found = [raised(lambda: saver.save(session, "./input"))]
        session.run(iterator.make_initializer(D.range(5)))
        saver.save(session, "./input")
    with tf.Session() as session:
        found.append(raised(lambda: saver.restore(session, "./input")))
        session.run(iterator.make_initializer(D.range(5).batch(2)))
        return found, raised(lambda: saver.restore(session, "./input"))


def case_an_estimator_goes_on_with_its_input(tf):
    def model(features, mode):
        seen = tf.Variable(np.int64(0), name="seen")
        step = tf.train.get_global_step().assign_add(1)
        train = tf.group(seen.assign(seen * 10 + features), step)
        return tf.estimator.EstimatorSpec(mode, loss=tf.constant(0.0), train_op=train)

    estimator = tf.estimator.Estimator(model, "run")
    for _ in range(2):
        hook = tf.data.experimental.CheckpointInputPipelineHook(estimator)
        estimator.train(lambda: tf.data.Dataset.range(1, 9), [hook], steps=2)
    latest = tf.train.latest_checkpoint("run", "checkpoint_input")
    return estimator.get_variable_value("seen"), latest.rpartition("/")[2]

"""Random `tf.data` pipelines, the same for a seed under jflow and under TensorFlow 1.15.

An element is a float tensor and an integer. Some pipelines fail on some elements, by design.
"""

import numpy as np

MOST_READS = 25
MAX_RANK = 3


def of_any_rank(tf, x, n):
    number = tf.cast(n, tf.float32)
    return [
        lambda: tf.sin(x) * number,
        lambda: tf.where(n % 3 > 0, x, -x),
        lambda: tf.cond(n % 2 > 0, lambda: x + 1, lambda: x / 2),
        lambda: tf.stack([x, x + number], -1),
        lambda: x[None] + np.float32([1, 2]).reshape([2] + [1] * x.shape.ndims),
        lambda: tf.reshape(x, [-1]),
        lambda: tf.reduce_sum(x) * tf.one_hot(n % 4, 3),
        lambda: tf.gather([0.5, 1.5, 2.5], n % 3) - x,
        lambda: x * tf.gather([0.5, 1.5, 2.5, 3.5, 4.5, 5.5], n % 7),
        lambda: tf.fill([n % 3 + 1], tf.reduce_sum(x)),
        lambda: x + tf.strings.to_number(tf.as_string(n)),
        lambda: x + tf.cast(tf.size(x), tf.float32),
    ]


def of_rows(tf, x, n):
    return [
        lambda: x[::-1],
        lambda: x[1:],
        lambda: x[..., -1],
        lambda: x[: n % 2 + 1],
        lambda: tf.transpose(x),
        lambda: tf.reduce_sum(x, 0),
        lambda: tf.reduce_sum(x, -1, keepdims=True),
        lambda: tf.concat([x, tf.cos(x)], -1),
        lambda: tf.pad(x, [[1, 0]] * x.shape.ndims),
        lambda: tf.tile(x, [2] + [1] * (x.shape.ndims - 1)),
        lambda: tf.cumsum(x),
        lambda: tf.boolean_mask(x, x > 0.31),
    ]


def rank_of(dataset):
    return dataset.output_shapes[0].ndims


def mapped(tf, choices, dataset):
    def function(x, n):
        for _ in range(choices.randint(1, 3)):
            options = of_any_rank(tf, x, n) + (of_rows(tf, x, n) if x.shape.ndims else [])
            x = choices.choice(options)() if x.shape.ndims < MAX_RANK else tf.reduce_sum(x, 1)
        return x, n

    return dataset.map(function)


def batched(tf, choices, dataset):
    size, drops = choices.choice([1, 2, 4, 5, 8]), choices.randint(0, 1) == 1
    shapes = ([None] * rank_of(dataset), [])
    bucketing = tf.data.experimental.bucket_by_sequence_length
    options = [
        lambda: dataset.batch(size, drops),
        lambda: dataset.batch(size, drops),
        lambda: dataset.padded_batch(size, shapes, drop_remainder=drops),
        lambda: dataset.window(size, 2, drop_remainder=drops).flat_map(
            lambda x, n: tf.data.Dataset.zip((x, n)).batch(size)
        ),
        lambda: dataset.apply(bucketing(lambda x, n: tf.to_int32(n % 5), [2], [size, 3], shapes)),
    ]
    batches = choices.choice(options)()
    if choices.randint(0, 2) == 0:
        return batches.apply(tf.data.experimental.unbatch())
    return batches.map(lambda x, n: (x, tf.reduce_sum(n)))


def drawn(tf, choices, dataset):
    """Add a seeded random op, and read the result in two places."""
    seed, Dataset = choices.randint(0, 2), tf.data.Dataset

    def noise():
        return tf.random_uniform([], seed=seed)

    def noisy(x, n):
        return x + noise(), n

    options = [
        lambda: dataset.map(noisy),
        lambda: dataset.map(lambda x, n: (tf.cond(n % 2 > 0, lambda: x * noise(), lambda: x), n)),
        lambda: dataset.filter(lambda x, n: noise() > 0.3),
        lambda: dataset.flat_map(lambda *e: Dataset.from_tensors(e).repeat(2).map(noisy)),
        lambda: dataset.interleave(lambda *e: Dataset.from_tensors(noisy(*e)).repeat(2), 2),
        lambda: dataset.apply(
            tf.data.experimental.scan(0.0, lambda t, e: (noise(), (e[0] + t, e[1])))
        ),
    ]
    tf.add_to_collection("draws", seed)
    shared = choices.choice(options)()
    if choices.randint(0, 1):
        return shared.take(5).repeat(2).concatenate(shared)
    return Dataset.zip((shared, shared)).map(lambda a, b: (a[0] + 2 * b[0], a[1] + b[1]))


def draws(tf):
    """Say whether the pipeline in the default graph has a random op so far."""
    return bool(tf.get_collection("draws"))


def rearranged(tf, choices, dataset):
    count, Dataset = choices.randint(1, 6), tf.data.Dataset

    def copies(x, n):
        return Dataset.range(n % 3).map(lambda i: (x + tf.to_float(i), n + i))

    def running(total, element):
        return total + element[1], (element[0], total)

    options = [
        lambda: dataset.take(4 * count),
        lambda: dataset.skip(count),
        lambda: dataset.repeat(2),
        lambda: dataset.shard(2, count % 2),
        lambda: dataset.shuffle(2 * count, seed=count, reshuffle_each_iteration=count > 3),
        lambda: dataset.filter(lambda x, n: n % (count + 1) > 0),
        lambda: dataset.flat_map(copies),
        lambda: dataset.interleave(copies, count, count % 2 + 1),
        lambda: dataset.concatenate(dataset.take(count)),
        lambda: Dataset.zip((dataset, dataset.skip(1))).map(lambda a, b: (a[0], a[1] + b[1])),
        lambda: dataset.cache(),
        lambda: dataset.take(count).flat_map(lambda *e: Dataset.from_tensors(e).repeat(9)),
        lambda: dataset.interleave(lambda *e: Dataset.from_tensors(e).repeat(30), 2, count % 2 + 1),
        lambda: tf.data.experimental.sample_from_datasets(
            [dataset, dataset.skip(count), dataset.take(count)], seed=count
        ),
        lambda: Dataset.zip((dataset, Dataset.range(99))).map(lambda e, i: (e[0], e[1] + i)),
        lambda: dataset.apply(tf.data.experimental.scan(np.int64(0), running)),
        lambda: dataset.apply(tf.data.experimental.ignore_errors()),
    ]
    if not draws(tf):  # How far a thread has read ahead would decide the next pass's numbers.
        options += [
            lambda: dataset.prefetch(count),
            lambda: dataset.map(lambda x, n: (x * 2, n + 1), num_parallel_calls=count),
            lambda: dataset.interleave(copies, count, num_parallel_calls=count),
        ]
    return choices.choice(options)()


def build(tf, choices):
    """Build a pipeline in the default graph, and give its iterator."""
    shape = [choices.choice([0, 3, 12, 12, 30, 30])] + [2, 3][: choices.randint(0, 2)]
    values = np.random.RandomState(choices.randint(0, 99)).uniform(-2, 2, shape).astype(np.float32)
    dataset = tf.data.Dataset.from_tensor_slices((values, np.arange(len(values))))
    for _ in range(choices.randint(1, 5)):
        stage = choices.choice([mapped, batched, rearranged, rearranged] * 2 + [mapped, drawn])
        dataset = stage(tf, choices, dataset)
    options = tf.data.Options()
    # TensorFlow's fusion of `map` and `batch` fails on a last batch that it would have dropped.
    options.experimental_optimization.map_and_batch_fusion = False
    return dataset.with_options(options).make_initializable_iterator()


def start_again_and_restore(tf, session, iterator):
    resource = iterator._iterator_resource
    saved = tf.io.serialize_tensor(tf.raw_ops.SerializeIterator(resource_handle=resource))
    state = tf.io.parse_tensor(session.run(saved), tf.variant)
    session.run(iterator.initializer)
    session.run(tf.raw_ops.DeserializeIterator(resource_handle=resource, serialized=state))


def run(tf, choices, config=None, restores=False):
    """Read a pipeline twice, to its end or first error. List its shape, parts and errors.

    If it `restores`, one pass is saved and restored on the way, which must change nothing.
    TensorFlow is not asked to, since it cannot restore windows.
    """
    iterator = build(tf, choices)
    element, results = iterator.get_next(), [np.array(str(iterator.output_shapes[0].as_list()))]
    stop = choices.choice([0, 1, 2, 3, 5, 8, 13])
    with tf.Session(config=config) as session:
        for is_interrupted in (restores and not draws(tf), False):
            session.run(iterator.initializer)
            for index in range(MOST_READS):
                if is_interrupted and index == stop:
                    start_again_and_restore(tf, session, iterator)
                try:
                    results += map(np.asarray, session.run(element))
                except tf.errors.OpError as error:
                    results.append(np.array(type(error).__name__))
                    break
    return results

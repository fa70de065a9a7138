"""The sources, transformations and iterators of tf.data."""

import collections
import gzip
import sqlite3

import numpy as np
from support import evaluate, raised, sample

Point = collections.namedtuple("Point", "x y")


def outcomes(tf, session, element, limit=40):
    """List each element, or the name of the error in its place."""
    seen = []
    while len(seen) < limit:
        try:
            parts = tf.nest.flatten(session.run(element))
            seen.append([np.asarray(part).tolist() for part in parts])
        except tf.errors.OutOfRangeError:
            break
        except tf.errors.OpError as error:
            seen.append(type(error).__name__)
    return repr(seen)


def read(tf, dataset, limit=40):
    iterator = dataset.make_initializable_iterator()
    element = iterator.get_next()
    shapes = [s.as_list() if s.dims else s.ndims for s in tf.nest.flatten(dataset.output_shapes)]
    with tf.Session() as session:
        session.run([tf.global_variables_initializer(), tf.tables_initializer()])
        failure = raised(lambda: session.run(iterator.initializer))
        return shapes, failure, outcomes(tf, session, element, limit)


def pipeline(build, limit=40):
    return lambda tf: read(tf, build(tf, tf.data.Dataset, tf.data.experimental), limit)


def write(path, data):
    with open(path, "wb") as file:
        file.write(data)
    return path


def records(tf, path, values, options=None):
    with tf.python_io.TFRecordWriter(path, options) as writer:
        for value in values:
            writer.write(value)
    return path


def examples(tf, count):
    messages = [tf.train.Example() for _ in range(count)]
    for n, message in enumerate(messages):
        message.features.feature["n"].int64_list.value.append(n)
        message.features.feature["ids"].int64_list.value.extend(range(n % 3))
        message.features.feature["raw"].bytes_list.value.append(bytes([n, 7]))
    return records(tf, "examples", [message.SerializeToString() for message in messages])


def damaged(tf):
    with open(records(tf, "a", [b"one", b"two", b"six"]), "rb") as file:
        return write("a", file.read().replace(b"two", b"too"))


def database():
    connection = sqlite3.connect("db")
    connection.executescript("create table t (a, b); insert into t values (1, 'x'), (2, 'y');")
    connection.close()
    return "db"


def sparse(tf):
    return tf.SparseTensor([[0, 1], [2, 0], [2, 2]], [1, 2, 3], [3, 4])


def fails_at(tf, bad):
    return lambda n: tf.gather(np.arange(20), tf.where(tf.equal(n, bad), n + 100, n))


def ragged(tf, D):
    return D.from_tensor_slices([1, 4, 2, 5, 3, 1, 6]).map(lambda n: tf.fill([n], n))


def table(tf):
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], [1, 2]), -1)


def parsed(tf, record):
    spec = {"n": tf.FixedLenFeature([], tf.int64), "raw": tf.FixedLenFeature([], tf.string)}
    found = tf.parse_single_example(record, spec)
    return found["n"], tf.decode_raw(found["raw"], tf.uint8)


TABLE = b'id,name,score\n1,"a,""b""",0.5\n2,"two\nlines",\n3000000000,c,2\n'

PIPELINES = {
    "range": lambda tf, D, X: D.range(9, 1, -3).concatenate(D.range(2)).enumerate(5),
    "range_with_no_step": lambda tf, D, X: D.range(1, 5, 0),
    "namedtuples": lambda tf, D, X: D.from_tensors(Point(1, [2, 3])).map(lambda p: [p.y, p.x]),
    "take_skip_shard": lambda tf, D, X: D.range(30).skip(2).shard(4, 1).take(5).take(-1),
    "skip_everything": lambda tf, D, X: D.range(3).skip(-1).repeat(),
    "shard_out_of_range": lambda tf, D, X: D.range(3).shard(2, 2),
    "zip_of_a_dictionary": lambda tf, D, X: D.zip({"b": D.range(9).batch(2), "a": D.range(3)}),
    "seeded_shuffle": lambda tf, D, X: D.range(12).shuffle(5, seed=3).batch(5),
    "seeded_shuffle_repeat": lambda tf, D, X: D.range(7).shuffle(4, seed=3).repeat(3),
    "seeded_shuffle_batch_repeat": lambda tf, D, X: D.range(7).shuffle(9, 1).batch(7).repeat(3),
    "shuffle_once": lambda tf, D, X: D.range(7).shuffle(9, 2, False).batch(7).repeat(2),
    "shuffle_and_repeat": lambda tf, D, X: D.range(6).apply(X.shuffle_and_repeat(3, 2, 5)),
    "shuffle_uneven": lambda tf, D, X: ragged(tf, D).shuffle(3, seed=1),
    "shuffle_without_a_buffer": lambda tf, D, X: D.range(3).shuffle(0),
    "error_in_a_map": lambda tf, D, X: D.range(12).map(fails_at(tf, 6)),
    "error_in_a_batch": lambda tf, D, X: D.range(14).map(fails_at(tf, 6)).prefetch(1).batch(5),
    "error_in_a_parallel_map": lambda tf, D, X: D.range(9).map(fails_at(tf, 2), 3).prefetch(2),
    "error_in_a_shuffle": lambda tf, D, X: D.range(9).map(fails_at(tf, 5)).shuffle(3, 1),
    "ignore_errors": lambda tf, D, X: (
        D.range(9).map(fails_at(tf, 2)).apply(X.ignore_errors()).batch(6)
    ),
    "filter": lambda tf, D, X: D.range(30).filter(lambda n: tf.equal(n % 4, 1)).batch(5),
    "flat_map": lambda tf, D, X: D.range(4).flat_map(lambda n: D.range(n).map(lambda m: m + n)),
    "interleave": lambda tf, D, X: D.range(6).interleave(lambda n: D.range(n, 3 * n), 3, 2),
    "interleave_in_parallel": lambda tf, D, X: D.range(5).interleave(D.range, 2, 1, 2).batch(4),
    "parallel_interleave": lambda tf, D, X: D.range(1, 6).apply(
        X.parallel_interleave(lambda n: D.range(n, 2 * n), 2, 2)
    ),
    "unbatch": lambda tf, D, X: ragged(tf, D).apply(X.unbatch()).batch(9, drop_remainder=True),
    "padded_strings": lambda tf, D, X: (
        ragged(tf, D).map(lambda x: {"s": tf.as_string(x), "n": tf.size(x)})
    ).padded_batch(4, {"s": tf.TensorShape([None]), "n": []}),
    "padded_too_short": lambda tf, D, X: ragged(tf, D).padded_batch(2, [4]),
    "window": lambda tf, D, X: D.range(9).window(3, 2, 2).flat_map(lambda w: w.batch(3)),
    "window_with_gaps": lambda tf, D, X: (
        D.range(12).enumerate().window(2, 5, 1, True).flat_map(lambda a, b: D.zip((a, b)).batch(2))
    ),
    "sliding_window": lambda tf, D, X: D.range(7).apply(tf.contrib.data.sliding_window_batch(3, 2)),
    "sparse_slices": lambda tf, D, X: D.from_tensor_slices(sparse(tf)),
    "sparse_batches": lambda tf, D, X: D.from_tensor_slices((sparse(tf), [1, 2, 3])).batch(2),
    "sparse_unbatched": lambda tf, D, X: D.from_tensors(sparse(tf)).apply(X.unbatch()),
    "sparse_mapped": lambda tf, D, X: D.from_tensor_slices(sparse(tf)).map(tf.sparse.to_dense),
    "sparse_parts": lambda tf, D, X: D.from_sparse_tensor_slices(sparse(tf)),
    "dense_to_sparse": lambda tf, D, X: (
        ragged(tf, D).take(3).apply(X.dense_to_sparse_batch(2, [5]))
    ),
    "table": lambda tf, D, X: D.from_tensor_slices(list("abcab")).map(table(tf).lookup).batch(5),
    "generator_args": lambda tf, D, X: D.range(3).flat_map(
        lambda n: D.from_generator(
            lambda k: ({"k": k} for _ in range(k)), {"k": tf.int32}, args=[n]
        )
    ),
    "generator_of_wrong_shape": lambda tf, D, X: D.from_generator(
        lambda: [[1], [1, 2], [3]], tf.int32, [1]
    ),
    "map_and_batch": lambda tf, D, X: D.range(7).apply(X.map_and_batch(tf.square, 3, 2, True)),
    "scan": lambda tf, D, X: D.range(4).apply(
        X.scan(tf.zeros([0], tf.int64), lambda s, n: (tf.concat([s, [n]], 0), s))
    ),
    "take_while": lambda tf, D, X: X.Counter(1, 3).apply(X.take_while(lambda n: n < 20)).batch(4),
    "unique": lambda tf, D, X: D.from_tensor_slices(list("abacb")).apply(X.unique()),
    "choose": lambda tf, D, X: X.choose_from_datasets(
        [D.range(2), D.range(10, 14)], D.range(2).repeat(9)
    ),
    "sample": lambda tf, D, X: X.sample_from_datasets([D.range(5), D.range(10, 15)], [0.7, 0.3], 4),
    "random": lambda tf, D, X: X.RandomDataset(7).take(5),
    "group_by_window": lambda tf, D, X: D.range(11, 0, -1).apply(
        X.group_by_window(lambda n: n % 3, lambda key, w: w.batch(9), 3)
    ),
    "group_by_reducer": lambda tf, D, X: D.range(9).apply(
        X.group_by_reducer(lambda n: n % 2, X.Reducer(lambda k: k, lambda s, n: s + n, tf.negative))
    ),
    "buckets": lambda tf, D, X: ragged(tf, D).apply(
        X.bucket_by_sequence_length(tf.size, [3, 5], [2, 3, 2])
    ),
    "buckets_to_boundary": lambda tf, D, X: ragged(tf, D).apply(
        X.bucket_by_sequence_length(tf.size, [4, 8], [2, 2, 2], pad_to_bucket_boundary=True)
    ),
    "cache_in_a_file": lambda tf, D, X: (
        ragged(tf, D).map(tf.as_string).take(2).cache("c").repeat(2)
    ),
    "text_lines": lambda tf, D, X: tf.data.TextLineDataset(
        [write("a", b"one\r\n\ntwo"), write("b", b"six\n")]
    ),
    "text_in_parallel": lambda tf, D, X: tf.data.TextLineDataset(
        [write(name, gzip.compress(b"1\n" + name.encode())) for name in "abc"], "GZIP", None, 2
    ),
    "listed_files": lambda tf, D, X: tf.data.TextLineDataset(
        D.list_files([write("b.txt", b"2"), write("a.txt", b"1")], shuffle=False)
    ),
    "no_files": lambda tf, D, X: D.list_files("./*.none"),
    "fixed_length": lambda tf, D, X: tf.data.FixedLengthRecordDataset(
        write("a", b"Haa\0\0ccFF"), 2, 1, 2
    ),
    "damaged_record": lambda tf, D, X: tf.data.TFRecordDataset(
        [damaged(tf), records(tf, "b", [b"ten"])]
    ),
    "parsed_records": lambda tf, D, X: (
        tf.data.TFRecordDataset(examples(tf, 9)).map(lambda r: parsed(tf, r)).batch(5)
    ),
    "batched_features": lambda tf, D, X: X.make_batched_features_dataset(
        examples(tf, 5),
        3,
        {"n": tf.FixedLenFeature([], tf.int64), "ids": tf.VarLenFeature(tf.int64)},
        label_key="n",
        num_epochs=1,
        shuffle=False,
    ),
    "csv": lambda tf, D, X: X.CsvDataset(write("a", TABLE), [tf.int64, "", [9.0]], header=True),
    "csv_with_bad_rows": lambda tf, D, X: X.CsvDataset(
        write("a", b"1,2\n3\nx,4\n,5\n6,7\n"), [tf.int32, 0]
    ),
    "csv_columns": lambda tf, D, X: X.CsvDataset(
        write("a", b"1;2;?\n3;4;5"), [0, 8], field_delim=";", na_value="?", select_cols=[0, 2]
    ),
    "csv_inferred": lambda tf, D, X: X.make_csv_dataset(
        write("./a", TABLE), 2, label_name="score", num_epochs=1, shuffle=False
    ),
    "sql": lambda tf, D, X: X.SqlDataset(
        "sqlite", database(), "select * from t", (tf.int32, tf.string)
    ),
}
CASES = {name: pipeline(build) for name, build in PIPELINES.items()}


def case_a_missing_file(tf):
    return read(tf, tf.data.TextLineDataset("absent"), limit=1)


def case_mistakes_while_building(tf):
    D = tf.data.Dataset
    mistakes = [
        lambda: D.from_tensor_slices(([1, 2], [1])),
        lambda: D.from_tensor_slices(1),
        lambda: D.zip([D.range(1), D.range(1)]),
        lambda: D.range(1).concatenate(D.from_tensors(1.0)),
        lambda: D.range(1).map(lambda n: None),
        lambda: D.range(1).filter(lambda n: n),
        lambda: D.range(1).flat_map(lambda n: n),
        lambda: D.range(1).padded_batch(2, [3]),
        lambda: D.range(1).padded_batch(2, [], 0),
        lambda: D.range(1).make_one_shot_iterator().initializer,
        lambda: D.from_tensors(tf.placeholder(tf.int32)).make_one_shot_iterator(),
        lambda: D.from_generator(iter([]), tf.int32),
        lambda: tf.data.Iterator.from_structure(tf.int32).make_initializer(D.range(1)),
        lambda: tf.data.Iterator.from_structure(tf.int64, [2]).make_initializer(D.range(1)),
        lambda: iter(D.range(1)),
    ]
    return [raised(mistake) for mistake in mistakes]


def case_reduce_and_cardinality(tf):
    D, X = tf.data.Dataset, tf.data.experimental
    ten = D.range(10)
    sized = [ten.batch(3), ten.repeat(), ten.filter(lambda n: n > 1), ten.skip(3).repeat(2)]
    total = ten.reduce((np.int64(0), 0), lambda s, n: (s[0] + n, s[1] + 1))
    return evaluate(tf, [total, X.get_single_element(ten.batch(10)), *map(X.cardinality, sized)])


def case_variables_are_read_for_each_element(tf):
    old, new = tf.Variable(np.int64(0)), tf.Variable(np.int64(0), use_resource=True)
    iterator = tf.data.Dataset.range(9).map(lambda n: (n + old, n + new))
    iterator = iterator.make_initializable_iterator()
    element, change, seen = iterator.get_next(), [old.assign_add(100), new.assign_add(100)], []
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(iterator.initializer)
        for _ in range(6):
            seen.append(session.run(element))
            session.run(change)
    return seen


def case_a_function_scatters_though_no_result_depends_on_it(tf):
    counts = tf.Variable([0, 0], use_resource=True)

    def count(n):
        counts.scatter_add(tf.IndexedSlices([1], [n % 2]))
        return n

    iterator = tf.data.Dataset.range(3).map(count).make_initializable_iterator()
    element = iterator.get_next()
    with tf.Session() as session:
        session.run([counts.initializer, iterator.initializer])
        return [[session.run(element), session.run(counts)] for _ in range(3)]


def case_python_is_called_no_sooner_than_needed(tf):
    log = []

    def numbers():
        for n in range(20):
            log.append("made %d" % n)
            yield n

    def note(n):
        log.append("saw %d" % n)
        return n

    dataset = tf.data.Dataset.from_generator(numbers, tf.int64, []).map(lambda n: n * 2)
    dataset = dataset.map(lambda n: tf.py_func(note, [n], tf.int64)).shuffle(3, seed=1).take(5)
    element = dataset.batch(2).make_one_shot_iterator().get_next()
    with tf.Session() as session:
        for _ in range(3):
            log.append("got %s" % session.run(element))
    return log


def case_a_cache_lasts_until_the_iterator_restarts(tf):
    calls = []
    dataset = tf.data.Dataset.range(3).map(
        lambda n: tf.py_func(lambda n: calls.append(n) or n, [n], tf.int64)
    )
    iterator = dataset.cache().repeat(3).shuffle(4, seed=1).make_initializable_iterator()
    element, seen = iterator.get_next(), []
    with tf.Session() as session:
        for _ in range(2):
            session.run(iterator.initializer)
            seen += [outcomes(tf, session, element), len(calls)]
    return seen


def case_optionals(tf):
    iterator = tf.data.Dataset.from_tensors({"x": sample(2)}).make_one_shot_iterator()
    optional = tf.data.experimental.get_next_as_optional(iterator)
    has_value, value = optional.has_value(), optional.get_value()
    with tf.Session() as session:
        first = session.run([has_value, value])
        return first, session.run(has_value), raised(lambda: session.run(value))


def case_writing_records(tf):
    lines = tf.data.Dataset.from_tensor_slices(["a", "b"])
    evaluate(tf, tf.data.experimental.TFRecordWriter("out", "GZIP").write(lines))
    return read(tf, tf.data.TFRecordDataset("out", "GZIP"))


def case_names_and_specs(tf):
    options = tf.data.Options()
    options.experimental_optimization.map_fusion = True
    dataset = tf.data.Dataset.from_tensor_slices({"x": sample(4, 2)}).with_options(options).batch(2)
    iterator = dataset.make_initializable_iterator()
    return (
        repr(dataset),
        repr(dataset.element_spec),
        dataset.options().experimental_optimization.map_fusion,
        [iterator.get_next()["x"].name, iterator.initializer.name, iterator.string_handle().name],
    )


def case_iterators_in_control_flow(tf):
    first, second = (tf.data.Dataset.range(n, 99).make_one_shot_iterator() for n in (0, 50))
    flag = tf.placeholder(tf.bool, [])
    chosen = tf.cond(flag, first.get_next, second.get_next)
    start = [0, np.int64(0)]
    total = tf.while_loop(lambda i, _: i < 3, lambda i, s: (i + 1, s + first.get_next()), start)[1]
    with tf.Session() as session:
        seen = [session.run(chosen, {flag: value}) for value in (True, False, True)]
        return seen, session.run(total), session.run(total)


def case_captured_tensors_are_computed_by_the_initializer(tf):
    scale, table = tf.placeholder(tf.float32, []), tf.Variable(sample(5, 2))
    dataset = tf.data.Dataset.from_tensor_slices(table).map(lambda row: (row * scale, scale))
    iterator = dataset.batch(5).make_initializable_iterator()
    element = iterator.get_next()
    with tf.Session() as session:
        session.run(table.initializer)
        session.run(iterator.initializer, {scale: 2})
        return session.run(element, {scale: 3})


def case_an_initializer_restarts_seeded_draws_and_repeat_does_not(tf):
    def noise(_):
        return tf.data.Dataset.range(2).map(lambda _: tf.random_uniform([], seed=3))

    iterator = tf.data.Dataset.range(2).flat_map(noise).repeat(2).make_initializable_iterator()
    element, passes = iterator.get_next(), []
    with tf.Session() as session:
        for _ in range(2):
            session.run(iterator.initializer)
            passes.append(outcomes(tf, session, element))
    return passes


def case_every_reader_of_a_shuffle_gets_the_same_orders(tf):
    Dataset, seen = tf.data.Dataset, []
    shuffled = Dataset.range(5).shuffle(5, seed=3)
    readers = [
        Dataset.zip((shuffled, shuffled.map(lambda n: -n))),
        shuffled.take(2).concatenate(shuffled.skip(2)),
        Dataset.range(2).interleave(lambda _: shuffled, 2),
        Dataset.range(2).flat_map(lambda _: Dataset.range(5).shuffle(5, seed=3)),
        tf.data.experimental.choose_from_datasets([shuffled] * 2, Dataset.range(2).repeat(5)),
    ]
    with tf.Session() as session:
        for dataset in readers:
            seen.append(
                outcomes(tf, session, dataset.repeat(2).make_one_shot_iterator().get_next())
            )
    return seen


def case_readers_of_an_unseeded_shuffle_are_paired_unless_the_iterator_is_one_shot(tf):
    shuffled = tf.data.Dataset.range(30).shuffle(30)
    matches = tf.data.Dataset.zip((shuffled, shuffled.prefetch(1))).map(tf.equal).batch(30)
    iterators = [matches.make_initializable_iterator(), matches.make_one_shot_iterator()]
    with tf.Session() as session:
        session.run(iterators[0].initializer)
        return session.run([tf.reduce_all(iterator.get_next()) for iterator in iterators])


def case_a_function_runs_its_unused_assertions(tf):
    def check(n):
        tf.assert_less(n, np.int64(2))
        return n

    return read(tf, tf.data.Dataset.range(4).map(check))


def case_empty_inputs(tf):
    empty = tf.data.Dataset.from_tensor_slices(np.zeros([0, 2]))
    lines = tf.data.TextLineDataset(write("a", b""))
    return [read(tf, d.shuffle(2).repeat().batch(2).prefetch(1)) for d in (empty, lines)]


def case_words_to_padded_ids(tf):
    lines = tf.data.TextLineDataset(write("a", b"a b\nb\nc a a\n\nb b\n"))
    words = lines.map(lambda line: tf.string_split([line]).values, num_parallel_calls=2)
    lookup = table(tf).lookup
    ids = words.filter(lambda w: tf.size(w) > 0).map(lambda w: (lookup(w), tf.size(w)))
    return read(tf, ids.padded_batch(3, ([None], []), (9, 0)))


def case_lines_decoded_as_csv(tf):
    lines = tf.data.TextLineDataset(write("a", b"h\n" + b"1,2\n3,\n" * 3 + b"5\n7,8\n"))
    return read(tf, lines.skip(1).map(lambda x: tf.stack(tf.decode_csv(x, [0, 9]))).batch(5))


def case_the_ops_of_older_graphs(tf):
    raw, strings = tf.raw_ops, {"output_types": [tf.string], "output_shapes": [None]}
    with open("pairs.bin", "wb") as file:
        file.write(b"-aabbccddee")
    sizes = {"header_bytes": 1, "record_bytes": 2, "footer_bytes": 0, "buffer_size": 4}
    records = raw.FixedLengthRecordDataset(filenames="pairs.bin", **sizes)
    batches = raw.BatchDataset(input_dataset=records, batch_size=2, **strings)
    padded = raw.PaddedBatchDataset(
        input_dataset=batches,
        batch_size=3,
        padded_shapes=[tf.constant([-1], tf.int64)],
        padding_values=[tf.constant("?")],
        output_shapes=[[None, None]],
    )
    iterator = raw.Iterator(shared_name="", container="", **strings)
    handle = raw.IteratorToStringHandle(resource_handle=iterator)
    found = raw.IteratorFromStringHandle(string_handle=handle)
    with tf.Session() as session:
        session.run(raw.MakeIterator(dataset=padded, iterator=iterator))
        return session.run(raw.IteratorGetNextSync(iterator=found, **strings))


def case_optionals_with_and_without_a_value(tf):
    some = tf.data.experimental.Optional.from_value((1.5, [2, 3]))
    none = tf.data.experimental.Optional.none_from_structure(some.value_structure)
    found = evaluate(tf, [some.has_value(), none.has_value(), *some.get_value()])
    return found, raised(lambda: evaluate(tf, none.get_value()))

"""Readers, staging areas, accumulators, and the less common forms of queues and batching."""

import gzip

import numpy as np
from probes import static_shape
from queues import drain, steps, until_exhausted
from support import raised


def write(name, data):
    with open(name, "wb") as file:
        file.write(data)
    return name


def closed_queue(tf, session, names):
    queue = tf.FIFOQueue(9, tf.string, shapes=[()])
    session.run(queue.enqueue_many([names]))
    session.run(queue.close())
    return queue


def reading(tf, reader, names):
    """Read everything singly, and again two at a time, with the reader's counts after each."""
    counts = [reader.num_records_produced(), reader.num_work_units_completed()]
    seen = []
    for read in (reader.read, lambda queue: reader.read_up_to(queue, 2)):
        with tf.Session() as session:
            record = tuple(read(closed_queue(tf, session, names)))
            with tf.control_dependencies(record):
                done = reader.num_work_units_completed()
            seen.append((until_exhausted(tf, session, [record, done]), session.run(counts)))
            session.run(reader.reset())
            seen.append((session.run(counts), [static_shape(t) for t in record]))
    return seen


def case_text_line_reader(tf):
    names = [write("a", b"h\none\r\n\ntwo"), write("b", b""), write("c", b"h\nx\ry\nz\n")]
    return reading(tf, tf.TextLineReader(skip_header_lines=1), names)


def case_whole_file_and_identity_readers(tf):
    names = [write("a", b"one\0"), write("b", b"")]
    return [reading(tf, kind(), names) for kind in (tf.WholeFileReader, tf.IdentityReader)]


def case_fixed_length_reader(tf):
    data = b"HHabcdefghijkF"
    plain, packed = write("a", data), write("a.gz", gzip.compress(data))
    return [
        reading(tf, tf.FixedLengthRecordReader(3, 2, 1), [plain, plain]),
        reading(tf, tf.FixedLengthRecordReader(4, 2, 1, hop_bytes=3), [plain]),
        reading(tf, tf.FixedLengthRecordReader(2, hop_bytes=5), [plain]),
        reading(tf, tf.FixedLengthRecordReader(4, 2, encoding="GZIP"), [packed]),
    ]


def case_tfrecord_reader(tf):
    seen = []
    for kind in ("", "GZIP"):
        options = tf.python_io.TFRecordOptions(kind)
        with tf.python_io.TFRecordWriter("a" + kind, options) as writer:
            for record in (b"one", b"", b"three"):
                writer.write(record)
        seen.append(reading(tf, tf.TFRecordReader(options=options), ["a" + kind]))
    return seen


def case_reader_errors(tf):
    seen = []
    for kind in (tf.TextLineReader, tf.WholeFileReader, tf.TFRecordReader):
        with tf.Session() as session:
            record = kind().read(closed_queue(tf, session, ["absent"]))
            seen.append(raised(lambda: session.run(record)))
    with tf.Session() as session:
        record = tf.TFRecordReader().read(closed_queue(tf, session, [write("a", b"x" * 40)]))
        state = tf.TextLineReader().serialize_state()
        return seen, raised(lambda: session.run(record)), raised(lambda: session.run(state))


def case_reader_state_is_restored(tf):
    reader = tf.IdentityReader()
    with tf.Session() as session:
        record = reader.read(closed_queue(tf, session, ["a", "b"]))
        session.run(record)
        state = session.run(reader.serialize_state())
        session.run(record)
        session.run(reader.restore_state(state))
        count = session.run(reader.num_records_produced())
        return count, raised(lambda: session.run(reader.restore_state(b"nonsense")))


def case_seeded_shuffle_queue_gives_tensorflows_order(tf):
    queue = tf.RandomShuffleQueue(20, 4, tf.int32, shapes=[()], seed=7)
    takes = [queue.dequeue(), queue.dequeue_many(5), queue.close(), queue.dequeue_up_to(20)]
    return steps(tf, queue.enqueue_many([tf.range(12)]), *takes)


def case_seeded_producer_gives_tensorflows_order(tf):
    return drain(tf, tf.train.range_input_producer(5, num_epochs=2, seed=3).dequeue())


def case_from_list_chooses_in_each_run(tf):
    queues = [tf.FIFOQueue(2, tf.int32, shapes=[shape]) for shape in ([1], [2])]
    index = tf.placeholder(tf.int32, [])
    take = tf.QueueBase.from_list(index, queues).dequeue()
    with tf.Session() as session:
        session.run([queues[0].enqueue([[1]]), queues[1].enqueue([[2, 3]])])
        return static_shape(take), [session.run(take, {index: i}) for i in (1, 0)]


def case_shared_name(tf):
    one, two, other = (tf.FIFOQueue(size, tf.int32, shared_name="q") for size in (2, 2, 3))
    with tf.Session() as session:
        session.run(one.enqueue(5))
        return session.run(two.dequeue()), raised(lambda: session.run(other.size()))


def case_queues_of_string_references(tf):
    handle = tf.raw_ops.FIFOQueue(component_types=[tf.string], shapes=[()], capacity=3)
    ops, kinds = tf.raw_ops, {"handle": handle, "component_types": [tf.string]}
    return steps(
        tf,
        ops.QueueEnqueueMany(handle=handle, components=[["a", "b", "c"]]),
        ops.QueueDequeue(**kinds),
        ops.QueueSize(handle=handle),
        ops.QueueClose(handle=handle),
        ops.QueueDequeueUpTo(n=4, **kinds),
    )


def case_queue_edges(tf):
    loose, tight = tf.FIFOQueue(3, tf.int32), tf.FIFOQueue(3, [tf.int32] * 2, [(), (2,)])
    padded = tf.PaddingFIFOQueue(3, [tf.int32], [(None, 2)])
    x = tf.placeholder(tf.int32)
    runs = [
        loose.dequeue_many(1),
        tight.dequeue_many(tf.placeholder_with_default(-1, [])),
        tight.enqueue_many([x, [[1, 2]]]),
        tf.RandomShuffleQueue(2, 2, tf.int32).size(),
    ]
    with tf.Session() as session:
        return (
            session.run([tight.dequeue_many(0), padded.dequeue_many(0)]),
            [raised(lambda: session.run(op, {x: [1, 2]})) for op in runs],
            raised(lambda: tf.FIFOQueue(3, tf.int32, [(None,)])),
            raised(lambda: tf.FIFOQueue(3, tf.int32, names=["a", "b"])),
            raised(lambda: loose.enqueue({"a": 1})),
            raised(lambda: tight.enqueue_many([[1, 2], [[1, 2]]])),
        )


def case_enqueue_in_a_branch(tf):
    queue, flag = tf.FIFOQueue(3, tf.int32), tf.placeholder(tf.bool, [])
    put = tf.cond(flag, lambda: queue.enqueue(1), tf.no_op)
    with tf.Session() as session:
        for value in (True, False, True):
            session.run(put, {flag: value})
        return session.run(queue.size())


def case_staging_area(tf):
    area = tf.contrib.staging.StagingArea([tf.int32, tf.string], [(2,), ()], names=["x", "s"])
    puts = [area.put({"x": tf.constant([n, n]), "s": tf.constant(str(n))}) for n in range(3)]
    taken = area.get()
    single = tf.contrib.staging.StagingArea([tf.float32], memory_limit=4)
    rest = [area.peek(1), taken, area.size(), area.clear(), area.size()]
    return (
        [area.name, single.name, taken["x"].name, static_shape(taken["x"])],
        steps(tf, *puts, *rest, single.put([tf.constant(1.0)]), single.get()),
        raised(lambda: steps(tf, single.put([tf.zeros([2])]))),
    )


def case_conditional_accumulator(tf):
    seen = []
    for reduction in ("MEAN", "SUM"):
        total = tf.ConditionalAccumulator(tf.float32, [2], reduction_type=reduction)
        count, take = total.num_accumulated(), total.take_grad(1)
        first = [total.apply_grad([1, 2]), total.apply_grad([4, 8]), count, take]
        stale = [total.apply_grad([9, 9]), count, total.set_global_step(5)]
        fresh = [total.apply_grad([9, 9], 4), total.apply_grad([3, 3], 5), take]
        seen.append(steps(tf, *first, *stale, *fresh))
    loose = tf.ConditionalAccumulator(tf.float32)
    mixed = raised(lambda: steps(tf, loose.apply_grad([1.0]), loose.apply_grad([1.0, 2.0])))
    return seen, static_shape(take), mixed, raised(lambda: steps(tf, loose.take_grad(0)))


def case_sparse_conditional_accumulator(tf):
    seen = []
    for shape, reduction in (([4, 2], "MEAN"), (None, "SUM")):
        total = tf.SparseConditionalAccumulator(tf.float32, shape, reduction_type=reduction)
        slices = tf.IndexedSlices(tf.constant([[1.0, 2], [3, 4]]), tf.constant([0, 2]), [4, 2])
        applied = [total.apply_indexed_slices_grad(slices), total.apply_grad([2], [[5.0, 6]])]
        taken = total.take_indexed_slices_grad(2)
        parts = [taken.indices, taken.values, taken.dense_shape]
        seen.append(steps(tf, *applied, total.num_accumulated(), parts))
    return seen


def counter(tf, limit):
    return tf.train.range_input_producer(limit, num_epochs=1, shuffle=False).dequeue()


def plain(value):
    return tuple(value) if hasattr(value, "dense_shape") else value


def case_batch_of_a_dictionary_with_padding_and_sparse_tensors(tf):
    n = counter(tf, 3)
    wide = tf.cast(n, tf.int64)
    sparse = tf.SparseTensor(tf.reshape(wide, [1, 1]), [n * 10], [wide + 1])
    example = {"row": tf.range(n), "sparse": sparse, "n": n}
    batch = tf.train.batch(example, 2, dynamic_pad=True, allow_smaller_final_batch=True)
    shapes = {key: static_shape(tensor) for key, tensor in batch.items()}
    return shapes, [{key: plain(value) for key, value in b.items()} for b in drain(tf, batch)]


def case_maybe_batch_with_a_flag_for_each_example(tf):
    n = counter(tf, 7)
    return drain(tf, tf.train.maybe_batch([n, n * n], tf.equal(n % 2, 0), 2))


def case_maybe_batch_with_a_flag_for_each_row(tf):
    rows = tf.train.limit_epochs(tf.range(3), 2)
    sparse = tf.SparseTensor([[0, 1], [2, 0], [2, 1]], [5, 6, 7], [3, 2])
    batch = tf.train.maybe_batch([rows, sparse], rows % 2 < 1, 3, enqueue_many=True)
    return [[plain(value) for value in values] for values in drain(tf, batch)]


def case_join_forms_lose_nothing(tf):
    train, last = tf.train, {"allow_smaller_final_batch": True}
    forms = [
        lambda lists: train.batch_join(lists, 4, **last),
        lambda lists: train.maybe_batch_join(lists, True, 4, **last),
        lambda lists: train.shuffle_batch_join(lists, 4, 8, 2, **last),
        lambda lists: train.maybe_shuffle_batch_join(lists, 4, 8, 2, True, **last),
        lambda lists: train.maybe_shuffle_batch(lists[0], 4, 8, 2, lists[0][0] > 0, **last),
    ]
    seen = []
    for form in forms:
        with tf.Graph().as_default():
            batch = form([[counter(tf, 3)], [counter(tf, 4) + 10]])
            seen.append((batch.name, np.sort(np.concatenate(drain(tf, batch)))))
    return seen


def case_batching_refuses(tf):
    x = tf.placeholder(tf.int32, [None])
    return [
        raised(lambda: tf.train.batch([], 2)),
        raised(lambda: tf.train.batch([x], 2)),
        raised(lambda: tf.train.shuffle_batch([1], 2, 5, 5)),
        raised(lambda: tf.train.batch_join([[1], [1.0]], 2)),
        raised(lambda: tf.train.batch_join([{"a": 1}, {"b": 1}], 2)),
        raised(lambda: tf.train.maybe_batch([1], [True], 2)),
        raised(lambda: tf.train.string_input_producer([])),
        raised(lambda: tf.train.limit_epochs(x, 0)),
    ]


def case_pipeline_names_and_collections(tf):
    names = tf.train.string_input_producer(["a"], num_epochs=1)
    (row,) = tf.train.slice_input_producer([[1, 2]])
    batches = [tf.train.batch([row], 2), tf.train.shuffle_batch([names.dequeue()], 2, 9, 3)]
    keys = ("queue_runners", "summaries", "local_variables")
    return [t.name for t in batches], {k: [x.name for x in tf.get_collection(k)] for k in keys}


def case_match_filenames_once(tf):
    write("a.txt", b"")
    write("b.csv", b"")
    names = tf.train.match_filenames_once("./*.txt")
    return names.name, drain(tf, tf.train.string_input_producer(names, 2).dequeue())


def case_queue_runner_proto(tf):
    with tf.name_scope("input"):
        take = counter(tf, 3)
    (runner,) = tf.get_collection_ref("queue_runners")
    proto = runner.to_proto("input")
    tf.get_collection_ref("queue_runners")[0] = tf.train.QueueRunner.from_proto(proto, "input")
    return proto.SerializeToString(), runner.to_proto("other"), drain(tf, take)


def case_bucket_by_sequence_length(tf):
    n = counter(tf, 7)
    lengths, batch = tf.contrib.training.bucket_by_sequence_length(
        n, {"row": tf.range(n), "n": n}, 2, [3], dynamic_pad=True, allow_smaller_final_batch=True
    )
    batches = drain(tf, [lengths, batch])
    return static_shape(batch["row"]), sorted(batches, key=lambda batch: batch[0][0])


def case_bucket(tf):
    n = counter(tf, 9)
    which, batch = tf.contrib.training.bucket([n], n % 2, 2, 2, keep_input=n > 0)
    return static_shape(batch), sorted(drain(tf, [which, batch]), key=lambda b: b[1][0])


def case_runners_survive_a_meta_graph(tf):
    with tf.Graph().as_default():
        name = tf.train.batch([counter(tf, 5)], 2).name
        meta_graph = tf.train.export_meta_graph()
    tf.train.import_meta_graph(meta_graph)
    return drain(tf, name)


def case_long_pipeline_keeps_its_order(tf):
    rows = tf.Variable(np.arange(300, dtype=np.int32).reshape(100, 3))
    row, n = tf.train.slice_input_producer([rows, tf.range(100)], num_epochs=1, shuffle=False)
    example = [
        tf.reduce_sum(row * 2),
        tf.cond(n % 3 < 1, lambda: -n, lambda: n),
        tf.range(n % 4),
        7,
    ]
    return drain(tf, tf.train.batch(example, 45, capacity=90, dynamic_pad=True))


def case_feeding_queue_runner(tf):
    queue, x, numbers = tf.FIFOQueue(2, tf.int32), tf.placeholder(tf.int32), [3, 2, 1]

    def feed():
        if not numbers:
            raise tf.errors.OutOfRangeError(None, None, "done")
        return {x: numbers.pop()}

    runner = tf.contrib.training.FeedingQueueRunner(queue, [queue.enqueue(x)], feed_fns=[feed])
    tf.train.add_queue_runner(runner)
    return drain(tf, queue.dequeue())


def case_rejection_sample(tf):
    rows = tf.train.limit_epochs(tf.range(5), 2)
    batch = tf.contrib.training.rejection_sample(
        [rows, -rows],
        lambda row: tf.to_float(row[0] % 2),
        2,
        enqueue_many=True,
        runtime_checks=True,
    )
    return drain(tf, batch)


def case_stratified_sample(tf):
    seen = []
    for present in ([0.75, 0.25], None):
        with tf.Graph().as_default():
            labels = tf.train.limit_epochs(tf.constant([0, 0, 0, 1]), 250)
            (doubled,), label = tf.contrib.training.stratified_sample(
                [labels * 2], labels, [0.5, 0.5], 10, present, enqueue_many=True
            )
            twice, once = np.hstack(drain(tf, [doubled, label]))
            seen.append([np.array_equal(twice, once * 2), bool(0.4 < once.mean() < 0.62)])
    return seen, static_shape(label)


def case_resampling(tf):
    training, rows = tf.contrib.training, tf.constant([10, 20, 30])
    (repeated,) = training.resample_at_rate([rows // 10], [1000.0, 0.0, 3000.0])
    weights = tf.placeholder(tf.float32, [3])
    _, rates = training.weighted_resample([rows], weights, 30.0, mean_decay=0.6)
    with tf.Session() as session:
        session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
        seen = [np.unique(session.run(rates, {weights: [n, 0, 5]})) for n in (4, 9)]
        return np.round(np.bincount(session.run(repeated)) / 1000), seen

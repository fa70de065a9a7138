"""Stateful ops that only tf.raw_ops or an old GraphDef reaches, and that the sweep cannot hold."""

import time
from pathlib import Path

import numpy as np
from support import raised

READERS = {
    "IdentityReader": {},
    "WholeFileReader": {},
    "TextLineReader": {"skip_header_lines": 1},
    "TFRecordReader": {},
}


def reading(kind):
    def case(tf):
        with tf.Graph().as_default():
            # TensorFlow has retired these readers, but in a graph that claims to be old.
            tf.import_graph_def(tf.GraphDef(versions={"producer": 1}))
            return read(tf, tf.raw_ops, kind)

    return case


def read(tf, raw, kind):
    Path("data").write_bytes(b"one\ntwo\nthree\nfour")
    if kind == "TFRecordReader":
        with tf.io.TFRecordWriter("data") as writer:
            for record in (b"one", b"", b"three"):
                writer.write(record)
    queue = raw.FIFOQueue(component_types=[tf.string], shapes=[[]])
    reader = {"reader_handle": getattr(raw, kind)(**READERS[kind])}
    counts = raw.ReaderNumRecordsProduced(**reader), raw.ReaderNumWorkUnitsCompleted(**reader)
    with tf.Session() as session:
        session.run(raw.QueueEnqueueMany(handle=queue, components=[["data"] * 3]))
        seen = [session.run(list(raw.ReaderRead(queue_handle=queue, **reader)))]
        if kind == "IdentityReader":
            state = session.run(raw.ReaderSerializeState(**reader))
            session.run(raw.ReaderReset(**reader))
            seen.append(session.run(counts))
            session.run(raw.ReaderRestoreState(state=state, **reader))
        more = raw.ReaderReadUpTo(queue_handle=queue, num_records=2, **reader)
        return seen, session.run(list(more)), session.run(counts)


CASES = {f"first {kind}": reading(kind) for kind in READERS}


def case_first_table_from_a_file(tf):
    raw = tf.raw_ops
    Path("words").write_text("a\nb\n")
    table = {"table_handle": raw.HashTable(key_dtype=tf.string, value_dtype=tf.int64)}
    fill = raw.InitializeTableFromTextFile(filename="words", key_index=-2, value_index=-1, **table)
    with tf.Session() as session:
        session.run(fill)
        return session.run(raw.LookupTableFind(keys=["b", "c"], default_value=np.int64(7), **table))


def case_queue_seen_through_a_reference(tf):
    queue = tf.FIFOQueue(2, tf.int32)
    size = tf.raw_ops.QueueSize(handle=tf.raw_ops.FakeQueue(resource=queue.queue_ref))
    with tf.Session() as session:
        session.run(queue.enqueue(4))
        return session.run(size)


def case_deep_copy_and_stateless_py_func(tf):
    x = tf.placeholder(tf.float32, [None])
    doubled = tf.py_func(lambda a: a * 2, [tf.raw_ops.DeepCopy(x=x)], tf.float32, stateful=False)
    return doubled.op.type, tf.Session().run(doubled, {x: [1.5, np.nan]})


def case_print_to_a_file(tf):
    printing = tf.raw_ops.PrintV2(input="line", output_stream="file://printed", end=";")
    with tf.Session() as session:
        session.run(printing)
        session.run(printing)
    return Path("printed").read_text()


def case_timestamp_counts_seconds_since_1970(tf):
    before = time.time()
    now = tf.Session().run(tf.timestamp())
    return now.dtype.name, bool(before - 1 <= now <= time.time() + 1)


def case_closed_summary_writer(tf):
    raw = tf.raw_ops
    writer = raw.SummaryWriter(shared_name="writer")
    settings = {"max_queue": 9, "flush_millis": 10**6, "filename_suffix": ".x"}
    with tf.Session() as session:
        session.run(raw.CreateSummaryFileWriter(writer=writer, logdir="logs", **settings))
        session.run(raw.CloseSummaryWriter(writer=writer))
        error = raised(lambda: session.run(raw.ImportEvent(writer=writer, event="")))
    return error, [path.suffix for path in Path("logs").iterdir()]


def case_first_distorted_box(tf):
    box = tf.raw_ops.SampleDistortedBoundingBox(
        image_size=[40, 60, 3],
        bounding_boxes=[[[0.1, 0.2, 0.7, 0.9]]],
        min_object_covered=0.8,
        seed=3,
        seed2=4,
    )
    return tf.Session().run(list(box))


def case_thread_unsafe_sampler_learns_counts(tf):
    sampled = tf.raw_ops.ThreadUnsafeUnigramCandidateSampler(
        true_classes=[[1], [1], [3]], num_true=1, num_sampled=2, unique=False, range_max=4
    )
    with tf.Session() as session:
        return [session.run(sampled.true_expected_count) for _ in range(3)]

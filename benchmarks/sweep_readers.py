"""The sweep's readers. Each gives batches of records, whose bytes are about as many as the size."""

import os

import numpy as np
import sweep_data as data
from sweep_ways import Reader

BATCH = 32


def _count(size):
    return 1024 if size < 1000 else 64


def _file(record):
    def write(folder, size):
        path = os.path.join(folder, "records")
        with open(path, "wb") as file:
            file.writelines(record(at, size) for at in range(_count(size)))
        return path, size

    return write


def _files(folder, size):
    paths = [os.path.join(folder, str(at)) for at in range(64)]
    for path in paths:
        with open(path, "wb") as file:
            file.write(np.random.bytes(size))
    return paths, size


def _array(folder, size):
    return data.floats(size // 4)(_count(size)), size


def readers(tf):
    Dataset = tf.data.Dataset

    def records(compression=""):
        def write(folder, size):
            path = os.path.join(folder, "records")
            with tf.io.TFRecordWriter(path, compression) as writer:
                for at in range(_count(size)):
                    writer.write(data.example(tf, at, size // 4))
            return path, size

        return write

    def features(size):
        floats = tf.FixedLenFeature([size // 4], tf.float32)
        return {"label": tf.FixedLenFeature([], tf.int64), "floats": floats}

    def columns(size):
        return [[0.0]] * min(size // 4, 64)

    def case(write, dataset, read=None, each=None, together=None):
        """`each` decodes a record, and `together` a batch. All four functions take the size too."""

        def batches(source):
            path, size = source
            found = dataset(path, size).repeat()
            found = (found.map(lambda x: each(x, size)) if each else found).batch(BATCH)
            return found.map(lambda x: together(x, size)) if together else found

        def queued(source):
            path, size = source
            record = read(path, size)
            record = each(record, size) if each else [record]
            batch = tf.train.batch(record, BATCH, capacity=BATCH, enqueue_many=read is lines_up_to)
            return together(batch, size) if together else batch

        return Reader(write, batches, read and queued)

    def names(paths):
        return tf.train.string_input_producer(np.ravel(paths).tolist())

    def reading(reader):
        return lambda paths, size: reader(size).read(names(paths))[1]

    def lines_up_to(path, size):
        return tf.TextLineReader().read_up_to(names(path), BATCH)[1]

    def generated(array, size):
        return Dataset.from_generator(lambda: iter(array), tf.float32, array.shape[1:])

    def csv_line(at, size):
        return b",".join([b"%.3f" % (at / 7)] * len(columns(size))) + b"\n"

    def csv_batches(source):
        path, size = source
        titles = [f"c{at}" for at in range(len(columns(size)))]
        return tf.data.experimental.make_csv_dataset(
            path, BATCH, titles, columns(size), header=False, shuffle=False, prefetch_buffer_size=1
        )

    gzip = tf.io.TFRecordOptions("GZIP")
    plain = (
        records(),
        lambda path, size: tf.data.TFRecordDataset(path),
        reading(lambda size: tf.TFRecordReader()),
    )
    lines = lambda path, size: tf.data.TextLineDataset(path), reading(lambda _: tf.TextLineReader())
    text, table = _file(lambda at, size: data.sentence(size // 8) + b"\n"), _file(csv_line)
    return {
        "tfrecord": case(*plain),
        "tfrecord_parse_each": case(*plain, lambda x, n: tf.parse_single_example(x, features(n))),
        "tfrecord_parse_batch": case(*plain, None, lambda x, n: tf.parse_example(x, features(n))),
        "tfrecord_gzip": case(
            records("GZIP"),
            lambda path, size: tf.data.TFRecordDataset(path, "GZIP"),
            reading(lambda size: tf.TFRecordReader(options=gzip)),
        ),
        "text_lines": case(text, *lines),
        "text_lines_split": case(
            text, lines[0], lines_up_to, None, lambda x, n: tf.string_split(x).values
        ),
        "fixed_length": case(
            _file(lambda at, size: np.random.bytes(size)),
            tf.data.FixedLengthRecordDataset,
            reading(tf.FixedLengthRecordReader),
            lambda x, size: [tf.cast(tf.reshape(tf.decode_raw(x, tf.uint8), [size]), tf.float32)],
        ),
        "csv_decode_each": case(table, *lines, lambda x, size: tf.decode_csv(x, columns(size))),
        "csv_dataset": case(
            table, lambda path, n: tf.data.experimental.CsvDataset(path, columns(n))
        ),
        "make_csv_dataset": Reader(table, csv_batches),
        "whole_files": case(
            _files,
            lambda paths, size: Dataset.from_tensor_slices(paths).map(tf.read_file),
            reading(lambda size: tf.WholeFileReader()),
        ),
        "generator": case(_array, generated),
        "tensor_slices": case(
            _array,
            lambda array, size: Dataset.from_tensor_slices(array).shuffle(64),
            lambda array, size: tf.train.slice_input_producer([array])[0],
        ),
    }

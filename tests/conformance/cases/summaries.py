"""Summaries, event files and record files."""

import glob
import io
import os
import struct
import tempfile
import wave
import zlib

import numpy as np
from probes import run_error
from support import evaluate, raised, sample


def values(tf, summary):
    return list(tf.Summary.FromString(evaluate(tf, summary)).value)


def scalars(found):
    return [[value.tag, value.simple_value] for value in found]


def events(tf, folder):
    paths = sorted(glob.glob(os.path.join(folder, "events.out.tfevents.*")))
    return [event for path in paths for event in tf.train.summary_iterator(path)]


def pixels(tf, image):
    """Undo the PNG encoding, in which libraries differ."""
    return evaluate(tf, tf.image.decode_png(image.encoded_image_string))


def case_tags_and_collections(tf):
    with tf.name_scope("outer"):
        made = [tf.summary.scalar("loss", 1.5), tf.summary.scalar("loss", 2)]
        made.append(tf.summary.scalar("rate", np.float64(3), family="tuning"))
    made.append(tf.summary.scalar("/weights:0 norm", 4.0))
    made.append(tf.summary.scalar("apart", 5.0, collections=["other"]))
    merged = [tf.summary.merge_all(), tf.summary.merge_all("other"), tf.summary.merge(made[:1])]
    merged.append(tf.summary.merge_all(scope="outer/loss", name="some"))
    return {
        "names": [tensor.name for tensor in made + merged],
        "values": [scalars(values(tf, summary)) for summary in merged],
        "empty": tf.summary.merge_all("nothing"),
    }


def case_names_of_tensorflow_0(tf):
    old = tf.contrib.deprecated
    with tf.name_scope("ignored"):
        old.scalar_summary(["a b", "c"], [1.0, 2.0])
        old.histogram_summary("h", [1.0])
        old.image_summary("i", tf.zeros([2, 1, 1, 1]), max_images=1)
        old.audio_summary("s", tf.zeros([1, 2]), 8000)
    return scalars(values(tf, old.merge_summary([old.merge_all_summaries()])))


def case_histograms(tf):
    found = []
    for data in (np.float32([0, 1, 1, -2, 1e30]), sample(3, 3), np.arange(4), np.zeros(0)):
        histogram = values(tf, tf.summary.histogram("h", data))[0].histo
        totals = [histogram.min, histogram.max, histogram.num, histogram.sum, histogram.sum_squares]
        found.append([totals, np.array(histogram.bucket_limit), np.array(histogram.bucket)])
    return found


def case_images(tf):
    spoiled = np.float32([[[[1, 2, 3], [np.nan, 9, 0]]]])
    batches = [
        sample(4, 1, 2, 1),
        abs(sample(1, 2, 1, 4)),
        spoiled,
        np.ones([1, 1, 1, 3], np.uint8),
    ]
    found = [v for batch in batches for v in values(tf, tf.summary.image("i", batch, 2))]
    return [[v.tag, v.image.height, v.image.colorspace, pixels(tf, v.image)] for v in found]


def case_audio(tf):
    found = []
    for clips in ([[0, 0.5, -1, 2.0, 0.3]], sample(4, 2, 2)):
        for value in values(tf, tf.summary.audio("a", clips, 8000)):
            with wave.open(io.BytesIO(value.audio.encoded_audio_string)) as file:
                samples = np.frombuffer(file.readframes(10), "<i2")
                found.append([value.tag, list(file.getparams()[:4]), samples])
    return found


def case_text_and_tensors(tf):
    tf.summary.text("note", tf.constant([["<b>é</b>", "x"]]))
    tf.summary.tensor_summary("t", tf.constant([1, 2]), "about", display_name="shown")
    return [
        [v.tag, tf.make_ndarray(v.tensor), v.metadata.SerializeToString()]
        for v in values(tf, tf.summary.merge_all())
    ]


def case_bad_summaries(tf):
    once = tf.summary.scalar("once", 1.0)
    return [
        run_error(tf, lambda: tf.summary.scalar("s", [1.0, 2.0])),
        run_error(tf, lambda: tf.summary.histogram("h", [np.nan])),
        run_error(tf, lambda: tf.summary.image("i", tf.zeros([1, 2, 2, 2]))),
        run_error(tf, lambda: tf.summary.audio("a", tf.zeros([1, 2]), 0.0)),
        run_error(tf, lambda: tf.summary.merge([once, once])),
        run_error(tf, lambda: tf.summary.merge(["zz"])),
        raised(lambda: tf.summary.scalar("b", True)),
        raised(lambda: tf.summary.text("t", tf.constant(1))),
    ]


def case_file_writer(tf):
    note = evaluate(tf, tf.summary.text("note", tf.constant("a")))
    with tempfile.TemporaryDirectory() as folder:
        folder = os.path.join(folder, "é [1]")
        with tf.summary.FileWriter(folder, filename_suffix=".x") as writer:
            writer.add_summary(tf.Summary(value=[tf.Summary.Value(tag="a", simple_value=1)]), 2.0)
            writer.add_summary(note, np.int32(3))
            writer.add_summary(note)
            writer.add_session_log(tf.SessionLog(status=tf.SessionLog.STOP), 4)
            writer.add_run_metadata(tf.RunMetadata(), "first")
            repeated = raised(lambda: writer.add_run_metadata(tf.RunMetadata(), "first"))
            not_a_graph = raised(lambda: writer.add_graph("graph"))
        found = events(tf, glob.escape(folder))
    for event in found:
        event.wall_time = 0
    return [event.SerializeToString() for event in found], repeated, not_a_graph


def case_summaries_written_by_the_graph(tf):
    summary, step = tf.contrib.summary, tf.train.get_or_create_global_step()
    with tempfile.TemporaryDirectory() as folder:
        writer = summary.create_file_writer(folder)
        with writer.as_default():
            summary.scalar("unrecorded", 1.0)
            with summary.record_summaries_every_n_global_steps(2):
                summary.scalar("even", step * 10)
            with summary.always_record_summaries():
                summary.histogram("fixed", [1.0], step=7)
                summary.image("picture", tf.zeros([1, 1, 1, 1]), family="f", step=8)
                summary.audio("sound", tf.zeros([1, 1]), 8000.0, 1, step=8)
                summary.generic("anything", [1, 2], step=8)
        with tf.Session() as session, writer.as_default():
            summary.initialize()
            for value in range(3):
                step.load(value)
                session.run(summary.all_summary_ops())
            session.run(writer.flush())
            found = events(tf, folder)
    return sorted([e.step, v.tag, v.simple_value] for e in found for v in e.summary.value)


def case_record_files(tf):
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "records")
        for kind, window in (("", None), ("ZLIB", 15), ("GZIP", 31)):
            options = tf.python_io.TFRecordOptions(kind)
            with tf.python_io.TFRecordWriter(path, options) as writer:
                for record in (b"one", b"", b"\xff"):
                    writer.write(record)
            with open(path, "rb") as file:
                framed = zlib.decompress(file.read(), window) if window else file.read()
            found[kind] = [framed, list(tf.python_io.tf_record_iterator(path, options))]
        for name, data in (("cut", framed[:-2]), ("lie", struct.pack("<Q", 1 << 60) + framed[8:])):
            with open(path, "wb") as file:
                file.write(data)
            found[name] = raised(lambda: list(tf.python_io.tf_record_iterator(path)))
        found["missing"] = raised(lambda: list(tf.python_io.tf_record_iterator(path + "x")))
        found["closed"] = raised(lambda: writer.write(b"late"))
    return found, raised(lambda: tf.python_io.TFRecordOptions("SNAPPY"))

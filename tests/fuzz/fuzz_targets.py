"""The parsers under fuzzing. Each target must read its input, or raise a `tf.errors` exception.

A target supplies correct checksums itself, since no search would get past them.
"""

import functools
import os
import shutil
import struct
import tempfile
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
from google.protobuf import text_format

import jflow as tf
from jflow.formats import images, jpeg, png, protos, sstable, varint
from jflow.formats.checkpoints import json_index

_scratch = tempfile.TemporaryDirectory()
SCRATCH = Path(_scratch.name)
SEPARATOR = b"|~|"

TARGETS = {}

# What the pieces of each target's input are, between separators.
MESSAGES = {
    "v1_checkpoint": protos.SavedTensorSlices,
    "bundle": protos.BundleEntryProto,
    "example": tf.train.Example,
    "sequence_example": tf.train.SequenceExample,
    "tensor": protos.TensorProto,
    "graph_def": protos.GraphDef,
    "jflow_index": dict,
}


def target(*seeds):
    def register(function):
        TARGETS[function.__name__] = function, seeds
        return function

    return register


def attempt(name, data):
    """Say whether the input was read. An InternalError is a crash, and no refusal."""
    try:
        TARGETS[name][0](data)
    except tf.errors.OpError as error:
        if isinstance(error, tf.errors.InternalError):
            raise
        return False
    return True


def _saved(version):
    """Save a plain, a string and a partitioned variable, and return the prefix."""
    with tf.Graph().as_default(), tf.Session() as session:
        tf.Variable([[1.0, 2.0]], name="a")
        tf.Variable([b"x", b"yz"], name="b")
        halves = tf.fixed_size_partitioner(2)
        tf.get_variable("c", [2], tf.int64, tf.ones_initializer(), partitioner=halves)
        session.run(tf.global_variables_initializer())
        path = str(SCRATCH / f"seed{version}")
        saver = tf.train.Saver(write_version=version)
        return saver.save(session, path, write_meta_graph=False, write_state=False)


def _flattened(path):
    return SEPARATOR.join(part for item in sstable.Table(path).items() for part in item)


def _write_table(path, parts):
    with open(path, "wb") as file:
        sstable.write_table(file, sorted(dict(zip(parts[::2], parts[1::2])).items()))


def _read_checkpoint(prefix):
    reader = tf.train.NewCheckpointReader(str(prefix))
    for name in reader.get_variable_to_shape_map():
        reader.get_tensor(name)


with mock.patch.dict(os.environ, JFLOW_CHECKPOINT_FORMAT="tensorflow"):
    V1, V2 = _saved(1), _saved(2)
SHARD = ".data-00000-of-00001"


@target(_flattened(V1))
def v1_checkpoint(data):
    _write_table(SCRATCH / "v1", data.split(SEPARATOR))
    _read_checkpoint(SCRATCH / "v1")


@target(Path(V2 + SHARD).read_bytes() + SEPARATOR + _flattened(V2 + ".index"))
def bundle(data):
    values, *parts = data.split(SEPARATOR)
    (SCRATCH / f"v2{SHARD}").write_bytes(values)
    _write_table(SCRATCH / "v2.index", parts)
    _read_checkpoint(SCRATCH / "v2")


GOLDEN = Path(__file__).parents[1] / "formats" / "golden"
_INDEXES = sorted(GOLDEN.glob("version_[12]/*.index"))
for _data in GOLDEN.glob("version_*/*.orbax-*"):
    shutil.copytree(_data, SCRATCH / f"own{_data.suffix}")


@target(*(path.read_bytes().partition(b"\n")[2] for path in _INDEXES))
def jflow_index(data):
    """The input is the index's JSON. Beside it lies the data of each golden checkpoint."""
    (SCRATCH / "own.index").write_bytes(json_index._first_line(data) + b"\n" + data)
    _read_checkpoint(SCRATCH / "own")


def _first_block(path):
    size = varint.decode(sstable.Table(path)._index[0][1], 0, 2)[0][1]
    return Path(path).read_bytes()[: size + 1]


@target(_first_block(V1))
def table_block(data):
    """The input is one block, followed by the byte that names its compression."""
    with open(SCRATCH / "table", "wb") as file:
        file.write(data[:-1] + sstable._trailer(data[:-1], data[-1:]))
        index = [(b"\xff", varint.encode(0) + varint.encode(len(data[:-1])))]
        handles = sstable._write_block(file, []) + sstable._write_block(file, index)
        file.write(handles.ljust(sstable._HANDLES_SIZE, b"\0") + sstable._MAGIC)
    _read_checkpoint(SCRATCH / "table")


COMPRESSIONS = ("", "ZLIB", "GZIP")


def _record_file(choice):
    with tf.io.TFRecordWriter(str(SCRATCH / "records"), COMPRESSIONS[choice]) as writer:
        writer.write(b"first")
        writer.write(b"")
    return bytes([choice]) + (SCRATCH / "records").read_bytes()


@target(*map(_record_file, range(3)))
def records(data):
    (SCRATCH / "records").write_bytes(data[1:])
    compression = COMPRESSIONS[sum(data[:1]) % 3]
    list(tf.io.tf_record_iterator(str(SCRATCH / "records"), compression))


def op_target(*seeds):
    """Register a function that builds parsing ops on a string, which the input then feeds."""

    def register(build):
        with tf.Graph().as_default():
            text = tf.placeholder(tf.string, [])
            parsed, session = build(text), tf.Session()
        run = functools.wraps(build)(lambda data: session.run(parsed, {text: data}))
        return target(*seeds)(run)

    return register


_FEATURES = {
    "f": {"float_list": {"value": [1.5, 2.0]}},
    "i": {"int64_list": {"value": [-3]}},
    "s": {"bytes_list": {"value": [b"ab", b""]}},
}
_SPECS = {
    "f": tf.FixedLenFeature([2], tf.float32, [0, 0]),
    "i": tf.FixedLenSequenceFeature([], tf.int64, allow_missing=True),
    "s": tf.VarLenFeature(tf.string),
}


@op_target(tf.train.Example(features={"feature": _FEATURES}).SerializeToString())
def example(text):
    return tf.parse_example([text, text], _SPECS), tf.parse_single_example(text, _SPECS)


_LISTS = {"feature_list": {key: {"feature": [value] * 2} for key, value in _FEATURES.items()}}


@op_target(
    tf.train.SequenceExample(
        context={"feature": _FEATURES}, feature_lists=_LISTS
    ).SerializeToString()
)
def sequence_example(text):
    return tf.parse_single_sequence_example(
        text, {"f": _SPECS["f"]}, {key: _SPECS[key] for key in "is"}
    )


@op_target(b'1,-2.5e3,"a ""b""",9000000000,inf', b",,,,")
def csv(text):
    return tf.decode_csv(text, [[0], [0.0], ["x"], np.int64([0]), np.float64([0])])


@op_target(b'1,-2.5e3,"a ""b""",900000000,.5|YWI=|\xc3\xa9 b')
def text_batch(text):
    """So many copies go through the code for whole batches."""
    row, coded, words = (tf.fill([200], tf.strings.split([text], "|").values[n]) for n in range(3))
    return [
        tf.decode_csv(row, [[0], [0.0], ["x"], np.int64([0]), np.float64([0])]),
        tf.decode_base64(coded),
        tf.regex_replace(words, r"(\pL+)\b|$", r"<\1>"),
        tf.strings.unicode_decode_with_offsets(words, "UTF-8")[1].values,
    ]


_FORMAT = b"fmt " + struct.pack("<IHHIIHH", 16, 1, 2, 8000, 32000, 4, 16)


@op_target(b"RIFF\x2c\0\0\0WAVE" + _FORMAT + b"data\x08\0\0\0" + bytes(range(8)))
def wav(text):
    return tf.audio.decode_wav(text), tf.audio.decode_wav(text, 3, 5)


def _png_chunks(pixels):
    chunks = png._joined(png._chunks(png.encode(pixels, 0)))
    return SEPARATOR.join(kind + body for kind, body in chunks.items())


_PIXELS = np.arange(12, dtype=np.uint8).reshape(2, 2, 3)
_PALETTE = b"PLTE" + bytes(range(6)) + SEPARATOR + b"tRNS\1" + SEPARATOR


@target(
    _png_chunks(_PIXELS),
    b"tRNS\0\3" + SEPARATOR + _png_chunks(_PIXELS[..., :1].astype(np.uint16)),
    _PALETTE + _png_chunks(_PIXELS[..., :1]).replace(b"\x08\0\0\0\0", b"\x08\3\0\0\0"),
)
def png_chunks(data):
    """Each piece of the input is a chunk's type and contents."""
    file = png.SIGNATURE + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in (piece.ljust(4) for piece in data.split(SEPARATOR))
    )
    with mock.patch.object(images, "MAX_DECODED_BYTES", 1 << 20):
        for channels in range(5):
            assert images.decode_png(file, channels).shape[2] == channels or not channels


def _jpeg(**options):
    pixels = np.arange(18 * 6 * 3).reshape(18, 6, 3).astype(np.uint8)
    return images.encode_jpeg(pixels, ("in", 1, 1), b"", optimize=True, **options)


@target(_jpeg(), _jpeg(progressive=True), _jpeg(subsampling="4:2:2", restart_marker_blocks=1))
def jpeg_file(data):
    """Decode a crop and the whole, by each of the two libraries."""
    with mock.patch.object(images, "MAX_DECODED_BYTES", 1 << 12):
        for window in jpeg.Window(1, 0, 2, 4), None:
            pixels = images.decode_jpeg(data, 3, jpeg.Options(), window)
            with mock.patch.object(jpeg, "_simplejpeg", lambda: None):
                assert images.decode_jpeg(data, 3, jpeg.Options(), window).shape == pixels.shape


@op_target(
    tf.make_tensor_proto([[1.0, 2.0]]).SerializeToString(),
    tf.make_tensor_proto(1.0, shape=[3]).SerializeToString(),
)
def tensor(text):
    return tf.io.parse_tensor(text, tf.float32)


def _graph_def():
    with tf.Graph().as_default() as graph:
        x = tf.placeholder(tf.float32, [None, 2], name="x")
        y = tf.concat([x @ tf.Variable([[1.0], [2.0]]), x[:, ::-1]], 1)
        y = tf.cond(tf.reduce_sum(y) > 0, lambda: y, lambda: -y)
        tf.while_loop(lambda i: i < 3, lambda i: i + 1, [0])
    return graph.as_graph_def().SerializeToString()


def _small_graph_def():
    with tf.Graph().as_default() as graph:
        x = tf.nn.max_pool(tf.reshape(tf.constant([1.0, 2.0]), [1, -1, 1, 1]), 1, 1, "SAME")
        tf.split(tf.squeeze(x, [0]), 2)
    return graph.as_graph_def().SerializeToString()


def _library_graph_def():
    text = Path(__file__).with_name("functions.pbtxt").read_text()
    return text_format.Parse(text, protos.GraphDef()).SerializeToString()


@target(_graph_def(), _small_graph_def(), _library_graph_def())
def graph_def(data):
    try:
        with tf.Graph().as_default():
            tf.import_graph_def(protos.GraphDef.FromString(data))
    except (protos.DecodeError, ValueError) as error:
        # These are how protobuf and TensorFlow's importer refuse a graph.
        raise tf.errors.InvalidArgumentError(None, None, str(error)) from None

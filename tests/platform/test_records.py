import gzip
import struct
import tracemalloc

import pytest

import jflow as tf
from jflow.formats.crc import masked_crc32c

RECORDS = [b"first", bytes(range(256)) * 9000, b"last"]


def write(path, compression=""):
    with tf.io.TFRecordWriter(path, compression) as writer:
        for record in RECORDS:
            writer.write(record)
    return path.read_bytes()


def read(path, compression=""):
    return list(tf.io.tf_record_iterator(path, compression))


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
class TestEachCompression:
    def test_files_joined_by_cat_are_read_to_the_end(self, tmp_path, compression):
        path = tmp_path / "données [1].tfrecord"
        path.write_bytes(write(path, compression) * 2)
        assert read(path, compression) == RECORDS * 2

    def test_a_flushed_file_can_be_read_while_it_is_open(self, tmp_path, compression):
        with tf.io.TFRecordWriter(tmp_path / "open", compression) as writer:
            writer.write(b"early")
            writer.flush()
            assert read(tmp_path / "open", compression) == [b"early"]

    def test_a_writer_that_is_dropped_finishes_its_file(self, tmp_path, compression):
        tf.io.TFRecordWriter(tmp_path / "dropped", compression).write(b"kept")
        assert read(tmp_path / "dropped", compression) == [b"kept"]

    def test_truncation_names_the_file_and_record(self, tmp_path, compression):
        data = write(path := tmp_path / "cut", compression)
        path.write_bytes(data[: len(data) // 2])
        with pytest.raises(tf.errors.DataLossError, match="cut has a corrupted record at number 1"):
            read(path, compression)


def test_every_flipped_byte_is_noticed(tmp_path):
    with tf.io.TFRecordWriter(path := tmp_path / "flipped") as writer:
        writer.write(b"abc")
    data = path.read_bytes()
    for index in range(len(data)):
        path.write_bytes(data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :])
        with pytest.raises(tf.errors.DataLossError):
            read(path)


@pytest.mark.parametrize("length, problem", [(1 << 30, "ends after 3"), (1 << 50, "the limit is")])
def test_a_false_length_takes_no_memory(tmp_path, length, problem):
    header = struct.pack("<Q", length)
    (tmp_path / "lie").write_bytes(header + struct.pack("<I", masked_crc32c(header)) + b"abc")
    tracemalloc.start()
    with pytest.raises(tf.errors.DataLossError, match=problem):
        read(tmp_path / "lie")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10_000_000


def test_a_forgotten_compression_type_is_suggested(tmp_path):
    path = tmp_path / "zipped"
    path.write_bytes(gzip.compress(write(path)))
    with pytest.raises(tf.errors.DataLossError, match="compression type"):
        read(path)

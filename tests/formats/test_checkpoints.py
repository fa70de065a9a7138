"""Checkpoints on disk: round trips, damage, interrupted saves and conversion."""

import dataclasses
import errno
import functools
import itertools
import json
import logging
import multiprocessing
import os
import resource
import shutil
import stat
import struct
import subprocess
import sys
import zipfile

import cramjam
import numpy as np
import pytest
from openers import read_checkpoint
from recorded_files import HERE, differences, load_checks

import jflow as tf
from jflow.cli.main import main
from jflow.formats import crc, protos, sstable, varint
from jflow.formats.checkpoints import files, pieces, plain_zip, store

DATA = "model.data-00000-of-00001"
FORMATS = ["jflow", "tensorflow", "v1"]
SOURCES = ["checkpoint_dtypes", "checkpoint_partitioned", "checkpoint_v1"]


def save(prefix, format_name, stored):
    if format_name == "v1":
        return store.save_v1(prefix, stored)
    with store.writing_as(format_name):
        store.save(prefix, stored)


def tensors(**arrays):
    return [
        pieces.Piece(name, tf.as_dtype(a.dtype), a.shape, pieces.whole(a.shape), a.copy)
        for name, a in arrays.items()
    ]


def filled(value, size=600):
    return tensors(a=np.full(size, value, np.float32), b=np.full(2, value, np.int64))


def contents(prefix):
    reader = tf.train.NewCheckpointReader(prefix)
    return {name: reader.read(name).tolist() for name in reader.get_variable_to_shape_map()}


def distinct_values(prefix):
    return {value for values in contents(prefix).values() for value in values}


def assert_holds(prefix, fixture):
    expected = load_checks(HERE / "files" / fixture)["read"]["expected"]
    assert list(differences(read_checkpoint(tf, prefix), expected, 0)) == []


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize("fixture", SOURCES)
def test_round_trip_in_an_awkward_directory(tmp_path, fixture, format_name):
    prefix = tmp_path / "runs [lr=0.1] é 100%" / "model"
    save(
        prefix, format_name, store.open_checkpoint(HERE / "files" / fixture / "model").all_pieces()
    )
    assert_holds(prefix, fixture)


@pytest.mark.parametrize("version", ["version_1", "version_3"])
@pytest.mark.parametrize("fixture", SOURCES[:2])
def test_a_released_version_stays_readable(version, fixture):
    assert_holds(HERE / "golden" / version / fixture, fixture)


def old_checkpoint(folder, golden="version_1/checkpoint_partitioned"):
    """Copy a checkpoint whose values are in a directory to `folder/model`."""
    source = HERE / "golden" / golden
    for path in source.parent.glob(f"{source.name}.*"):
        (shutil.copytree if path.is_dir() else shutil.copy)(path, folder / f"model{path.suffix}")
    return folder / "model"


@pytest.mark.parametrize("golden", ["version_1/checkpoint_dtypes", "version_2/two_hosts"])
@pytest.mark.parametrize("name", ["model", "next"])
def test_a_new_save_clears_an_old_versions_directory(tmp_path, golden, name):
    w, saver = tf.Variable(1.0), tf.train.Saver(max_to_keep=1)
    saver.recover_last_checkpoints([old_checkpoint(tmp_path, golden)])
    with tf.Session() as session:
        session.run(w.initializer)
        saver.save(session, tmp_path / name, write_meta_graph=False)
    expected = ["checkpoint", f"{name}.data-00000-of-00001", f"{name}.index"]
    assert sorted(os.listdir(tmp_path)) == expected


@pytest.mark.parametrize("version", ["version_2", "version_3"])
def test_a_checkpoint_that_two_hosts_wrote_opens(version):
    reader = tf.train.load_checkpoint(str(HERE / "golden" / version / "two_hosts"))
    np.testing.assert_array_equal(reader.get_tensor("table"), np.arange(24).reshape(6, 4))
    assert reader.get_tensor("step") == 7


def test_a_keras_model_that_the_first_release_saved(session):
    dense = tf.keras.layers.Dense
    model = tf.keras.Sequential([dense(2, input_shape=[1]), tf.keras.layers.ReLU(), dense(1)])
    status = tf.train.Checkpoint(model=model).restore(HERE / "golden" / "keras_1" / "model-1")
    status.assert_consumed().run_restore_ops(session)
    assert [value.sum() for value in session.run(model.weights)] == [2, 4, 6, 4]


def test_a_bundle_has_the_bytes_that_tensorflow_writes(tmp_path):
    source = HERE / "files" / "checkpoint_partitioned"
    save(tmp_path / "model", "tensorflow", store.open_checkpoint(source / "model").all_pieces())
    ours, theirs = (sstable.Table(str(f / "model.index")).items() for f in (tmp_path, source))
    assert list(ours) == list(theirs)
    assert (tmp_path / DATA).read_bytes() == (source / DATA).read_bytes()


def restored_by_orbax(data_file):
    import orbax.checkpoint as ocp

    folder = data_file.parent / f"unpacked-{data_file.name}"
    shutil.unpack_archive(data_file, folder, "zip")
    return ocp.PyTreeCheckpointer().restore(folder)


def test_plain_orbax_restores_a_default_save(tmp_path):
    tf.Variable([[2**40, 3]], name="dense/kernel")
    tf.Variable(tf.cast([1.5], tf.bfloat16), name="half")
    tf.Variable(True, name="flag")
    tf.Variable(["ab", "c"], name="words")
    tf.Variable(tf.zeros([0, 2]), name="empty")
    halves = tf.fixed_size_partitioner(2)
    tf.get_variable("table", initializer=np.arange(4.0), partitioner=halves)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        tf.train.Saver().save(session, tmp_path / "model")
    assert sorted(os.listdir(tmp_path)) == ["checkpoint", DATA, "model.index", "model.meta"]
    arrays = restored_by_orbax(tmp_path / DATA)
    assert arrays.pop("words").tobytes()[6:] == b"abc"
    assert {key: (array.dtype.name, array.tolist()) for key, array in arrays.items()} == {
        "dense/kernel": ("int64", [[2**40, 3]]),
        "half": ("bfloat16", [1.5]),
        "flag": ("bool", True),
        "table@0+2": ("float64", [0, 1]),
        "table@2+2": ("float64", [2, 3]),
    }


def test_names_are_never_paths(tmp_path):
    names = ["../up", "/root", "a", "a/0", "a/.zarray", "a//b", "a/", "é ü", "=a", "A", "b/0"]
    names += ["_METADATA", "checkpoint", "manifest.ocdbt/x", "long/." * 100]
    arrays = {name: np.array([index]) for index, name in enumerate(names)}
    save(tmp_path / "in" / "model", "jflow", tensors(**arrays))
    assert contents(tmp_path / "in" / "model") == {name: a.tolist() for name, a in arrays.items()}
    restored = restored_by_orbax(tmp_path / "in" / DATA)
    assert sorted(array.item() for array in restored.values()) == list(range(len(names)))
    assert (restored["=a=2F0"], restored["b/0"]) == (3, 10)
    assert os.listdir(tmp_path) == ["in"]


@pytest.mark.parametrize("format_name", FORMATS[:2])
def test_arrays_of_many_blocks_in_any_order(tmp_path, monkeypatch, format_name):
    monkeypatch.setattr(pieces, "BLOCK_BYTES", 100)
    monkeypatch.setattr(files, "LEAST_WRITEBACK_BYTES", 1000)
    monkeypatch.setattr(plain_zip, "ZIP64_LIMIT", 500)  # As in a file of over 4 GB.
    rows = np.arange(330, dtype=np.float32).reshape(110, 3)
    arrays = {"rows": rows, "columns": rows.T, "same": np.broadcast_to(rows[1], (2, 40, 3))}
    stored = [dataclasses.replace(p, load=arrays[p.name].view) for p in tensors(**arrays)]
    save(tmp_path / "model", format_name, stored)
    expected = {name: array.tolist() for name, array in arrays.items()}
    assert contents(tmp_path / "model") == expected
    if format_name == "jflow":
        assert {k: a.tolist() for k, a in restored_by_orbax(tmp_path / DATA).items()} == expected


def test_an_archive_of_more_members_than_16_bits_count(tmp_path, monkeypatch):
    monkeypatch.setattr(plain_zip, "_MOST_MEMBERS", 3)
    save(tmp_path / "model", "jflow", filled(1))
    assert b"PK\6\6" in (tmp_path / DATA).read_bytes()
    assert restored_by_orbax(tmp_path / DATA)["b"].tolist() == [1, 1]


def test_a_reader_outlives_its_checkpoint(tmp_path):
    save(tmp_path / "model", "jflow", filled(1))
    reader = tf.train.NewCheckpointReader(tmp_path / "model")
    reader.get_tensor("a")
    tf.train.remove_checkpoint(tmp_path / "model")
    assert reader.get_tensor("b").tolist() == [1, 1]


def test_saving_leaves_logging_alone(tmp_path, caplog, monkeypatch):
    with caplog.at_level(logging.INFO):
        save(tmp_path / "model", "jflow", filled(1))
    assert [record for record in caplog.records if "orbax" in record.pathname] == []
    monkeypatch.setattr(logging.root, "handlers", [])
    save(tmp_path / "model", "jflow", filled(1))
    assert logging.root.handlers == []


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_reads_and_saves(tmp_path):
    def child():
        (value,) = distinct_values(tmp_path / "parent")
        assert_holds(old_checkpoint(tmp_path), "checkpoint_partitioned")
        save(tmp_path / "child", "jflow", filled(value + 1))

    save(tmp_path / "parent", "jflow", filled(1))
    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join()
    assert distinct_values(tmp_path / "child") == {2}


def test_a_save_at_exit(tmp_path):
    program = """if True:
        import atexit, sys
        import jflow as tf
        w, session = tf.Variable(["three"], name="w"), tf.Session()
        session.run(w.initializer)
        atexit.register(tf.train.Saver().save, session, sys.argv[1])
    """
    subprocess.check_call([sys.executable, "-c", program, tmp_path / "model"])
    assert contents(tmp_path / "model") == {"w": [b"three"]}


def test_snappy_blocks(tmp_path, monkeypatch):
    write_block = sstable._write_block

    def compressed(file, items):
        start = file.tell()
        (_, size), _ = varint.decode(write_block(file, items), 0, 2)
        file.seek(start)
        block = bytes(cramjam.snappy.compress_raw(file.read(size)))
        file.seek(start)
        file.truncate()
        file.write(block + b"\1" + struct.pack("<I", crc.masked_crc32c(block + b"\1")))
        return varint.encode(start) + varint.encode(len(block))

    monkeypatch.setattr(sstable, "_write_block", compressed)
    items = [(b"key %05d" % index, b"value" * 200) for index in range(600)]
    with open(tmp_path / "table", "w+b") as file:
        sstable.write_table(file, items)
    assert (tmp_path / "table").stat().st_size < 60_000
    table = sstable.Table(str(tmp_path / "table"))
    assert list(table.items()) == items
    assert (table.get(b"key 00599"), table.get(b"key 1")) == (items[-1][1], None)


# Damage


def damaged_versions(content):
    yield from (content[:size] for size in (0, len(content) // 2, len(content) - 1))
    for at in range(0, len(content), max(len(content) // 25, 1)):
        yield content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :]


@pytest.mark.parametrize("format_name", [*FORMATS, "version 2"])
def test_damage_is_reported_or_harmless(tmp_path, format_name):
    prefix = tmp_path / "model"
    if format_name in FORMATS:
        save(prefix, format_name, filled(1))
    else:
        old_checkpoint(tmp_path, "version_2/two_hosts")
    good, outcomes = contents(prefix), []
    for path in [path for path in tmp_path.rglob("*") if path.is_file()]:
        original = path.read_bytes()
        for content in damaged_versions(original):
            path.write_bytes(content)
            try:
                assert contents(prefix) == good
            except tf.errors.DataLossError as error:
                assert str(tmp_path / path.relative_to(tmp_path).parts[0]) in error.message
                outcomes.append(error)
        path.write_bytes(original)
    assert len(outcomes) > 20


@pytest.mark.parametrize("field", ["size", "offset", "shape"])
def test_a_huge_length_allocates_nothing(tmp_path, field):
    save(tmp_path / "model", "tensorflow", filled(1))
    items = dict(sstable.Table(str(tmp_path / "model.index")).items())
    entry = protos.BundleEntryProto.FromString(items[b"a"])
    setattr(*((entry.shape.dim[0], "size") if field == "shape" else (entry, field)), 2**50)
    with open(tmp_path / "model.index", "wb") as file:
        sstable.write_table(file, {**items, b"a": entry.SerializeToString()}.items())
    with pytest.raises(tf.errors.DataLossError, match=r"model\.data"):
        contents(tmp_path / "model")


@pytest.mark.parametrize(
    "change, error, message",
    [
        ({"version": 3}, tf.errors.UnimplementedError, "Upgrade jflow"),
        ({"data": "/../../other"}, tf.errors.DataLossError, "not the suffix"),
        ({"data": ".orbax-000000000000"}, tf.errors.NotFoundError, "cp -r"),
    ],
)
def test_an_index_that_cannot_be_followed(tmp_path, change, error, message):
    old_checkpoint(tmp_path)
    index = tmp_path / "model.index"
    body = json.dumps(json.loads(index.read_text().splitlines()[1]) | change).encode()
    index.write_bytes(b"jflow checkpoint %08x\n" % crc.crc32c(body) + body)
    with pytest.raises(error, match=message):
        contents(tmp_path / "model")


def test_renaming_every_file_moves_a_checkpoint(tmp_path):
    save(tmp_path / "model", "jflow", filled(7))
    for path in list(tmp_path.iterdir()):
        path.rename(tmp_path / path.name.replace("model", "best"))
    assert distinct_values(tmp_path / "best") == {7}


# Interrupted saves


def refuse(*args, **kwargs):
    raise OSError(errno.EPERM, "Operation not permitted")


@pytest.mark.parametrize("has_links", [True, False])
@pytest.mark.parametrize("old, new", [*itertools.product(FORMATS[:2], repeat=2), ("v1", "v1")])
def test_every_moment_of_a_save_leaves_a_checkpoint(tmp_path, monkeypatch, old, new, has_links):
    """A copy of the directory before each change to it is what a kill there would leave."""
    live, moments = tmp_path / "live", []
    save(live / "model", old, filled(1))

    def photographing(change):
        def changed(*args, **kwargs):
            moments.append(shutil.copytree(live, tmp_path / str(len(moments))))
            return change(*args, **kwargs)

        return changed

    with monkeypatch.context() as patch:
        patch.setattr(os, "link", os.link if has_links else refuse)
        for name in ("replace", "rename", "link", "remove", "unlink", "fsync"):
            patch.setattr(os, name, photographing(getattr(os, name)))
        save(live / "model", new, filled(2, size=700))
    seen = [distinct_values(folder / "model") for folder in [*moments, live]]
    assert [values for values, _ in itertools.groupby(seen)] == [{1}, {2}]
    for folder in moments[::2]:
        save(folder / "model", new, filled(3))
        assert distinct_values(folder / "model") == {3}
        assert len(os.listdir(folder)) == len(os.listdir(live))


@pytest.mark.parametrize("step", [None, 2])
def test_nothing_old_goes_before_the_new_is_on_the_disk(tmp_path, monkeypatch, step):
    w, saver, session = tf.Variable(1.0), tf.train.Saver(max_to_keep=1), tf.Session()
    session.run(w.initializer)
    saver.save(session, tmp_path / "model")
    old, synced, unsynced_names, removed = set(os.listdir(tmp_path)), set(), set(), set()
    fsync, replace, link, remove = os.fsync, os.replace, os.link, os.remove

    def syncing(descriptor):
        status = os.fstat(descriptor)
        synced.add(status.st_ino)
        if stat.S_ISDIR(status.st_mode):
            unsynced_names.clear()
        fsync(descriptor)

    def removing(path, change=remove):
        if (name := os.path.basename(path)) in old:
            assert not unsynced_names
            removed.add(name)
        change(path)

    def naming(change, source, path):
        assert os.stat(source).st_ino in synced
        removing(path, functools.partial(change, source))
        unsynced_names.add(path)

    monkeypatch.setattr(os, "fsync", syncing)
    monkeypatch.setattr(os, "remove", removing)
    monkeypatch.setattr(os, "replace", functools.partial(naming, replace))
    monkeypatch.setattr(os, "link", functools.partial(naming, link))
    saver.save(session, tmp_path / "model", step)
    assert (removed, unsynced_names) == (old, set())


def test_a_save_within_a_save_does_not_wait_for_itself(tmp_path):
    """A signal handler can start one."""
    (piece,) = tensors(a=np.array([1]))

    def load():
        save(tmp_path / "inner", "jflow", filled(2))
        return piece.load()

    save(tmp_path / "outer", "jflow", [dataclasses.replace(piece, load=load)])
    assert [distinct_values(tmp_path / name) for name in ("outer", "inner")] == [{1}, {2}]


def test_a_save_renames_no_directory(tmp_path, monkeypatch):
    """A bucket that is mounted as a folder cannot."""

    def for_files_only(rename):
        return lambda source, path: (refuse if os.path.isdir(source) else rename)(source, path)

    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, for_files_only(getattr(os, name)))
    for value in (1, 2):
        save(tmp_path / "model", "jflow", filled(value))
    assert distinct_values(tmp_path / "model") == {2}


@pytest.mark.parametrize("format_name", FORMATS)
def test_a_write_that_runs_out_of_room_keeps_the_old_checkpoint(tmp_path, format_name):
    save(tmp_path / "model", format_name, filled(1))
    before, limits = sorted(os.listdir(tmp_path)), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4 << 20, limits[1]))
    try:
        with pytest.raises(tf.errors.OpError, match=r"model.*File too large"):
            save(tmp_path / "model", format_name, filled(2, size=1_200_000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert sorted(os.listdir(tmp_path)) == before
    assert distinct_values(tmp_path / "model") == {1}


@pytest.mark.parametrize("format_name", FORMATS)
def test_a_full_disk_keeps_the_old_checkpoint(tmp_path, monkeypatch, format_name):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    save(tmp_path / "model", format_name, filled(1))
    before = sorted(os.listdir(tmp_path))
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(tf.errors.ResourceExhaustedError, match="model"):
        save(tmp_path / "model", format_name, filled(2))
    assert sorted(os.listdir(tmp_path)) == before
    assert distinct_values(tmp_path / "model") == {1}


# Conversion


def convert(*arguments):
    return main(["convert", *map(str, arguments)])


def test_convert_goes_both_ways(tmp_path, capsys):
    assert convert(HERE / "files" / "checkpoint_dtypes", f"{tmp_path}/ours/") == 0
    assert convert(tmp_path / "ours", tmp_path / "theirs") == 0
    assert tf.train.load_checkpoint(tmp_path / "ours").format_name == "jflow"
    assert tf.train.load_checkpoint(tmp_path).format_name == "tensorflow"
    assert_holds(tmp_path / "theirs", "checkpoint_dtypes")
    assert convert(tmp_path / "ours", tmp_path / "theirs") == 1
    assert "--force" in capsys.readouterr().err


@pytest.mark.parametrize("options", [[], ["--to", "jflow"]])
def test_convert_upgrades_an_old_version_in_place(tmp_path, options):
    prefix = old_checkpoint(tmp_path)
    assert convert(prefix, prefix, "--force", *options) == 0
    assert sorted(os.listdir(tmp_path)) == ["checkpoint", DATA, "model.index"]
    assert zipfile.is_zipfile(tmp_path / DATA) == bool(options)
    assert_holds(prefix, "checkpoint_partitioned")


def test_convert_in_place(tmp_path):
    save(tmp_path / "model", "jflow", filled(4))
    (tmp_path / "model.meta").write_bytes(b"graph")
    assert convert(tmp_path / "model", tmp_path / "model", "--force") == 0
    names = ["checkpoint", "model.data-00000-of-00001", "model.index", "model.meta"]
    assert sorted(os.listdir(tmp_path)) == names
    assert (tmp_path / "model.meta").read_bytes() == b"graph"
    assert distinct_values(tmp_path / "model") == {4}


@pytest.mark.tensorflow
@pytest.mark.parametrize("format_name", FORMATS[:2])
def test_tensorflow_reads_what_jflow_writes(tmp_path, format_name):
    for fixture in SOURCES:
        folder = tmp_path / fixture
        assert convert(HERE / "files" / fixture / "model", tmp_path / "ours" / fixture) == 0
        stored = store.open_checkpoint(tmp_path / "ours" / fixture).all_pieces()
        if fixture == "checkpoint_v1":
            save(folder / "model", "v1", stored)
        else:
            assert convert(tmp_path / "ours" / fixture, folder / "model", "--to", format_name) == 0
        for expected in (HERE / "files" / fixture).glob("expected.*"):
            shutil.copy(expected, folder)
    program = """if True:
        import pathlib, sys
        import tensorflow as tf
        from recorded_files import differences, load_checks, observe
        for folder in pathlib.Path(sys.argv[1]).glob("checkpoint_*"):
            for check in load_checks(folder).values():
                print(list(differences(observe(tf, folder, check), check["expected"], 0)))
    """
    command = [os.environ["TF1"], "-c", program, tmp_path]
    assert subprocess.check_output(command, cwd=HERE, text=True).split() == ["[]"] * 7

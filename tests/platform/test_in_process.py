"""Functions that look at or change the whole process, which is put back after each test."""

import gzip
import io
import logging.handlers
import os
import struct
import sys
import types
from unittest import mock

import numpy as np
import pytest
from absl import app, flags
from absl.testing import flagsaver

import jflow as tf
from jflow.distributed import devices
from jflow.distributed.hosts import job
from jflow.platform import allocator, peers, process
from jflow_2019 import startup


@pytest.fixture
def restored(monkeypatch):
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    # That cannot be undone. tests/old_code has processes of its own for it.
    monkeypatch.setattr(startup, "restore", lambda: None)
    monkeypatch.setenv("JFLOW_NUMPY_ALIASES", "0")
    modules = set(sys.modules)
    with mock.patch.dict(os.environ):
        yield
    # Other modules stay, since an extension cannot be imported twice.
    for name in sys.modules.keys() - modules:
        if name.partition(".")[0] == "tensorflow" or name == "tensorboard.compat.notf":
            del sys.modules[name]


def test_install_makes_tensorflow_give_jflow(restored):
    tf.install()
    import tensorflow.contrib.slim as slim

    assert slim is tf.contrib.slim
    assert sys.modules["tensorflow"] is tf


def test_the_ipython_extension_installs_and_shows_tensors(restored):
    formatter = pytest.importorskip("IPython.core.formatters").DisplayFormatter()
    tf.load_ipython_extension(types.SimpleNamespace(display_formatter=formatter))
    shown, _ = formatter.format(tf.constant(1.0, name="answer"))
    assert "answer" in shown["text/html"]
    assert __import__("tensorflow") is tf


def test_configure_makes_a_private_cache_and_keeps_what_was_set(restored, monkeypatch, tmp_path):
    # The allocator's settings cannot be undone, so these tell it to leave them.
    os.environ.update({variable: "1" for variable, *_ in allocator._ALLOCATOR})
    os.environ.update(XDG_CACHE_HOME=str(tmp_path), JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="7")
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    monkeypatch.delitem(sys.modules, "jax", raising=False)
    monkeypatch.setattr(process, "quiet_dependencies", lambda: None)
    tf.configure()
    folder = tmp_path / "jflow" / "compiled"
    assert os.environ["JAX_COMPILATION_CACHE_DIR"] == str(folder)
    assert os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] == "7"
    assert folder.stat().st_mode & 0o777 == 0o700


def test_app_run_passes_on_unknown_arguments_and_exits_with_the_result(monkeypatch):
    # absl's start-up would replace the process's log handlers and its fault handler.
    monkeypatch.setattr(app, "_run_init", lambda argv, flags_parser: flags_parser(argv))
    monkeypatch.setattr(app, "_run_main", lambda main, argv: sys.exit(main(argv)))
    monkeypatch.setattr("jflow.platform.flags.quiet_dependencies", lambda: None)
    with flagsaver.flagsaver(), mock.patch.dict(vars(flags.FLAGS)):
        laps = flags.DEFINE_integer("laps", 1, "How many laps to run.")
        with pytest.raises(SystemExit) as stopped:
            tf.app.run(lambda argv: (laps.value, argv), ["train.py", "--laps=4", "--other", "file"])
        with pytest.raises(SystemExit) as eager:
            tf.contrib.eager.run(lambda argv: int(tf.add(len(argv), 2)), ["train.py"])
        tf.disable_eager_execution()
    assert (stopped.value.code, eager.value.code) == ((4, ["train.py", "--other", "file"]), 3)


def test_flush_empties_buffered_handlers(monkeypatch):
    written = io.StringIO()
    buffered = logging.handlers.MemoryHandler(9, 100, logging.StreamHandler(written))
    monkeypatch.setattr(tf.get_logger(), "handlers", [buffered])
    tf.logging.error("late")
    assert written.getvalue() == ""
    tf.logging.flush()
    assert written.getvalue() == "late\n"


def test_graph_mode_is_the_opposite_of_eager_execution():
    assert (tf.python.eager.context.in_graph_mode(), tf.executing_eagerly()) == (True, False)


@pytest.mark.parametrize(
    ("source", "root"), [("/a/b/x.py", "/a/b"), ("/a/t.runfiles/b/x.py", "/a/t.runfiles")]
)
def test_the_root_of_resources(source, root):
    call = compile("tf.resource_loader.get_root_dir_with_all_resources()", source, "eval")
    assert eval(call) == root


def gpu(version, capability):
    client = types.SimpleNamespace(platform_version=version)
    return types.SimpleNamespace(platform="gpu", client=client, compute_capability=capability)


@pytest.mark.parametrize(
    ("gpus", "cuda", "rocm"),
    [
        ([], False, False),
        ([gpu("cuda 12", "8.0")], True, False),
        ([gpu("rocm 6", "gfx90a")], False, True),
    ],
)
def test_questions_about_gpus(monkeypatch, gpus, cuda, rocm):
    monkeypatch.setattr(devices.Devices, "_find", lambda self: ([None], gpus))
    assert tf.test.gpu_device_name() == ("/device:GPU:0" if gpus else "")
    assert tf.test.is_gpu_available() == tf.test.is_built_with_gpu_support() == bool(gpus)
    assert (tf.test.is_built_with_cuda(), tf.test.is_built_with_rocm()) == (cuda, rocm)
    assert tf.test.is_gpu_available(True, (7, 5)) == cuda
    assert not tf.test.is_gpu_available(True, (9, 0))


def test_mnist_loaders_read_the_default_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("socket.socket", mock.Mock(side_effect=AssertionError("a download")))
    (folder := tmp_path / "MNIST-data").mkdir()
    for part, count in {"train": 5002, "t10k": 3}.items():
        images = struct.pack(">4i", 2051, count, 2, 2) + b"\xff" * 4 * count
        labels = struct.pack(">2i", 2049, count) + bytes(n % 10 for n in range(count))
        (folder / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
        (folder / f"{part}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(labels))
    datasets = tf.contrib.learn.datasets
    for loaded in datasets.load_dataset("mnist"), datasets.mnist.load_mnist(folder):
        assert [part.num_examples for part in loaded] == [2, 5000, 3]
        assert loaded.test.labels.tolist() == [0, 1, 2]
        np.testing.assert_allclose(loaded.train.images, np.ones([2, 4]))
    with pytest.raises(ValueError, match="iris"):
        datasets.load_dataset("iris")


def test_to_spark_names_the_extra_that_it_lacks(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark.sql.functions", None)
    with pytest.raises(ModuleNotFoundError, match=r"\[spark\]"):
        tf.interop.to_spark(None, "model", None)


def test_sessions_without_a_config_log_placement_when_told_to(monkeypatch, capsys):
    monkeypatch.setattr(devices, "_logs_by_default", False)
    tf.debugging.set_log_device_placement(True)
    total = tf.add(tf.placeholder_with_default(1, []), 2, name="total")
    tf.Session(config=tf.ConfigProto()).run(total)
    assert capsys.readouterr().out == ""
    tf.Session().run(total)
    assert "total: (Add): /job:localhost/replica:0/task:0/device:" in capsys.readouterr().out


def test_a_process_outside_a_job_is_the_first_of_one():
    assert (tf.distributed.process_index(), tf.distributed.process_count()) == (0, 1)


def test_initialize_joins_one_job_and_checks_the_place_in_it(monkeypatch):
    def stand_in(coordinator, size, index, own_data):
        return types.SimpleNamespace(size=size, index=index)

    monkeypatch.setattr(peers, "job", None)
    monkeypatch.setattr(job, "Job", stand_in)
    monkeypatch.setattr(job.jax_internals, "has_started", lambda: False)
    monkeypatch.setattr(job, "current", None)
    with pytest.raises(ValueError, match="a process_id below it"):
        tf.distributed.initialize("coordinator", 3, 3)
    tf.distributed.initialize("coordinator", 3, 2)
    assert (tf.distributed.process_index(), tf.distributed.process_count()) == (2, 3)
    with pytest.raises(RuntimeError, match="once"):
        tf.distributed.initialize("coordinator", 3, 2)

"""Devices as one process sees them. Accelerators are stand-ins, since CI has none."""

import os
import types

import pytest
from jflow.python.client import device_lib

import jflow as tf
from jflow.distributed import devices, gpus

Strategy = tf.distributed.Strategy


def gpu(index):
    return types.SimpleNamespace(
        platform="gpu",
        device_kind=f"card {index}",
        compute_capability="8.0",
        client=types.SimpleNamespace(platform_version="PJRT C API\ncuda 12030"),
        memory_stats=lambda: {"bytes_limit": 1 << 30},
    )


@pytest.fixture
def three_gpus(monkeypatch):
    monkeypatch.setattr(devices, "is_plain_machine", lambda: False)
    monkeypatch.setattr(devices.Devices, "_find", lambda _: ([None], [gpu(0), gpu(1), gpu(2)]))
    monkeypatch.setattr(os, "environ", {})


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(devices.Devices, "_find", lambda _: ([None], []))


def test_a_machine_without_a_gpu(no_gpu):
    assert [(d.name, d.device_type) for d in device_lib.list_local_devices()] == [
        ("/device:CPU:0", "CPU")
    ]
    session = tf.Session(config=tf.ConfigProto(device_count={"CPU": 2, "GPU": 0}))
    assert session.list_devices()[1].name == "/job:localhost/replica:0/task:0/device:CPU:1"
    assert (tf.test.is_gpu_available(), tf.test.is_built_with_cuda()) == (False, False)
    assert tf.test.gpu_device_name() == ""


def test_absent_devices_give_one_warning(no_gpu):
    session = tf.Session()
    with pytest.warns(RuntimeWarning, match="no device /device:GPU:0.* on /device:CPU:0") as caught:
        for index in range(3):
            with tf.device(f"/gpu:{index}"):
                assert session.run(tf.add(index, 1)) == index + 1
    assert len(caught) == 1


def test_gpus_are_listed(three_gpus):
    last = device_lib.list_local_devices()[-1]
    assert (last.name, last.memory_limit) == ("/device:GPU:2", 1 << 30)
    assert last.physical_device_desc == "device: 2, name: card 2, compute capability: 8.0"
    assert tf.test.gpu_device_name() == "/device:GPU:0"
    assert tf.test.is_gpu_available(True, (7, 5))
    assert not tf.test.is_gpu_available(True, (9, 0))


def test_later_sessions_see_only_the_visible_gpus(three_gpus, monkeypatch):
    monkeypatch.setattr(gpus, "visible", None)
    config = tf.config.experimental
    second = config.list_physical_devices("GPU")[1]
    config.set_visible_devices(second, "GPU")
    assert config.get_visible_devices("GPU") == [second]
    _, only = device_lib.list_local_devices()
    assert only.name == "/device:GPU:0" and "card 1" in only.physical_device_desc
    with pytest.raises(ValueError, match="list_physical_devices"):
        config.set_visible_devices(second, "CPU")


def test_a_config_chooses_gpus_and_their_memory(three_gpus):
    def seen(**fields):
        listed = device_lib.list_local_devices(tf.ConfigProto(**fields))
        return [d.physical_device_desc.split(", ")[1] for d in listed if d.device_type == "GPU"]

    assert seen(device_count={"GPU": 0}) == []
    assert seen(gpu_options={"visible_device_list": "2,0"}) == ["name: card 2", "name: card 0"]
    with pytest.raises(tf.errors.InvalidArgumentError, match="there are 3 GPUs"):
        seen(gpu_options={"visible_device_list": "3"})
    seen(gpu_options={"per_process_gpu_memory_fraction": 0.4, "allow_growth": True})
    assert os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] == "0.4"
    assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"


def test_shard_changes_nothing_without_a_mesh(session):
    w = tf.distributed.shard(tf.Variable([1.0, 2.0]), "model")
    y = tf.distributed.shard(w * w, "data")
    session.run(w.initializer)
    assert session.run(tf.gradients(y, w)[0]).tolist() == [2, 4]


BAD_INPUT = {
    "a number for a mesh": (lambda: tf.Session(mesh=8), TypeError, "mesh must be"),
    "an empty axis": (lambda: tf.Session(mesh={"data": 0}), ValueError, "size of 1 or more"),
    "an axis twice": (lambda: Strategy("data=2,data=2"), ValueError, "its own name"),
    "a wide dtype": (lambda: Strategy("data=2", gradient_dtype="int8"), ValueError, "float16"),
    "a broken rule": (lambda: Strategy("data=2", rules={"(": "data"}), ValueError, "expression"),
    "more axes than dimensions": (
        lambda: tf.distributed.shard(tf.ones([2]), "data", "model"),
        ValueError,
        r"2 axes .* shape is \(2,\)",
    ),
    "a number for an axis": (lambda: tf.distributed.shard([1], 0), TypeError, "name of a mesh"),
    "an axis on two dimensions": (
        lambda: tf.distributed.shard([[1]], "data", "data"),
        ValueError,
        "twice",
    ),
}


@pytest.mark.parametrize("call, error, message", BAD_INPUT.values(), ids=BAD_INPUT)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("way", ["variable", "function"])
def test_memory_growth_reaches_xla_before_it_starts(monkeypatch, way):
    monkeypatch.setattr(devices, "is_plain_machine", lambda: False)
    monkeypatch.setattr(os, "environ", {})
    seen = []

    def start():
        seen.append(os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE"))
        return "cpu"

    monkeypatch.setattr("jax.default_backend", start)
    if way == "variable":
        os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"
        tf.Session().list_devices()
    else:
        tf.config.experimental.list_physical_devices("GPU")
    assert seen[0] == "false"

"""Meshes on stand-ins for the chips of a TPU pod."""

import itertools
import types

import jax
import pytest

import jflow as tf
from jflow.distributed.meshes import MeshPlacement, arranged_in_pod


class Chip(types.SimpleNamespace):
    __hash__, __eq__ = object.__hash__, object.__eq__


def pod(kind, shape, slices=1):
    places = itertools.product(range(slices), *map(range, shape))
    common = {"platform": "tpu", "device_kind": kind, "core_on_chip": 0}
    return [
        Chip(id=at, process_index=at // 4, slice_index=index, coords=tuple(coords), **common)
        for at, (index, *coords) in enumerate(places)
    ]


@pytest.mark.parametrize(("kind", "shape"), [("TPU v4", (4, 4, 4)), ("TPU v6 lite", (4, 4, 1))])
@pytest.mark.parametrize("slices", [1, 2])
def test_a_model_axis_may_be_shorter_than_any_of_the_pods(kind, shape, slices):
    chips = pod(kind, shape, slices)
    mesh = arranged_in_pod({"data": len(chips) // 2, "model": 2}, chips)
    assert mesh.shape == (len(chips) // 2, 2) and set(mesh.flat) == set(chips)
    assert all(a.slice_index == b.slice_index for a, b in mesh)


def test_only_the_data_axis_spans_slices():
    with pytest.raises(ValueError, match=r"spans 2 slices.*multiple of 2"):
        arranged_in_pod({"model": 32}, pod("TPU v6 lite", (4, 4, 1), 2))


@pytest.mark.parametrize("version, chips", [((0, 11, 2), 4), ((0, 11, 2), 1), ((0, 12, 0), 4)])
def test_a_jax_that_could_corrupt_a_shard_is_refused(monkeypatch, version, chips):
    mesh = types.SimpleNamespace(size=chips, shape={"data": chips}, local_devices=pod("v4", (2, 2)))
    monkeypatch.setattr(MeshPlacement, "_make_mesh", lambda *_: mesh)
    monkeypatch.setattr(jax, "__version_info__", version)
    if version < (0, 12) and chips > 1:
        with pytest.raises(ValueError, match=r"mesh of TPUs needs JAX 0\.12"):
            tf.Session(mesh={"data": chips})
    else:
        assert tf.Session(mesh={"data": chips})._engine.placement.mesh is mesh

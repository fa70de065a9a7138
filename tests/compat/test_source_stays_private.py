"""Folders of the source, such as `train/`, are also public namespaces. They must not mix."""

import functools
import json
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

import jflow as tf
from jflow.cli.main import main
from jflow.compat import namespaces

NAMES_FILE = Path(__file__).resolve().parents[2] / "tools" / "tensorflow_names.txt"
IN_TENSORFLOW = {
    path: names for path, *names in map(str.split, NAMES_FILE.read_text().split("\n\n"))
}
PRIVATE = ["ops", "graph", "runtime", "platform", "train.saver", "layers.base", "data.dataset"]
PRIVATE += ["compat.namespaces", "compat.v1.ops", "compat.v1.train.saver", "_src"]

PROGRAM = """
import importlib, json, sys
import jflow
jflow.install()
import tensorflow as tf
tf.train.Saver, tf.layers.Dense, tf.data.Dataset, tf.Session

def imported(name):
    try:
        return importlib.import_module(name).__name__
    except ModuleNotFoundError:
        return None

def starred(name):
    found = {}
    exec(f"from {name} import *", found)
    return sorted(found.keys() - {"__builtins__"})

print(json.dumps({
    "imports": {name: imported(name) for name in sys.argv[1:]},
    "stars": {f"tf{name}": starred(f"tensorflow{name}") for name in ("", ".train", ".layers")},
}))
"""
SPELLINGS = ["tensorflow", "tensorflow.compat.v1", "jflow.compat.v1"]
FOLDERS = ["train", "layers", "data.experimental", "estimator", "compat"]


def namespace(path):
    return functools.reduce(getattr, path.split(".")[1:], tf)


def source_modules(path):
    return {module.name for module in pkgutil.iter_modules(namespace(path).__path__)}


@pytest.fixture(scope="module")
def seen():
    """What a program that imports `tensorflow` finds."""
    names = [f"tensorflow.{name}" for name in PRIVATE] + ["jflow.compat.v1.ops"]
    names += [f"{spelling}.{folder}" for spelling in SPELLINGS for folder in FOLDERS]
    command = [sys.executable, "-c", PROGRAM, *names]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


@pytest.mark.parametrize("path", namespaces._PACKAGES)
def test_no_source_module_hides_a_public_name(path):
    public = {*namespaces.listing(path), *IN_TENSORFLOW.get(path, ())}
    for name in source_modules(path):
        if f"{path}.{name}" not in namespaces._PACKAGES:
            assert name not in public, f"Rename the module {name}, or list it in _PACKAGES."
            assert namespaces._refusal_reason(f"{path}.{name}") is None


@pytest.mark.parametrize("path", namespaces._PACKAGES)
def test_dir_shows_only_public_names(path):
    assert dir(namespace(path)) == namespaces.listing(path)
    assert all(hasattr(namespace(path), name) for name in namespaces.listing(path))


def test_a_star_import_gives_only_public_names(seen):
    for path, names in seen["stars"].items():
        assert names == [name for name in namespaces.listing(path) if not name.startswith("_")]


def test_the_source_cannot_be_imported_under_another_name(seen):
    for name in [f"tensorflow.{name}" for name in PRIVATE] + ["jflow.compat.v1.ops"]:
        assert seen["imports"][name] is None, name


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_is_the_same_module_and_so_shows_the_same_patches(seen, spelling):
    for folder in FOLDERS:
        assert seen["imports"][f"{spelling}.{folder}"] == f"jflow.{folder}"


def test_a_patch_shows_through_compat_v1(monkeypatch):
    monkeypatch.setattr(tf.train, "Saver", patch := object())
    from jflow.compat.v1.train import Saver

    assert Saver is tf.compat.v1.train.Saver is patch


@pytest.fixture
def checked(tmp_path, capsys):
    def findings(*lines):
        (tmp_path / "a.py").write_text("\n".join(["import tensorflow as tf", *lines]))
        main(["check", str(tmp_path / "a.py")])
        return capsys.readouterr().out.splitlines()[:-1]

    return findings


@pytest.mark.parametrize("name", PRIVATE)
def test_check_reports_a_source_module_as_lacking(name, checked):
    assert tf.train.Saver and tf.layers.Dense and tf.data.Dataset and tf.Session
    (finding,) = checked(f"tf.{name}.anything")
    assert ": jflow lacks" in finding and finding.endswith(name)


def test_check_still_sees_into_classes_and_namespaces(checked):
    uses = ["tf.GraphKeys.UPDATE_OPS", "tf.train.Saver.save", "tf.__version__", "tf.train.__name__"]
    assert checked(*uses) == []

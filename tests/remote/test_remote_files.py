"""`tf.gfile` at an address. Listings and missing files give TensorFlow 1.15's answers on S3."""

import os
import subprocess
import sys

import pytest

import jflow as tf
from jflow.platform.remote import reading

gfile = tf.io.gfile


def write(path, content="x", mode="w"):
    with gfile.GFile(path, mode) as file:
        file.write(content)


def read(path, mode="r"):
    return gfile.GFile(path, mode).read()


@pytest.fixture
def tree(root):
    gfile.makedirs(f"{root}/a/b")
    write(f"{root}/a/f")
    return root


def test_an_empty_folder_exists_and_is_listed(tree):
    assert gfile.isdir(f"{tree}/a/b") and gfile.isdir(f"{tree}/a/b/")
    assert (gfile.listdir(f"{tree}/a/b"), gfile.listdir(f"{tree}/a")) == ([], ["b", "f"])
    assert gfile.glob(f"{tree}/a/*") == [f"{tree}/a/b", f"{tree}/a/f"]
    assert list(gfile.walk(tree)) == [
        (tree, ["a"], []),
        (f"{tree}/a", ["b"], ["f"]),
        (f"{tree}/a/b", [], []),
    ]


MISSING = {
    "listing no folder": lambda root: gfile.listdir(f"{root}/no"),
    "listing a file": lambda root: gfile.listdir(f"{root}/a/f"),
    "reading": lambda root: read(f"{root}/no"),
    "removing a tree": lambda root: gfile.rmtree(f"{root}/no"),
}


@pytest.mark.parametrize("action", MISSING.values(), ids=MISSING)
def test_what_is_missing_is_named(tree, action):
    with pytest.raises(tf.errors.NotFoundError, match=tree):
        action(tree)


def test_a_pattern_in_no_folder_matches_nothing(root):
    assert gfile.glob(f"{root}/no/*") == []


def test_folders_need_not_be_made(root):
    gfile.mkdir(f"{root}/p/q/r")
    write(f"{root}/s/t/u")
    assert gfile.listdir(root) == ["p", "s"]


def test_appending(root):
    write(f"{root}/f", "1", "a")
    write(f"{root}/f", "2", "a")
    assert read(f"{root}/f") == "12"


def test_a_file_changes_only_at_a_flush(root):
    write(f"{root}/f", "old")
    file = gfile.GFile(f"{root}/f", "w")
    file.write("new")
    assert read(f"{root}/f") == "old"
    file.flush()
    assert read(f"{root}/f") == "new"
    file.write("er")
    assert file.tell() == 5
    file.close()
    assert (read(f"{root}/f"), gfile.stat(f"{root}/f").length) == ("newer", 5)
    assert gfile.listdir(root) == ["f"]


def test_a_file_is_uploaded_when_its_last_reference_goes(root):
    gfile.GFile(f"{root}/f", "w").write("x")
    assert read(f"{root}/f") == "x"


def test_lines_positions_and_an_empty_file(root):
    write(f"{root}/f", "one\r\ntwo\nthree")
    write(f"{root}/empty", "")
    first, second = gfile.GFile(f"{root}/f"), gfile.GFile(f"{root}/f")
    second.seek(-5, os.SEEK_END)
    assert (first.readline(), second.read(), first.readlines()) == (
        "one\n",
        "three",
        ["two\n", "three"],
    )
    assert read(f"{root}/empty") == ""


def test_copies_and_moves_within_and_across_storage(root, tmp_path):
    """Brackets and stars are patterns to much of fsspec."""
    (tmp_path / "f").write_text("content")
    gfile.copy(tmp_path / "f", f"{root}/a/[1]*")
    write(f"{root}/a/1x", "other")
    gfile.copy(f"{root}/a/[1]*", f"{root}/a/b/g")
    with pytest.raises(tf.errors.AlreadyExistsError, match="a/1x"):
        gfile.rename(f"{root}/a/[1]*", f"{root}/a/1x")
    gfile.rename(f"{root}/a/[1]*", f"{root}/a/[1]*", overwrite=True)
    gfile.rename(f"{root}/a", f"{root}/c")
    gfile.remove(f"{root}/c/[1]*")
    assert gfile.listdir(root) == ["c"]
    gfile.rename(f"{root}/c", tmp_path / "back")
    found = {
        str(p.relative_to(tmp_path)): p.read_text() for p in tmp_path.rglob("*") if p.is_file()
    }
    assert found == {"f": "content", "back/1x": "other", "back/b/g": "content"}
    assert not gfile.exists(f"{root}/c")


def test_removing_a_tree_spares_a_name_that_starts_the_same(tree):
    write(f"{tree}/ab")
    with pytest.raises(tf.errors.FailedPreconditionError, match="Is a directory"):
        gfile.remove(f"{tree}/a")
    gfile.rmtree(f"{tree}/a")
    assert gfile.listdir(tree) == ["ab"]


def test_a_folder_is_not_moved_into_itself(tree):
    with pytest.raises(tf.errors.InvalidArgumentError, match="lies within"):
        gfile.rename(f"{tree}/a", f"{tree}/a/b/c")
    assert gfile.listdir(f"{tree}/a") == ["b", "f"]


def test_doubled_slashes_and_dots_mean_what_they_do_on_a_disk(root):
    write(f"{root}//a/./b/../f")
    assert gfile.glob(f"{root}/*/*") == [f"{root}/a/f"]


@pytest.fixture
def small_blocks(monkeypatch):
    for name in ("_LEAST_BYTES", "_READ_AHEAD_BYTES", "_MOST_BYTES"):
        monkeypatch.setattr(reading, name, 100)


def test_a_file_is_fetched_as_it_is_read_and_may_grow_meanwhile(root, small_blocks):
    write(f"{root}/f", "a" * 250)
    file = gfile.GFile(f"{root}/f")
    assert file.read(10) == "a" * 10
    write(f"{root}/f", "b" * 200, "a")
    assert file.read() == "a" * 240 + "b" * 200


@pytest.mark.parametrize("size", [250, 400])
def test_two_versions_of_a_file_are_never_joined(root, small_blocks, size):
    """TensorFlow would give the start of one and the end of the other."""
    write(f"{root}/f", "a" * 250)
    file = gfile.GFile(f"{root}/f")
    file.read(10)
    write(f"{root}/f", "b" * size)
    with pytest.raises(tf.errors.FailedPreconditionError, match="/f; It was replaced"):
        file.read()


def test_an_unknown_scheme_is_refused():
    with pytest.raises(tf.errors.UnimplementedError, match="scheme 'nosuch' not implemented"):
        gfile.exists("nosuch://a/b")


def test_a_missing_package_names_its_extra_and_local_files_need_no_fsspec(tmp_path):
    program = """
import sys
import jflow as tf
tf.gfile.GFile("f", "w").write("x")
print(tf.gfile.Glob("*"), "fsspec" in sys.modules)
sys.modules.update(dict.fromkeys(["s3fs", "gcsfs", "pyarrow", "pyarrow.fs"]))
for scheme in ("s3", "gs"):
    try:
        tf.gfile.Exists(scheme + "://bucket/file")
    except tf.errors.UnimplementedError as error:
        print(error.message.partition("pip install ")[2])
"""
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    extras = [f"'jflow[{extra}]'`." for extra in ("s3", "gs")]
    assert output.splitlines() == ["['./f'] False", *extras]

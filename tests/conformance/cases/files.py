"""tf.gfile and file_io, in the empty working directory that each case gets."""

import csv
import json
import os
import pathlib
import pickle

import numpy as np
from support import raised


def make_tree(tf):
    tf.gfile.MakeDirs("top/sub/deep")
    for name in ["top/a.txt", "top/.hidden", "top/b é.txt", "top/sub/c.txt", "top/x*y"]:
        with tf.gfile.Open(name, "w") as file:
            file.write(name)


def outcome(action):
    try:
        return action()
    except Exception as error:
        return type(error).__name__


def case_text_is_utf8_with_its_line_ends_kept(tf):
    with tf.gfile.GFile("f", "w") as file:
        file.write("\ufeffé\r\nb\rc\n")
        file.write(b"last")
    with tf.gfile.GFile("f") as file:
        seen = [file.size(), file.read(3), file.tell(), file.readline(), file.tell(), list(file)]
        file.seek(-4, 2)
        seen += [file.read(), file.read(), file.readline(), file.name, file.mode]
        file.seek(0)
        seen += [file.readlines()]
    return [*seen, tf.gfile.FastGFile("f", "rb").read(), tf.gfile.GFile("f", "rb").readline()]


def case_modes(tf):
    def write_then_read(mode):
        with open("f", "w") as file:
            file.write("old")
        with tf.gfile.GFile("f", mode) as file:
            file.write("new")
        return tf.gfile.GFile("f").read()

    modes = ["r", "w", "a", "r+", "w+", "a+", "wb", "ab", "rt", "x", ""]
    return [
        [outcome(lambda mode=mode: write_then_read(mode)) for mode in modes],
        [outcome(lambda mode=mode: tf.gfile.GFile("f", mode).read()) for mode in modes],
    ]


def case_a_file_opens_on_first_use(tf):
    missing = tf.gfile.GFile("missing")
    tf.gfile.GFile("unwritten", "w").close()
    homeless = tf.gfile.GFile("no/folder", "w")
    return [raised(missing.read), os.listdir("."), raised(lambda: homeless.write("a"))]


def case_other_libraries_take_a_gfile(tf):
    with tf.gfile.GFile("p", "wb") as file:
        pickle.dump({"a": 1}, file)
    with tf.gfile.GFile("n", "wb") as file:
        np.save(file, np.arange(3, dtype=np.int32))
    with tf.gfile.GFile("j", "w") as file:
        json.dump(["é"], file)
    with tf.gfile.GFile("c", "w") as file:
        csv.writer(file).writerows([["a", "b\nc"], [1, 2]])
        file.flush()
        rows = list(csv.reader(tf.gfile.GFile("c")))
    return [
        pickle.load(tf.gfile.GFile("p", "rb")),
        np.load(tf.gfile.GFile("n", "rb")),
        json.load(tf.gfile.GFile("j")),
        rows,
    ]


def case_glob(tf):
    make_tree(tf)
    patterns = ["top/*", "top/*/*.txt", "top/[ab]*", "top/[^ab]*", "top/?.txt", "top/x\\*y"]
    patterns += ["top/sub", "top/sub/", "none/*", "*", "./top/a*", "top/**/c.txt", ""]
    patterns += [["top/a*", "top/sub/c*"], "top/../top/a*"]
    return [outcome(lambda p=pattern: sorted(tf.gfile.Glob(p))) for pattern in patterns]


def case_listing_and_walking(tf):
    make_tree(tf)

    def walk(walker):
        return [(top, sorted(folders), sorted(files)) for top, folders, files in walker]

    return [
        sorted(tf.gfile.ListDirectory("top")),
        sorted(tf.io.gfile.listdir(b"top/sub/")),
        walk(tf.gfile.Walk("top")),
        walk(tf.io.gfile.walk("top/sub/", topdown=False)),
        walk(tf.io.gfile.walk("none")),
        [tf.gfile.Exists(name) for name in ["top", "top/a.txt", "none", "top/a.txt/x"]],
        [tf.gfile.IsDirectory(name) for name in ["top", "top/a.txt", "none"]],
        [tf.gfile.Stat("top/a.txt").length, tf.io.gfile.stat("top").is_directory],
        tf.gfile.Stat("top").mtime_nsec > 0,
    ]


def case_changing_files(tf):
    make_tree(tf)
    old, new = tf.gfile, tf.io.gfile
    actions = [
        lambda: old.Copy("top/a.txt", "copy"),
        lambda: old.Copy("top/a.txt", "copy"),
        lambda: new.copy("top/sub/c.txt", "copy", overwrite=True),
        lambda: old.Copy("none", "other"),
        lambda: old.Rename("copy", "top/a.txt"),
        lambda: new.rename("copy", "top/a.txt", True),
        lambda: old.Rename("none", "other"),
        lambda: old.Rename("top/sub/deep", "deep"),
        lambda: old.MkDir("deep"),
        lambda: new.mkdir("no/parent"),
        lambda: new.makedirs("deep"),
        lambda: old.MakeDirs("top/a.txt/below"),
        lambda: old.MakeDirs("top/a.txt"),
        lambda: old.MakeDirs(""),
        lambda: old.Remove("none"),
        lambda: old.Remove("deep"),
        lambda: new.remove("top/x*y"),
        lambda: old.DeleteRecursively("none"),
        lambda: old.DeleteRecursively("top/.hidden"),
        lambda: new.rmtree("top/sub"),
        lambda: old.ListDirectory("none"),
        lambda: old.ListDirectory("top/a.txt"),
        lambda: old.Stat("none"),
        lambda: old.Open("top").read(),
        lambda: old.Open("unheard://of").read(),
        lambda: new.exists(None),
    ]
    results = [raised(action) for action in actions]
    return [
        results,
        sorted(os.listdir("top")),
        old.Open("file://" + os.getcwd() + "/top/a.txt").read(),
    ]


def case_text_helpers(tf):
    compat = tf.compat
    return [
        [compat.as_bytes("é"), compat.as_bytes(bytearray(b"a")), compat.as_bytes("é", "latin-1")],
        [compat.as_text(b"\xc3\xa9"), compat.as_str("a"), compat.as_str_any(b"a")],
        [compat.as_str_any(1.5), compat.path_to_str(pathlib.Path("a/b")), compat.path_to_str(1)],
        [raised(lambda: compat.as_bytes(1)), raised(lambda: compat.as_text(None))],
        [isinstance(np.int8(1), compat.integral_types), isinstance(1j, compat.real_types)],
        [isinstance(1j, compat.complex_types), isinstance("", compat.bytes_or_text_types)],
        [compat.forward_compatible(2019, 1, 1), compat.forward_compatible(2030, 1, 1)],
    ]


def case_versions_and_switches(tf):
    version = tf.version
    return [
        [tf.VERSION, version.VERSION, tf.GRAPH_DEF_VERSION, version.GRAPH_DEF_VERSION_MIN_CONSUMER],
        [tf.disable_eager_execution(), tf.executing_eagerly(), tf.control_flow_v2_enabled()],
    ]

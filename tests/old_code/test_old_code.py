"""Old code gets the libraries of 2019, and current code does not."""

import ast
import os
import pickle
import textwrap
import warnings
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import descriptor_pb2

from jflow_2019 import compiling, evaluation, loading, origins, runtime, table, vectors
from jflow_2019.libraries import array_files

HERE = Path(__file__).parent
RAGGED = "import numpy as np\nrows = lambda: np.array([[1], []]).shape\n"


@pytest.mark.parametrize("name", ["old_habits", "snippets"])
def test_the_habits_of_2019_give_what_they_gave_then(python, name):
    done = python("-m", "jflow", "run", HERE / f"{name}.py")
    assert done.stdout.splitlines() == (HERE / f"{name}.txt").read_text().splitlines()


def install(folder, name, module, requires):
    (folder / module).parent.mkdir(parents=True, exist_ok=True)
    (folder / module).write_text(RAGGED)
    (info := folder / f"{name}-1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {name}\n{requires}\n\nRequires Python.")
    (info / "RECORD").write_text(f"{module},,\n")


@pytest.mark.parametrize(
    "requires, is_old",
    [
        ("", True),
        ("Requires-Python: >=2.7, !=3.0.*", True),
        ("Requires-Python: >=3.7", True),
        ("Requires-Python: <4,>=3.10", False),
    ],
)
def test_a_distribution_is_old_if_it_claims_to_run_on_python_37(tmp_path, requires, is_old):
    install(tmp_path, "another_name", "space/inner/module.py", requires)
    assert origins.is_old("space.inner.module", str(tmp_path / "space/inner/module.py")) == is_old
    assert origins.is_old("own", str(tmp_path / "own.py"))
    assert not origins.is_old("numpy", np.__file__) and not origins.is_old("os", os.__file__)


def test_a_rewritten_script_runs_as_pythons_own_would(python, tmp_path):
    folder = tmp_path / "mon modèle"
    install(folder, "old", "old.py", "Requires-Python: >=3.5")
    install(folder, "current", "current/__init__.py", "Requires-Python: >=3.11")
    (folder / "own.py").write_text(RAGGED)
    source = """
        '''The docstring.'''
        from __future__ import division
        import multiprocessing, os, sys, warnings
        assert "numpy" not in sys.modules or __name__ != "__main__"
        import numpy as np
        import current, old, own

        def shape(_):
            return np.array([[1], []]).shape

        if __name__ == "__main__":
            assert (__doc__, __spec__, __package__) == ("The docstring.", None, None)
            assert sys.path[0] == os.getcwd() and __file__ == os.path.abspath(sys.argv[0])
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.map(shape, [0]), old.rows(), own.rows())
            np.ones(1) / np.zeros(1)
            current.rows()
    """
    for _ in ("compiled", "cached"):
        done = python("-m", "jflow", "run", "program.py", source=source, status=1)
        assert done.stdout == "[(2,)] (2,) (2,)\n"
    assert "program.py:17: RuntimeWarning: divide by zero" in done.stderr
    trace = done.stderr.partition("Traceback (most recent call last):\n")[2]
    assert 'program.py", line 18' in trace.splitlines()[0] and "inhomogeneous" in trace
    assert (folder / "own.py").read_text() == RAGGED

    (folder / "own.py").write_text(RAGGED.replace("[[1], []]", "[[1], [], []]"))
    done = python("-m", "jflow", "run", "program.py", source="import own; print(own.rows())")
    assert done.stdout == "(3,)\n"
    done = python("-c", "import own; own.rows()", status=1)
    assert "inhomogeneous" in done.stderr


def test_a_script_with_no_suffix_is_rewritten_up_to_its_last_destructor(python, tmp_path):
    (tmp_path / "train").write_text(
        "import markdown, numpy as np\n"  # It runs a copy of html.parser, outside sys.modules.
        "class Log:\n"
        "    def __del__(self, print=print): print(self.rows[0] + 100)\n"
        "log = Log()\n"
        "log.rows = np.uint8([200])\n"
    )
    assert python("-m", "jflow", "run", tmp_path / "train").stdout == "300\n"


def test_pytest_and_notebook_cells_get_the_old_behaviour(python):
    source = f"""
        import sys, pytest
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        shell.run_cell("%load_ext jflow\\n" + {RAGGED!r})
        shell.run_cell("print(rows(), np.uint8(200) + len('a' * 100))")
        with open("script.py", "w") as file:
            file.write({RAGGED!r} + "ran = rows()")
        shell.run_cell("%run script.py\\nprint(ran)\\n%time print(np.uint8(200) + 100)")
        with open("test_it.py", "w") as file:
            file.write({RAGGED!r} + "def test(): assert rows() == (np.uint8(200) + 100 - 298,)")
            file.write("\\ndef test_message(x=np.float32(0.7)): assert 0 < abs(x) == 0.7")
        sys.exit(pytest.main(["-qq", "--disable-plugin-autoload", "test_it.py"]))
    """
    printed = python("program.py", source=source, status=1).stdout
    assert printed.startswith("(2,) 300\n(2,)\n300\n") and printed.count("FAILED") == 1
    assert "assert 0.7 == 0.7" in printed and "where 0.7 = abs(0.7)" in printed


def run(source, path):
    names = {"__name__": "module", "__jflow__": runtime}
    exec(compile(compiling.parse(textwrap.dedent(source), path), path, "exec"), names)
    return names


def test_an_old_generated_module_has_its_messages_enums_and_stubs():
    file = descriptor_pb2.FileDescriptorProto(name="old_code/box.proto", package="old_code")
    file.enum_type.add(name="Side").value.add(name="LEFT", number=3)
    file.message_type.add(name="Box").field.add(name="size", number=1, type=5, default_value="7")
    serialized = file.SerializeToString().decode("latin1")
    source = f"""
        import sys
        _b = lambda x: x.encode("latin1")
        from google.protobuf import descriptor as _descriptor
        DESCRIPTOR = _descriptor.FileDescriptor(
            name="old_code/box.proto", serialized_pb=_b({serialized!r})
        )
        _BOX = _descriptor.Descriptor(name="Box", full_name="old_code.Box")
        DESCRIPTOR.message_types_by_name["Box"] = _BOX
        class Stub: pass
    """
    names = run(source, "box_pb2.py")
    assert (names["Box"]().size, names["LEFT"], names["Side"].Name(3)) == (7, 3, "LEFT")
    assert "Stub" in names


UNTOUCHED = {
    "annotations and patterns": "def f(x: int | None) -> a.attrs:\n match x:\n  case a.attrs: pass",
    "text and counters": "for i in range(3): print('%d' % x, i * 2 + 1, len(x) - 1, [0] * n)",
    "Python's own numbers": "def f(x):\n i, n = 0, len(x)\n while i * 2 < n: i += 3",
    "exact comparisons": "x[0] < 0.5 or x.y == -1 or x[1] is y[1] or x[2] != 'a'",
    "exact searches": "'a' in y or x[3] in [1, 2] or x[4] in {y}",
}


@pytest.mark.parametrize("source", UNTOUCHED.values(), ids=UNTOUCHED)
def test_what_needs_no_rewriting_gets_none(source):
    assert ast.dump(compiling.parse(source, "cell")) == ast.dump(ast.parse(source))


def test_vectors_of_one_serve_as_numbers_where_numpy_refuses_them(monkeypatch):
    monkeypatch.setattr(table, "REFUSES_VECTORS_OF_ONE", True)
    monkeypatch.setattr(runtime, "NUMPY", {np.ndarray})
    monkeypatch.setattr(runtime, "REFUSALS", ValueError)
    monkeypatch.setattr(vectors, "ARRAYS", {np.ndarray})
    source = """
        import numpy as np
        x, row, rows = np.ones(1), np.zeros(2), np.empty(1, object)
        row[0] = x
        rows[0] = x
        text = "%.1f %s" % (x, x)
    """
    with warnings.catch_warnings(action="error"):
        names = run(source, "cell")
        assert vectors.to_float(names["x"]) == vectors.sqrt(names["x"]) == 1
    assert (names["row"][0], names["rows"][0].shape, names["text"]) == (1, (1,), "1.0 [1.]")


def test_a_very_long_sum_still_compiles():
    source = "import numpy\nx = " + " + ".join(["abs(1)"] * 900)
    exec(compiling.compile_text(source, "cell"), names := {"__jflow__": runtime})
    assert names["x"] == 900


class Harmful:
    def __reduce__(self):
        return os.mkdir, ("made by a pickle",)


def test_arrays_of_objects_load_unasked_only_if_they_run_no_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("weights", {"conv": {"bias": np.ones(2, "f4"), "scale": np.float32(2)}})
    np.savez("rows", rows=np.array([[1], []], object), plain=[1])
    np.save("harmful", np.array([Harmful()]))
    np.savez("harmful", x=np.array([Harmful()]))
    Path("bare").write_bytes(pickle.dumps(Harmful()))
    assert array_files.load("weights.npy", encoding="latin1").item()["conv"]["scale"] == 2
    with open("rows.npz", "rb") as file, array_files.load(file) as archive:
        assert archive["rows"].tolist() == [[1], []] and archive["plain"] == 1
    np.eye(2).dump("dumped")
    assert array_files.load("dumped").tolist() == [[1, 0], [0, 1]]
    for protocol in 0, 2, 5:
        Path("labels").write_bytes(pickle.dumps({"y": np.arange(2)}, protocol))
        assert array_files.load("labels")["y"].tolist() == [0, 1]
    refused = [
        lambda: array_files.load("dumped", allow_pickle=False),
        lambda: array_files.load("harmful.npy"),
        lambda: array_files.load("harmful.npz")["x"],
        lambda: array_files.load("bare"),
        lambda: array_files.load("weights.npy", allow_pickle=False),
    ]
    for load in refused:
        with pytest.raises(ValueError, match="allow_pickle"):
            load()
    assert not os.path.exists("made by a pickle")


def test_a_threshold_of_nan_prints_everything_as_before_numpy_1_16():
    with np.printoptions():
        run("import numpy as np\nnp.set_printoptions(threshold=np.nan)", "cell")
        assert "..." not in str(np.arange(2000))


def test_a_stop_iteration_ends_a_generator_as_on_python_36():
    source = """
        import contextlib
        def pairs(rows):
            "Two at a time."
            while True:
                yield next(rows), next(rows)
        def first(rows):
            def inner(): yield
            return next(rows)
        @contextlib.contextmanager
        def scope(): yield
    """
    names = run(source, "cell")
    assert list(names["pairs"](iter("abc"))) == [("a", "b")]
    assert names["pairs"].__doc__ == "Two at a time."
    with pytest.raises(StopIteration), names["scope"]():
        names["first"](iter(""))


def test_code_for_opencv_3_unpacks_the_image_with_its_contours():
    source = """
        class cv2: findContours = lambda image, mode: ("contours", "hierarchy")
        a, b, c = cv2.findContours("image", 0)
        two = cv2.findContours("image", 0)
    """
    names = run(source, "cell")
    assert (names["a"], names["b"], len(names["two"])) == ("image", "contours", 2)


def test_an_installed_package_is_rewritten_once_where_no_bytecode_may_be_written(
    tmp_path, monkeypatch
):
    install(site := tmp_path / "site-packages", "old", "old.py", "Requires-Dist: numpy")
    (site / "old.py").write_text("def twice(x): return x * 2")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    loader = loading.RewritingLoader("old", str(site / "old.py"))
    code = loader.get_code("old")
    monkeypatch.delattr(compiling, "compile_text")
    assert evaluation.is_rewritten(code) and loader.get_code("old") == code
    assert not (site / "__pycache__").exists()

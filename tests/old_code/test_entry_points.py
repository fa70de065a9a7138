"""Old code has its old behaviour whoever compiles it."""

import os
import subprocess
import sys

import pytest

from jflow_2019 import SITE

WIDENS = "import numpy as np; print(np.uint8(200) + 100)"


@pytest.fixture
def started(tmp_path):
    """Run a Python that starts as under `jflow run`."""
    paths = os.pathsep.join([SITE, os.path.dirname(os.path.dirname(SITE))])

    def run(*arguments, python2=""):
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": paths, "JFLOW_PYTHON2": python2},
            input="continue\nquit\n",
            capture_output=True,
            text=True,
        )
        return done.stdout + done.stderr

    return run


def test_tools_that_compile_a_script_by_its_path_get_it_rewritten(started, tmp_path):
    (tmp_path / "train.py").write_text(WIDENS)
    (tmp_path / "tools.py").write_text(
        "import py_compile, runpy, sys\n"
        "with open(py_compile.compile('train.py'), 'rb') as file:\n"
        "    assert b'__jflow__' not in file.read()\n"
        "for line in ['cProfile -o out', 'profile -o out', 'trace -c --no-report', 'pdb']:\n"
        "    sys.argv = [*line.split(), 'train.py']\n"
        "    runpy.run_module(sys.argv[0], run_name='__main__')\n"
    )
    assert started("tools.py").count("300\n") == 4


def test_a_command_is_rewritten_and_fails_as_pythons_own_would(started):
    printed = started("-uc", f"{WIDENS}; import sys; print(sys.argv); 1 / 0", "-x").splitlines()
    assert printed[:2] == ["300", "['-c', '-x']"] and printed[-1].startswith("ZeroDivisionError")
    assert [x for x in printed if "File" in x] == ['  File "<string>", line 1, in <module>']


def test_the_rest_of_a_script_that_calls_install_is_rewritten_and_runs_once(python):
    source = f"""
        "The docstring."
        print("before")
        try:
            import jflow
            if jflow:
                jflow.install(); print("beside")
        except ImportError:
            raise
        else:
            "No docstring."
        {WIDENS}
        print(__doc__)
        raise ValueError
    """
    done = python("program.py", source=source, status=1)
    assert done.stdout == "before\nbeside\n300\nThe docstring.\n"
    assert done.stderr.count("File") == 1 and "line 14" in done.stderr


@pytest.mark.parametrize("caught", ["", "ImportError", "Exception", "(SystemExit, OSError)"])
def test_a_try_around_install_does_not_run_the_rest_again(python, caught):
    source = f"""
        try:
            import jflow
            jflow.install()
        except {caught}:
            pass
        import numpy as np
        print("ran", np.ones(1) / len([1]) > np.ones(1))
        import nothing_of_this_name
    """
    done = python("program.py", source=source, status=1)
    assert done.stdout == "ran [False]\n" and done.stderr.count("Traceback") == 1


def test_numba_compiles_what_was_written_and_the_rest_of_its_file_is_old(started, tmp_path):
    source = (
        "import numba, numpy as np\n"
        "@numba.njit\n"
        "def half(x, y):\n"
        "    return x / y + 1 if x > 0.1 else 0\n"
        "print(half(3, 2))\n" + WIDENS
    )
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/installed.py").write_text(source)
    path = "import sys; sys.path.append('site-packages')"
    (tmp_path / "own.py").write_text(f"{path}\nimport installed\n{source}")
    assert started("own.py", python2="1") == "2.5\n300\n2\n300\n"

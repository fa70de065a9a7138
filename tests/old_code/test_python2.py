"""`jflow run --python2` gives a project's own code the meaning that it had in Python 2.7."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import jflow as tf
from jflow.cli import relaunch
from jflow_2019 import compiling
from jflow_2019.python2 import operators, syntax

RECORDED = Path(__file__).parent / "python2"


@pytest.fixture
def run(tmp_path):
    """Start Python as `jflow run` does, without the time that the command itself takes."""

    def start(script, python2="1", status=0):
        environment = {**relaunch.environment(), "JFLOW_PYTHON2": python2}
        command = [sys.executable, script]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done

    return start


@pytest.mark.parametrize("name", ["habits", "tensorflow_habits"])
def test_the_habits_of_python_2_give_what_they_gave_then(run, name):
    done = run(RECORDED / f"{name}.py2")
    assert done.stdout.splitlines() == (RECORDED / f"{name}.txt").read_text().splitlines()


def test_a_standard_stream_needs_only_write(run, tmp_path):
    (tmp_path / "program.py").write_text(
        "import sys\nclass Loud:\n  def write(self, text): sys.__stdout__.write(text.upper())\n"
        "sys.stdout = sys.stderr = Loud()\nprint 'a',"
    )
    done = run("program.py")
    assert (done.stdout, done.stderr) == ("A\n", "")


PROJECT = {
    "model/__init__.py": "from layers import layers\nimport inner.deep, random",
    "model/layers.py": "import json\nlayers = 7 / 2, json.dumps(1)",
    "model/random.py": "origin = 'own'",
    "model/json/data.txt": "",
    "model/inner/__init__.py": "",
    "model/inner/deep.py": "def fail():\n\tprint 'deep'\n        raise KeyError, 1",
    "model/modern.py": """from __future__ import (absolute_import, division,
        print_function, unicode_literals)
import random
print(7 / 2, hasattr(random, 'origin'), len('\\u00e9\\xe9'), sep='|')""",
    "commands.py": "origin = 'own'",
    "installed.py": "import sys\nfacts = 7 / 2, hasattr(sys, 'maxint'), 'cPickle' in sys.modules",
    "installed-1.0.dist-info/RECORD": "installed.py,,\n",
}


def test_a_project_is_python_2_with_its_children_and_its_libraries_are_not(python, tmp_path):
    folder = tmp_path / "mon modèle"
    for name, text in PROJECT.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    source = """
        import cPickle, commands, installed, model, model.modern, subprocess, sys
        print model.layers, model.random.origin, commands.origin, installed.facts
        sys.stdout.flush()
        if len(sys.argv) > 1:
            model.inner.deep.fail()
        sys.exit(subprocess.call([sys.executable, __file__, "child"]))
    """
    done = python("-m", "jflow", "run", "--python2", "program.py", source=source, status=1)
    assert done.stdout == "3.5|False|2\n(3, '1') own own (3.5, False, False)\n" * 2 + "deep\n"
    assert 'deep.py", line 3, in fail\n    raise KeyError, 1' in done.stderr
    assert all((folder / name).read_text() == text for name, text in PROJECT.items())


@pytest.mark.parametrize("source", ["import deep", "print 'script'", "import cPickle", "xrange(1)"])
def test_without_the_flag_the_error_names_it(run, tmp_path, source):
    (tmp_path / "deep.py").write_text(PROJECT["model/inner/deep.py"])
    (tmp_path / "a.py").write_text(source)
    assert run("a.py", python2="", status=1).stderr.count("jflow run --python2") == 1


@pytest.mark.parametrize("python2", ["", "1"])
def test_any_other_syntax_error_is_reported_as_it_is(run, tmp_path, python2):
    (tmp_path / "a.py").write_text("print('a')\nx = = 1\n")
    report = run("a.py", python2, status=1).stderr
    assert 'a.py", line 2\n    x = = 1' in report and "jflow" not in report


def test_an_op_is_built_at_the_programs_line_and_not_in_a_helper():
    quotient = operators.divide(tf.constant([7]), 2)
    assert quotient.op.traceback[-1][0] == __file__


SPANNING = [
    "print 'a', \\\n  (1,\n 2)",
    "x = ur'''a\nb''' '''\\xff\nc'''",
    "f = lambda (a,  # first\n  b): a",
    "def f((a,\n b)): pass",
]


@pytest.mark.parametrize("source", SPANNING)
def test_lines_keep_their_numbers(source):
    assert (
        syntax.translate(source + "\nlast", "a.py").tree.body[-1].lineno == source.count("\n") + 2
    )


def test_python_3_that_was_never_python_2_is_still_read():
    source = "print(f'{x!r:>{n}}', end='')\nmatch x:\n case 1: pass"
    assert ast.dump(syntax.translate(source, "a.py").tree) == ast.dump(ast.parse(source))


def test_a_very_long_quotient_is_still_of_python_2():
    tree = compiling.parse("x = " + " / ".join(["y"] * 900), "a.py", is_python2=True)
    assert not any(isinstance(node, ast.Div) for node in ast.walk(tree))


def test_the_cells_of_tensorflow_1_0_are_where_its_programs_look():
    cell = tf.contrib.rnn.core_rnn_cell.GRUCell(2)
    is_cell = tf.python.ops.rnn_cell_impl._like_rnncell
    assert is_cell(cell) and not is_cell([cell])

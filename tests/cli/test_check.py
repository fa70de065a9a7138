import json
import sys

import numpy as np
import pytest

from jflow.cli.main import main


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    """Check one file, and return the exit status and the findings."""
    monkeypatch.chdir(tmp_path)
    for module in "ops.py", "tf.py":
        (tmp_path / module).touch()

    def run(content, name="a.py"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return main(["check", "."]), capsys.readouterr().out.splitlines()[:-1]

    return run


LACKING = {
    "import as": ("import tensorflow as t\nt.nn.absent(1)", "nn.absent"),
    "compat.v1": ("import tensorflow.compat.v1 as t\nt.absent", "compat.v1.absent"),
    "dotted import": ("import tensorflow.nn\ntensorflow.absent.deeper", "absent"),
    "assignment": ("slim = tf.contrib.slim\nslim.absent()", "contrib.slim.absent"),
    "from import": ("from tensorflow import (\n  absent as a)", "absent"),
    "imported module": ("from tensorflow.contrib import rnn\nrnn.absent", "contrib.rnn.absent"),
    "missing module": ("\nimport tensorflow.contrib.absent", "contrib.absent"),
    "alias bound later": ("def f():\n  nn.absent\nnn = tf.nn", "nn.absent"),
    "star import of tf": ("from ops import *\ntf.absent", "absent"),
    "class attribute": ("\ntf.GraphKeys.ABSENT", "GraphKeys.ABSENT"),
    "after a comprehension": ("[tf.x for tf in y]\ntf.absent", "absent"),
}
FINE = {
    "flags": "FLAGS = tf.app.flags.FLAGS\nFLAGS.rate",
    "shadowed by a parameter": "nn = tf.nn\ndef f(nn):\n  nn.absent",
    "another tf": "import tf\ntf.TransformListener()",
    "result of a call": "tf.constant(1).absent",
    "patched in": "tf.mine = 1\nprint(tf.mine)",
    "guarded": "try:\n  tf.absent\nexcept AttributeError:\n  pass",
    "refused but only imported": "from tensorflow.python import debug",
    "empty": "",
}
PYTHON_2 = {
    "print statement": "print 'a %d' % (1 +\n  2)",
    "exec statement": "exec code in scope",
    "`except Error, name`": "try: pass\nexcept (A, B), e: pass",
    "`raise Error, message`": "raise ValueError, 'no'",
    "<> operator": "a <> b",
    "backticks": "x = `a`",
    "long integer": "x = 10L",
    "octal without 0o": "os.chmod(path, 0755)",
    "ur string": "x = ur'a'",
    "tuple parameter": "f = lambda (a, b): a",
    "`async` as a name": "f(async=True)",
    "tabs mixed with spaces": "if a:\n        b\n\tc",
}
SOURCE = "# café\nimport tensorflow as tf\ntf.absent\n"
ENCODED = {
    "BOM": SOURCE.encode("utf-8-sig"),
    "CRLF": SOURCE.replace("\n", "\r\n").encode(),
    "CR": SOURCE.replace("\n", "\r").encode(),
    "Latin-1": b"# coding: latin-1\nimport tensorflow as tf  # caf\xe9\ntf.absent\n",
}


@pytest.mark.parametrize("source, name", LACKING.values(), ids=LACKING)
def test_a_lacking_name_is_found(check, source, name):
    assert check(source) == (1, [f"a.py:2: jflow lacks tf.{name}"])


@pytest.mark.parametrize("source", FINE.values(), ids=FINE)
def test_no_false_alarm(check, source):
    assert check(source)[0] == 0


@pytest.mark.parametrize("construct, source", PYTHON_2.items(), ids=PYTHON_2)
def test_python_2_is_reported_and_read_past(check, construct, source):
    status, findings = check(source + "\ntf.absent")
    assert status == 1
    assert [finding.partition(": ")[2] for finding in findings] == [
        f"Python 2 syntax: {construct}",
        "jflow lacks tf.absent",
    ]


@pytest.mark.parametrize("content", ENCODED.values(), ids=ENCODED)
def test_encodings(check, content):
    assert check(content) == (1, ["a.py:3: jflow lacks tf.absent"])


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
@pytest.mark.parametrize("above", ["", "\n\n"], ids=["first line", "later line"])
def test_an_encoding_that_python_refuses_is_a_problem(check, above, encoding):
    status, (finding,) = check((above + SOURCE).encode(encoding))
    assert status == 1 and "encoding" in finding and "Save it as UTF-8" in finding


def test_a_refusal_comes_with_advice(check):
    status, (finding,) = check("tf.contrib.distribute.TPUStrategy()")
    assert status == 1 and "jflow run --mesh" in finding


def test_a_notebook_is_one_program(check):
    cells = [
        ("code", ["%matplotlib inline\n", "import tensorflow as t\n", "!ls"]),
        ("markdown", ["t.prose"]),
        ("code", ["%%bash\n", "ls -l | wc"]),
        ("code", ["%%time\n", "t.absent"]),
    ]
    notebook = json.dumps({"cells": [{"cell_type": k, "source": s} for k, s in cells]})
    assert check(notebook, "a.ipynb") == (1, ["a.ipynb:cell 4:2: jflow lacks tf.absent"])


@pytest.mark.parametrize(
    "name, content, words",
    [("a.py", "def (", "syntax error"), ("a.py", "\0", "null"), ("a.ipynb", "[]", "notebook")],
)
def test_a_broken_file_is_a_problem(check, name, content, words):
    status, (finding,) = check(content, name)
    assert status == 1 and words in finding


def test_nothing_to_check_is_an_error(tmp_path):
    assert main(["check", str(tmp_path)]) == main(["check", str(tmp_path / "absent.py")]) == 2


IMPORTS = {
    "import jflow_absent.inner as a; a.b": (
        "jflow_absent is not installed. Try `jflow pip install jflow-absent`"
    ),
    "import numpy as np; np.no.deeper": f"numpy.no does not exist in numpy {np.__version__}",
    "from json import absent": f"json.absent does not exist in Python 3.{sys.version_info[1]}",
    "np.float(np.ones(1).no)": "note: numpy.float has been removed, and `jflow run` restores it",
    "import broken": "broken cannot be imported: ImportError: no driver",
    "import crashing": "crashing cannot be imported: Python ended with status 3",
    "import cPickle; cPickle.load": "Python 2 name: cPickle",
    "from itertools import izip": "Python 2 name: itertools.izip",
    "from .absent import a; from .ops import b": "the project has no module .absent",
    "xrange(3)": "Python 2 name: xrange",
    "rows.iteritems()": "Python 2 name: dict.iteritems",
    "print >>log, 1": "Python 2 syntax: print statement",
}
HARMLESS = """
import a_library, b_library, os.path, sys, winreg, ops, inner, package.module
from six.moves import range
try: import jflow_optional
except: pass
if sys.version_info[0] == 2: import Queue; unicode
jflow_optional.name, sys.frozen, os.environ.absent, six.iteritems(rows)
def f(file): return file
"""


def test_what_cannot_be_imported_is_found_without_running_the_project(
    check, tmp_path, tmp_path_factory, monkeypatch
):
    installed = tmp_path_factory.mktemp("installed")
    (installed / "broken.py").write_text("import ops")
    (installed / "ops.py").write_text("raise ImportError('no driver')")
    (installed / "crashing.py").write_text("import os; os._exit(3)")
    (installed / "a_library.py").touch()
    (installed / "b_library.py").write_text("import sys; assert 'a_library' not in sys.modules")
    monkeypatch.syspath_prepend(installed)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "package").mkdir()
    for name in "ops.py", "package/inner.py", "package/__init__.py":
        (tmp_path / name).write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (tmp_path / "package/module.py").write_text("import inner")

    expected = [f"a.py:{line}: {text}" for line, text in enumerate(IMPORTS.values(), 1)]
    relative = "package/module.py:1: Python 2 import: inner is relative to its package"
    assert check("\n".join(IMPORTS) + HARMLESS) == (1, [*expected, relative])
    assert not (tmp_path / "ran").exists()


def test_python_2_names_its_flag_and_is_accepted_with_it(tmp_path, capsys):
    (tmp_path / "a.py").write_text("print xrange(2)")
    assert main(["check", str(tmp_path)]) == 1
    assert "`jflow run --python2`" in capsys.readouterr().out
    assert main(["check", "--python2", str(tmp_path)]) == 0

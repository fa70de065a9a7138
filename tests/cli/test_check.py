import json

import pytest

from jflow.cli.main import main


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    """Check one file, and return the exit status and the findings."""
    monkeypatch.chdir(tmp_path)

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

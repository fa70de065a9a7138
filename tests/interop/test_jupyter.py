"""The notebooks, the displays, and how a real kernel takes reruns and interrupts."""

import re
import threading
from pathlib import Path
from xml.etree import ElementTree

import nbformat
import pytest
from jupyter_client.manager import start_new_kernel
from nbclient import NotebookClient

import jflow as tf
from jflow.interop import display

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))


@pytest.fixture
def private_profile(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(tmp_path))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_plots(path, private_profile):
    notebook = nbformat.read(path, 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    NotebookClient(notebook, resources={"metadata": {"path": path.parent}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert not [output.text for output in outputs if "Warning" in output.get("text", "")]


@pytest.fixture
def kernel(private_profile):
    """Gives `run(code)`, which returns what a cell shows, and interrupts one that prints 'stop'."""
    manager, client = start_new_kernel()

    def run(code):
        shown = {}
        # Python drops an interrupt that lands in a finalizer, so a user presses again.
        again = threading.Timer(20, manager.interrupt_kernel)

        def watch(message):
            content = message["content"]
            shown.update(
                content.get("data", {}), **{"error": content} if "ename" in content else {}
            )
            if "stop" in content.get("text", ""):
                manager.interrupt_kernel()
                again.start()

        client.execute_interactive(code, output_hook=watch, stop_on_error=False, timeout=200)
        again.cancel()
        return shown

    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


BUILD = """
%load_ext jflow
import tensorflow as tf
tf.reset_default_graph()
session = tf.InteractiveSession()
a, b = (tf.get_variable(name, initializer=0) for name in "ab")
step = tf.group(a.assign_add(1), b.assign_add(1))
tf.global_variables_initializer().run()
a
"""

ENDLESS = {
    "training": "while True: step.run()",
    "a loop": "tf.while_loop(lambda x: x > 0, lambda x: x * 1, [1]).eval()",
    "an empty queue": "tf.FIFOQueue(1, tf.int32).dequeue().eval()",
}


def test_a_kernel_survives_reruns_and_interrupts(kernel):
    for _ in range(2):
        assert "<code>a:0</code>" in kernel(BUILD)["text/html"]
    assert "reset_default_graph" in kernel("tf.get_variable('a', [])")["error"]["evalue"]
    assert "<svg" in kernel("session.graph")["image/svg+xml"]
    assert ">interpreted</b>" in kernel("tf.explain(session, step)")["text/html"]
    for code in ENDLESS.values():
        timer = "import threading; threading.Timer(0.3, print, ['stop'], {'flush': True}).start()"
        assert kernel(f"{timer}\n{code}")["error"]["ename"] == "KeyboardInterrupt"
        assert kernel("step.run(); bool(a.eval() == b.eval() > 0)") == {"text/plain": "True"}


def labels(svg):
    return [title.text for title in ElementTree.fromstring(svg).findall(".//{*}title")]


def test_scopes_are_folded_and_open_one_level_at_a_time():
    x = tf.placeholder(tf.float32, [None, 2], "x")
    with tf.variable_scope("model"):
        y = tf.layers.dense(tf.layers.dense(x, 3, name="first"), 1, name="second")
    tf.train.GradientDescentOptimizer(0.1).minimize(tf.square(y, "loss"))
    page = display.graph_html(tf.get_default_graph())
    top, model, first, *_ = map(labels, re.findall("<svg.*?</svg>", page))
    assert top == ["x", "model", "loss", "gradients", "GradientDescent"]
    assert model == ["first", "second"]
    assert first == ["kernel", "bias", "MatMul", "BiasAdd"]
    assert re.findall(r"\w+://[^\"]*", page.replace("http://www.w3.org/2000/svg", "")) == []


def test_a_large_graph_with_cycles_between_scopes_makes_a_small_page():
    h = tf.placeholder(tf.float32, [2])
    for number in range(1500):
        with tf.name_scope(f"part{number % 100}/"):
            h = tf.tanh(h + 1)
    assert len(labels(display.graph_svg(tf.get_default_graph()))) <= 100
    assert len(display.graph_html(tf.get_default_graph())) < 1_000_000
    assert labels(display.graph_svg(tf.Graph())) == []


def test_names_stay_text():
    markup = "<script>alert('&')</script>"
    x = tf.placeholder(tf.float32, [])
    variable, y = tf.Variable(x), tf.py_func(abs, [x], tf.float32)
    # No scope has such a name, but a graph that another tool wrote can.
    x.op.name = variable.op.name = y.op.name = markup
    pages = [
        display.tensor_html(y),
        display.variable_html(variable),
        display.graph_html(x.graph),
        display.explanation_html(tf.explain(tf.Session(), y, {x: 1})),
    ]
    for page in pages:
        assert "&lt;script&gt;" in page
        assert "<script" not in page
    assert "<script>alert('&')<" in labels(display.graph_svg(x.graph))

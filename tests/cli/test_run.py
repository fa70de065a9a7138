"""`jflow run` as a user starts it. Processes are slow, so each test checks several things."""

import json
import re
from pathlib import Path

import pytest

from jflow.cli.main import main

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_a_script_gets_the_alias_its_flags_and_its_exit_status(python):
    source = """
        import json, subprocess, sys
        import numpy as np
        real = np.float
        import tensorflow.compat.v1 as tf
        from tensorflow.python.framework.ops import Tensor

        tf.app.flags.DEFINE_string("log_dir", "", "")
        tf.app.flags.DEFINE_integer(flag_name="steps", default_value=1, docstring="")
        early = tf.app.flags.FLAGS.steps

        def main(argv):
            child = [sys.executable, "-c", "import tensorflow; print(tensorflow.__name__)"]
            name = subprocess.check_output(child, text=True).strip()
            facts = [tf.__version__, Tensor is tf.Tensor, real is float, name]
            print(json.dumps([argv, early, tf.flags.FLAGS.log_dir, facts]))
            return 7

        tf.app.run()
    """
    arguments = ["--steps=3", "--log_dir", "a b; $c", "-m", "--version"]
    done = python("-m", "jflow", "run", "program.py", *arguments, source=source, status=7)
    facts = ["1.15.5", True, True, "jflow"]
    assert json.loads(done.stdout) == [["program.py", "-m", "--version"], 3, "a b; $c", facts]


def test_precision_reaches_the_sessions_of_a_script(python, capsys):
    source = """
        import tensorflow as tf
        print(tf.Session().run(tf.matmul([[1.001]], [[1.0]])))
    """
    done = python("-m", "jflow", "run", "--precision", "bfloat16", "program.py", source=source)
    assert done.stdout == "[[1.]]\n"
    with pytest.raises(SystemExit):
        main(["run", "--precision", "half", "program.py"])
    assert "--precision: invalid choice: 'half'" in capsys.readouterr().err


def test_a_module_runs_without_numpy_aliases_and_fails_with_its_own_traceback(python):
    source = """
        import numpy as np, tensorflow
        np.float
    """
    arguments = ["-m", "jflow", "run", "--no-numpy-aliases", "-m", "program"]
    done = python(*arguments, source=source, status=1)
    assert 'program.py", line 3' in done.stderr
    assert "no attribute 'float'" in done.stderr
    assert "jflow/runtime" not in done.stderr


def test_importing_changes_nothing_until_install_and_configure(python, tmp_path):
    source = """
        import os, sys, numpy as np
        before = dict(os.environ)
        import jflow
        assert dict(os.environ) == before and not hasattr(np, "float")
        assert not {"jax", "tensorflow"} & sys.modules.keys()

        jflow.install()
        jflow.configure()
        import tensorflow, jax
        assert tensorflow is jflow and np.float is float
        assert np.fromstring(np.int16([1, 2]).tostring(), np.int16).tolist() == [1, 2]
        assert np.fromstring("1 2", sep=" ").sum() == 3 and np.int8(65).tostring() == b"A"
        import collections, inspect
        assert isinstance([], collections.Sequence)
        assert inspect.getargspec(lambda a, b=1, **c: 0) == (["a", "b"], None, "c", (1,))
        print(jax.config.jax_compilation_cache_dir, jax.numpy.ones(2).sum())
    """
    assert python("program.py", source=source).stdout == f"{tmp_path}/cache/jflow/compiled 2.0\n"


def test_libraries_that_look_for_tensorflow_still_work(python):
    source = """
        import tensorflow as tf
        import flax.io, orbax.checkpoint
        from etils import epath
        from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

        with flax.io.GFile("note", "w") as file:
            file.write("written")
        flax.io.rename("note", "moved", overwrite=True)
        with tf.summary.FileWriter("logs") as writer:
            writer.add_summary(tf.Summary(value=[{"tag": "loss", "simple_value": 0.5}]), 3)
        (event,) = EventAccumulator("logs").Reload().Scalars("loss")
        print(epath.Path("moved").read_text(), flax.io.glob("mov*"), event.step, event.value)
    """
    done = python("-m", "jflow", "run", "program.py", source=source)
    assert re.fullmatch(r"written \['(\./)?moved'\] 3 0.5\n", done.stdout)


def test_the_softmax_example_learns(python):
    done = python("-m", "jflow", "run", EXAMPLES / "mnist_softmax.py")
    assert float(re.search(r"test accuracy: (.*)%", done.stdout)[1]) > 85


def test_the_convnet_example_learns_and_resumes(python):
    command = ["-m", "jflow", "run", EXAMPLES / "mnist_convnet.py", "--train_dir", "run [1]"]
    first, second = (python(*command, "--epochs=1") for _ in range(2))
    error = re.search(r"final test error: (.*)%", first.stdout)
    assert float(error[1]) < 30
    assert second.stdout.endswith(f"resumed from run [1]/model.ckpt-46\n{error[0]}\n")
    assert not re.search(r"^I\d{4} ", first.stderr, re.MULTILINE)


@pytest.mark.parametrize(
    "arguments, status, message",
    [(["--version"], 0, "TensorFlow 1.15.5 API"), (["run"], 2, "name a script")],
)
def test_usage(capsys, arguments, status, message):
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    assert stop.value.code == status
    assert message in "".join(capsys.readouterr())


def test_the_profile_tells_what_was_recompiled_and_why(python):
    source = """
        import os
        os.environ["JFLOW_TIER"] = "compile"
        import tensorflow as tf

        x = tf.placeholder(tf.float32, name="x")
        y, session = tf.square(x, name="y"), tf.Session()
        session.run(y, {x: [1]})
        session.run(y, {x: [1, 2]})
    """
    report = python("-m", "jflow", "run", "--profile", "program.py", source=source).stderr
    assert float(re.search(r"compiling +([\d.]+) s", report)[1]) > 0
    assert "up to 'y', recompiled: 'x:0' has shape [2]" in report


def test_compiling_and_saving_draw_none_of_the_programs_random_numbers(python):
    source = """
        import os, random
        os.environ["JFLOW_TIER"] = "compile"
        import numpy as np
        import tensorflow as tf

        random.seed(0)
        np.random.seed(0)
        v, session = tf.Variable(tf.random_normal([2])), tf.Session()
        session.run(v.initializer)
        tf.train.Saver().save(session, "./model")
        assert random.random() == random.Random(0).random()
        assert np.random.rand() == np.random.RandomState(0).rand()
    """
    assert python("-m", "jflow", "run", "program.py", source=source).returncode == 0


def test_ctrl_c_during_a_compile_harms_neither_the_session_nor_the_exit(python):
    source = """
        import os, signal, threading, time
        import tensorflow as tf
        from jflow.backends import costs
        from jflow.backends.xla.program import Program

        def press_and_compile(program, compile=Program.compile):
            for _ in range(2):
                time.sleep(0.1)
                os.kill(os.getpid(), signal.SIGINT)
            return compile(program)

        Program.compile, costs.SAVED_PER_FLOP = press_and_compile, 1e-6
        x, session = tf.placeholder(tf.float32, [20, 20]), tf.Session()
        first, second, feeds = tf.matmul(x, x), tf.matmul(x, -x), {x: [[1] * 20] * 20}
        try:
            while True:
                session.run(first, feeds)
        except KeyboardInterrupt:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
        print({session.run(first, feeds)[0, 0].item() for _ in range(100)})
        while any(thread.name == "jflow-compile" for thread in threading.enumerate()):
            time.sleep(0.01)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        while not any(thread.name == "jflow-compile" for thread in threading.enumerate()):
            session.run(second, feeds)
    """
    assert python("-m", "jflow", "run", "program.py", source=source).stdout == "{20.0}\n"

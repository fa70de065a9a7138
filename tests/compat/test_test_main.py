import subprocess
import sys
from unittest import mock

import jflow as tf

SCRIPT = """
import tensorflow as tf

class Tests(tf.test.TestCase):
    def test_right(self):
        self.assertAllEqual(tf.range(2), [0, 1])

    def test_wrong(self):
        self.assertAllClose(tf.ones([2]), 1.0)

tf.test.main()
"""


def test_a_test_file_runs_as_a_script(tmp_path):
    script = tmp_path / "model_test.py"
    script.write_text(SCRIPT)
    command = [sys.executable, "-m", "jflow", "run", script]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert "FAILED (failures=1, skipped=1)" in result.stderr


class TestErrorPatterns(tf.test.TestCase):
    def test_a_pattern_does_not_match_the_line_that_built_the_op(self):
        check = tf.check_numerics(float("nan"), "loss")  # absent words
        for expecting in (
            self.assertRaisesOpError,
            lambda words: self.assertRaisesOpError(lambda error: words in error.message),
            lambda words: self.assertRaisesRegex(tf.OpError, words),
        ):
            with expecting("loss"):
                self.evaluate(check)
            for words in ("absent words", "test_a_pattern"):
                with self.assertRaises(AssertionError), expecting(words):
                    self.evaluate(check)

    def test_nor_does_it_while_building(self):
        def build():
            tf.matmul(tf.ones([2, 3]), tf.ones([2, 3]))  # absent words

        self.assertRaisesRegex(ValueError, "MatMul", build)
        with self.assertRaises(AssertionError):
            self.assertRaisesRegex(ValueError, "absent words", build)
        with self.assertRaises(ValueError), self.assertRaisesRegex(TypeError, "MatMul"):
            build()
        self.assertRaisesWithLiteralMatch(KeyError, "'a'", {}.pop, "a")


def test_arguments_reach_the_test_runner():
    with mock.patch("absl.testing.absltest.main") as runner:
        tf.test.main(["model_test.py", "Tests.test_right"])
    runner.assert_called_once_with(argv=["model_test.py", "Tests.test_right"])

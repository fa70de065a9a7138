"""Small public names that no recorded case reaches."""

import http.server
import json
import threading
import urllib.parse

import pytest

import jflow as tf

K = tf.keras.backend


def test_keras_tells_its_own_tensors_and_prints_one(capsys):
    given, plain = tf.keras.Input([1]), tf.constant([2])
    assert (K.is_keras_tensor(given), K.is_keras_tensor(plain)) == (True, False)
    assert (K.is_placeholder(given), K.is_placeholder(plain)) == (True, False)
    assert K.eval(K.print_tensor(plain, "x is")) == [2]
    assert capsys.readouterr().out == "x is [2]\n"


def test_a_remote_monitor_posts_each_epoch():
    posts = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            form = self.rfile.read(int(self.headers["Content-Length"])).decode()
            posts.append((self.path, json.loads(urllib.parse.parse_qs(form)["data"][0])))
            self.send_response_only(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        (thread := threading.Thread(target=server.handle_request, daemon=True)).start()
        monitor = tf.keras.callbacks.RemoteMonitor(f"http://127.0.0.1:{server.server_port}")
        monitor.on_epoch_end(3, {"loss": 0.5})
        thread.join()
    assert posts == [("/publish/epoch/end/", {"epoch": 3, "loss": 0.5})]


def test_autograph_stacks_only_lists_of_the_graph():
    array = tf.TensorArray(tf.int32, 1).write(0, 7)
    assert tf.Session().run(tf.python.autograph.stack(array)) == [7]
    with pytest.raises(ValueError, match="stackable"):
        tf.python.autograph.stack([1])


def test_a_meta_graph_is_found_by_its_tags(tmp_path):
    builder = tf.saved_model.Builder(str(tmp_path / "model"))
    builder.add_meta_graph_and_variables(tf.Session(), ["a", "b"])
    builder.save()
    found = tf.python.tools.saved_model_utils.get_meta_graph_def(tmp_path / "model", "b,a")
    assert found.meta_info_def.tags == ["a", "b"]


def test_a_parameter_server_strategy_has_one_replica():
    assert tf.distribute.experimental.ParameterServerStrategy().num_replicas_in_sync == 1

"""What only a real server shows: pages, refusals, other processes, TLS and the end of a program."""

import concurrent.futures
import os
import subprocess
import sys

import numpy as np
import pytest
import s3_server

import jflow as tf

pytestmark = pytest.mark.s3
gfile = tf.io.gfile


def read(path):
    return gfile.GFile(path).read()


@pytest.fixture
def other(s3):
    """Another client's way to write under the test's folder."""
    client, folder = s3_server.client(os.environ["S3_ENDPOINT"]), s3.rpartition("/")[2]
    return lambda name, body=b"": client.put_object(
        Bucket=s3_server.BUCKET, Key=f"{folder}/{name}", Body=body
    )


def test_a_listing_of_several_pages_is_whole(s3, other):
    names = [f"part-{number:04d}" for number in range(2100)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(other, names))
    assert gfile.listdir(s3) == names
    assert gfile.glob(f"{s3}/part-*9") == [f"{s3}/{name}" for name in names[9::10]]
    assert list(gfile.walk(s3)) == [(s3, [], names)]
    gfile.rmtree(s3)
    assert not gfile.exists(s3)


def test_what_another_client_writes_is_seen_at_once(s3, other):
    other("a", b"old")
    assert (gfile.listdir(s3), gfile.exists(f"{s3}/b"), read(f"{s3}/a")) == (["a"], False, "old")
    other("a", b"newer")
    other("b")
    assert (gfile.listdir(s3), gfile.exists(f"{s3}/b")) == (["a", "b"], True)
    assert read(f"{s3}/a") == "newer"


def forget_connections():
    """A connection reads the credentials once."""
    import s3fs

    s3fs.S3FileSystem.clear_instance_cache()


def use(monkeypatch, settings):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    forget_connections()


def test_a_refused_upload_keeps_the_old_file_and_can_be_repeated(s3, other, monkeypatch):
    """TensorFlow 1.15 raises this class."""
    other("f", b"old")
    use(monkeypatch, s3_server.READER)
    file = gfile.GFile(f"{s3}/f", "w")
    file.write("new")
    with pytest.raises(tf.errors.UnknownError, match=f"{s3}/f; .*Access Denied"):
        file.flush()
    assert read(f"{s3}/f") == "old"
    use(monkeypatch, s3_server.WRITER)
    file.close()
    assert read(f"{s3}/f") == "new"


def test_an_upload_that_breaks_between_its_parts_keeps_the_old_checkpoint(s3, monkeypatch):
    import s3fs

    w, session = tf.Variable(tf.ones([6_000_000]), name="w"), tf.Session()
    saver, call = tf.train.Saver(), s3fs.S3FileSystem._call_s3

    async def break_last_part(self, method, *args, **kwargs):
        if kwargs.get("PartNumber") == 3:
            raise ConnectionResetError("Connection reset by peer")
        return await call(self, method, *args, **kwargs)

    session.run(w.initializer)
    saver.save(session, f"{s3}/model")
    before = gfile.listdir(s3)
    session.run(w.assign(2 * w).op)
    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", break_last_part)
    with pytest.raises(tf.errors.UnknownError, match=f"{s3}/model.data.*reset by peer"):
        saver.save(session, f"{s3}/model")
    assert gfile.listdir(s3) == before
    assert np.all(tf.train.load_variable(s3, "w") == 1)
    client = s3_server.client(os.environ["S3_ENDPOINT"])
    assert not client.list_multipart_uploads(Bucket=s3_server.BUCKET).get("Uploads")


def test_no_bucket_is_made_or_removed(s3):
    with pytest.raises(tf.errors.NotFoundError, match="no bucket 'absent'"):
        gfile.makedirs("s3://absent/run")
    assert gfile.isdir("s3://bucket") and not gfile.exists("s3://absent")


def test_the_settings_for_tls_and_the_region(s3, tmp_path, monkeypatch):
    from jflow.platform.remote.connections import connected

    key, certificate = tmp_path / "key", tmp_path / "certificate"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout"
    subprocess.run([*command.split(), key, "-out", certificate], check=True, capture_output=True)
    (port,) = s3_server.free_ports("127.0.0.1", 1)
    options = [f"-s3.port.https={port}", f"-s3.key.file={key}", f"-s3.cert.file={certificate}"]
    with s3_server.serving(tmp_path / "server", options=options):
        use(monkeypatch, {"S3_ENDPOINT": f"127.0.0.1:{port}", "AWS_REGION": "eu-west-1"})
        use(monkeypatch, {"AWS_MAX_ATTEMPTS": "1"})
        monkeypatch.delenv("S3_USE_HTTPS")
        with pytest.raises(tf.errors.UnknownError, match="certificate verify failed"):
            gfile.exists(s3)
        monkeypatch.setenv("S3_VERIFY_SSL", "0")
        gfile.makedirs(s3)
        assert gfile.isdir(s3)
        with connected(s3) as connection:
            assert connection.fs.s3.meta.region_name == "eu-west-1"


CARELESS = """
import atexit, gc, multiprocessing, sys

atexit.register(lambda: text.write(" late"))
import fsspec.asyn
import jflow as tf

root = sys.argv[1]
text = tf.gfile.GFile(root + "/text", "w")
text.write("open")
records = tf.io.TFRecordWriter(root + "/records", "GZIP")
records.write(b"record")
events = tf.summary.FileWriter(root + "/logs")
events.add_summary(tf.Summary(), 3)

gc.disable()
cycle = [tf.gfile.GFile(root + "/cycle", "w")]
cycle[0].write("collected")
cycle.append(cycle)
del cycle
fsspec.asyn.get_loop().call_soon_threadsafe(gc.collect)

copy = lambda: tf.gfile.GFile(root + "/child", "w").write(str(tf.gfile.IsDirectory(root)))
child = multiprocessing.get_context("fork").Process(target=copy)
child.start()
child.join()

w, session, saver = tf.Variable(4.0, name="w"), tf.Session(), tf.train.Saver()
session.run(w.initializer)
atexit.register(saver.save, session, root + "/model")
# A new connection, which has to look up the server's name when no thread pool is left.
atexit.register(fsspec.get_filesystem_class("s3").clear_instance_cache)
"""


def test_a_program_that_forks_closes_nothing_and_saves_at_exit_loses_nothing(s3, tmp_path):
    endpoint = os.environ["S3_ENDPOINT"].replace("127.0.0.1", "localhost")
    environment = os.environ | {"S3_ENDPOINT": endpoint, "TMPDIR": str(tmp_path)}
    command = [sys.executable, "-c", CARELESS, s3]
    run = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200)
    assert (run.returncode, run.stderr) == (0, "")
    texts = [read(f"{s3}/{name}") for name in ("text", "cycle", "child")]
    assert texts == ["open late", "collected", "True"]
    assert list(tf.io.tf_record_iterator(f"{s3}/records", "GZIP")) == [b"record"]
    (events,) = gfile.glob(f"{s3}/logs/*")
    assert [event.step for event in tf.train.summary_iterator(events)] == [0, 3]
    assert tf.train.load_variable(s3, "w") == 4
    assert not os.listdir(tmp_path)

"""`get_file` and the data sets, from a server on loopback and the Keras folder."""

import functools
import gzip
import hashlib
import http.server
import io
import pickle
import tarfile
import threading
import zipfile

import numpy as np
import pytest

import jflow as tf

get_file = tf.keras.utils.get_file


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_HOME", str(tmp_path / "home"))
    (folder := tmp_path / "home" / "datasets").mkdir(parents=True)
    return folder


@pytest.fixture
def url_of(tmp_path, monkeypatch):
    """Serve `tmp_path`, and give the function from a file in it to its address."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield lambda path: f"http://127.0.0.1:{server.server_port}/{path.name}"
        server.shutdown()


def tar_of(path, *members):
    """Each member is a name with its bytes, or with the target of a link."""
    with tarfile.open(path, "w:gz") as tar:
        for name, content in members:
            info = tarfile.TarInfo(name)
            if isinstance(content, str):
                info.type, info.linkname, content = tarfile.SYMTYPE, content, b""
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return path


@pytest.mark.parametrize("algorithm", ["md5", "sha256"])
def test_a_file_is_fetched_again_only_if_its_hash_differs(cache, tmp_path, url_of, algorithm):
    (source := tmp_path / "source").write_bytes(b"new")
    (cache / "a").write_bytes(b"old")
    assert get_file("a", url_of(source)) == str(cache / "a")
    assert (cache / "a").read_bytes() == b"old"
    get_file("a", url_of(source), file_hash=hashlib.new(algorithm, b"new").hexdigest())
    assert (cache / "a").read_bytes() == b"new"


def test_a_bad_download_leaves_the_old_file(cache, tmp_path, url_of):
    (source := tmp_path / "source").write_bytes(b"damaged")
    (cache / "a").write_bytes(b"old")
    with pytest.raises(OSError, match=r"its hash is not 00[^$]*save it as"):
        get_file("a", url_of(source), md5_hash="00")
    assert [path.read_bytes() for path in cache.iterdir()] == [b"old"]


def test_archives_are_unpacked_beside_the_download(cache, tmp_path, url_of):
    tar = tar_of(tmp_path / "t", ("a/x", b"1"))
    assert get_file("a", url_of(tar), untar=True) == str(cache / "a")
    with zipfile.ZipFile(tmp_path / "z", "w") as archive:
        archive.writestr("a/y", "2")
        archive.writestr("../../outside", "3")
    assert get_file("z.zip", url_of(tmp_path / "z"), extract=True) == str(cache / "z.zip")
    found = {str(path.relative_to(cache)) for path in cache.parent.rglob("*") if path != cache}
    assert found == {"a", "a/x", "a/y", "a.tar.gz", "outside", "z.zip"}


@pytest.mark.parametrize("members", [[("../x", b"1")], [("up", ".."), ("up/x", b"1")]])
def test_an_archive_cannot_write_outside_its_folder(cache, tmp_path, url_of, members):
    with pytest.raises(tarfile.TarError, match=r"a\.tar\.gz"):
        get_file("a", url_of(tar_of(tmp_path / "t", ("fine", b"1"), *members)), untar=True)
    assert {path.name for path in cache.parent.rglob("*")} == {"datasets", "a.tar.gz"}


def test_mnist_comes_from_the_keras_folder(cache):
    (fashion := cache / "fashion-mnist").mkdir()
    images, labels = np.full((2, 28, 28), 7, np.uint8), np.uint8([4, 9])
    np.savez(cache / "mnist.npz", x_train=images, y_train=labels, x_test=images, y_test=labels)
    for split in ("train", "t10k"):
        for name, header, array in ("images-idx3", 16, images), ("labels-idx1", 8, labels):
            packed = gzip.compress(bytes(header) + array.tobytes())
            (fashion / f"{split}-{name}-ubyte.gz").write_bytes(packed)
    for dataset in (tf.keras.datasets.mnist, tf.keras.datasets.fashion_mnist):
        for x, y in dataset.load_data():
            np.testing.assert_array_equal(x, images)
            np.testing.assert_array_equal(y, labels)


def test_cifar_has_its_channels_last(cache):
    planes = np.repeat(np.uint8([[1, 2, 3]]), 1024, 1)
    batch = {b"data": planes, b"labels": [7], b"fine_labels": [70], b"coarse_labels": [17]}
    names = [f"cifar-10-batches-py/data_batch_{number}" for number in range(1, 6)]
    names += ["cifar-10-batches-py/test_batch", "cifar-100-python/train", "cifar-100-python/test"]
    for name in names:
        (cache / name).parent.mkdir(exist_ok=True)
        (cache / name).write_bytes(pickle.dumps(batch))
    (x, y), (_, tested) = tf.keras.datasets.cifar10.load_data()
    assert (x.shape, x[4, 9, 9].tolist()) == ((5, 32, 32, 3), [1, 2, 3])
    assert (y.tolist(), tested.tolist()) == ([[7]] * 5, [[7]])
    assert tf.keras.datasets.cifar100.load_data("coarse")[1][1].tolist() == [[17]]


@pytest.mark.parametrize("name", ["imdb", "reuters"])
def test_word_indices(cache, name):
    (cache / f"{name}_word_index.json").write_text('{"été": 1}', "utf-8")
    assert getattr(tf.keras.datasets, name).get_word_index() == {"été": 1}

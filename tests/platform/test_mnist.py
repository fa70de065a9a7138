import functools
import gzip
import http.server
import pickle
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from jflow.examples.tutorials.mnist import input_data

from jflow.data import mnist

SAMPLE = Path(__file__).parents[2] / "examples" / "mnist_sample"
IMAGES = "train-images-idx3-ubyte.gz"

read = functools.partial(input_data.read_data_sets, validation_size=500)


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(SAMPLE, tmp_path / "chiffres à lire"))


@pytest.fixture
def mirror(folder, monkeypatch):
    """The address of a server on this machine that serves `folder`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_splits_and_scaling():
    train, validation, test = read(SAMPLE, one_hot=True)
    assert [part.images.shape for part in (train, validation)] == [(2500, 784), (500, 784)]
    assert (test.images.dtype, test.images.min(), test.images.max()) == (np.float32, 0, 1)
    assert validation.labels[:5].argmax(1).tolist() == [5, 0, 4, 1, 9]


def test_batches_cover_each_epoch_and_keep_labels_with_their_images():
    numbers = np.arange(5, dtype=np.uint8)
    examples = input_data.DataSet(numbers, numbers, dtype="uint8", reshape=False, seed=1)
    images, labels = np.concatenate([examples.next_batch(2) for _ in range(5)], axis=1)
    assert images.tolist() == labels.tolist()
    assert sorted(labels[:5]) == sorted(labels[5:]) == [0, 1, 2, 3, 4]
    assert examples.epochs_completed == 1


def test_all_the_images_are_in_the_order_of_the_batches_even_after_pickling():
    train = read(SAMPLE).train
    first, labels = train.next_batch(10)
    for each in (pickle.loads(pickle.dumps(train)), train):
        np.testing.assert_array_equal(each.images[:10], first)
        np.testing.assert_array_equal(each.labels[:10], labels)
        np.testing.assert_array_equal(each.next_batch(5)[0], each.images[10:15])


def test_a_pickle_from_before_shuffling_was_lazy_opens():
    train = read(SAMPLE).train
    del vars(train)["_order"]
    assert len(pickle.loads(pickle.dumps(train)).next_batch(7)[0]) == 7


def test_a_file_that_a_browser_has_unpacked_is_found(folder, mirror):
    (folder / "train-images.idx3-ubyte").write_bytes(
        gzip.decompress((folder / IMAGES).read_bytes())
    )
    (folder / IMAGES).unlink()
    assert read(folder, source_url=mirror).train.num_examples == 2500


@pytest.mark.parametrize(
    "spoil, error",
    [
        (lambda data: data[:1000], EOFError),
        (lambda data: b"", EOFError),
        (lambda data: gzip.decompress(data)[:1000], ValueError),
        (lambda data: data[:-8] + bytes(8), ValueError),
        (lambda data: b"<html>Please sign in</html>", ValueError),
    ],
    ids=["truncated", "empty", "truncated after unpacking", "checksum", "a web page"],
)
def test_a_bad_file_is_named(folder, spoil, error):
    (folder / IMAGES).write_bytes(spoil((folder / IMAGES).read_bytes()))
    with pytest.raises(error, match=f"{IMAGES} is .* Delete it"):
        read(folder)


def test_missing_files_are_downloaded_with_progress(tmp_path, mirror, capsys):
    assert read(tmp_path / "new", source_url=mirror).test.num_examples == 1000
    assert (tmp_path / "new" / IMAGES).read_bytes() == (SAMPLE / IMAGES).read_bytes()
    assert f"{IMAGES}: 100%" in capsys.readouterr().err


@pytest.mark.parametrize("problem", ["404", "truncated", "checksum"])
def test_a_failed_download_leaves_nothing(tmp_path, folder, mirror, monkeypatch, problem):
    if problem == "404":
        (folder / IMAGES).unlink()
    elif problem == "truncated":
        (folder / IMAGES).write_bytes((SAMPLE / IMAGES).read_bytes()[:1000])
    else:
        monkeypatch.setattr(mnist, "DEFAULT_SOURCE_URL", mirror)
    with pytest.raises(OSError, match=f"Could not download .*{problem}"):
        read(tmp_path / "new", source_url=mirror)
    assert list((tmp_path / "new").iterdir()) == []

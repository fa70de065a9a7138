"""The MNIST loader, at each of the places from which programs import it."""

_DATASETS = ["tf.contrib.learn.datasets", "tf.contrib.learn.python.learn.datasets"]
_MNIST = " ".join(f"{package}.mnist" for package in _DATASETS)
_BASE = " ".join(f"{package}.base" for package in _DATASETS)

NAMES = {
    "data.mnist": {
        f"{_MNIST} tf.examples.tutorials.mnist.input_data": """
            DEFAULT_SOURCE_URL DataSet dense_to_one_hot extract_images extract_labels load_mnist
            read_data_sets
        """,
        " ".join(_DATASETS): "load_dataset",
        _BASE: "Dataset Datasets",
    },
    "platform.download": {_BASE: "maybe_download"},
}

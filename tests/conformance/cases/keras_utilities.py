"""What surrounds a Keras model: data sets, preprocessing, applications and utilities."""

import json
import os
import pickle
import random

import h5py
import numpy as np
from support import evaluate, internal, raised, sample

PICTURES = np.abs(sample(4, 4, 3, 3) * 60).round()


def texts(count, seed):
    state = np.random.RandomState(seed)
    rows = np.empty(count, object)
    rows[:] = [state.randint(1, 9, 1 + index % 4).tolist() for index in range(count)]
    return rows


def plain(splits):
    return [[x.dtype.name, x.shape, x.tolist(), y] for x, y in splits]


def from_folder(tf, name, *args, **kwargs):
    """Read a data set from the working directory, without the check of its hash."""
    module = internal(tf, "python.keras.datasets." + name)
    module.get_file, before = lambda path, **_: path, getattr(module, "get_file", None)
    try:
        return plain(module.load_data(os.path.abspath(name + ".npz"), *args, **kwargs))
    finally:
        module.get_file = before


def case_data_sets_of_text_and_houses(tf):
    labels = np.arange(6)
    np.savez("imdb", x_train=texts(6, 0), y_train=labels, x_test=texts(5, 1), y_test=labels[:5])
    np.savez("reuters", x=texts(6, 2), y=labels)
    np.savez("boston_housing", x=sample(6, 2), y=labels)
    return [
        from_folder(tf, "imdb"),
        from_folder(tf, "imdb", 8, 5, 5, seed=1),
        from_folder(tf, "imdb", nb_words=7, start_char=None, oov_char=None, index_from=1),
        from_folder(tf, "reuters", num_words=9, test_split=0.4),
        from_folder(tf, "boston_housing", 0.4, 3),
        np.random.randint(1000),
    ]


def batches(iterator):
    return [len(iterator), next(iterator), iterator[1], iterator.n]


def case_augmented_arrays(tf):
    image = tf.keras.preprocessing.image
    moving = image.ImageDataGenerator(
        rotation_range=30, width_shift_range=0.2, shear_range=5, zoom_range=0.2, vertical_flip=True
    )
    scaling = image.ImageDataGenerator(True, False, True, channel_shift_range=9, rescale=0.5)
    scaling.fit(PICTURES)
    halved = image.ImageDataGenerator(validation_split=0.5, dtype="float64")
    flow = moving.flow(PICTURES[..., :1], np.arange(4), 2, seed=1)
    return [
        batches(flow),
        isinstance(flow, tf.keras.utils.Sequence),
        next(scaling.flow(PICTURES, batch_size=1, seed=2)),
        len(halved.flow(PICTURES, batch_size=1, subset="validation")),
        halved.dtype,
        image.random_rotation(PICTURES[0], 40),
    ]


def case_images_in_folders(tf):
    image = tf.keras.preprocessing.image
    for index, picture in enumerate(PICTURES):
        os.makedirs("ab"[index % 2], exist_ok=True)
        image.save_img("{}/{}.png".format("ab"[index % 2], index), picture, scale=index > 1)
    flow = image.ImageDataGenerator().flow_from_directory(".", (2, 2), batch_size=2, seed=0)
    tf.keras.backend.set_image_data_format("channels_first")
    try:
        first = image.img_to_array(image.load_img("a/0.png", color_mode="grayscale"))
        size = image.array_to_img(first).size
    finally:
        tf.keras.backend.set_image_data_format("channels_last")
    return [batches(flow), flow.class_indices, flow.filenames, first, size]


def case_sequences_and_text(tf):
    sequence, text = tf.keras.preprocessing.sequence, tf.keras.preprocessing.text
    series = sequence.TimeseriesGenerator(np.arange(9), np.arange(9), 3, stride=2, batch_size=2)
    tokenizer = text.Tokenizer()
    tokenizer.fit_on_texts(["a b b", "b c"])
    again = pickle.loads(pickle.dumps(tokenizer))
    random.seed(0)
    pairs, labels = sequence.skipgrams([1, 2, 3], 4, 1, 0, seed=1)
    return [
        [len(series), series[0], isinstance(series, tf.keras.utils.Sequence)],
        sorted(zip(pairs, labels)),
        sequence.make_sampling_table(3),
        sequence.pad_sequences([["a"], ["b", "c"]], dtype=object, value="-"),
        sequence.pad_sequences([[[1, 2]], []], 2),
        raised(lambda: sequence.pad_sequences([["a"]], value="-")),
        raised(lambda: sequence.pad_sequences([1, 2])),
        again.texts_to_matrix(["b c c"], "tfidf"),
        text.hashing_trick("a b", 9, "md5"),
        tf.keras.utils.normalize(np.float32([3, 4])),
    ]


def case_rows_of_an_hdf5_file(tf):
    with h5py.File("rows.h5", "w") as file:
        file["x"] = sample(6, 2)
    rows = tf.keras.utils.HDF5Matrix(os.path.abspath("rows.h5"), "x", 1, 5, lambda x: 2 * x)
    return [
        [len(rows), rows.shape, rows.ndim, int(rows.size), rows.dtype.name],
        [rows[1], rows[1:3], rows[:2], rows[[0, 3]], rows[np.arange(2)]],
        [raised(lambda: rows[4]), raised(lambda: rows[:5])],
    ]


def case_preparing_images_for_applications(tf):
    networks = tf.keras.applications
    families = [networks.vgg16, networks.resnet50, networks.densenet, networks.xception]
    x = PICTURES[:1, :1]
    return [
        [family.preprocess_input(x.copy()) for family in families],
        evaluate(tf, [family.preprocess_input(tf.constant(x)) for family in families[::3]]),
        networks.vgg19.preprocess_input(x.copy(), data_format="channels_last"),
    ]


def case_kernels_sources_and_sizes(tf):
    L, utils = tf.keras.layers, internal(tf, "python.keras.utils.conv_utils")
    a, b = tf.keras.Input([3, 1], name="a"), tf.keras.Input([2, 1], name="b")
    conv = L.Conv1D(1, 2)
    model = tf.keras.Model([a, b], L.add([conv(a), b]))
    conv.set_weights([np.float32([[[1]], [[2]]]), np.float32([0])])
    tf.keras.utils.convert_all_kernels_in_model(model)
    paddings = ["same", "valid", "full"]
    return [
        conv.get_weights(),
        [x.name for x in tf.keras.utils.get_source_inputs(model.output)],
        [utils.conv_output_length(9, 4, padding, 2, 2) for padding in paddings],
        [utils.conv_input_length(9, 4, padding, 2) for padding in paddings],
        [utils.deconv_output_length(9, 4, p, n, 2, 2) for p in paddings for n in (None, 1)],
        [utils.normalize_padding("SAME"), raised(lambda: utils.normalize_padding("wide"))],
    ]


def case_helpers_of_custom_layers(tf):
    generic = internal(tf, "python.keras.utils.generic_utils")
    convert = internal(tf, "python.keras.utils.tf_utils").shape_type_conversion
    seen = []
    method = convert(lambda self, shapes: seen.append(shapes) or shapes[0] + (5,))
    shape = method(None, [tf.TensorShape([None, 2]), tf.TensorShape([3])])
    return [
        [seen, shape.as_list(), generic.to_list(1), generic.to_snake_case("MyConv2D")],
        [generic.has_arg(json.dump, name, True) for name in ("fp", "other")],
        generic.has_arg(json.dump, "other"),
    ]

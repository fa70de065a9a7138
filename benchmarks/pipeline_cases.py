"""Input pipelines as public programs write them. Each gives a batch, and its number of examples."""

import os

import numpy as np

SHARDS = 4


def _example(tf, **lists):
    features = {key: _feature(tf, values) for key, values in lists.items()}
    return tf.train.Example(features=tf.train.Features(feature=features))


def _feature(tf, values):
    if isinstance(values, bytes):
        return tf.train.Feature(bytes_list=tf.train.BytesList(value=[values]))
    if np.asarray(values).dtype.kind == "f":
        return tf.train.Feature(float_list=tf.train.FloatList(value=values))
    return tf.train.Feature(int64_list=tf.train.Int64List(value=values))


def _shards(tf, folder, messages, repeats):
    paths = [os.path.join(folder, f"train-{at}") for at in range(SHARDS)]
    for at, path in enumerate(paths):
        with tf.io.TFRecordWriter(path) as writer:
            for record in [each.SerializeToString() for each in messages[at::SHARDS]] * repeats:
                writer.write(record)
    return paths


def _interleaved(tf, paths):
    read = tf.data.experimental.parallel_interleave(tf.data.TFRecordDataset, SHARDS)
    return tf.data.Dataset.from_tensor_slices(paths).repeat().shuffle(SHARDS).apply(read)


def _next(tf, dataset):
    iterator = tf.data.make_initializable_iterator(dataset.prefetch(tf.data.experimental.AUTOTUNE))
    tf.add_to_collection("iterators", iterator.initializer)
    return iterator.get_next()


def _photographs(tf, folder):
    """Noise whose spectrum falls as a photograph's does, in JPEGs of about 100 kB."""
    rng, pixels = np.random.RandomState(0), tf.placeholder(tf.uint8, [None, None, 3])
    falling = 1 / np.hypot(np.fft.fftfreq(375)[:, None], np.fft.rfftfreq(500) + 1e-3) ** 1.1
    encoded, messages = tf.image.encode_jpeg(pixels, quality=92), []
    with tf.Session() as session:
        for label in range(16):
            planes = np.fft.irfft2(np.fft.rfft2(rng.randn(4, 375, 500)) * falling)
            image = (planes[0] + 0.4 * planes[1:]).transpose(1, 2, 0)
            image = np.clip(128 + 50 * (image - image.mean()) / image.std(), 0, 255)
            messages.append(
                _example(tf, image=session.run(encoded, {pixels: image}), label=[label])
            )
    return _shards(tf, folder, messages, 32)


def _parse_photograph(tf, record):
    spec = {"image": tf.FixedLenFeature([], tf.string), "label": tf.FixedLenFeature([], tf.int64)}
    parsed = tf.parse_single_example(record, spec)
    return parsed["image"], tf.cast(parsed["label"], tf.int32)


def imagenet(tf, folder):
    def prepare(record):
        jpeg, label = _parse_photograph(tf, record)
        begin, size, _ = tf.image.sample_distorted_bounding_box(
            tf.image.extract_jpeg_shape(jpeg),
            tf.zeros([1, 0, 4]),
            aspect_ratio_range=[0.75, 1.33],
            area_range=[0.05, 1.0],
            use_image_if_no_bounding_boxes=True,
        )
        image = tf.image.decode_and_crop_jpeg(jpeg, tf.concat([begin[:2], size[:2]], 0), 3)
        image = tf.image.resize_images(tf.image.random_flip_left_right(image), [224, 224])
        return image - [123.68, 116.78, 103.94], label

    records = _interleaved(tf, _photographs(tf, folder)).shuffle(256)
    return _next(tf, records.map(prepare, tf.data.experimental.AUTOTUNE).batch(32)), 32


def imagenet_queues(tf, folder):
    files = tf.train.string_input_producer(_photographs(tf, folder))
    jpeg, label = _parse_photograph(tf, tf.TFRecordReader().read(files)[1])
    image = tf.image.resize_images(tf.image.decode_jpeg(jpeg, 3), [256, 256])
    image = tf.image.random_flip_left_right(tf.random_crop(image, [224, 224, 3])) / 127.5 - 1
    return tf.train.shuffle_batch([image, label], 32, 200, 64, num_threads=4), 32


def cifar(tf, folder):
    path = os.path.join(folder, "data_batch.bin")
    np.random.RandomState(0).randint(10, size=(2000, 3073), dtype=np.uint8).tofile(path)

    def prepare(record):
        raw = tf.decode_raw(record, tf.uint8)
        image = tf.cast(tf.transpose(tf.reshape(raw[1:], [3, 32, 32]), [1, 2, 0]), tf.float32)
        image = tf.random_crop(tf.image.resize_image_with_crop_or_pad(image, 40, 40), [32, 32, 3])
        image = tf.image.per_image_standardization(tf.image.random_flip_left_right(image))
        return image, tf.cast(raw[0], tf.int32)

    records = tf.data.FixedLengthRecordDataset(path, 3073).shuffle(1000).repeat()
    return _next(tf, records.map(prepare, tf.data.experimental.AUTOTUNE).batch(128)), 128


def bert(tf, folder):
    rng = np.random.RandomState(0)

    def features():
        return {
            "input_ids": rng.randint(30000, size=128),
            "input_mask": rng.randint(2, size=128),
            "segment_ids": rng.randint(2, size=128),
            "masked_lm_positions": rng.randint(128, size=20),
            "masked_lm_ids": rng.randint(30000, size=20),
            "masked_lm_weights": rng.rand(20),
            "next_sentence_labels": rng.randint(2, size=1),
        }

    spec = {
        key: tf.FixedLenFeature([len(x)], tf.float32 if x.dtype.kind == "f" else tf.int64)
        for key, x in features().items()
    }

    def decode(record):
        parsed = tf.parse_single_example(record, spec)
        return {k: tf.cast(x, tf.int32) if x.dtype == tf.int64 else x for k, x in parsed.items()}

    paths = _shards(tf, folder, [_example(tf, **features()) for _ in range(200)], 50)
    batch = tf.data.experimental.map_and_batch(decode, 32, 4, drop_remainder=True)
    return _next(tf, _interleaved(tf, paths).shuffle(100).apply(batch)), 32


def clicks(tf, folder):
    rng = np.random.RandomState(0)

    def message():
        numbers = {f"n{at}": rng.rand(1) for at in range(13)}
        return _example(tf, **numbers, **{f"c{at}": rng.bytes(8) for at in range(26)})

    spec = {f"n{at}": tf.FixedLenFeature([1], tf.float32) for at in range(13)}
    spec.update({f"c{at}": tf.VarLenFeature(tf.string) for at in range(26)})
    records = tf.data.TFRecordDataset(_shards(tf, folder, [message() for _ in range(200)], 50))
    batches = records.repeat().shuffle(4096).batch(1024)
    parsed = batches.map(lambda x: tf.parse_example(x, spec), tf.data.experimental.AUTOTUNE)
    return _next(tf, parsed), 1024


def speech(tf, folder):
    rng = np.random.RandomState(0)

    def message():
        frames = [_feature(tf, rng.rand(40)) for _ in range(rng.randint(50, 200))]
        labels = {"labels": _feature(tf, rng.randint(30, size=rng.randint(5, 40)))}
        lists = {"frames": tf.train.FeatureList(feature=frames)}
        return tf.train.SequenceExample(
            context=tf.train.Features(feature=labels),
            feature_lists=tf.train.FeatureLists(feature_list=lists),
        )

    def parse(record):
        context, lists = tf.parse_single_sequence_example(
            record,
            {"labels": tf.VarLenFeature(tf.int64)},
            {"frames": tf.FixedLenSequenceFeature([40], tf.float32)},
        )
        return lists["frames"], tf.shape(lists["frames"])[0], tf.sparse.to_dense(context["labels"])

    records = tf.data.TFRecordDataset(_shards(tf, folder, [message() for _ in range(40)], 20))
    parsed = records.repeat().map(parse, tf.data.experimental.AUTOTUNE).shuffle(200)
    return _next(tf, parsed.padded_batch(32, ([None, 40], [], [None]))), 32


def translation(tf, folder):
    rng, paths = np.random.RandomState(0), [os.path.join(folder, name) for name in "abv"]
    texts = [[rng.zipf(1.2, rng.randint(3, 60)) % 20000 for _ in range(5000)] for _ in "ab"]
    for path, lines in zip(paths, [*texts, np.arange(15000)[:, None]]):
        with open(path, "w") as file:
            file.writelines(" ".join(f"w{word}" for word in line) + "\n" for line in lines)
    table = tf.lookup.StaticHashTable(
        tf.lookup.TextFileInitializer(paths[2], tf.string, -2, tf.int64, -1), 0
    )
    calls = tf.data.experimental.AUTOTUNE
    pairs = tf.data.Dataset.zip(tuple(map(tf.data.TextLineDataset, paths[:2])))
    pairs = pairs.repeat().shuffle(1000)
    pairs = pairs.map(lambda *x: tuple(tf.string_split([line]).values for line in x), calls)
    pairs = pairs.filter(lambda a, b: tf.logical_and(tf.size(a) > 0, tf.size(b) > 0))
    pairs = pairs.map(lambda a, b: (a[:50], b[:50]), calls)
    pairs = pairs.map(lambda *x: tuple(tf.cast(table.lookup(y), tf.int32) for y in x), calls)
    pairs = pairs.map(lambda a, b: (a, tf.concat([[1], b], 0), tf.concat([b, [2]], 0)), calls)
    pairs = pairs.map(lambda a, b, c: (a, b, c, tf.size(a), tf.size(b)), calls)
    buckets = tf.data.experimental.group_by_window(
        lambda a, b, c, m, n: tf.cast(tf.maximum(m, n) // 10, tf.int64),
        lambda _, window: window.padded_batch(128, ([None], [None], [None], [], [])),
        128,
    )
    return _next(tf, pairs.apply(buckets)), 128


PIPELINES = [imagenet, imagenet_queues, cifar, bert, clicks, speech, translation]

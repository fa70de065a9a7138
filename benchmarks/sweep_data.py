"""The sweep's inputs. A maker is a function from the size, a number of rows, to a NumPy value."""

import numpy as np
from sweep_ways import Ragged, Sparse

VOCABULARY = [f"{'word' * (1 + at % 3)}{at}".encode() for at in range(5000)]


def fewer(make, divisor):
    return lambda n: make(max(n // divisor, 2))


def more(make, factor):
    return lambda n: make(n * factor)


def changed(make, change):
    return lambda n: np.asarray(change(make(n)))


def floats(*row):
    return lambda n: np.random.random_sample((n, *row)).astype(np.float32) * 4 - 2


def fractions(*row):
    return lambda n: np.random.uniform(0.01, 0.99, (n, *row)).astype(np.float32)


def flags(*row):
    return lambda n: np.random.random_sample((n, *row)) < 0.5


def integers(limit, *row, dtype=np.int32):
    return lambda n: np.random.randint(limit, size=(n, *row)).astype(dtype)


def positions(*row, divisor=1):
    """Integers below the size over `divisor`."""
    return lambda n: integers(max(n // divisor, 1), *row)(n)


def size(divisor=1):
    return lambda n: max(n // divisor, 1)


def texts(make_one):
    """Strings from a function of their position. They repeat after a few thousand."""
    return lambda n: np.resize(np.array([make_one(at) for at in range(min(n, 2000))], object), n)


def words(n):
    return np.array(VOCABULARY, object)[np.random.randint(len(VOCABULARY), size=n)]


def sentence(length):
    return b" ".join(VOCABULARY[at] for at in np.random.randint(len(VOCABULARY), size=length))


sentences = fewer(texts(lambda at: sentence(4 + at % 12)), 4)
accented = fewer(texts(lambda at: sentence(3) + " naïve 日本語 ".encode() * (at % 3)), 4)
numerals = texts(lambda at: b"%.4f" % np.random.randn())
csv_lines = fewer(texts(lambda at: b"%d,%.3f,%.5f,%s,,7" % (at, at / 7, at / 9, sentence(1))), 4)


def one(make):
    """The first row alone, which makes a scalar of a vector."""
    return lambda n: make(n)[:1].reshape(make(n).shape[1:])


def ragged(make, longest=16):
    def maker(n):
        splits = np.append(0, np.random.randint(1, longest, size=n).cumsum())
        return Ragged(make(splits[-1]), splits)

    return maker


def sparse(make, longest=16, spread=1):
    """Rows with fewer than `longest` values, which lie `spread` columns apart or at the left."""

    def maker(n):
        values, splits = ragged(make, longest)(n)
        rows = np.arange(n).repeat(np.diff(splits))
        columns = (np.arange(len(rows)) - splits[rows]) * spread
        columns += np.random.randint(spread, size=len(rows))
        return Sparse(np.stack([rows, columns], 1), values, np.array([n, longest * spread]))

    return maker


def shuffled(make):
    def maker(n):
        indices, values, shape = make(n)
        return Sparse(np.random.permutation(indices), values, shape)

    return maker


def picture(n):
    """Smooth colours with some noise, and 16 pixels for each unit of size."""
    side = np.linspace(0, 9, int(4 * n**0.5))
    waves = np.sin(side[:, None, None] * [1, 2, 3]) * np.cos(side[:, None] * [3, 1, 2])
    return (120 + 100 * waves + np.random.randint(16, size=waves.shape)).astype(np.uint8)


image = changed(picture, lambda pixels: pixels / np.float32(255))
images = changed(image, lambda pixels: pixels[None])


def boxes(n):
    corners = fractions(2)(n) * 0.8
    return np.concatenate([corners, corners + 0.02 + fractions(2)(n) * 0.18], 1)


def matrices(side):
    """A batch of positive definite matrices, with four elements for each unit of size."""

    def maker(n):
        x = floats(side, side)(max(4 * n // side**2, 1))
        return x @ x.transpose(0, 2, 1) / side + np.eye(side, dtype=np.float32)

    return maker


def matrix(n):
    """One positive definite matrix, whose factorization takes time in proportion to the size."""
    return matrices(int(8 * n ** (1 / 3)))(1)[0]


def computed(tf, function, make):
    """The result of some ops, such as an encoder."""

    def maker(n):
        with tf.Graph().as_default(), tf.Session() as session:
            return np.array(session.run(function(make(n))), object)

    return maker


def _feature(tf, values):
    if isinstance(values[0], bytes):
        return tf.train.Feature(bytes_list=tf.train.BytesList(value=values))
    if isinstance(values[0], float):
        return tf.train.Feature(float_list=tf.train.FloatList(value=values))
    return tf.train.Feature(int64_list=tf.train.Int64List(value=values))


def example(tf, at, length=8):
    columns = {
        "label": [at % 10],
        "floats": np.random.rand(length).tolist(),
        "ids": np.random.randint(50000, size=1 + at % length).tolist(),
        "words": sentence(1 + at % 4).split(),
    }
    features = {name: _feature(tf, values) for name, values in columns.items()}
    return tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString()


def sequence_example(tf, steps):
    message = tf.train.SequenceExample()
    message.context.feature["label"].int64_list.value.append(steps)
    lists = message.feature_lists.feature_list
    for step in range(steps):
        lists["ids"].feature.add().int64_list.value.append(step * 37)
        lists["floats"].feature.add().float_list.value.extend([step / 3] * 4)
    return message.SerializeToString()

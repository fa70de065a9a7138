"""Corners where a tidier rule than TensorFlow's would silently give other values."""

import struct
import zlib
from pathlib import Path

import numpy as np
from support import evaluate, raised


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(kind, bits, *chunks):
    """Make one row of random pixels, of which the first is gray."""
    random = np.random.RandomState(0)
    size = bits * {0: 1, 2: 3, 3: 1, 6: 4}[kind]
    row = (b"\x64\xf0" * 3 if bits == 16 else b"ddd" if bits == 8 else b"") + random.bytes(size)
    parts = [(b"IHDR", struct.pack(">IIBBBBB", 8, 1, bits, kind, 0, 0, 0)), *chunks]
    parts += [(b"PLTE", random.bytes(3 << bits))] if kind == 3 else []
    parts += [(b"IDAT", zlib.compress(b"\0" + row[:size])), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*part) for part in parts)


def gamma(value):
    return b"gAMA", struct.pack(">I", value)


SRGB = b"sRGB", b"\0"
GAMUT = b"cHRM", struct.pack(">8I", 31270, 32900, 64000, 33000, 21000, 71000, 15000, 6000)
JUNK_PROFILE = b"iCCP", b"p\0\0" + zlib.compress(np.random.RandomState(0).bytes(200))
COLOUR_CHUNKS = [
    [],
    [SRGB],
    [gamma(55556), GAMUT],
    [gamma(96000)],
    [gamma(95100)],
    [SRGB, gamma(220000)],
    [SRGB, gamma(44000)],
    [(b"cHRM", bytes(32)), SRGB],
    [JUNK_PROFILE, SRGB],
]


def case_png_in_gray(tf):
    forms = (2, 8), (6, 16), (3, 4)
    files = [png(*form, *chunks) for form in forms for chunks in COLOUR_CHUNKS]
    files.append(png(2, 16, SRGB, (b"sBIT", b"\x0a\x0c\x0a")))
    grays = [tf.image.decode_png(f, 1, dtype) for f in files for dtype in (tf.uint8, tf.uint16)]
    return [gray.ravel().tolist() for gray in evaluate(tf, grays)]


def case_png_gains_alpha(tf):
    files = png(0, 1), png(3, 4), png(0, 2, (b"tRNS", b"\0\1"))
    return evaluate(tf, [tf.image.decode_png(file, 4) for file in files])


def case_flawed_jpeg(tf):
    pixels = np.random.RandomState(0).randint(0, 256, (20, 20, 3)).astype(np.uint8)
    data = evaluate(tf, tf.image.encode_jpeg(pixels))
    files = data[:-2] + b"\1" * 30 + data[-2:], data.replace(b"\xff\xdb", b"abc\xff\xdb", 1)
    clean, *flawed = evaluate(tf, [tf.image.decode_jpeg(file) for file in (data, *files)])
    return [np.array_equal(image, clean) for image in flawed]


def case_padded_resize_can_fall_a_pixel_short(tf):
    image = tf.image.resize_image_with_pad(tf.ones([5, 2, 1]), 29, 29)
    return evaluate(tf, [tf.reduce_sum(image, axis) for axis in ([0, 2], [1, 2])])


def case_boxes_with_equal_scores(tf):
    random = np.random.RandomState(0)
    boxes, scores = np.float32(random.rand(40, 4)), np.float32(random.randint(1, 4, 40))
    return evaluate(
        tf, [tf.image.non_max_suppression(boxes, scores, 30, 0.3, n) for n in (0.0, 1.0)]
    )


def case_split_with_a_limit(tf):
    lines = ["a b", " a  b ", "a ", "", "  "]
    found = [tf.strings.split(lines, sep, most) for sep in (None, " ") for most in (0, 1, 2)]
    return evaluate(tf, [[tokens.indices, tokens.values] for tokens in found])


def case_empty_matches_and_invalid_utf8(tf):
    texts = [b"", b"ab a\n", b"a\xffb\xc3", b"\xed\xa0\x80\xe2\x82b", "é漢".encode()]
    patterns = "", "a*", ".", r"\b", "(?m)^", r"\p{Han}", r"\C", "(?U).+"
    return evaluate(tf, [tf.regex_replace(texts, pattern, r"<\0>") for pattern in patterns])


def case_one_class_of_characters(tf):
    texts = ["a]  b\x0b\\-^c,", "é]  b,"]
    patterns = r"\s+", "[[:punct:]]", "[^]a-b]+", r"[\\^-]", " ", r"[\p{Han}]", "[a]]"
    return evaluate(
        tf, [tf.regex_replace(texts, p, "_", n) for p in patterns for n in (True, False)]
    )


def case_odd_rewrites(tf):
    rewrites = r"x\2y\1", r"x\9y", r"x\ny", "x\\", r"x\\y", r"\10"
    replaced = [
        tf.regex_replace("abc", "(a)|(b)", r, every) for r in rewrites for every in (True, False)
    ]
    return evaluate(tf, replaced)


def case_csv_column_with_nan_is_text(tf):
    Path("a.csv").write_text("a,b,c\nnan,inf,-inf\n")
    dataset = tf.data.experimental.make_csv_dataset("./a.csv", 1)
    return [dtype.name for dtype in dataset.output_types.values()]


def case_missing_and_empty_gradients(tf):
    @tf.custom_gradient
    def wrong(x):
        return x[:0], lambda _: tf.ones([2])

    x = tf.ones([2])
    results = [(tf.stop_gradient(x), 2), (tf.zeros([0]), 0), (wrong(x), 0), (x[:0], 0)]
    with tf.Session():
        return [raised(lambda: tf.test.compute_gradient(x, [2], y, [n])) for y, n in results]


def case_scoped_layer_lists_only_its_own(tf):
    class Block(tf.layers.Layer):
        def __init__(self):
            super().__init__()
            self.dense = tf.layers.Dense(2, kernel_regularizer=tf.nn.l2_loss)
            self.norm = tf.keras.layers.BatchNormalization()

        def build(self, _):
            self.own, self.other = self.add_weight("own", [2]), tf.get_variable("other", [2])

        def call(self, x):
            return self.norm(self.dense(x), training=True) * self.own

    block = Block()
    block(tf.ones([3, 2]))
    listed = [v.name for v in block.variables], len(block.losses), len(block.updates)
    block.trainable = False
    return listed, len(tf.get_collection(tf.GraphKeys.UPDATE_OPS)), block.dense.trainable


def case_given_weights_need_no_initializer_in_the_default_session(tf):
    with tf.Session() as session:
        layer = tf.keras.layers.Embedding(2, 1, weights=[np.float32([[5], [6]])])
        return session.run(layer(tf.constant([1])))

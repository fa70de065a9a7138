"""Inputs on which NumPy or Python, left to itself, would quietly give another answer."""

import collections

import numpy as np
from support import evaluate, internal, raised, sample

REPLACEMENTS = {
    "a brace without a lower bound is text": ("aa{,2}", "a{,2}"),
    "a flag after the start": ("ABC abc", "^(?i)abc"),
    "a flag reaches later alternatives": ("aB Ab C", "a(?i)b|c"),
    "a flag ends with its group": ("Ab AB", "((?i)a)b"),
    "a flag is cleared": ("aB Ab", "(?i)a(?-i:B)"),
    "multiline ends with its group": ("a\nb\n", "(?m:a$)|b$"),
    "an empty match is not tried again": ("abb", "b*?"),
    "no boundary in an empty string": ("", r"\B"),
    "no class matches a stray byte": (b"a\xff1\xc3\xa9", r"[^a-z]|\W"),
    "a dot skips a stray byte": (b"a\xffb", ".+"),
}


def case_regular_expressions(tf):
    return evaluate(tf, {key: tf.regex_replace(*row, "X") for key, row in REPLACEMENTS.items()})


def case_stray_bytes_and_byte_order(tf):
    stray, decode = b"a\x80b\xffc", tf.strings.unicode_decode_with_offsets
    texts = {b"\0a\0b": "UTF-16", b"\xff\xfea\0b\0c\0": "UTF-16", b"\0\0\0a": "UTF-32"}
    found = [list(decode(*pair)) for pair in texts.items()]
    found += [tf.strings.length(stray, unit="UTF8_CHAR"), tf.strings.regex_full_match(stray, ".*")]
    return evaluate(tf, [*found, tf.strings.substr(stray, 1, 2, unit="UTF8_CHAR")])


def case_a_segment_has_no_separator_before_its_first_text(tf):
    words = ["", "", "a", "", "b", "", ""]
    return evaluate(tf, tf.strings.unsorted_segment_join(words, [0, 0, 0, 0, 0, 1, 1], 2, "+"))


def case_a_change_of_case_replaces_stray_bytes(tf):
    return evaluate(tf, tf.strings.lower([b"A\xe2\x82", b"\x80\xc3\x89\xed\xa0\x80"], "utf-8"))


def case_strict_decoding_still_replaces_control_characters(tf):
    return evaluate(tf, tf.strings.unicode_decode("a\nb", "UTF-8", "strict", 63, True))


def case_resize_area_keeps_a_hole_in_its_own_cell(tf):
    image = sample(1, 7, 26, 1)
    image[0, 3, 13], image[0, 0, 0] = np.nan, np.inf
    return evaluate(tf, tf.image.resize_area(image, [3, 2]))


def case_a_computed_size_gives_floats_even_if_it_is_unchanged(tf):
    image = np.uint8([[[1], [2]]])
    kept = tf.image.resize_images(image, [1, 2], preserve_aspect_ratio=True)
    return evaluate(tf, [kept, tf.image.resize_image_with_pad(image, 2, 2)])


def case_negative_counts(tf):
    kept = tf.image.non_max_suppression([[0.0, 0, 1, 1], [2, 2, 3, 3]], [0.5, 0.6], -1)
    return evaluate(tf, [kept, tf.repeat([1, 2], [-1, 2])])


def case_a_nan_excuses_only_its_own_matrix_from_being_definite(tf):
    batch = tf.placeholder(tf.float32, [2, 2, 2])
    factors, spoilt = tf.cholesky(batch), np.diag([np.nan, 1])
    others = [np.eye(2), -np.eye(2), [[-1, np.nan], [0, 1]]]
    with tf.Session() as session:
        return [raised(lambda: session.run(factors, {batch: [spoilt, x]})) for x in others]


def case_an_operator_that_rounding_could_make_singular(tf):
    matrix = np.diag(np.float32([1, 1e-5]))
    kinds = tf.linalg.LinearOperatorFullMatrix, tf.linalg.LinearOperatorLowerTriangular
    return [raised(lambda: evaluate(tf, kind(matrix).assert_non_singular())) for kind in kinds]


def case_frames_along_a_fed_axis(tf):
    axis = tf.placeholder(tf.int32, [])
    return evaluate(tf, tf.signal.frame(sample(2, 4), 3, 2, True, axis=axis), {axis: -1})


def case_audio_summary_without_samples(tf):
    return raised(lambda: evaluate(tf, tf.summary.audio("a", np.zeros([1, 0], np.float32), 8e3)))


def case_nesting_of_elements(tf):
    nest, pair = internal(tf, "python.data.util.nest"), collections.namedtuple("Pair", "a b")
    others = [(3, [4]), pair(1, 2), {"a": 1, "b": 2}, (1, (2,)), [1, 2]]
    found = [
        raised(lambda: nest.assert_same_structure((1, 2), other, check_types=check))
        for other in others
        for check in (True, False)
    ]
    found += [raised(lambda: nest.pack_sequence_as((1, 2), [0] * count)) for count in (1, 3)]
    return [found, tf.TensorSpec([1]).is_compatible_with(spec_or_tensor=tf.zeros([1]))]


def case_infinity_under_a_flat_slope_and_zero_padding(tf):
    x = tf.constant([np.inf, -2.5, 1.5])
    return evaluate(tf, [tf.nn.leaky_relu(x, 0.0), tf.as_string(x, 1, width=6, fill="0")])


def case_a_dequeue_count_in_a_vector(tf):
    queue = tf.FIFOQueue(5, tf.int32, [[]])
    count = tf.placeholder(tf.int32)
    with tf.Session() as session:
        session.run(queue.enqueue_many(tf.range(3)))
        return session.run(queue.dequeue_many(count), {count: [2]})


def case_the_rounding_of_a_rate_in_sparse_float64_descent(tf):
    tables = [tf.Variable(np.zeros(1), use_resource=kind) for kind in (False, True)]
    loss = tf.add_n([tf.gather(table, 0) for table in tables])
    step = tf.train.GradientDescentOptimizer(0.1).minimize(loss)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(step)
        return [(value + 0.1) * 1e9 for value in session.run(tables)]

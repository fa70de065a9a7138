"""The sweep's ops: a function for each family, which gives its cases by name."""

import numpy as np
from sweep_data import (
    VOCABULARY,
    accented,
    boxes,
    changed,
    computed,
    csv_lines,
    example,
    fewer,
    flags,
    floats,
    fractions,
    image,
    images,
    integers,
    matrices,
    matrix,
    more,
    numerals,
    one,
    picture,
    positions,
    ragged,
    sentences,
    sequence_example,
    shuffled,
    size,
    sparse,
    texts,
    words,
)
from sweep_ways import Mapped, Op, Queued, Stateful

FAMILIES = []
ROWS, VECTOR = floats(32), more(floats(), 8)
IDS = integers(5000, dtype=np.int64)


def family(cases):
    FAMILIES.append(cases)
    return cases


def with_gradient(tf, function):
    """Also give the gradient with respect to the first argument."""

    def both(x, *others):
        y = function(x, *others)
        return y, tf.convert_to_tensor(tf.gradients(y, x, y)[0])

    return both


@family
def strings(tf):
    s = tf.strings
    return {
        "split": Queued(tf.string_split, sentences),
        "split_ragged": Mapped(lambda x: s.split(x, " ", result_type="RaggedTensor"), sentences),
        "split_bytes": Op(lambda x: tf.string_split(x, ""), words),
        "join": Mapped(lambda a, b: s.join([a, b], "-"), words, words),
        "reduce_join": Op(lambda x: s.reduce_join(tf.reshape(x, [-1, 4]), 1, separator=" "), words),
        "substr": Mapped(lambda x: s.substr(x, 1, 4), words),
        "strip": Op(s.strip, sentences),
        "lower": Op(s.lower, sentences),
        "length": Op(s.length, words),
        "equal": Op(tf.equal, words, words),
        "base64": Op(lambda x: tf.decode_base64(tf.encode_base64(x)), sentences),
        "ngrams": Op(lambda x: s.ngrams(x, 2), fewer(ragged(words), 8)),
    }


@family
def regex(tf):
    return {
        "replace": Mapped(lambda x: tf.regex_replace(x, "[0-9]+", "#"), sentences),
        "replace_groups": Op(lambda x: tf.regex_replace(x, r"(\w)(\d)", r"\2 \1"), fewer(words, 4)),
        "full_match": Mapped(lambda x: tf.strings.regex_full_match(x, r"\w+[05]"), words),
    }


@family
def numbers(tf):
    return {
        "to_float": Mapped(tf.string_to_number, numerals),
        "to_integer": Op(lambda x: tf.string_to_number(x, tf.int32), texts(lambda at: b"%d" % at)),
        "from_float": Op(tf.as_string, floats()),
        "from_integer": Mapped(tf.as_string, IDS),
    }


@family
def unicode(tf):
    s = tf.strings
    return {
        "decode": Mapped(lambda x: s.unicode_decode(x, "UTF-8"), accented),
        "encode": Op(lambda x: s.unicode_encode(x, "UTF-8"), fewer(ragged(integers(2000)), 4)),
        "split": Op(lambda x: s.unicode_split(x, "UTF-8"), fewer(accented, 4)),
        "transcode": Op(lambda x: s.unicode_transcode(x, "UTF-8", "UTF-16-BE"), accented),
        "length": Op(lambda x: s.length(x, unit="UTF8_CHAR"), accented),
    }


@family
def hashing(tf):
    return {
        "fast": Mapped(lambda x: tf.string_to_hash_bucket_fast(x, 1000), words),
        "strong": Op(lambda x: tf.string_to_hash_bucket_strong(x, 1000, [1, 2]), words),
        "old": Op(lambda x: tf.string_to_hash_bucket(x, 1000), words),
        "fingerprint": Op(tf.fingerprint, floats(8)),
    }


@family
def crosses(tf):
    few, ids = fewer(sparse(words, 4), 4), fewer(sparse(IDS, 4), 4)
    return {
        "strings": Op(lambda *x: tf.sparse.cross(list(x)), few, few),
        "hashed": Mapped(lambda *x: tf.sparse.cross_hashed(list(x), 1000), few, few),
        "hashed_integers": Op(lambda *x: tf.sparse.cross_hashed(list(x), 1000), ids, ids, ids),
    }


@family
def tables(tf):
    def static(keys, values, default):
        initializer = tf.lookup.KeyValueTensorInitializer(keys, values)
        return tf.lookup.StaticHashTable(initializer, default)

    def with_buckets(_):
        initializer = tf.lookup.KeyValueTensorInitializer(VOCABULARY[::2], ids[::2])
        return tf.lookup.StaticVocabularyTable(initializer, 10)

    def dense(_):
        return tf.lookup.experimental.DenseHashTable(tf.int64, tf.float32, 0.0, -1, -2)

    def mutable(_):
        return tf.contrib.lookup.MutableHashTable(tf.string, tf.float32, 0.0)

    def look_up(table, keys):
        return table.lookup(keys)

    def insert(table, keys, values):
        with tf.control_dependencies([table.insert(keys, values)]):
            return table.lookup(keys)

    ids = np.arange(len(VOCABULARY))
    return {
        "words_to_ids": Mapped(look_up, lambda _: static(VOCABULARY, ids, -1), words),
        "ids_to_words": Op(look_up, lambda _: static(ids, VOCABULARY, "?"), IDS),
        "ids_to_ids": Op(look_up, lambda _: static(ids * 3, ids, -1), IDS),
        "with_buckets": Mapped(look_up, with_buckets, words),
        "dense_insert": Op(insert, dense, IDS, floats()),
        "mutable_insert": Stateful(insert, mutable, words, floats()),
    }


@family
def columns(tf):
    fc = tf.feature_column

    def layer(column, *makers, model=fc.input_layer):
        quarters = [fewer(make, 4) for make in makers]
        return Stateful(lambda *x: model(dict(zip("ab", x)), [column()]), *quarters)

    def hashed():
        return fc.categorical_column_with_hash_bucket("a", 1000)

    def listed():
        return fc.categorical_column_with_vocabulary_list("a", VOCABULARY[:50])

    def identity():
        return fc.categorical_column_with_identity("a", 5000)

    return {
        "buckets": layer(
            lambda: fc.bucketized_column(fc.numeric_column("a"), [-1, 0, 1]), floats()
        ),
        "indicator": layer(lambda: fc.indicator_column(listed()), words),
        "embedding": layer(lambda: fc.embedding_column(hashed(), 16), words),
        "embedding_of_bags": layer(lambda: fc.embedding_column(identity(), 16), sparse(IDS)),
        "crossed": layer(
            lambda: fc.crossed_column(["a", "b"], 1000), words, words, model=fc.linear_model
        ),
    }


@family
def parsing(tf):
    fixed = {
        "label": tf.FixedLenFeature([], tf.int64),
        "floats": tf.FixedLenFeature([8], tf.float32),
    }
    varying = {"ids": tf.VarLenFeature(tf.int64), "words": tf.VarLenFeature(tf.string)}
    padded = {"ids": tf.FixedLenSequenceFeature([], tf.int64, True)}
    steps = {
        "ids": tf.FixedLenSequenceFeature([], tf.int64),
        "floats": tf.FixedLenSequenceFeature([4], tf.float32),
    }
    context = {"label": fixed["label"]}
    examples = fewer(texts(lambda at: example(tf, at)), 8)
    return {
        "fixed": Mapped(lambda x: tf.parse_example(x, fixed), examples),
        "varying": Mapped(lambda x: tf.parse_example(x, varying), examples),
        "padded": Op(lambda x: tf.parse_example(x, padded), examples),
        "single": Queued(
            lambda x: tf.parse_single_example(x, varying),
            lambda n: np.array(example(tf, n - 1, n), object),
        ),
        "sequence": Queued(
            lambda x: tf.parse_single_sequence_example(x, context, steps),
            lambda n: np.array(sequence_example(tf, max(n // 8, 8)), object),
        ),
        "sequences": Op(
            lambda x: tf.io.parse_sequence_example(x, context, steps),
            fewer(texts(lambda at: sequence_example(tf, 5 + at % 20)), 64),
        ),
        "tensor": Op(lambda x: tf.parse_tensor(tf.serialize_tensor(x), tf.float32), ROWS),
    }


@family
def csv(tf):
    defaults = [[0], [0.0], [0.0], [""], [1.0], [0]]
    quoted = fewer(texts(lambda at: b'%d,"a, ""b"" %d"' % (at, at)), 4)
    return {
        "mixed": Queued(lambda x: tf.decode_csv(x, defaults), csv_lines),
        "quoted": Op(lambda x: tf.decode_csv(x, [[0], [""]]), quoted),
    }


@family
def raw(tf):
    records = texts(lambda at: np.random.bytes(64))
    return {
        "bytes": Queued(lambda x: tf.decode_raw(x, tf.uint8), records),
        "big_endian": Op(lambda x: tf.decode_raw(x, tf.int32, False), records),
        "padded": Op(lambda x: tf.compat.v2.io.decode_raw(x, tf.uint8, fixed_length=16), words),
    }


@family
def codecs(tf):
    i, quarter = tf.image, changed(picture, lambda x: x[::2, ::2])
    jpeg, png = computed(tf, i.encode_jpeg, picture), computed(tf, i.encode_png, quarter)
    return {
        "decode_jpeg": Queued(i.decode_jpeg, jpeg),
        "decode_and_crop": Mapped(lambda x: i.decode_and_crop_jpeg(x, [2, 2, 12, 12]), jpeg),
        "decode_png": Queued(i.decode_png, png),
        "decode_image": Mapped(i.decode_image, jpeg),
        "encode_jpeg": Op(i.encode_jpeg, picture),
        "encode_png": Op(i.encode_png, quarter),
    }


@family
def resizing(tf):
    def by(function, factor):
        return lambda x: function(x, [int(int(x.shape[-2]) * factor)] * 2)

    i = tf.image
    return {
        "bilinear": Queued(by(i.resize_images, 0.6), picture),
        "bilinear_up": Op(by(i.resize_bilinear, 1.3), images),
        "nearest": Mapped(by(i.resize_nearest_neighbor, 0.6), images),
        "bicubic": Mapped(by(i.resize_bicubic, 0.6), images),
        "area": Op(by(i.resize_area, 0.6), images),
        "crop_or_pad": Mapped(by(lambda x, s: i.resize_image_with_crop_or_pad(x, *s), 1.2), image),
    }


@family
def colour(tf):
    i = tf.image
    return {
        "convert": Mapped(lambda x: i.convert_image_dtype(x, tf.float32), picture),
        "to_bytes": Op(lambda x: i.convert_image_dtype(x, tf.uint8, True), image),
        "brightness": Mapped(lambda x: i.random_brightness(x, 0.2), image),
        "contrast": Mapped(lambda x: i.random_contrast(x, 0.5, 1.5), image),
        "hue": Mapped(lambda x: i.random_hue(x, 0.2), image),
        "saturation": Mapped(lambda x: i.random_saturation(x, 0.5, 1.5), image),
        "hsv": Op(lambda x: i.hsv_to_rgb(i.rgb_to_hsv(x)), image),
        "grey": Op(i.rgb_to_grayscale, image),
        "standardize": Queued(i.per_image_standardization, image),
    }


@family
def geometry(tf):
    def distorted(x):
        begin, extent, _ = i.sample_distorted_bounding_box(tf.shape(x), [[[0.1, 0.1, 0.9, 0.9]]])
        return tf.reduce_max(tf.slice(x, begin, extent))

    i = tf.image
    return {
        "flip": Queued(i.random_flip_left_right, image),
        "crop": Queued(lambda x: tf.random_crop(x, [int(x.shape[0]) * 3 // 4] * 2 + [3]), image),
        "distorted_crop": Mapped(distorted, image),
        "rot90": Op(i.rot90, image),
        "rotate": Stateful(lambda x: tf.contrib.image.rotate(x, 0.3, "BILINEAR"), fewer(images, 4)),
        "sobel": Op(i.sobel_edges, fewer(images, 4)),
        "ssim": Stateful(lambda x: i.ssim(x, x * x, 1.0), lambda n: images(max(n // 16, 16))),
    }


@family
def detection(tf):
    def crops(x, regions):
        return i.crop_and_resize(x, regions, tf.zeros_like(regions[:, 0], tf.int32), [14, 14])

    def combined(regions, scores):
        return i.combined_non_max_suppression(regions[None, :, None], scores[None], 20, 50)

    i, some, scores = tf.image, fewer(boxes, 4), fewer(fractions(), 4)
    return {
        "suppression": Op(lambda b, s: i.non_max_suppression(b, s, 300), some, scores),
        "soft_suppression": Op(
            lambda b, s: i.non_max_suppression_with_scores(b, s, 50, soft_nms_sigma=0.5),
            some,
            scores,
        ),
        "combined_suppression": Op(combined, fewer(boxes, 16), fewer(fractions(10), 16)),
        "crop_and_resize": Op(crops, lambda n: floats(38, 38, 32)(1), fewer(boxes, 128)),
        "draw": Op(lambda x, b: i.draw_bounding_boxes(x, b[None]), images, fewer(boxes, 256)),
    }


@family
def sparse_tensors(tf):
    s, x = tf.sparse, fewer(sparse(floats(), spread=4), 4)
    dense, weights = fewer(floats(64), 4), lambda n: floats(32)(64)
    return {
        "to_dense": Mapped(s.to_dense, x),
        "from_dense": Op(lambda x: s.from_dense(tf.nn.relu(x - 1)), dense),
        "reorder": Op(s.reorder, shuffled(x)),
        "transpose": Op(s.transpose, x),
        "reshape": Op(lambda x: s.reshape(x, [-1, 16]), x),
        "concat": Op(lambda *x: s.concat(1, list(x)), x, x),
        "split": Op(lambda x: s.split(sp_input=x, num_split=2, axis=1), x),
        "slice": Op(lambda x: s.slice(x, [0, 8], [1 << 30, 32]), x),
        "retain": Op(lambda x: s.retain(x, x.values > 0), x),
        "fill_empty_rows": Op(lambda x: s.fill_empty_rows(x, 0.0), x),
        "serialize": Op(
            lambda x: tf.deserialize_many_sparse(tf.serialize_many_sparse(x), tf.float32),
            fewer(x, 8),
        ),
        "embedding": Op(
            lambda w, x: tf.nn.embedding_lookup_sparse(w, x, None, combiner="mean"),
            lambda n: floats(32)(5000),
            fewer(sparse(IDS), 4),
        ),
        "add": Op(s.add, x, x),
        "add_dense": Op(s.add, x, dense),
        "maximum": Op(s.maximum, x, x),
        "scale": Op(lambda x, y: x * y, x, dense),
        "sum": Op(lambda x: s.reduce_sum(x, 1), x),
        "max_of_columns": Op(lambda x: s.reduce_max(x, 0), x),
        "softmax": Op(s.softmax, x),
        "matmul": Op(s.sparse_dense_matmul, x, weights),
        "matmul_gradient": Stateful(
            with_gradient(tf, lambda w, x: s.sparse_dense_matmul(x, w)), weights, x
        ),
    }


@family
def sets(tf):
    x, dense = fewer(sparse(integers(30)), 16), fewer(integers(30, 8), 16)
    return {
        "intersection": Op(tf.sets.intersection, dense, dense),
        "union": Op(tf.sets.union, x, x),
        "difference": Op(tf.sets.difference, dense, x),
        "size": Op(tf.sets.size, x),
        "setdiff1d": Op(tf.setdiff1d, positions(), fewer(positions(), 2)),
    }


@family
def ragged_tensors(tf):
    x, Ragged = ragged(floats()), tf.RaggedTensor
    return {
        "to_tensor": Mapped(lambda x: x.to_tensor(), x),
        "from_tensor": Op(Ragged.from_tensor, floats(16), integers(16)),
        "to_sparse": Op(lambda x: x.to_sparse(), x),
        "from_row_ids": Op(Ragged.from_value_rowids, floats(), changed(IDS, np.sort)),
        "gather": Op(tf.gather, x, positions()),
        "range": Op(tf.ragged.range, integers(16)),
        "concat": Op(lambda *x: tf.concat(list(x), 1), x, x),
        "slice": Op(lambda x: x[:, 1:4], x),
        "mask": Op(lambda x: tf.ragged.boolean_mask(x, x > 0), x),
        "mean": Op(lambda x: tf.reduce_mean(x, 1), x),
        "broadcast": Op(lambda x, y: x + y, x, floats(1)),
        "tile": Op(lambda x: tf.tile(x, [1, 2]), x),
    }


@family
def segments(tf):
    ids, count = positions(divisor=8), size(8)
    runs, long_ids = changed(ids, np.sort), more(ids, 8)
    return {
        "sum": Op(tf.segment_sum, ROWS, runs),
        "mean": Op(tf.segment_mean, ROWS, runs),
        "max": Op(tf.segment_max, ROWS, runs),
        "sum_of_scalars": Op(tf.segment_sum, VECTOR, changed(long_ids, np.sort)),
        "max_gradient": Stateful(with_gradient(tf, tf.segment_max), ROWS, runs),
        "unsorted_sum": Op(tf.unsorted_segment_sum, ROWS, ids, count),
        "unsorted_mean": Op(tf.unsorted_segment_mean, ROWS, ids, count),
        "unsorted_max": Op(tf.unsorted_segment_max, ROWS, ids, count),
        "unsorted_product": Op(tf.unsorted_segment_prod, ROWS, ids, count),
        "unsorted_sum_of_scalars": Op(tf.unsorted_segment_sum, VECTOR, long_ids, size()),
        "unsorted_min_of_integers": Op(tf.unsorted_segment_min, integers(99, 8), ids, count),
        "sparse_sum": Op(tf.sparse_segment_sum, ROWS, positions(), runs),
        "bincount": Op(tf.bincount, long_ids),
        "histogram": Op(lambda x: tf.histogram_fixed_width(x, [-2.0, 2.0]), VECTOR),
    }


@family
def sorting(tf):
    wide = fewer(floats(1000), 32)
    return {
        "sort": Op(tf.sort, more(floats(), 2)),
        "argsort_rows": Op(tf.argsort, fewer(ROWS, 4)),
        "top_1": Op(tf.nn.top_k, wide),
        "top_5": Op(lambda x: tf.nn.top_k(x, 5), wide),
        "top_3_of_few": Op(lambda x: tf.nn.top_k(x, 3), floats(10)),
        "top_100_of_vector": Op(lambda x: tf.nn.top_k(x, 100), VECTOR),
        "in_top_k": Op(lambda x, y: tf.nn.in_top_k(x, y, 5), wide, fewer(integers(1000), 32)),
        "searchsorted": Op(tf.searchsorted, changed(floats(), np.sort), floats()),
        "searchsorted_rows": Op(tf.searchsorted, changed(ROWS, np.sort), floats(2)),
        "sort_doubles": Op(tf.argsort, changed(floats(), np.float64)),
        "sort_integers": Op(tf.argsort, IDS),
        "unique": Op(tf.unique, more(IDS, 4)),
        "unique_with_counts": Op(tf.unique_with_counts, more(positions(), 4)),
        "unique_strings": Op(tf.unique, words),
        "where": Op(tf.where, flags(16)),
        "boolean_mask": Mapped(tf.boolean_mask, ROWS, flags()),
        "invert_permutation": Op(tf.invert_permutation, lambda n: np.random.permutation(8 * n)),
    }


@family
def gathering(tf):
    def update(scatter):
        return Op(scatter, lambda n: tf.Variable(tf.ones([n, 32])), positions(), ROWS)

    def stitched(x, parts):
        places = tf.dynamic_partition(tf.range(tf.shape(x)[0]), parts, 4)
        return tf.dynamic_stitch(places, tf.dynamic_partition(x, parts, 4))

    pairs = changed(positions(2), lambda x: x % [len(x), 32])
    return {
        "rows": Mapped(tf.gather, ROWS, positions()),
        "scalars": Op(tf.gather, floats(), positions(8)),
        "columns": Op(lambda x, at: tf.gather(x, at, axis=1), ROWS, lambda n: integers(32)(16)),
        "strings": Op(tf.gather, words, positions()),
        "batched": Op(lambda x, at: tf.gather(x, at, batch_dims=1), ROWS, integers(32, 4)),
        "nd": Op(tf.gather_nd, ROWS, pairs),
        "nd_rows": Op(tf.gather_nd, ROWS, positions(1)),
        "scatter_nd": Op(lambda at, x: tf.scatter_nd(at, x, tf.shape(x)), positions(1), ROWS),
        "tensor_scatter_update": Op(tf.tensor_scatter_update, ROWS, pairs, floats()),
        "tensor_scatter_add": Op(tf.tensor_scatter_add, ROWS, positions(1), ROWS),
        "scatter_update": update(tf.scatter_update),
        "scatter_add": update(tf.scatter_add),
        "scatter_max": update(tf.scatter_max),
        "partition_and_stitch": Op(stitched, ROWS, integers(4)),
        "many_partitions": Op(lambda *x: tf.dynamic_partition(*x, 100), ROWS, integers(100)),
        "one_hot": Mapped(lambda x: tf.one_hot(x, 32), integers(32)),
    }


@family
def arrays(tf):
    return {
        "concat": Mapped(lambda *x: tf.concat(list(x), 1), ROWS, floats(3)),
        "stack": Op(lambda *x: tf.stack(x, 1), VECTOR, VECTOR, VECTOR),
        "unstack": Op(lambda x: tf.unstack(x, axis=1), floats(4, 8)),
        "transpose": Op(lambda x: tf.transpose(x) + 1, ROWS),
        "pad": Mapped(lambda x: tf.pad(x, [[1, 1], [2, 2]]), ROWS),
        "mirror_pad": Op(lambda x: tf.pad(x, [[1, 1], [2, 2]], "REFLECT"), ROWS),
        "tile": Op(lambda x: tf.tile(x, [2, 4]), floats(4)),
        "roll": Op(lambda x: tf.roll(x, 3, 1), ROWS),
        "reverse_sequence": Op(lambda x, n: tf.reverse_sequence(x, n, 1), ROWS, integers(32)),
        "sequence_mask": Op(lambda n: tf.sequence_mask(n, 32), integers(32)),
        "band_part": Op(lambda x: tf.matrix_band_part(x, -1, 0), floats(6, 6)),
        "diagonal": Op(tf.matrix_diag, floats(6)),
        "fake_quantization": Op(tf.fake_quant_with_min_max_args, ROWS),
    }


@family
def random(tf):
    def shaped(draw, row=16):
        return lambda x: draw(tf.shape(x) * row)

    def sampler(function):
        return Op(lambda x, n: function(x, 1, n, True, 50000), fewer(labels, 16), size(16))

    def unigrams(*arguments):
        counts = list(range(50000, 0, -1))
        return tf.nn.fixed_unigram_candidate_sampler(*arguments, unigrams=counts)

    labels, x = integers(5000, 1, dtype=np.int64), floats()
    return {
        "uniform": Mapped(shaped(tf.random_uniform), x),
        "integers": Op(shaped(lambda s: tf.random_uniform(s, 0, 100, tf.int32)), x),
        "normal": Op(shaped(tf.random_normal), x),
        "truncated_normal": Op(shaped(tf.truncated_normal), x),
        "seeded_uniform": Op(shaped(lambda s: tf.random_uniform(s, seed=1)), x),
        "seeded_truncated": Op(shaped(lambda s: tf.truncated_normal(s, seed=1), 4), x),
        "seeded_shuffle": Op(lambda x: tf.random_shuffle(x, 1), x),
        "gamma": Op(shaped(lambda s: tf.random_gamma(s, 2.5), 1), x),
        "poisson": Op(lambda x: tf.random_poisson(20 * x, []), fractions()),
        "stateless": Op(shaped(lambda s: tf.random.stateless_normal(s, [1, 2])), x),
        "shuffle": Op(tf.random_shuffle, floats(4)),
        "categorical": Op(lambda x: tf.random.categorical(x, 1), floats(10)),
        "categorical_many": Op(lambda x: tf.random.categorical(x, 100), fewer(floats(1000), 128)),
        "dropout": Op(lambda x: tf.nn.dropout(x, rate=0.5), ROWS),
        "uniform_sampler": sampler(tf.nn.uniform_candidate_sampler),
        "log_uniform_sampler": sampler(tf.nn.log_uniform_candidate_sampler),
        "learned_sampler": sampler(tf.nn.learned_unigram_candidate_sampler),
        "unigram_sampler": Stateful(
            lambda x, n: unigrams(x, 1, n, True, 50000), fewer(labels, 16), size(16)
        ),
        "accidental_hits": Op(
            lambda x, y: tf.nn.compute_accidental_hits(x, y, 1), labels, fewer(IDS, 16)
        ),
    }


@family
def signal(tf):
    def speech(x):
        return tf.raw_ops.AudioSpectrogram(input=x[:, None], window_size=400, stride=160)

    def mfcc(x):
        return tf.raw_ops.Mfcc(spectrogram=speech(x), sample_rate=16000)

    def wav(x):
        return tf.audio.decode_wav(tf.audio.encode_wav(x[:, None], 16000))

    s, frames = tf.signal, fewer(floats(256), 64)

    def sound(n):
        return floats()(max(4 * n, 1024))

    return {
        "fft": Op(lambda x: s.fft(tf.complex(x, x)), frames),
        "rfft": Op(s.rfft, frames),
        "fft2d": Op(lambda x: s.fft2d(tf.complex(x, x)), frames),
        "dct": Op(s.dct, frames),
        "frame": Op(lambda x: s.frame(x, 400, 160), sound),
        "stft": Mapped(lambda x: tf.abs(s.stft(x, 400, 160)), sound),
        "overlap_and_add": Op(lambda x: s.overlap_and_add(x, 64), frames),
        "spectrogram": Op(speech, sound),
        "mfcc": Mapped(mfcc, sound),
        "wav": Mapped(wav, sound),
    }


@family
def linalg(tf):
    la = tf.linalg
    functions = {
        "cholesky": la.cholesky,
        "inverse": la.inv,
        "determinant": la.slogdet,
        "solve": lambda x: la.solve(x, x),
        "triangular_solve": lambda x: la.triangular_solve(x, x),
        "least_squares": lambda x: la.lstsq(x, x),
        "lu": la.lu,
        "qr": la.qr,
        "svd": la.svd,
        "eigh": la.eigh,
        "matmul": lambda x: tf.matmul(x, x),
    }
    return {
        **{name: Op(function, matrix) for name, function in functions.items()},
        **{f"{name}_batch": Stateful(f, fewer(matrices(4), 4)) for name, f in functions.items()},
        "expm": Stateful(la.expm, matrix),
        "einsum": Op(lambda x: tf.einsum("bij,bkj->bik", x, x), matrices(16)),
        "tridiagonal_solve": Op(
            lambda d, x: la.tridiagonal_solve(d + [[0], [9], [0]], x),
            fewer(floats(3, 64), 16),
            fewer(floats(64), 16),
        ),
        "cross": Op(la.cross, floats(3), floats(3)),
    }


@family
def elementwise(tf):
    unary = ["exp", "log", "tanh", "sigmoid", "rsqrt", "sin", "erf", "round", "softplus", "log1p"]
    x, few, whole = fractions(32), fractions(4), integers(1000, 16)
    return {
        **{name: Op(getattr(tf.math, name), x) for name in unary},
        **{name: Op(getattr(tf.math, name), few) for name in ["lgamma", "digamma", "bessel_i0e"]},
        "add": Mapped(tf.add, x, x),
        "add_row": Op(tf.add, x, one(x)),
        "scale_rows": Op(tf.multiply, few, fractions(1)),
        "pow": Op(tf.pow, few, few),
        "atan2": Op(tf.atan2, few, few),
        "igamma": Op(tf.igamma, fractions(), fractions()),
        "betainc": Op(tf.betainc, *[fractions()] * 3),
        "floormod": Op(lambda x: x % 7, whole),
        "floordiv": Op(lambda x: x // 7, whole),
        "select": Op(lambda a, b: tf.where(a > b, a, b), x, x),
        "clip": Op(lambda x: tf.clip_by_value(x, 0.2, 0.8), x),
        "cast": Mapped(lambda x: tf.cast(x, tf.int32), x),
        "half": Op(lambda x: tf.cast(x, tf.float16) * 2, x),
        "elu": Op(tf.nn.elu, ROWS),
        "add_n": Op(lambda *x: tf.add_n(x), x, x, x, x),
    }


@family
def reductions(tf):
    def along(function, axis, make=ROWS):
        return Op(lambda x: function(x, axis), make)

    return {
        "sum": along(tf.reduce_sum, None),
        "sum_of_rows": along(tf.reduce_sum, 1),
        "sum_of_columns": along(tf.reduce_sum, 0),
        "sum_of_integers": along(tf.reduce_sum, 1, integers(9, 32)),
        "mean_in_the_middle": along(tf.reduce_mean, 1, floats(8, 4)),
        "max_of_rows": along(tf.reduce_max, 1),
        "max_of_columns": along(tf.reduce_max, 0),
        "product": along(tf.reduce_prod, 1),
        "any": along(tf.reduce_any, 1, flags(32)),
        "argmax_of_rows": along(tf.argmax, 1),
        "argmax_of_columns": along(tf.argmax, 0),
        "count_nonzero": along(tf.count_nonzero, 1),
        "logsumexp": along(tf.reduce_logsumexp, 1),
        "moments": along(tf.nn.moments, [0]),
        "softmax": along(tf.nn.softmax, -1),
        "cumsum_of_rows": along(tf.cumsum, 1),
        "cumsum_of_columns": along(tf.cumsum, 0),
    }


@family
def ctc(tf):
    def decoding(decoder, divisor, classes=30, **options):
        return Op(lambda x: decoder(x, lengths(x), **options), logits(divisor, classes))

    def logits(divisor, classes=30):
        return changed(fewer(floats(50, classes), divisor), lambda x: 3 * x.transpose(1, 0, 2))

    def lengths(x):
        return [50] * int(x.shape[1])

    def loss(x, labels):
        return tf.nn.ctc_loss(labels, x, lengths(x))

    labels = fewer(sparse(integers(29)), 256)
    return {
        "loss": Op(loss, logits(256), labels),
        "loss_gradient": Stateful(with_gradient(tf, loss), logits(256), labels),
        "greedy": decoding(tf.nn.ctc_greedy_decoder, 64),
        "beam_search": decoding(tf.nn.ctc_beam_search_decoder, 2048, beam_width=10),
        "wide_beam_search": Stateful(
            lambda x: tf.nn.ctc_beam_search_decoder(x, lengths(x), top_paths=3), logits(8192, 10)
        ),
    }


@family
def edit_distance(tf):
    letters, tokens = fewer(sparse(integers(30), 40), 16), fewer(sparse(words), 16)
    return {
        "integers": Op(tf.edit_distance, letters, letters),
        "strings": Op(tf.edit_distance, tokens, tokens),
    }


@family
def metrics(tf):
    def updating(metric, *makers, **options):
        return Stateful(lambda *x: metric(*x, **options)[1], *makers)

    m, classes, ranked = tf.metrics, integers(10, dtype=np.int64), fewer(floats(100), 8)
    return {
        "accuracy": updating(m.accuracy, classes, classes),
        "auc": updating(m.auc, fewer(flags(), 8), fewer(fractions(), 8)),
        "precision": updating(m.precision, flags(), flags()),
        "mean_iou": updating(m.mean_iou, classes, classes, num_classes=10),
        "recall_at_k": updating(m.recall_at_k, fewer(classes, 8), ranked, k=5),
        "average_precision": updating(m.average_precision_at_k, fewer(classes, 8), ranked, k=5),
        "confusion_matrix": Op(tf.confusion_matrix, classes, classes),
    }


@family
def py_func(tf):
    return {
        "numbers": Queued(lambda x: tf.py_func(lambda x: -x, [x], tf.float32), ROWS),
        "strings": Mapped(lambda x: tf.py_func(lambda x: x[::-1], [x], tf.string), words),
        "eager": Mapped(lambda x: tf.py_function(tf.negative, [x], tf.float32), ROWS),
    }


@family
def summaries(tf):
    def scalars(x):
        return s.merge([s.scalar(f"s{at}", x[at]) for at in range(16)])

    s = tf.summary
    return {
        "scalars": Stateful(scalars, floats()),
        "histogram": Stateful(lambda x: s.histogram("h", x), VECTOR),
        "image": Stateful(lambda x: s.image("i", x), fewer(images, 8)),
        "audio": Stateful(lambda x: s.audio("a", x[None], 16000), VECTOR),
        "text": Stateful(lambda x: s.text("t", x), words),
    }

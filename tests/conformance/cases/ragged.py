"""Ragged tensors. A row of a table gives values and static shapes, or the class of an error."""

import numpy as np
from support import evaluate, internal, raised, sample

TIERS = ["interpret"]

A = [[3, 1, 4, 1], [], [5, 9, 2], [6]]
B = [[[1, 2], [3]], [], [[], [4, 5, 6], [7]]]
C = [[[1, 2], [3, 4]], [[5, 6]], []]
WORDS = [["so long", ""], [], ["and  thanks", "d\u00e9j\u00e0"]]


def plain(value):
    if hasattr(value, "row_splits"):
        return {"values": plain(value.values), "splits": plain(value.row_splits)}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    return value.numpy() if hasattr(value, "numpy") else value


def observed(expression):
    def case(tf):
        names = dict(globals(), tf=tf, R=tf.RaggedTensor, r=tf.ragged.constant, S=tf.strings)
        names.update(a=names["r"](A), b=names["r"](B), c=names["r"](C, ragged_rank=1))
        names.update(f=names["r"](A, tf.float32), words=names["r"](WORDS))
        try:
            found = eval(expression, names)
            ranks = [x.shape.ndims for x in tf.nest.flatten(found)]
            return ranks, plain(evaluate(tf, found))
        except (TypeError, ValueError, IndexError, tf.errors.OpError) as error:
            return type(error).__name__

    return case


EXPRESSIONS = """
    a, b, c, r([]), r([[], []]), r([1, 2]), r(3), r([[1.5], []], row_splits_dtype=tf.int32)
    r(C, inner_shape=(2,)), r([[]], ragged_rank=3), r([np.ones(2), [2]])
    r([[1], 2])
    r(B, ragged_rank=1)
    r(A, ragged_rank=2)
    R([1], [0, 1])
    R.from_row_splits([1, 2, 3], [0, 0, 3]), R.from_row_lengths(a, [1, 3])
    R.from_row_starts([1, 2], [0, 2]), R.from_row_limits([1, 2], np.int32([0, 2]))
    R.from_value_rowids([1, 2], [0, 2]), R.from_value_rowids([1, 2], [0, 0], 3).nrows()
    R.from_nested_row_splits([1, 2], [[0, 2], [0, 0, 2]]), R.from_nested_row_lengths([1], [[1], [1]])
    R.from_nested_value_rowids([1, 2], [[1, 1], [0, 1]], [3, 2])
    R.from_row_splits([1, 2, 3], [0, 2])
    R.from_row_splits([1, 2, 3], [0, 2, 1, 3])
    R.from_row_splits([1], [])
    R.from_row_splits([1], [0.0, 1.0])
    R.from_row_lengths([1], [2, -1]).row_lengths()
    R.from_value_rowids([1, 2], [1, 0], 2)
    R.from_value_rowids([1, 2], [0, 3], 2)
    b.values, b.flat_values, b.nested_row_splits, b.row_starts(), b.row_limits(), b.nrows(tf.int32)
    b.row_lengths(0), b.row_lengths(), b.row_lengths(2), c.row_lengths(-1), b.nested_row_lengths()
    b.value_rowids(), b.nested_value_rowids(), c.bounding_shape(), b.bounding_shape([2, 0])
    b.with_flat_values(-b.flat_values), b.with_values(tf.range(5)), b.with_row_splits_dtype(tf.int32)
    a.with_values(tf.constant([1]))
    a.to_tensor(), b.to_tensor(-1), c.to_tensor([8, 9]), words.to_tensor(), r([[], []]).to_tensor()
    b.to_sparse(), c.to_sparse(), R.from_sparse(a.to_sparse())
    R.from_sparse(tf.SparseTensor([[0, 1]], [1], [1, 2]))
    R.from_tensor(a.to_tensor()), R.from_tensor(a.to_tensor(), [-1, 2, 9, 0])
    R.from_tensor(a.to_tensor(), padding=0), R.from_tensor(c.to_tensor(), padding=[0, 0])
    R.from_tensor(b.to_tensor(), padding=0, ragged_rank=2)
    R.from_tensor(b.to_tensor(), b.nested_row_lengths())
    R.from_tensor([1, 2])
    a[0], a[-2], a[2, 1], a[1:], a[:-1], a[3:1], a[tf.constant(2)], a[None], a[...], b[2], b[2, 1, 1:]
    a[:, :2], a[:, -2:], a[:, 1:-1], a[:, None], a[:, :, None], b[..., :1], c[:, :, 1], b[1:, 1:, -1:]
    a[:, 0]
    a[7]
    a[:, 0.5:]
    -a, abs(-a), a + 1, 2 - a, a * a, a / 2, a // 2, a % 2, f ** 2, 2 ** f, np.int32(2) * a
    a > 2, a <= a, ~(a > 2), (a > 2) & (a < 6), (a > 2) ^ True, tf.constant(2) < a, tf.constant(2) * a
    a + [[1], [2], [3], [4]], c * [10, 100], c + [[[1, 2]], [[3, 4]], [[5, 6]]], a + [1], a + [[[1]], [[2]]]
    r([[1, 2]]) + [[1], [2]], b + r([[[1], [2]], [], [[3], [4], [5]]], ragged_rank=1)
    r([[1, 2]]) + r([[1, 2], [3, 4]]), words + "!", a + r(A), tf.add(a, tf.ragged.constant_value(A, np.int32))
    a + [1, 2]
    a + r([[1], [], [1], [1]])
    a + a.with_row_splits_dtype(tf.int32)
    a + f
    bool(a)
    tf.sqrt(f), tf.cast(b, tf.float32), tf.identity(b), tf.maximum(a, 3), tf.equal(y=a, x=1), tf.round(f / 2)
    tf.add_n([a, a]), tf.clip_by_value(a, 2, 5), tf.ones_like(c), tf.zeros_like(a, tf.bool), tf.one_hot(a, 3)
    tf.size(c), tf.rank(b), tf.ragged.map_flat_values(tf.multiply, a, y=a), tf.divide(a, 2)
    tf.ragged.map_flat_values(tf.nn.embedding_lookup, sample(10, 2), a)
    tf.matmul(a, a)
    [tf.reduce_sum(b, axis) for axis in (None, 0, 1, 2, [0, 2], [], -1)]
    [op(f, 1) for op in (tf.reduce_max, tf.reduce_min, tf.reduce_prod, tf.reduce_mean)]
    tf.reduce_mean(a), tf.reduce_mean(b, 0), tf.reduce_max(c, 2), tf.reduce_all(a > 1, 1), tf.reduce_any(a > 5, 0)
    tf.reduce_sum(a, 1, keepdims=True)
    tf.unsorted_segment_sum(a, [2, 0, 2, 0], 4), tf.unsorted_segment_max(a, a % 2, 3)
    tf.unsorted_segment_mean(f, [0, 0, 0, 1], 2), tf.unsorted_segment_sqrt_n(f, [0, 0, 0, 1], 2)
    tf.concat([a, a[1:]], 0), tf.concat([a, [[1]] * 4, a], 1), tf.concat([b, b], -1), tf.concat([b, c], 1)
    tf.concat([a, a[1:]], 1)
    tf.concat([a, b], 0)
    [tf.stack([a, a * 2], axis) for axis in (0, 1, 2)], tf.stack([b], 1)
    tf.ragged.stack([[1, 2], [3, 4]], 1), tf.ragged.stack([[[1]] * 4, a], 1), tf.ragged.stack([[[1]], a])
    tf.tile(a, [2, 3]), tf.tile(b, [1, 2, 2]), tf.tile(c, tf.constant([2, 0, 2]))
    [tf.expand_dims(c, axis) for axis in (0, 1, 2, -1)]
    tf.squeeze(a[None, :, None], [0, 2]), tf.squeeze(a[..., None], [-1]), tf.squeeze(r([[1], [2]]), [1])
    tf.squeeze(a, [1])
    tf.gather(a, [2, 0, 2]), tf.gather(b, 2), tf.gather(a, [[0], [3]]), tf.gather(tf.range(10), a), tf.gather(a, a % 4)
    tf.gather(a, [4])
    tf.gather(a, [0], axis=1)
    tf.gather_nd(b, [[2, 1], [0, 0]]), tf.gather_nd(c, [[1, 0, 1]]), tf.gather_nd(b, [2, 1]), tf.gather_nd(a, [[[0]], [[3]]])
    tf.gather_nd(a, r([[[0, 1]], [[2, 2], [3, 0]]], ragged_rank=1))
    tf.batch_gather(a, r([[3, 0], [], [1], []])), tf.batch_gather(a[2:], [[1], [0]]), tf.batch_gather(b, b * 0)
    tf.ragged.boolean_mask(a, a > 2), tf.ragged.boolean_mask(b, [True, False, True]), tf.ragged.boolean_mask(b, b > 2)
    tf.ragged.boolean_mask([[1, 2], [3, 4]], [[True, False], [True, True]]), tf.ragged.boolean_mask(a[2:3], [[True, False, True]])
    tf.where(b > 2), tf.where(a > 2, a, -a), tf.where([True, False, False, True], a, a[:, :1])
    tf.dynamic_partition(a, [1, 0, 1, 1], 3), tf.ragged.stack_dynamic_partitions(a, a % 3, 3)
    tf.ragged.stack_dynamic_partitions([1, 2], 1, 2), tf.ragged.stack_dynamic_partitions([[1, 2]], [[1, 0]], 2)
    tf.ragged.stack_dynamic_partitions([1, 2], [0, 2], 2)
    tf.ragged.range([3, 0]), tf.ragged.range(5, [0, 4], -2), tf.ragged.range(0, 1, 0.3)
    tf.ragged.range(0, 1, 0)
    tf.ragged.row_splits_to_segment_ids([0, 2, 2, 3]), tf.ragged.segment_ids_to_row_splits([0, 0, 2], 5)
    S.length(words), S.join([words, words], "-"), S.substr(words, 0, 2), S.to_hash_bucket_fast(words, 9)
    S.regex_replace(words, " +", "_"), tf.as_string(a), S.reduce_join(words, 1, separator=","), S.reduce_join(words, 0)
    S.split(words, result_type="RaggedTensor"), S.split("a b", result_type="RaggedTensor"), S.split([["a b"], ["c"]])
    tf.string_split(["a,b", ""], ",", result_type="RaggedTensor"), tf.compat.v2.strings.split(["a b", ""]), S.bytes_split(words)
    S.unicode_decode(words, "UTF-8"), S.unicode_split_with_offsets([["d\u00e9"], [""]], "UTF-8"), S.unicode_split(["ab"], "UTF-8")
    S.unicode_encode(b + 96, "UTF-8"), S.unicode_encode(a + 96, "UTF-8"), S.unicode_encode(c + 96, "UTF-8")
    S.ngrams(words, [1, 3], pad_values="_"), S.ngrams(S.split(words, result_type="RaggedTensor"), 2)
    tf.cond(tf.constant(False), lambda: a, lambda: a[1:] * 2)
    tf.while_loop(lambda i, x: i < 2, lambda i, x: (i + 1, tf.concat([x, x], 0)), (0, a), (tf.TensorShape([]), tf.TensorShape([None, None])))
    tf.while_loop(lambda i, x: i < 2, lambda i, x: (i + 1, x * 2), (0, a))
    tf.raw_ops.RaggedTensorToTensor(shape=[3, -1], values=a.values, default_value=7, row_partition_tensors=[a.row_splits], row_partition_types=["ROW_SPLITS"])
    tf.raw_ops.RaggedTensorToTensor(shape=[-1, 2], values=a.values, default_value=7, row_partition_tensors=[a.nrows(), a.value_rowids()], row_partition_types=["FIRST_DIM_SIZE", "VALUE_ROWIDS"])
    R._from_variant(b._to_variant(True), tf.int32, 2).flat_values[:]
"""  # noqa: E501

CASES = {line.strip(): observed(line.strip()) for line in EXPRESSIONS.strip().splitlines()}


def case_static_shapes(tf):
    a, c = tf.ragged.constant(A), tf.ragged.constant(C, ragged_rank=1)
    found = [a, c, a + 1, a[:, :1], a[0], c.to_tensor(), tf.reduce_sum(c, 2), a.row_lengths()]
    found += [
        tf.concat([a, a], 0),
        tf.RaggedTensor.from_value_rowids([1, 2], [0, 2]),
        a.to_sparse().indices,
    ]
    return [x.shape.as_list() for x in found], c.ragged_rank, c.dtype.name


def case_feeding_and_fetching(tf):
    x = tf.ragged.placeholder(tf.int32, 2, [], name="x")
    value = tf.ragged.constant_value(B, tf.int32)
    found = evaluate(
        tf, {"x": x * 2, "sums": tf.reduce_sum(x, 2) + x.to_tensor()[:, :1, 0]}, {x: value}
    )
    back = found["x"]
    return (
        [part.name for part in tf.nest.flatten(x, expand_composites=True)],
        plain(found["sums"]),
        [str(back), back.to_list(), back.shape, back.ragged_rank, back.dtype.name],
        [back.flat_values, back.nested_row_splits, repr(tf.ragged.constant_value([[1], []]))],
        [op.type for op in tf.ragged.constant(A).consumers()],
        raised(x.to_list),
        raised(lambda: tf.ragged.RaggedTensorValue([1], np.int64([0, 1]))),
    )


def case_gradients(tf):
    values = tf.constant(sample(6, 2))
    x = tf.RaggedTensor.from_nested_row_lengths(values, [[2, 1], [3, 0, 3]])
    results = [
        x.to_tensor(),
        tf.reduce_mean(x, 1).flat_values,
        (x * sample(2, 1, 1, 2)).flat_values,
        x.to_sparse().values,
        x.values[:, 1:].values,
    ]
    grads = [tf.gradients(tf.sin(y), values)[0] for y in results]
    return evaluate(tf, [tf.convert_to_tensor(grad) for grad in grads])


def case_datasets(tf):
    def elements(dataset):
        step, found = dataset.make_one_shot_iterator().get_next(), []
        with tf.Session() as session:
            while not raised(lambda: found.append(plain(session.run(step)))):
                pass
        return repr(dataset.element_spec), found

    data, b = tf.data.Dataset, tf.ragged.constant(B)
    rows = data.from_tensor_slices(b)
    texts = data.from_tensor_slices(["a b", "c"]).batch(2)
    spec = tf.RaggedTensorSpec.from_value(b)
    return (
        elements(data.from_tensors((b, 1))),
        elements(rows),
        elements(rows.map(lambda x: x * 2).batch(2)),
        elements(rows.batch(2).apply(tf.data.experimental.unbatch())),
        elements(texts.map(lambda x: tf.strings.split(x, result_type="RaggedTensor"))),
        [
            spec.is_compatible_with(x)
            for x in (b, b.values, tf.RaggedTensorSpec([None] * 3, tf.int32))
        ],
        repr(spec.most_specific_compatible_type(tf.RaggedTensorSpec([1, None, None], tf.int32))),
        repr(tf.data.experimental.RaggedTensorStructure(tf.int32, [2, None], 1)),
        spec.value_type.__name__,
    )


def case_eager(tf):
    with internal(tf, "python.eager.context").eager_mode():
        a = tf.ragged.constant(A, tf.float32)
        with tf.GradientTape() as tape:
            tape.watch(a.values)
            total = tf.reduce_sum(tf.reduce_mean(a * a, 0))
        doubled = tf.function(lambda x: x * 2)
        typed = tf.function(lambda x: x[:, :1], [tf.RaggedTensorSpec([None, None])])
        found = [list(a), tape.gradient(total, a.values), doubled(a), doubled(a[1:]), typed(a)]
        return (
            plain(found + [tf.concat([a, a + [[1.0]]], 1)]),
            [str(a), a.to_list(), tf.strings.unicode_split(["ab"], "UTF-8").to_list()],
            raised(lambda: tf.RaggedTensor.from_row_splits([1], [0, 2])),
            raised(lambda: tf.convert_to_tensor(a)),
        )


def case_keras_input(tf):
    x = tf.keras.Input([None, 2], ragged=True)
    y = tf.keras.layers.Lambda(lambda rows: tf.reduce_sum(rows, 1))(x)
    model, rows = tf.keras.Model(x, y), tf.ragged.constant(C, tf.float32, 1)
    return x.shape.as_list(), x.ragged_rank, evaluate(tf, model(rows))

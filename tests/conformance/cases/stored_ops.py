"""The ops that jflow meets only in TensorFlow's stored functions and pipelines."""

import types

import numpy as np
from support import evaluate, raised, sample

ANY = -1


def lists(tf):
    """Give the list ops short names and positional arguments. All hold floats."""
    raw, floats = tf.raw_ops, {"element_dtype": tf.float32}
    unshaped = dict(floats, element_shape=ANY)
    return types.SimpleNamespace(
        empty=lambda limit=-1: raw.EmptyTensorList(max_num_elements=limit, **unshaped),
        reserve=lambda n: raw.TensorListReserve(num_elements=n, element_shape=[-1], **floats),
        of=lambda x: raw.TensorListFromTensor(tensor=x, element_shape=[2]),
        push=lambda a, x: raw.TensorListPushBack(input_handle=a, tensor=x),
        pop=lambda a: raw.TensorListPopBack(input_handle=a, **unshaped),
        get=lambda a, i: raw.TensorListGetItem(input_handle=a, index=i, **unshaped),
        set=lambda a, i, x: raw.TensorListSetItem(input_handle=a, index=i, item=x),
        resize=lambda a, n: raw.TensorListResize(input_handle=a, size=n),
        stack=lambda a: raw.TensorListStack(input_handle=a, **unshaped),
        gather=lambda a, i: raw.TensorListGather(input_handle=a, indices=i, **unshaped),
    )


def case_values_and_gradients(tf):
    raw, a, x = tf.raw_ops, lists(tf), tf.placeholder(tf.float32, [4, 2])
    rows = a.of(x)
    rest, last = a.pop(a.push(a.push(a.push(a.empty(), x[0]), x[1] * x[2]), x[3]))
    two = {"tensor": x[2:], "indices": [3, 0]}
    parts = raw.TensorListSplit(tensor=x, element_shape=ANY, lengths=[1, 0, 3])
    joined = {"input_handle": parts, "element_dtype": tf.float32}
    ys = [
        a.stack(rest) * last,
        a.get(rows, 1) * a.get(rows, 2),
        a.stack(a.set(rows, 1, x[0] * x[0])),
        a.stack(a.set(a.resize(rows, 6), 5, x[0] * 3)),
        a.gather(rows, [3, 1]),
        a.stack(raw.TensorListScatter(element_shape=[2], **two)),
        a.stack(raw.TensorListScatterV2(element_shape=[2], num_elements=5, **two)),
        a.stack(raw.TensorListScatterIntoExistingList(input_handle=rows, **two)),
        raw.TensorListConcat(**joined)[0],
        raw.TensorListConcatV2(element_shape=ANY, leading_dims=np.int64([]), **joined)[0],
    ]
    gradients = [tf.gradients(tf.sin(y), x)[0] for y in ys]
    return evaluate(tf, [ys, gradients], {x: sample(4, 2)})


def case_sizes_and_faults(tf):
    a = lists(tf)
    three = a.reserve(3)
    sizes = [
        tf.raw_ops.TensorListLength(input_handle=tf.zeros_like(three)),
        tf.raw_ops.TensorListElementShape(input_handle=three, shape_type=tf.int32),
        a.stack(a.set(three, 1, [1.0, 2.0])),
        a.stack(a.of(tf.zeros([0, 2]))),
    ]
    faults = [
        a.get(three, 3),
        a.get(three, 0),
        a.pop(a.empty())[1],
        a.stack(a.push(a.push(a.empty(1), 1.0), 2.0)),
        a.stack(a.push(a.push(a.empty(), 1.0), [2.0])),
    ]
    return evaluate(tf, sizes), [raised(lambda: evaluate(tf, fault)) for fault in faults]


def case_parse_example_dataset(tf):
    def example(n):
        features = {
            key: tf.train.Feature(int64_list=tf.train.Int64List(value=values))
            for key, values in [("a", range(n)), ("c", [n, n])]
        }
        return tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString()

    batches = tf.data.Dataset.from_tensors([example(2), example(1)])
    variant = tf.raw_ops.ParseExampleDataset(
        input_dataset=tf.data.experimental.to_variant(batches),
        num_parallel_calls=2,
        dense_defaults=[np.int64(7)],
        sparse_keys=["c", "a"],
        dense_keys=["b"],
        sparse_types=[tf.int64] * 2,
        dense_shapes=[[]],
        output_types=[tf.int64] * 3,
        output_shapes=[[None, None], [None], [None, None]],
    )
    sparse = tf.SparseTensorSpec([None, None], tf.int64)
    parsed = tf.data.experimental.from_variant(
        variant, (sparse, tf.TensorSpec([None], tf.int64), sparse)
    )
    a, b, c = tf.data.experimental.get_single_element(parsed)
    return evaluate(tf, [tf.sparse.to_dense(a), b, tf.sparse.to_dense(c)])

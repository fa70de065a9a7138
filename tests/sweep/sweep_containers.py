"""Scripts for TensorArrays, lookup tables, queues, accumulators and staging areas."""

import numpy as np
from sweep_inputs import NAN, edges, extreme, long, no_indices, of, other, plain
from sweep_trials import Table

ROWS = Table()
every, once = ROWS.every, ROWS.once


def write_and_read(tf, value, written, read, **options):
    array = tf.TensorArray(value.dtype, 2, **options).write(written, value)
    yield array.read(read), array.size()


def scatter_and_gather(tf, rows, written, read, size=3, **options):
    array = tf.TensorArray(rows.dtype, size, **options).scatter(written, rows)
    yield array.gather(read), array.size()


def split_and_concat(tf, value, lengths, size=3, **options):
    array = tf.TensorArray(value.dtype, size, infer_shape=False, **options).split(value, lengths)
    joined = tf.raw_ops.TensorArrayConcatV3(
        handle=array.handle, flow_in=array.flow, dtype=value.dtype
    )
    with tf.control_dependencies(list(joined)):
        closed = array.close()
    yield joined, closed


def split_and_read(tf, value, index):
    yield tf.TensorArray(value.dtype, 0, dynamic_size=True).split(value, [2, 2, 2]).read(index)


def unstack_and_stack(tf, rows, **options):
    yield tf.TensorArray(rows.dtype, 2, **options).unstack(rows).stack()


def write_and_concat(tf, first, second):
    array = tf.TensorArray(first.dtype, 2, infer_shape=False)
    yield array.write(0, first).write(1, second).concat()


every(write_and_read, edges(13), 1, 1)
every(write_and_read, edges(), 1, 0)
every(scatter_and_gather, edges(2, 7), [2, 0], [0, 1, 2])
every(split_and_concat, edges(6, 2), long([2, 2, 2]))
for written, read in [(2, 0), (-1, 0), (0, 2), (0, -1), (2**31 - 1, 0), ([0], 0)]:
    once(write_and_read, plain(2), written, read)
for written, read in [(4, 4), (4, 3), (4, 5), (0, 1)]:
    once(write_and_read, plain(2), written, read, dynamic_size=True)
once(write_and_read, plain(0, 2), 0, 1)
once(write_and_read, plain(2), 0, 1, infer_shape=False)
once(write_and_read, plain(2), 0, 1, infer_shape=False, element_shape=[2])
once(write_and_read, plain(2), 0, 0, element_shape=[3])
for shape, written, read, options in [
    ((2,), [1, 0], [0, 0, 1], {}),
    ((2,), [1, 0], [0, 0, 1], {"clear_after_read": False}),
    ((2, 0), [1, 0], [1], {}),
    ((0, 2), no_indices(), no_indices(), {"size": 0, "element_shape": [2]}),
    ((2, 2), [0, 1], no_indices(), {"element_shape": [2]}),
    ((2, 2), [0, 1], [1], {"element_shape": [2]}),
    ((2, 2), [1, 1], [1], {}),
    ((2, 2), [0, 3], [0], {}),
    ((2, 2), [0, -1], [0], {}),
    ((2, 2), [0, 1], [3], {}),
    ((2, 2), [0, 1], [-1], {}),
    ((2, 2), [0], [0], {}),
    ((2, 2), [0, 1], [[0]], {}),
    ((2, 2), [5, 1], [5, 4], {"dynamic_size": True}),
    ((2, 2), [0, 1], [0], {"size": -1}),
    ((), [0], [0], {}),
]:
    once(scatter_and_gather, plain(*shape), written, read, **options)
for shape, lengths, options in [
    ((4, 2), [1, 0, 3], {}),
    ((0, 2), [0, 0, 0], {}),
    ((4,), [1, 1, 1], {}),
    ((4,), [2, 2], {}),
    ((4,), [2, 2], {"element_shape": [2]}),
    ((4,), [1, 1, 1, 1], {}),
    ((4,), [1, 1, 1, 1], {"dynamic_size": True}),
    ((), [0, 0, 0], {}),
]:
    once(split_and_concat, plain(*shape), long(lengths), **options)
once(split_and_read, plain(6), 1)
for shape in (None, [3], [None]):
    for options in ({}, {"infer_shape": False}, {"dynamic_size": True}):
        once(unstack_and_stack, plain(2, 3), element_shape=shape, **options)
for first, second in [((1, 2), (3, 2)), ((1, 2), (1, 3)), ((2,), (1, 2)), ((), ())]:
    once(write_and_concat, plain(*first), other(*second))


def table(tf, keys, values, wanted, default, kind, version="V2", **attributes):
    """Fill a table and read it, and then change it in each way that its kind allows."""

    def build(op_type, **arguments):
        return getattr(tf.raw_ops, op_type + version)(**arguments)

    if kind == "MutableDenseHashTable":
        shape = attributes.pop("key_shape", [])
        empty, deleted = (np.full(shape, n) for n in (77, 78))
        mark = tf.as_string if keys.dtype == tf.string else lambda n: tf.cast(n, keys.dtype)
        attributes.update(empty_key=mark(empty), deleted_key=mark(deleted), initial_num_buckets=4)
    else:
        attributes["key_dtype"] = keys.dtype
    handle = {"table_handle": build(kind, value_dtype=values.dtype, **attributes)}
    fill = "InitializeTable" if kind == "HashTable" else "LookupTableInsert"
    state = [
        build("LookupTableFind", keys=wanted, default_value=default, **handle),
        build("LookupTableSize", **handle),
    ]
    yield build(fill, keys=keys, values=values, **handle)
    yield state
    if kind != "HashTable" and version:
        yield build("LookupTableRemove", keys=wanted, **handle)
        yield state
    if kind != "MutableDenseHashTable":
        held = build("LookupTableExport", Tkeys=keys.dtype, Tvalues=values.dtype, **handle)
        # The order of an export is arbitrary.
        yield [tf.shape(part) for part in held]
    if kind == "MutableHashTable":
        yield build("LookupTableImport", keys=keys, values=values, **handle)
        yield state


SCALAR_TABLES = "HashTable", "MutableHashTable", "MutableDenseHashTable"
KEYS = [
    np.array([2**31 - 1, -(2**31), 0, -1], np.int32),
    long([2**63 - 1, -(2**63), 0, -1]),
    np.array([b"", b"a\0", b"\xff", b"a"], object),
]
for keys in KEYS:
    for kind in SCALAR_TABLES:
        # TensorFlow's static table refuses a NaN, which it finds to differ from itself.
        values = edges.without(NAN)(3) if kind == "HashTable" else edges(3)
        every(table, keys[:3], values, keys[[3, 0, 2, 0]], other(), kind=kind, gradient=None)
    vectors = {"kind": "MutableHashTableOfTensors", "value_shape": [2], "gradient": None}
    every(table, keys[:3], edges(3, 2), keys[1:], other(2), **vectors)


def table_once(keys, values, wanted, default, **attributes):
    once(table, long(keys), values, long(wanted), default, gradient=None, **attributes)


for kind in SCALAR_TABLES:
    table_once([1, 2, 1], other(3), [1], other(), kind=kind)
    table_once([1, 2, 1], plain(3), [1], other(), kind=kind)
    table_once([1, 1], of([NAN, NAN]), [1], other(), kind=kind)
    table_once([1, 2], plain(3), [1], other(), kind=kind)
    table_once([1, 2], plain(2), [1, 3], other(2), kind=kind)
    table_once([1, 2], plain(2), [1, 3], other(0), kind=kind)
    table_once([77], plain(1), [1], other(), kind=kind)
    table_once([1], plain(1), [78], other(), kind=kind)
for kind in SCALAR_TABLES[1:]:
    table_once([], plain(0), [1], other(), kind=kind)
for kind in SCALAR_TABLES[:2]:
    table_once([1], plain(1), np.zeros((2, 0)), other(), kind=kind)
    table_once([1, 2], plain(2), [2, 3], other(), kind=kind, version="")
table_once([1], plain(1, 2), [1, 3], other(2), kind=vectors["kind"], value_shape=[2], version="")
for kind in ("MutableHashTableOfTensors", "MutableDenseHashTable"):
    table_once([1, 2], plain(2, 3), [2, 3], other(3), kind=kind, value_shape=[3])
    table_once([1, 2], plain(2, 0), [2, 3], other(0), kind=kind, value_shape=[0])
    table_once([1, 2], plain(2, 3), [2, 3], other(), kind=kind, value_shape=[3])
    table_once([1, 2], plain(2, 2), [2, 3], other(3), kind=kind, value_shape=[3])
for wanted in ([[3, 4], [4, 3]], [[1, 2, 3]], [1]):
    table_once([[1, 2], [3, 4]], plain(2), wanted, other(), kind=kind, key_shape=[2])


def queue(tf, one, many, count, kind="FIFOQueue", version="V2", take="UpTo", **attributes):
    """Put in one element and then many, close the queue, and take out one and then `count`."""

    def build(op_type, **arguments):
        return getattr(tf.raw_ops, op_type + version)(**arguments)

    handle = {"handle": build(kind, component_types=[one.dtype], **attributes)}
    one, many = [one], [many]
    if kind == "PriorityQueue":
        one.insert(0, long(0))
        many.insert(0, long([2**63 - 1, -(2**63), 5]))
    taken = dict(handle, component_types=[tf.as_dtype(part.dtype) for part in one])
    state = build("QueueSize", **handle), build("QueueIsClosed", **handle)
    yield build("QueueEnqueueMany", components=many, **handle)
    yield build("QueueEnqueue", components=one, **handle)
    yield state
    yield build("QueueClose", **handle)
    yield build("QueueDequeue", **taken)
    yield build(f"QueueDequeue{take}", n=count, **taken)
    yield state


def queue_once(one, many, count, **attributes):
    once(queue, other(*one), plain(*many), count, gradient=None, **attributes)


QUEUES = {
    "FIFOQueue": {},
    "PaddingFIFOQueue": {},
    "PriorityQueue": {},
    "RandomShuffleQueue": {"seed": 3, "seed2": 5, "min_after_dequeue": 2},
}
every(queue, other(), edges(13), 20, shapes=[[]], gradient=None)
every(
    queue,
    other(1, 3),
    edges(3, 2, 2),
    3,
    kind="PaddingFIFOQueue",
    shapes=[[None] * 2],
    gradient=None,
)
for kind, options in QUEUES.items():
    options = dict(options, kind=kind)
    queue_once([2], [3, 2], 2, shapes=[[2]], take="Many", version="", **options)
    queue_once(
        [2], [3, 2], 3 if kind == "PriorityQueue" else 9, shapes=[[2]], version="", **options
    )
    queue_once([0], [3, 0], 2, shapes=[[0]], **options)
    queue_once([2], [3, 1], 1, shapes=[[2]], **options)
    for count, take in [(0, "Many"), (0, "UpTo"), (4, "Many"), (-1, "UpTo")]:
        queue_once([2], [3, 2], count, shapes=[[2]], take=take, **options)
queue_once([2], [0, 2], 1, shapes=[[2]])
queue_once([2], [3, 1], 1)
queue_once([], [], 1, shapes=[[]])
for one, many, count in [([0], [3, 0], 3), ([2], [3, 0], 3), ([2], [3, 1], 0), ([], [3, 1], 1)]:
    queue_once(one, many, count, kind="PaddingFIFOQueue", shapes=[[None]])


def accumulator(tf, first, second, step, required, form="Resource", **attributes):
    """Add `first` twice, at `step` and at the present step, and `second` once."""

    def build(action, **arguments):
        return getattr(tf.raw_ops, f"{form}Accumulator{action}")(handle=handle, **arguments)

    create = getattr(tf.raw_ops, f"{form}ConditionalAccumulator")
    handle = create(dtype=first.dtype, shape=attributes.pop("shape", None), **attributes)
    yield build("SetGlobalStep", new_global_step=2)
    for gradient, local_step in [(first, step), (first, 2), (second, 2)]:
        yield build("ApplyGradient", gradient=gradient, local_step=local_step)
    count = build("NumAccumulated")
    yield count
    yield build("TakeGradient", num_required=required, dtype=first.dtype)
    yield count


def sparse_accumulator(tf, first, rows, second, more_rows, dense_shape=None, **options):
    sums = tf.SparseConditionalAccumulator(first.dtype, **options)
    yield sums.apply_grad(rows, first, dense_shape)
    yield sums.apply_grad(more_rows, second, dense_shape)
    yield sums.take_grad(2)


for reduction in ("MEAN", "SUM"):
    options = {"reduction_type": reduction, "gradient": None}
    every(accumulator, extreme(15), edges(15), long(2), 1, **options)
    every(sparse_accumulator, extreme(3, 3), long([0, 2, 5]), edges(2, 3), long([1, 2]), **options)
for first, second, step, required, options in [
    ((2,), (2,), 1, 2, {"form": ""}),
    ((), (), 2**63 - 1, 3, {"shape": []}),
    ((0, 2), (0, 2), -(2**63), 1, {}),
    ((2,), (1,), 2, 1, {}),
    ((2,), (2,), 2, 1, {"shape": [None, 2]}),
    ((2,), (2,), 2, 0, {}),
    ((2,), (2,), 2, [1, 1], {}),
    ((2,), (2,), [2, 2], 1, {}),
]:
    once(accumulator, plain(*first), other(*second), long(step), required, gradient=None, **options)
for first, rows, second, more_rows, options in [
    ((0, 2), [], (0, 2), [], {}),
    ((0, 2), [], (1, 2), [4], {}),
    ((2, 0), [0, 1], (1, 0), [1], {}),
    ((2,), [0, 1], (1,), [1], {"dense_shape": [4]}),
    ((2, 2), [0, 1], (1, 2), [1], {"shape": [4, None], "dense_shape": [4, 2]}),
    ((2, 2), [0, 1], (1, 2), [1], {"shape": [None, 2], "dense_shape": [4, 2]}),
    ((2, 2), [0, 1], (1, 2), [1], {"shape": [4, 2], "dense_shape": [5, 2]}),
    ((2, 2), [0, 1], (1, 2), [4], {"shape": [4, 2]}),
    ((2, 2), [-1, 1], (1, 2), [1], {"shape": [4, 2]}),
    ((2, 2), [0, 1], (1, 3), [1], {}),
    ((2, 2), [0], (1, 2), [1], {}),
    ((), [0], (1,), [1], {}),
]:
    inputs = plain(*first), long(rows), other(*second), long(more_rows)
    once(sparse_accumulator, *inputs, gradient=None, **options)


def staging_area(tf, first, second, index, **options):
    raw = tf.raw_ops
    options["shared_name"] = tf.get_default_graph().unique_name("area")
    typed = dict(options, dtypes=[first.dtype])
    size = raw.StageSize(**typed)
    yield raw.Stage(values=[first], **options)
    yield raw.Stage(values=[second], **options)
    yield raw.StagePeek(index=index, **typed), size
    yield raw.Unstage(**typed)
    yield raw.StageClear(**typed)
    yield size


every(staging_area, edges(13), other(), 1, gradient=None)
once(staging_area, plain(0, 2), other(0), 0, capacity=2, memory_limit=1, gradient=None)
once(staging_area, plain(3), other(1), 0, memory_limit=16, gradient=None)
once(staging_area, plain(3), other(1), 0, memory_limit=11, gradient=None)

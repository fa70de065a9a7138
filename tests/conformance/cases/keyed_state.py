"""Barriers, maps of staged or sparse tensors, and tensors that stay in a session."""

import numpy as np
from support import internal, raised

TIERS = ["interpret"]


def barrier(tf, **options):
    made = internal(tf, "python.ops.data_flow_ops").Barrier
    return made((tf.float32, tf.string), shapes=((2,), ()), name="B", **options)


def attempts(session, *steps):
    """Run each step, and give its result or the name of its error."""
    results = []
    for step in steps:
        results.append(raised(lambda s=step: results.append(session.run(s))) or "ran")
    return results


def case_barrier_gives_the_oldest_complete_elements(tf):
    b = barrier(tf)
    sizes, take = [b.ready_size(), b.incomplete_size()], b.take_many(2)
    return (
        [t.shape.as_list() for t in [*take[:2], *take[2]]],
        take[0].op.name,
        b.name,
        attempts(
            tf.Session(),
            b.insert_many(0, ["a"], [[1.0, 2.0]]),
            b.insert_many(0, ["b"], [[3.0, 4.0]]),
            b.insert_many(1, ["c", "b"], ["C", "B"]),
            sizes,
            b.insert_many(0, ["a"], [[0.0, 0.0]]),
            b.insert_many(2, ["d"], [1.0]),
            b.insert_many(1, ["a"], ["A"]),
            take,
            sizes,
        ),
    )


def case_barrier_closes(tf):
    b = barrier(tf)
    return attempts(
        tf.Session(),
        b.insert_many(1, ["a", "b", "c"], ["A", "B", "C"]),
        b.close(),
        b.close(),
        b.insert_many(1, ["d"], ["D"]),
        b.take_many(4),
        b.take_many(2, allow_small_batch=True),
        b.insert_many(0, ["b"], [[1.0, 2.0]]),
        b.take_many(2, allow_small_batch=True),
        b.close(cancel_pending_enqueues=True),
        b.incomplete_size(),
        b.insert_many(0, ["a"], [[1.0, 2.0]]),
        b.take_many(1),
    )


def case_barrier_take_waits_for_an_insert_of_its_run(tf):
    b, other = barrier(tf, shared_name="s"), barrier(tf, shared_name="s")
    inserts = [other.insert_many(0, ["k"], [[1.0, 2.0]]), other.insert_many(1, ["k"], ["v"])]
    config = tf.ConfigProto(inter_op_parallelism_threads=2)
    return tf.Session(config=config).run([b.take_many(1), inserts])


def case_map_staging_area(tf):
    results = []
    for ordered in (False, True):
        area = internal(tf, "python.ops.data_flow_ops").MapStagingArea(
            [tf.float32, tf.int32], [[2], []], ["x", "n"], ordered=ordered
        )
        sizes, key = [area.size(), area.incomplete_size()], np.int64(7)
        results += (
            area.peek(key)["x"].shape.as_list(),
            attempts(
                tf.Session(),
                area.put(key, {"n": tf.constant(1)}),
                area.put(key, {"n": tf.constant(2)}),
                sizes,
                area.put(key, {"x": tf.constant([1.0, 2.0])}),
                area.peek(key),
                area.get(key, ["n"])[1],
                area.get(key, ["n"])[1],
                sizes,
                area.get(indices=["x"]),
                area.put(key + 2, {"x": tf.constant([3.0, 4.0]), "n": tf.constant(9)}),
                area.put(key + 1, {"x": tf.constant([5.0, 6.0]), "n": tf.constant(8)}),
                area.get() if ordered else area.get(key + 1)[1],
                sizes,
                area.clear(),
                sizes,
            ),
        )
    return results


def case_sparse_tensors_map(tf):
    ops = internal(tf, "python.ops.sparse_ops")
    x = tf.SparseTensor([[0, 1], [2, 0]], [1.5, 2.5], [3, 2])
    rows = ops._add_many_sparse_to_tensors_map(x)
    whole = ops._add_sparse_to_tensors_map(x, container="c", shared_name="whole")
    taken = [
        ops._take_many_sparse_from_tensors_map(rows.op, rows[::-1], rank=2),
        ops._take_many_sparse_from_tensors_map(whole.op, [whole]),
    ]
    wrong = raised(lambda: ops._take_many_sparse_from_tensors_map(x.values.op, rows))
    return tf.Session().run(taken), [t.indices.shape.as_list() for t in taken], wrong


def case_session_handles(tf):
    x = tf.placeholder(tf.float32, [2])
    session, fed = tf.Session(), np.float32([1, 2])
    handle = session.run(tf.get_session_handle(x), {x: fed})
    holder, held = tf.get_session_tensor(handle.handle, tf.float32)
    name, delete = tf.delete_session_tensor(handle.handle)
    doubled = session.run(tf.get_session_handle(held * 2), {holder: handle.handle})
    session.run(tf.raw_ops.GetSessionHandleV2(value=x * 3), {x: fed})
    results = [str(handle), handle.eval(), doubled.eval(), session.run(x + 1, {x: doubled})]
    raw = handle.get_raw_handle()
    results.append(raised(lambda: tf.Session().run(held, {holder: raw})))
    del handle
    results.append(session.run(held, {holder: raw}))
    session.run(delete, {name: raw})
    doubled.delete()
    for gone in (raw, doubled.handle):
        results.append(raised(lambda gone=gone: session.run(held, {holder: gone})))
    return results, raised(doubled.eval), raised(lambda: tf.get_session_handle(1.0))

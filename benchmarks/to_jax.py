"""Compare `to_jax` with `session.run` in value and gradient, on every model in workloads.py.

    python benchmarks/to_jax.py [WORKLOAD ...]

Whatever is drawn at random or taken from an input pipeline is fetched once, and given to both.
"""

import sys
import time
import types

import jax
import numpy as np
import workloads

import jflow as tf

SOURCES = ("Random", "Sampler", "Dequeue", "GetNext")


def last_fetch(step):
    """Return the last tensor that a workload's step fetches, and its feeds."""
    calls = []

    def record(fetches, feeds):
        calls.append((tf.nest.flatten(fetches)[-1], feeds))
        return np.zeros((2, 2))

    step(types.SimpleNamespace(run=record))
    return calls[0]


def drawn(output):
    """Find the tensors that `output` needs and that differ from run to run."""
    found, seen, pending = [], set(), [output]
    while pending:
        tensor = pending.pop()
        if tensor not in seen:
            seen.add(tensor)
            is_source = any(word in tensor.op.type for word in SOURCES)
            (found if is_source else pending).extend([tensor] if is_source else tensor.op.inputs)
    return found


def distance(found, expected):
    """Give the largest difference, as a fraction of the largest expected element."""
    pairs = list(zip(jax.tree.leaves(found), jax.tree.leaves(expected)))
    return max(np.abs(a - b).max() for a, b in pairs) / max(np.abs(b).max() for _, b in pairs)


def compare(name, session):
    workload = workloads.WORKLOADS[name](tf)
    output, feeds = last_fetch(workload)
    loss = tf.reduce_sum(tf.square(output))
    fixed = {tensor: value for tensor, value in feeds.items() if np.isscalar(value)}
    inputs = {tensor: value for tensor, value in feeds.items() if tensor not in fixed}
    session.run(tf.global_variables_initializer())
    tf.train.start_queue_runners(session, tf.train.Coordinator())
    sources = drawn(loss)
    inputs.update(zip(sources, session.run(sources, feeds)))

    function, variables = tf.interop.to_jax(session, [list(inputs)], loss, feed_dict=fixed)
    targets = {v.op.name: v for v in tf.trainable_variables()} or list(inputs)
    grads = map(tf.convert_to_tensor, tf.gradients(loss, jax.tree.leaves(targets)))
    expected = session.run([loss, list(grads)], {**inputs, **fixed})
    step = jax.jit(jax.value_and_grad(function, 0 if variables else 1))
    found = jax.block_until_ready(step(variables, list(inputs.values())))
    start = time.perf_counter()
    jax.block_until_ready(step(variables, list(inputs.values())))
    taken = 1000 * (time.perf_counter() - start)
    value, gradient = map(distance, found, expected)
    print(f"{name:12} value {value:.0e}   gradient {gradient:.0e}   {taken:7.1f} ms", flush=True)


if __name__ == "__main__":
    for chosen in sys.argv[1:] or workloads.WORKLOADS:
        with tf.Graph().as_default(), tf.Session() as opened:
            compare(chosen, opened)

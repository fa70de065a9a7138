"""Random TF1 programs. Every choice comes from one `random.Random`, and none from `tf`.

So a seed gives the same program under jflow and under TensorFlow 1.15.
"""

import collections

import array_statements
import control_statements
import exact_statements
import model_statements
import numpy as np
from writer import Writer

Program = collections.namedtuple("Program", "fetches feeds variables precision exact_feeds")

SMALL, LARGE = 3, 8
PLAIN = array_statements.STATEMENTS + model_statements.STATEMENTS + exact_statements.STATEMENTS
OPTIMIZERS = {
    "GradientDescentOptimizer": {},
    "MomentumOptimizer": {"momentum": 0.5},
    "AdagradOptimizer": {},
    "AdamOptimizer": {"epsilon": 0.1},
    "RMSPropOptimizer": {},
}


def build(tf, choices, size=LARGE):
    """Build a program in the default graph: some values, their gradients and a training step."""
    w = Writer(tf, choices, PLAIN, control_statements.STATEMENTS, size)
    exact_statements.feed_operands(w)
    w.statements(size)
    for statement in exact_statements.STATEMENTS[::2]:
        statement(w, tf)
    values = [value.tensor for value in w.pool[-3:]]
    loss = tf.add_n([tf.reduce_sum(tf.sin(value)) for value in values])
    trained = [w.weights, w.table]
    found = tf.gradients(loss, [*w.sources, w.batch, *trained])
    pairs = [pair for pair in zip(found[-2:], trained) if pair[0] is not None]
    found = [tf.constant(0.0) if g is None else tf.convert_to_tensor(g) for g in found]
    name = choices.choice(sorted(OPTIMIZERS))
    optimizer = getattr(tf.train, name)(0.1, **OPTIMIZERS[name])
    with tf.control_dependencies([*values, *found]):
        steps = [optimizer.apply_gradients(pairs)] if pairs else []
        with tf.control_dependencies(steps):
            updated = tf.sin(w.weights.read_value())
    variables = [variable.read_value() for variable in (w.counter, w.memory, *trained)]
    fetches = [*values, *found, updated, *w.probes]
    return Program(fetches, w.feeds, variables, w.precision, {*w.operands, w.divisors[1]})


def run(session, program, initializer):
    """Take three steps and read the variables.

    The second step reuses what the first has learnt or compiled, and the third must not.
    """
    session.run(initializer)
    results = []
    for values in zip(*program.feeds.values()):
        fed = [value.copy() for value in values]
        fetched = session.run(program.fetches, dict(zip(program.feeds, fed)))
        results += [value.copy() for value in fetched]
        for value in (*fed, *fetched):  # They are the caller's, so the session must not need them.
            if isinstance(value, np.ndarray):
                value.fill(7)
    return [np.asarray(value) for value in (*results, *session.run(program.variables))]

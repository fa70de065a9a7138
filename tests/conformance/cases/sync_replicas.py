"""SyncReplicasOptimizer in one process, which hands in the gradients of every replica."""


def case_gradients_are_averaged_and_stale_ones_dropped(tf):
    dense, rows = tf.Variable([1.0, 2.0]), tf.Variable([[1.0], [2.0], [3.0]])
    step, x = tf.train.get_or_create_global_step(), tf.placeholder(tf.float32, [])
    loss = x * (tf.reduce_sum(dense) + tf.reduce_sum(tf.gather(rows, [1])))
    optimizer = tf.train.SyncReplicasOptimizer(tf.train.GradientDescentOptimizer(1.0), 2, 3)
    train = optimizer.minimize(loss, step)
    (sync,) = optimizer.get_chief_queue_runner().enqueue_ops
    tokens = optimizer.get_init_tokens_op()
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(optimizer.chief_init_op)
        session.run(tokens)
        found = []
        # The first gradient after an update is still for the step before it.
        for gradients in ([1, 3], [100, 4, 6]):
            found.append([session.run(train, {x: gradient}) for gradient in gradients])
            session.run(sync)
            found.append(session.run([dense, rows, step]))
        return found, [variable.name for variable in tf.local_variables()]


def case_misuse(tf):
    loss = tf.square(tf.Variable(1.0))
    optimizer = tf.train.SyncReplicasOptimizer(tf.train.GradientDescentOptimizer(1.0), 4, 2)
    found = []
    for mistake in (
        optimizer.get_chief_queue_runner,
        lambda: optimizer.minimize(loss),
        lambda: optimizer.minimize(loss, tf.train.get_or_create_global_step()).dtype.name,
        lambda: optimizer.get_init_tokens_op(1),
    ):
        try:
            found.append(mistake())
        except ValueError:
            found.append("ValueError")
    return found

"""Monitored sessions and their hooks, the Supervisor, servers and tf.contrib.training."""

import glob
import logging
import os

from support import raised
from training import counting_step


def checkpoints(directory):
    return sorted(os.path.basename(path) for path in glob.glob(directory + "/*.index"))


def run_all(session, fetches):
    values = []
    with session:
        while not session.should_stop():
            values.append(session.run(fetches))
    return values


def case_checkpoint_hook_and_listener(tf):
    calls = []

    class Listener(tf.train.CheckpointSaverListener):
        def begin(self):
            calls.append("begin")

        def before_save(self, session, step):
            calls.append(("before", step))

        def after_save(self, session, step):
            calls.append(("after", step))
            return step >= 4

        def end(self, session, step):
            calls.append(("end", step))

    step = counting_step(tf)
    hook = tf.train.CheckpointSaverHook("saved", save_steps=2, listeners=[Listener()])
    values = run_all(tf.train.MonitoredSession(hooks=[hook]), step)
    return values, calls, checkpoints("saved"), os.path.exists("saved/graph.pbtxt")


def case_training_session_writes_summaries_at_intervals(tf):
    step = counting_step(tf)
    tf.summary.scalar("one", 1.0)
    session = tf.train.MonitoredTrainingSession(
        checkpoint_dir="summarized",
        hooks=[tf.train.StopAtStepHook(5)],
        save_summaries_steps=2,
        save_checkpoint_steps=3,
        log_step_count_steps=3,
    )
    run_all(session, step)
    tf.summary.FileWriterCache.clear()
    events = list(tf.train.summary_iterator(glob.glob("summarized/events*")[0]))
    return (
        [(event.step, value.tag) for event in events for value in event.summary.value],
        [(e.step, e.session_log.status) for e in events if e.HasField("session_log")],
        checkpoints("summarized"),
    )


def case_aborted_run_goes_back_to_the_last_checkpoint(tf):
    created = []

    class Abort(tf.train.SessionRunHook):
        def after_create_session(self, session, coord):
            created.append(session.run(tf.train.get_global_step()))

        def before_run(self, context):
            if len(created) == 1 and context.session.run(tf.train.get_global_step()) == 3:
                raise tf.errors.AbortedError(None, None, "preempted")

    step, hooks = counting_step(tf), [Abort(), tf.train.StopAtStepHook(last_step=4)]
    session = tf.train.MonitoredTrainingSession(
        checkpoint_dir="aborted", hooks=hooks, save_checkpoint_steps=2
    )
    return run_all(session, step), created


def case_end_of_input_ends_the_block_and_runs_final_ops(tf):
    total = tf.Variable(0)
    add = total.assign_add(tf.train.range_input_producer(4, num_epochs=1, shuffle=False).dequeue())
    hook = tf.train.FinalOpsHook(total)
    session = tf.train.SingularMonitoredSession([hook])
    frozen = tf.get_default_graph().finalized
    values = run_all(session, add)
    after = [tf.get_default_graph().finalized, session.should_stop(), raised(session.close)]
    return values, hook.final_ops_values, frozen, after


def case_runner_error_reaches_the_step(tf):
    batch = tf.train.batch([tf.gather([1, 2], tf.placeholder_with_default(5, []))], 2)
    return raised(lambda: run_all(tf.train.MonitoredSession(), batch))


def case_feed_nan_and_logging_hooks(tf):
    x, lines = tf.placeholder(tf.float32, [], "x"), []
    feeds = iter([1.0, 2.0, 3.0, float("nan"), float("nan")])
    feed = tf.train.FeedFnHook(lambda: {x: next(feeds)})
    log = tf.train.LoggingTensorHook({"value": "x"}, every_n_iter=2)
    handler, logger = logging.Handler(), tf.get_logger()
    handler.emit = lambda record: lines.append(record.getMessage())
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        hooks = [feed, log, tf.train.NanTensorHook(x, fail_on_nan_loss=False)]
        values = run_all(tf.train.MonitoredSession(hooks=hooks), x)
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
    strict = tf.train.MonitoredSession(hooks=[feed, tf.train.NanTensorHook(x)])
    logged = [line.partition(" (")[0] for line in lines if line.startswith("value")]
    return values, logged, raised(lambda: run_all(strict, x))


def case_misuse(tf):
    train, x = tf.train, tf.placeholder(tf.float32)
    no_step = raised(lambda: train.MonitoredSession(hooks=[train.StopAtStepHook(1)]))
    step = counting_step(tf)
    hooks = [train.FeedFnHook(lambda: {x: 1}), train.StopAtStepHook(1)]
    with train.MonitoredSession(hooks=hooks) as session:
        twice = raised(lambda: session.run(x, {x: 2}))
        session.run(step)
        late = raised(lambda: session.run(step))
        depth = type(session._sess._sess._sess._sess).__name__
    return [no_step, twice, late, depth] + [
        raised(train.StopAtStepHook),
        raised(lambda: train.CheckpointSaverHook("d")),
        raised(lambda: train.SummarySaverHook(1)),
        raised(lambda: train.LoggingTensorHook(["x"], every_n_iter=0)),
        raised(lambda: train.StepCounterHook(1, 1)),
    ]


def case_run_step_fn(tf):
    step = counting_step(tf)

    def step_fn(step_context):
        if step_context.session.run(step) > 2:
            step_context.request_stop()
        return step_context.run_with_hooks(step)

    values = []
    with tf.train.MonitoredSession() as session:
        while True:
            values.append(session.run_step_fn(step_fn))
    return values


def case_profiler_and_waiter_hooks(tf):
    tf.summary.FileWriterCache.clear()  # Another tier may have left a writer of this name.
    step = counting_step(tf)
    hooks = [
        tf.train.ProfilerHook(save_steps=2, output_dir="profiles"),
        tf.train.GlobalStepWaiterHook(0),
        tf.train.StopAtStepHook(5),
    ]
    run_all(tf.train.MonitoredSession(hooks=hooks), step)
    return sorted(glob.glob("profiles/timeline*"))


def case_scaffold(tf):
    x = tf.placeholder(tf.int32, [])
    fed, loaded = tf.Variable(x), tf.Variable(0)
    first = tf.train.Scaffold(init_fn=lambda scaffold, session: loaded.load(8, session))
    scaffold = tf.train.Scaffold(init_feed_dict={x: 3}, copy_from_scaffold=first)
    with tf.train.MonitoredSession(tf.train.ChiefSessionCreator(scaffold)) as session:
        keys = sorted(tf.get_default_graph().get_all_collection_keys())
        return session.run([fed, loaded]), keys, scaffold.summary_op


def case_session_manager(tf):
    a, b = tf.Variable(1, name="a"), tf.Variable(2, name="b")
    saver, ready = tf.train.Saver(), tf.report_uninitialized_variables()
    manager = tf.train.SessionManager(ready_op=ready, recovery_wait_secs=0.01)
    before = manager.recover_session("", saver, "managed")[1]
    partial = raised(lambda: manager.prepare_session("", a.initializer))
    waited = raised(lambda: manager.wait_for_session("", max_wait_secs=0.03))
    saver.save(manager.prepare_session("", [a.initializer, b.assign(5)]), "managed/model")
    session, recovered = manager.recover_session("", saver, "managed")
    return before, partial, waited, recovered, session.run([a, b]), saver.last_checkpoints


def case_supervisor_services_and_errors(tf):
    step = counting_step(tf)
    tf.summary.scalar("one", 1.0)
    supervisor = tf.train.Supervisor(logdir="supervised")
    session = supervisor.prepare_or_wait_for_session()
    while not tf.train.latest_checkpoint("supervised"):
        supervisor.coord.wait_for_stop(0.01)
    supervisor.stop()
    session.close()
    seen = []

    def train_step(session):
        seen.append(session.run(step))
        if len(seen) % 2 == 0:
            kind = tf.errors.AbortedError if len(seen) == 2 else tf.errors.DataLossError
            raise kind(None, None, "stopped")

    quiet = tf.train.Supervisor(logdir="supervised", save_model_secs=0, save_summaries_secs=0)
    error = raised(lambda: tf.train.basic_train_loop(quiet, train_step))
    return checkpoints("supervised"), os.path.exists("supervised/graph.pbtxt"), seen, error


def case_looper_thread(tf):
    coordinator, calls = tf.train.Coordinator(), []

    def tick(limit):
        calls.append(len(calls))
        if len(calls) == limit:
            raise KeyError

    tf.train.LooperThread.loop(coordinator, 0.001, tick, (3,))
    error = raised(coordinator.join)
    late = raised(lambda: coordinator.request_stop((ValueError, ValueError(), None)))
    return calls, error, coordinator.joined, late


def case_sessions_of_a_server_share_state_until_reset(tf):
    server, v = tf.train.Server.create_local_server(), tf.Variable(3)
    with tf.train.MonitoredTrainingSession(server.target) as chief:
        chief.run(v.initializer, {v.initial_value: 4})
    with tf.train.MonitoredTrainingSession(server.target, is_chief=False) as worker:
        shared = worker.run(v)
    tf.Session.reset(server.target)
    return shared, str(server.server_def), raised(lambda: tf.Session(server.target).run(v))


def case_cluster_spec(tf):
    spec = tf.train.ClusterSpec({"worker": ["a:1", "b:1"], "ps": {2: "c:1"}})
    return (
        [str(spec), spec.jobs, spec.as_dict(), spec.job_tasks("ps"), spec.task_indices("ps")],
        [spec.num_tasks("worker"), spec.task_address("worker", 1), bool(tf.train.ClusterSpec({}))],
        tf.train.ClusterSpec(spec.as_cluster_def()).as_dict(),
        [raised(lambda: spec.num_tasks("x")), raised(lambda: tf.train.ClusterSpec({"a": "b:1"}))],
    )


def case_replica_device_setter(tf):
    def devices(setter):
        with tf.device(setter):
            made = [tf.Variable(tf.zeros([size])) for size in (9, 1, 1)]
            with tf.device("/cpu:0"):
                made += [tf.Variable(1), made[0] + 1]
            return [item.device for item in made]

    contrib = tf.contrib.training
    greedy = contrib.GreedyLoadBalancingStrategy(2, contrib.byte_size_load_fn)
    cluster = {"ps": ["a:1", "b:1"], "worker": ["c:1"]}
    return [
        devices(
            tf.train.replica_device_setter(cluster=cluster, worker_device="/job:worker/task:0")
        ),
        devices(tf.train.replica_device_setter(2, ps_strategy=greedy)),
        tf.train.replica_device_setter(cluster={"worker": ["a:1"]}),
    ]


def outcome(action):
    return raised(action) or action()


def case_hparams(tf):
    def new():
        return tf.contrib.training.HParams(a=1, b=2.0, c="x", d=True, e=[1, 2], f=None)

    texts = ["a=2,b=3, c=hi there,d=false", "e=[3, 4],d=0,c=", "a=[1]", "e=3", "a=1.5", "z=1"]
    texts += ["a=1,a=2", "d=TRUE", "e[0]=5", "a"]
    values = [("a", 2.0), ("b", 3), ("c", 3), ("d", 1), ("a", True), ("f", "s"), ("z", 1)]
    changed = new()
    changed.del_hparam("a")
    changed.add_hparam("g", "new")
    return (
        [outcome(lambda: new().parse(text).values()) for text in texts],
        [outcome(lambda: new().override_from_dict(dict([pair])).values()) for pair in values],
        [str(changed), repr(changed), changed.to_json(), "a" in changed, changed.get("a", 7)],
        new().parse_json('{"b": 5, "e": [7]}').values(),
        [raised(lambda: new().add_hparam("a", 1)), raised(lambda: new().get("a", "s"))],
        tf.contrib.training.parse_values("x[1]=2,y=3,x[0]=4", {"x": int}, ignore_unknown=True),
    )


def case_contrib_train_and_evaluate(tf):
    training = tf.contrib.training
    w, v, updates = tf.Variable([3.0, 4.0], name="w"), tf.Variable(1.0, name="v"), tf.Variable(0)
    runs = tf.Variable(0, collections=["local_variables"])
    training.get_or_create_eval_step()
    tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, updates.assign_add(1))

    def transform(pairs):
        return training.multiply_gradients(training.clip_gradient_norms_fn(1.0)(pairs), {"v": 0.5})

    train_op = training.create_train_op(
        tf.nn.l2_loss(w) + v,
        tf.train.GradientDescentOptimizer(1.0),
        variables_to_train=[w, v],
        transform_grads_fn=transform,
        summarize_gradients=True,
    )
    training.train(train_op, "trained", hooks=[tf.train.StopAtStepHook(2)])
    options = {"eval_ops": runs.assign_add(1), "final_ops": [w, v, updates, runs]}
    at_end = training.SummaryAtEndHook("evaluated", summary_op=tf.summary.scalar("v", v))
    hooks = [training.StopAfterNEvalsHook(3), at_end]
    once = training.evaluate_once(tf.train.latest_checkpoint("trained"), hooks=hooks, **options)
    again = training.evaluate_repeatedly(
        "trained", hooks=hooks, max_number_of_evaluations=1, **options
    )
    summaries = [summary.op.name for summary in tf.get_collection("summaries")]
    return train_op.name, summaries, once, again, len(glob.glob("evaluated/events*"))

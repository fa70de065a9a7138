"""Saver's arguments, the checkpoint ops, warm starts and object-based checkpoints."""

import contextlib
import glob
import importlib
import io
import os

import numpy as np
from support import evaluate, raised, sample


@contextlib.contextmanager
def initialized(tf):
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        yield session


def write(tf, values, prefix="./model", **options):
    with tf.Graph().as_default():
        variables = {name: tf.Variable(value) for name, value in values.items()}
        with initialized(tf) as session:
            return tf.train.Saver(variables, **options).save(
                session, prefix, write_meta_graph=False
            )


def restored(tf, saver, path, fetches):
    with tf.Session() as session:
        saver.restore(session, path)
        return session.run(fetches)


def module(tf, name):
    return importlib.import_module(tf.__name__.split("_")[0] + ".python." + name)


def text_of(path):
    with open(path) as file:
        return file.read()


def case_saver_nodes_and_proto(tf):
    tf.Variable(1.0, name="v")
    tf.Variable(1.0, name="r", use_resource=True)
    with tf.name_scope("outer"):
        saver = tf.train.Saver(max_to_keep=None, keep_checkpoint_every_n_hours=2)
    copy = tf.train.Saver.from_proto(saver.to_proto("outer"), import_scope="new")
    ops = tf.get_default_graph().get_operations()
    return [
        [[op.name, op.type] for op in ops if op.name.startswith("outer")],
        saver.as_saver_def().SerializeToString(),
        copy.saver_def.restore_op_name,
        saver.to_proto("other"),
    ]


def case_bad_saver_arguments(tf):
    v = tf.Variable(1.0, name="v")
    saver = tf.train.Saver()
    with initialized(tf) as session:
        actions = [
            lambda: tf.train.Saver([v, v]),
            lambda: tf.train.Saver({"a": v, "b": v}),
            lambda: tf.train.Saver([v + 1]),
            lambda: tf.train.Saver({1: v}),
            lambda: tf.train.Saver(v),
            lambda: tf.train.Saver([]),
            lambda: tf.train.Saver([v], defer_build=True),
            lambda: tf.train.Saver(defer_build=True).save(session, "./model"),
            lambda: tf.train.Saver(saver_def="save"),
            lambda: saver.save(None, "./model"),
            lambda: saver.save(session, "two/levels/model"),
            lambda: saver.save(session, "checkpoint"),
            lambda: saver.save(session, "./model", latest_filename="a/b"),
            lambda: tf.train.NewCheckpointReader("absent"),
            lambda: tf.train.load_checkpoint("."),
        ]
        empty = tf.train.Saver([], allow_empty=True).save(session, "e", write_meta_graph=False)
        return [raised(action) for action in actions], empty


def case_paths_steps_and_retention(tf):
    tf.Variable(1.0)
    options = {"latest_filename": "list", "write_meta_graph": False}
    saver = tf.train.Saver(max_to_keep=2, pad_step_number=True, save_relative_paths=True)
    with initialized(tf) as session:
        for step in (np.int64(1), tf.constant(2), 2):
            saver.save(session, os.path.abspath("out/m"), step, **options)
        first = text_of("out/list")
        later = tf.train.Saver(max_to_keep=2)
        later.recover_last_checkpoints(["out/m-00000001", "out/absent", "out/m-00000002"])
        later.save(session, "out/n", **options)
    kept = sorted(glob.glob("out/*.index"))
    tf.train.remove_checkpoint("out/m-00000002")
    return [
        first,
        kept,
        later.last_checkpoints,
        len(tf.train.get_checkpoint_mtimes(["out/n", "out/m-00000002"])),
        list(tf.train.checkpoints_iterator("out", timeout=0)),
        tf.train.latest_checkpoint("out", "list"),
    ]


def case_checkpoints_are_kept_for_good_every_few_hours(tf):
    tf.Variable(1.0)
    saver = tf.train.Saver(max_to_keep=1, keep_checkpoint_every_n_hours=0)
    with initialized(tf) as session:
        for step in range(2):
            saver.save(session, "./m", step, write_meta_graph=False)
    return saver.last_checkpoints, sorted(glob.glob("*.index"))


def case_state_file(tf):
    path = write(tf, {"w": 1.0}, "out/b")
    tf.train.update_checkpoint_state("out", path, ["out/a"], None, [1.0, 2.0], 0.5)
    return [
        text_of("out/checkpoint"),
        list(tf.train.checkpoints_iterator("out", timeout=0)),
        str(tf.train.generate_checkpoint_state_proto("/abs", "/abs/m")),
        raised(lambda: tf.train.generate_checkpoint_state_proto(".", "a", ["a"], [1.0, 2.0])),
    ]


def case_partitions_reshape_and_tensors(tf):
    with tf.Graph().as_default():
        values = tf.constant(sample(5, 2))
        tf.get_variable("p", [5, 2], initializer=values, partitioner=tf.fixed_size_partitioner(2))
        with initialized(tf) as session:
            path = tf.train.Saver(sharded=True).save(session, "./m", write_meta_graph=False)
    columns = tf.get_variable("q", [5, 2], partitioner=tf.fixed_size_partitioner(2, axis=1))
    flat, whole = tf.Variable(tf.zeros([10])), tf.Variable(tf.zeros([5, 2]), name="whole")
    loose = tf.Variable(0.0, validate_shape=False)
    by_tensor = tf.train.Saver({"p": whole.graph.get_tensor_by_name("whole:0")})
    return [
        restored(tf, tf.train.Saver({"p": columns}), path, list(columns)),
        restored(tf, tf.train.Saver({"p": flat}, reshape=True), path, flat),
        restored(tf, tf.train.Saver({"p": loose}), path, loose),
        restored(tf, by_tensor, path, whole),
    ]


def case_v1_files(tf):
    values = {"w": sample(2, 3), "s": [b"a", b""]}
    paths = [
        write(tf, values, "./one", write_version=1),
        write(tf, values, "./many", write_version=1, sharded=True),
    ]
    w = tf.Variable(tf.zeros([2, 3]), name="w")
    part = tf.raw_ops.RestoreSlice(
        file_pattern=paths[1], tensor_name="w", shape_and_slice="2 3 -:1,2", dt=tf.float32
    )
    strings = tf.raw_ops.Restore(file_pattern=paths[0], tensor_name="s", dt=tf.string)
    evaluate(tf, tf.raw_ops.Save(filename="./raw", tensor_names=["x"], data=[tf.constant(4)]))
    return [
        paths,
        sorted(os.listdir(".")),
        tf.train.latest_checkpoint("."),
        restored(tf, tf.train.Saver(), paths[1], [w, part, strings]),
        tf.train.load_variable("./raw", "x"),
    ]


def case_shards_merge(tf):
    io_ops = module(tf, "ops.io_ops")
    parts = [tf.raw_ops.ShardedFilename(basename="tmp/p", shard=i, num_shards=2) for i in range(2)]
    for index, part in enumerate(parts):
        evaluate(tf, io_ops.save_v2(part, ["w"], ["4 %d,2" % (2 * index)], [tf.range(2) + index]))
    evaluate(tf, tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=parts, destination_prefix="./m"))
    (middle,) = io_ops.restore_v2("./m", ["w"], ["4 1,3"], [tf.int32])
    return evaluate(tf, [parts, middle]), middle.shape.as_list(), os.path.exists("tmp")


def case_a_builder_that_casts(tf):
    class Casting(module(tf, "training.saver").BaseSaverBuilder):
        def restore_op(self, filename_tensor, saveable, preferred_shard):
            (spec,) = saveable.specs
            restore = module(tf, "ops.io_ops").restore_v2
            (value,) = restore(filename_tensor, [spec.name], [spec.slice_spec], [tf.float32])
            return [tf.cast(value, spec.dtype)]

    w = tf.Variable(np.zeros(2, np.float16), name="w")
    return restored(tf, tf.train.Saver(builder=Casting()), write(tf, {"w": [0.5, 2.0]}), w)


def case_inspection(tf):
    path = write(tf, {"w": [1, 2], "s": b"text"})
    show = module(tf, "tools.inspect_checkpoint").print_tensors_in_checkpoint_file
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        for arguments in [("", True), ("", False), ("w", False), ("", False, True, "w")]:
            show(path, *arguments)
    reader = module(tf, "pywrap_tensorflow").NewCheckpointReader(path)
    return printed.getvalue(), reader.get_tensor("s"), reader.get_variable_to_dtype_map()["w"].name


def case_init_from_checkpoint_forms(tf):
    path = write(tf, {"a": sample(4, 2), "old/b": [1.0], "in/c": [2.0], "top": [3.0]})
    parts = tf.get_variable("parts", [4, 2], partitioner=tf.fixed_size_partitioner(2))
    direct = tf.Variable([0.0], use_resource=True)
    c, top = tf.get_variable("new/in/c", [1]), tf.get_variable("other/top", [1])
    tf.train.init_from_checkpoint(".", {"a": "parts", "old/b": direct, "in/": "new/in/"})
    tf.train.init_from_checkpoint(path, {"/": "other/"})
    mistakes = [{"absent": direct}, {"a": direct}, {"a": "absent"}, {"/": "/"}]
    return [
        evaluate(tf, [list(parts), direct, c, top]),
        [raised(lambda: tf.train.init_from_checkpoint(path, mistake)) for mistake in mistakes],
    ]


def case_warm_start(tf):
    path = write(tf, {"rows": sample(3, 2), "columns": sample(2, 3), "old": [5.0], "cold": [6.0]})
    for name, words in [("old.txt", "a\nb\nc\n"), ("new.txt", "c\nz\na\n")]:
        with open(name, "w") as file:
            file.write(words)
    rows = tf.get_variable("rows", [4, 2], partitioner=tf.fixed_size_partitioner(2))
    columns, renamed = tf.get_variable("columns", [2, 3]), tf.get_variable("renamed", [1])
    cold = tf.Variable([0.0], name="cold")
    vocabularies = {
        "rows": tf.train.VocabInfo("new.txt", 3, 1, "old.txt", -1, tf.ones_initializer()),
        "columns": tf.train.VocabInfo("new.txt", 3, 0, "old.txt", axis=1),
    }
    tf.train.warm_start(path, ["r", "columns"], vocabularies, {"renamed": "old"})
    unused = raised(lambda: tf.train.warm_start(path, "nothing", None, {"absent": "old"}))
    return evaluate(tf, [list(rows), columns, renamed, cold]), unused


def object_model(tf, start):
    a, b = tf.Variable(start, name="a", use_resource=True), tf.Variable([start], name="b")
    template = tf.make_template("t", lambda: tf.get_variable("in/w", initializer=start))
    variables = [a, b, template()]
    optimizer = tf.train.AdamOptimizer()
    train = optimizer.apply_gradients([(tf.ones_like(v), v) for v in (a, b)])
    root = tf.train.Checkpoint(z=a, optimizer=optimizer, template=template)
    root.nested = [1, {"k/.x": tf.train.Checkpoint(b=b, again=a)}]
    return root, train, variables + optimizer.variables()


def case_object_checkpoints(tf):
    with tf.Graph().as_default():
        root, train, _ = object_model(tf, 1.0)
        with initialized(tf) as session:
            session.run(train)
            path = root.save("deep/out/ckpt")
    root, _, variables = object_model(tf, 9.0)
    status = root.restore(tf.train.latest_checkpoint("deep/out")).assert_consumed()
    with tf.Session() as session:
        status.run_restore_ops()
        values = session.run([variables, root.save_counter])
    stored = module(tf, "training.saver").object_graph_key_mapping(path)
    by_name = restored(tf, tf.train.Saver(variables[:2]), path, variables[:2])
    return path, tf.train.list_variables(path), stored, values, by_name


def case_keys_of_layers(tf):
    class Scale(tf.layers.Layer):
        def build(self, shape):
            self.factor = self.add_weight("gain", [2], initializer=tf.ones_initializer())
            self.built = True

        def call(self, x):
            return x * self.factor

    layer = Scale()
    layer(tf.ones([1, 2]))
    with initialized(tf):
        return tf.train.list_variables(tf.train.Checkpoint(layer=layer).write("./ckpt"))


def case_keys_of_cells(tf):
    cells = tf.nn.rnn_cell
    stack = cells.MultiRNNCell([cells.GRUCell(2), cells.DropoutWrapper(cells.LSTMCell(2))])
    stack(tf.ones([1, 2]), stack.zero_state(1, tf.float32))
    with initialized(tf):
        return tf.train.list_variables(tf.train.Checkpoint(stack=stack).write("./ckpt"))


def case_partial_object_restores(tf):
    with initialized(tf) as session:
        root = tf.train.Checkpoint(a=tf.Variable(1.0), b=tf.Variable(2.0))
        root.restore(None).initialize_or_restore()
        path = root.save("./ckpt")
        other = tf.train.Checkpoint(a=tf.Variable(5.0), c=tf.Variable(6.0))
        status = other.restore(path)
        status.initialize_or_restore()
        checks = [status.assert_consumed, status.assert_existing_objects_matched]
        checks += [root.restore(None).run_restore_ops, lambda: tf.train.Checkpoint(x=1)]
        return session.run([other.a, other.c]), [raised(check) for check in checks]


def case_object_restore_of_a_savers_checkpoint(tf):
    path, w = write(tf, {"w": 4.0, "save_counter": np.int64(1)}), tf.Variable(0.0, name="w")
    with tf.Session() as session:
        tf.train.Checkpoint(anything=w).restore(path).run_restore_ops()
        return session.run(w)


def case_checkpoint_manager(tf):
    root = tf.train.Checkpoint(w=tf.Variable(1.0))
    with initialized(tf):
        manager = tf.train.CheckpointManager(root, "out", max_to_keep=2)
        paths = [manager.latest_checkpoint, manager.save(), manager.save(7)]
        resumed = tf.train.CheckpointManager(root, "out", max_to_keep=2)
        paths += [resumed.latest_checkpoint, resumed.save()]
    return paths, resumed.checkpoints, sorted(glob.glob("out/*.index"))


def case_variables_made_after_an_object_restore(tf):
    def build(root):
        root.layer, root.optimizer = tf.keras.layers.Dense(1), tf.train.AdamOptimizer()
        root.layer.kernel_initializer = tf.ones_initializer()
        return root.optimizer.minimize(root.layer(tf.ones([1, 1])))

    with tf.Graph().as_default():
        root = tf.train.Checkpoint()
        train = build(root)
        with initialized(tf) as session:
            session.run(train)
            path = root.save("./ckpt")
    root = tf.train.Checkpoint()
    status = root.restore(path)
    build(root)
    with tf.train.MonitoredSession() as session:  # It finalizes the graph.
        before = session.run(tf.global_variables())
        status.run_restore_ops(session._tf_sess())
        return before, session.run(tf.global_variables())


def case_keys_of_keras_models(tf):
    keras, dense = tf.keras, tf.keras.layers.Dense
    x = keras.layers.Input([2])
    joined = keras.layers.Concatenate()([dense(4)(x), dense(3)(keras.layers.ReLU()(dense(2)(x)))])
    inner = keras.Sequential([dense(3)])
    models = {
        "functional": keras.Model(x, dense(1)(joined)),
        "stacked": keras.Sequential([dense(2, input_shape=[1]), keras.layers.ReLU(), inner]),
        "deferred": keras.Sequential([keras.layers.ReLU(), dense(2)]),
    }
    models["deferred"](tf.ones([1, 1]))
    with initialized(tf):
        root = tf.train.Checkpoint(**models)
        path = root.save("./ckpt")
        root.restore(path).assert_consumed()
        return tf.train.list_variables(path)


def case_tables_in_an_object_checkpoint(tf):
    keys = tf.constant([1, 9], tf.int64)
    root = tf.train.Checkpoint(plain=tf.contrib.lookup.MutableHashTable(tf.int64, tf.int64, 0))
    root.others = [tf.lookup.experimental.DenseHashTable(tf.int64, tf.int64, 0, -1, -2, 8)]
    tables = [root.plain, root.others[0]]
    with tf.Session() as session:
        session.run([table.insert(keys, 2 * keys) for table in tables])
        path = root.save("./ckpt")
    with tf.Session() as session:
        root.restore(path).assert_consumed().run_restore_ops()
        return tf.train.list_variables(path), session.run([t.lookup(keys) for t in tables])


def case_the_buckets_of_dense_tables(tf):
    def exported(keys, values, default, empty, deleted, buckets):
        keys, values = tf.constant(keys), tf.constant(values)
        table = tf.lookup.experimental.DenseHashTable(
            keys.dtype, values.dtype, default, empty, deleted, buckets
        )
        with tf.Session() as session:
            session.run(table.insert(keys, values))
            return session.run(table.export())

    pairs = np.int64([[1, 2], [3, 4], [5, 6], [7, -8]])
    return [
        exported(np.int32([1, 9, 17, -3]), [1.0, 2.0, 3.0, 4.0], 7.0, -1, -2, 8),
        exported(pairs, np.float32(pairs), [7.0, 7.0], [-1, -1], [-2, -2], 4),
        exported(pairs[:, 1:], pairs[:, 0], 7, [0], [-2], 4),
        exported(["a", "bb", "hello world!"], np.int64([1, 2, 3]), 7, "", "$", 8),
    ]

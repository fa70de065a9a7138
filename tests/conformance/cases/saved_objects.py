"""`tf.saved_model.save` and `load_v2`.

Each of `MODELS` is a function that saves, and one that uses what is loaded. `formats/` also has
TensorFlow do the one and jflow the other.
"""

import collections
import os

import numpy as np
from eager import X, eagerly, raised

TIERS = ["interpret"]
Pair = collections.namedtuple("Pair", "first second")


def save_module(tf, folder):
    class Scaler(tf.Module):
        def __init__(self):
            self.scale, self.shift = tf.Variable(X[0], name="scale"), tf.constant(X[1])
            self.counts = [tf.Variable(0), "untracked", {"all": tf.Variable(5.0, trainable=False)}]

        @tf.function
        def __call__(self, x, shifts=False):
            self.counts[0].assign_add(1)
            return {"y": x * self.scale + self.shift if shifts else x * self.scale, "none": None}

        @tf.function(input_signature=[tf.TensorSpec([None, 3], tf.float32, "rows")])
        def total(self, x):
            return tf.reduce_sum(tf.square(x * self.scale), 1)

        @tf.function
        def nested(self, pair, **named):
            return Pair(pair.first - named["b"], [pair.second * named["a"]])

    module = Scaler()
    x = tf.constant(X)
    module(x), module(x, True), module.nested(Pair(x, 2), a=x, b=x[0])
    module.reset = tf.function(lambda: [module.counts[0].assign(0), None][1])
    module.reset()
    module.double = tf.function(lambda x: x * 2).get_concrete_function(tf.TensorSpec(None))
    tf.saved_model.save(module, folder, module.total)


def use_module(tf, loaded):
    x, serve = tf.constant(X), loaded.signatures["serving_default"]
    with tf.GradientTape() as tape:
        total = loaded.total(x)
    found = [total, tape.gradient(total, loaded.scale), loaded.total(x[:1]), serve(rows=x)]
    found += [loaded(x), loaded(shifts=True, x=x), loaded.counts[0].value(), loaded.counts[1]]
    loaded.scale.assign([1, 1, 1]), loaded.reset()
    found += [serve(x), tf.function(loaded.__call__)(x), loaded.counts[0], loaded.double(x)]
    found += [loaded.nested(Pair(x, 2), b=x[1], a=x + 1).second, loaded.counts[2]["all"].trainable]
    found += [
        loaded.scale.name,
        list(loaded.signatures),
        serve.structured_outputs["output_0"].shape.as_list(),
    ]
    return found + [
        raised(lambda: loaded(x[0])),
        raised(lambda: loaded(x, "yes")),
        raised(lambda: serve(x=x)),
    ]


def save_training(tf, folder):
    root = tf.train.Checkpoint(w=tf.Variable(X), optimizer=tf.keras.optimizers.Adam(0.1))

    @tf.function(input_signature=[tf.TensorSpec([], tf.int32), tf.TensorSpec([3])])
    def power(n, x):
        for i in tf.range(n):
            x = x * root.w[0] if tf.equal(i % 2, 0) else x + root.w[1]
        return {"x": x, "n": n + 1}

    @tf.function
    def train(target):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.square(root.w - target))
        root.optimizer.apply_gradients([(tape.gradient(loss, root.w), root.w)])
        return loss

    root.train = train
    train(tf.constant(1.0))
    tf.saved_model.save(root, folder, {"power": power})


def use_training(tf, loaded):
    power, x = loaded.signatures["power"], tf.constant(X[0])
    losses = [loaded.train(tf.constant(1.0)) for _ in range(3)]
    return [losses, loaded.w, [power(n=tf.constant(n), x=x) for n in (0, 1, 4)]]


def save_keras(tf, folder):
    layers, filled = tf.keras.layers, tf.constant_initializer(np.linspace(-1, 1, 6))
    dense = layers.Dense(2, "tanh", kernel_initializer=filled, input_shape=[3], name="dense")
    model = tf.keras.Sequential([dense, layers.BatchNormalization(name="norm")])
    tf.saved_model.save(model, folder)


def use_keras(tf, loaded):
    x, serve = tf.constant(X), loaded.signatures["serving_default"]
    found = [serve(dense_input=x), loaded(x, training=True), loaded(x, training=False)]
    return found + [loaded.trainable_variables, loaded.variables]


def save_session(tf, folder):
    with tf.Graph().as_default(), tf.Session() as session:
        words, x = tf.placeholder(tf.string, [None], "words"), tf.placeholder(tf.float32, name="x")
        with open(folder + "_words.txt", "w") as file:
            file.write("a\nb\n")
        table = tf.contrib.lookup.index_table_from_file(folder + "_words.txt", default_value=0)
        rows = tf.Variable(X, name="rows", use_resource=False)
        scale = tf.Variable(2.0, name="scale", use_resource=True)
        y = tf.multiply(tf.gather(rows, table.lookup(words)), scale * x, "y")
        session.run(tf.global_variables_initializer())
        tf.saved_model.simple_save(
            session, folder, {"words": words, "x": x}, {"y": y}, tf.tables_initializer()
        )
    os.remove(folder + "_words.txt")


def use_session(tf, loaded):
    words, x = tf.constant(["b", "z"]), tf.constant(3.0)
    with tf.GradientTape() as tape:
        found = loaded.signatures["serving_default"](words=words, x=x)
    [scale] = [variable for variable in loaded.variables if variable.name == "scale:0"]
    gradient = tape.gradient(found["y"], scale)
    scale.assign(1.0)
    return [found, gradient, loaded.prune(["x:0", "words:0"], "y:0")(x, words)]


def save_table(tf, folder):
    root, entries = tf.Module(), tf.lookup.KeyValueTensorInitializer(["a", "b"], np.int64([0, 1]))
    root.words, root.rows = tf.lookup.StaticVocabularyTable(entries, 1), tf.Variable(X.T)
    specs = [tf.TensorSpec([None], tf.string)]
    root.embed = tf.function(lambda words: tf.gather(root.rows, root.words.lookup(words)), specs)
    tf.saved_model.save(root, folder)


def use_table(tf, loaded):
    words = tf.constant(["b", "z", "a"])
    return [loaded.embed(words), loaded.signatures["serving_default"](words=words)]


MODELS = {
    "table": (save_table, use_table),
    "module": (save_module, use_module),
    "training": (save_training, use_training),
    "keras": (save_keras, use_keras),
    "session": (save_session, use_session),
}


def use(tf, name, folder):
    return MODELS[name][1](tf, tf.saved_model.load_v2(folder))


def round_trip(tf, name):
    MODELS[name][0](tf, "saved")
    return use(tf, name, "saved")


@eagerly
def case_module(tf):
    return round_trip(tf, "module")


@eagerly
def case_training(tf):
    return round_trip(tf, "training")


@eagerly
def case_keras(tf):
    return round_trip(tf, "keras")


@eagerly
def case_table(tf):
    return round_trip(tf, "table")


@eagerly
def case_a_session_fills_the_table(tf):
    save_table(tf, "saved")
    with tf.Graph().as_default(), tf.Session() as session:
        served = tf.saved_model.load(session, ["serve"], "saved").signature_def["serving_default"]
        return session.run(served.outputs["output_0"].name, {"serving_default_words:0": ["b"]})


@eagerly
def case_session(tf):
    return round_trip(tf, "session")


@eagerly
def case_saving_what_was_loaded(tf):
    save_module(tf, "saved")
    loaded = tf.saved_model.load_v2("saved")
    tf.saved_model.save(loaded, "saved", loaded.signatures)
    return use(tf, "module", "saved")[:8]


def serve_in_a_session(tf, folder):
    with tf.Graph().as_default(), tf.Session() as session:
        signature = tf.saved_model.load(session, ["serve"], folder).signature_def["power"]
        feeds = {signature.inputs["n"].name: 3, signature.inputs["x"].name: X[1]}
        return [
            sorted(feeds),
            session.run({key: x.name for key, x in signature.outputs.items()}, feeds),
        ]


@eagerly
def case_a_session_serves_the_signatures(tf):
    save_training(tf, "saved")
    return serve_in_a_session(tf, "saved")


def case_loading_into_a_graph(tf):
    eagerly(lambda tf: save_module(tf, "saved"))(tf)
    loaded = tf.saved_model.load_v2("saved")
    results = loaded.total(X), loaded.signatures["serving_default"](rows=tf.constant(X))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return session.run(results)


@eagerly
def case_refusals(tf):
    save, root, stray = tf.saved_model.save, tf.Module(), tf.Variable(1.0)
    found = [
        raised(lambda: save(X, "saved")),
        raised(lambda: save(root, "saved", tf.function(abs))),
    ]
    found.append(raised(lambda: save(root, "saved", tf.function(lambda: [[tf.ones(1)]], []))))
    root.f = tf.function(lambda: stray + 1, [])
    found += [raised(lambda: save(root, "saved")), raised(lambda: tf.saved_model.load_v2("saved"))]
    root.stray = stray
    save(root, "saved")
    loaded = tf.saved_model.load_v2("saved", "serve")
    found.append(loaded.signatures["serving_default"]())
    return found + [raised(lambda: tf.saved_model.load_v2("saved", ["train"]))]


@eagerly
def case_wrap_function(tf):
    def accumulate(x, adds):
        total = tf.Variable(5.0)
        weight = tf.get_variable("weight", initializer=2.0)
        total.assign(100.0)  # Nothing waits for this.
        with tf.control_dependencies([total.assign_add(x) if adds else total.assign_sub(x)]):
            return {"total": total.read_value(), "product": weight * x}

    add, subtract = (
        tf.wrap_function(accumulate, [tf.TensorSpec([]), adds]) for adds in (True, False)
    )
    one = tf.constant(1.0)
    with tf.GradientTape() as tape:
        tape.watch(one)
        found = [add(one), add(one), subtract(one)]
    return [found, tape.gradient(found[0]["product"], one)]


@eagerly
def case_a_frozen_graph_as_a_function(tf):
    with tf.Graph().as_default() as graph:
        x = tf.placeholder(tf.float32, name="x")
        with tf.control_dependencies([tf.assert_positive(x)]):
            tf.add(tf.square(x, "square"), 1, "y")
    wrapped = tf.wrap_function(lambda: tf.import_graph_def(graph.as_graph_def(), name=""), [])
    whole = wrapped.prune(wrapped.graph.as_graph_element("x:0"), ["y:0", "square:0"])
    return [whole(tf.constant(abs(X))), raised(lambda: whole(tf.constant(X)))]

"""Trains one model under each strategy, saves it, and restores the checkpoint it is given."""

import json
import random
import sys

import numpy as np
import tensorflow as tf

folder, *wanted = sys.argv[1:]
count, index = tf.distributed.process_count(), tf.distributed.process_index()
Strategy = tf.distributed.Strategy
MESHES = {
    "data": None,
    "fsdp": Strategy({"data": count}, fsdp=True),
    "model": Strategy({"model": count}, rules={"table": "model", "dense": (None, "model")}),
    "float16": Strategy({"data": count}, gradient_dtype="float16"),
    "auto": "auto",
}
found = {"seeds": [random.random(), np.random.rand()]}

data = np.random.RandomState(0)
tf.set_random_seed(1)
words, labels = tf.placeholder(tf.int32, [None]), tf.placeholder(tf.int32, [None])
table = tf.get_variable("table", [64, 16])
# Only process 0 has the right initial value.
dense = tf.Variable(np.float32(data.randn(16, 4) + index), name="dense")
logits = tf.nn.dropout(tf.gather(table, words), rate=0.25) @ dense
loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
train = tf.train.GradientDescentOptimizer(0.5).minimize(loss)
feed = {words: data.randint(0, 64, 8), labels: data.randint(0, 4, 8)}
saver, unseeded = tf.train.Saver(), tf.Graph()
with unseeded.as_default(), tf.Session() as session:
    found["seeds"].append(float(session.run(tf.random_uniform([]))))

for name in filter(MESHES.__contains__, wanted):
    with tf.Session(mesh=MESHES[name]) as session:
        session.run(tf.global_variables_initializer())
        found[name] = [float(session.run([train, loss], feed)[1]) for _ in range(4)]
        if name == "data":
            found["explain"] = str(tf.explain(session, [train, loss], feed))
            found["rows"] = len(session.run(logits, feed))
        if name == "fsdp":
            tf.summary.FileWriter(f"{folder}/{count}").close()
            saver.save(session, f"{folder}/{count}/model")
            found["saved"] = session.run(table).tolist()
            if wanted[-1] not in MESHES:
                saver.restore(session, wanted[-1])
                found["restored"] = session.run(table).tolist()
print(json.dumps(found))

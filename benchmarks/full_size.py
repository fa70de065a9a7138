"""Steps of models at their published sizes, on random data: `run.py --full-size`.

Each function builds a graph with the given `tf` and returns `step(session)`, as in workloads.py.
"""

import itertools

import numpy as np
from workloads import cross_entropy, dense, integers, normal, trainer, weights


def _resnet50(tf, x, is_training):
    def convolved(x, size, channels, stride=1):
        w = weights(tf, size, size, int(x.shape[-1]), channels)
        y = tf.nn.conv2d(x, w, [1, stride, stride, 1], "SAME")
        return tf.layers.batch_normalization(y, training=is_training, fused=True)

    x = tf.nn.max_pool(tf.nn.relu(convolved(x, 7, 64, 2)), [1, 3, 3, 1], [1, 2, 2, 1], "SAME")
    for width, blocks in [(64, 3), (128, 4), (256, 6), (512, 3)]:
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            h = tf.nn.relu(convolved(tf.nn.relu(convolved(x, 1, width)), 3, width, stride))
            shortcut = convolved(x, 1, 4 * width, stride) if block == 0 else x
            x = tf.nn.relu(shortcut + convolved(h, 1, 4 * width))
    return dense(tf, tf.reduce_mean(x, [1, 2]), 1000)


def resnet50_train(tf):
    """A batch of 8 images of 224 x 224, with momentum."""
    x, y = tf.placeholder(tf.float32, [None, 224, 224, 3]), tf.placeholder(tf.int32, [None])
    loss = cross_entropy(tf, _resnet50(tf, x, True), y)
    feeds = [{x: normal(8, 224, 224, 3), y: integers(1000, 8)}]
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        return trainer(tf.train.MomentumOptimizer(1e-3, 0.9), loss, feeds)


def resnet50_image(tf):
    """Classifying one image."""
    x = tf.placeholder(tf.float32, [None, 224, 224, 3])
    scores, feed = tf.nn.softmax(_resnet50(tf, x, False)), {x: normal(1, 224, 224, 3)}
    return lambda session: session.run(scores, feed).max()


def _layer_norm(tf, name, x):
    mean, variance = tf.nn.moments(x, [-1], keep_dims=True)
    gain = tf.get_variable(name + "/gain", [768], initializer=tf.ones_initializer())
    bias = tf.get_variable(name + "/bias", [768], initializer=tf.zeros_initializer())
    return (x - mean) * tf.rsqrt(variance + 1e-5) * gain + bias


def _linear(tf, name, x, units):
    initializer, width = tf.random_normal_initializer(stddev=0.02), int(x.shape[-1])
    w = tf.get_variable(name + "/w", [width, units], initializer=initializer)
    b = tf.get_variable(name + "/b", [units], initializer=tf.zeros_initializer())
    y = tf.matmul(tf.reshape(x, [-1, width]), w) + b
    return tf.reshape(y, [tf.shape(x)[0], tf.shape(x)[1], units])


def _heads(tf, x):
    return tf.transpose(tf.reshape(x, [tf.shape(x)[0], tf.shape(x)[1], 12, 64]), [0, 2, 1, 3])


def _attended(tf, queries, keys, values, drop=lambda x: x):
    shares = drop(tf.nn.softmax(tf.matmul(queries, keys, transpose_b=True) / 8))
    mixed = tf.transpose(tf.matmul(shares, values), [0, 2, 1, 3])
    return tf.reshape(mixed, [tf.shape(mixed)[0], tf.shape(mixed)[1], 768])


def _feed_forward(tf, x):
    h = _linear(tf, "up", x, 3072)
    h *= 0.5 * (1 + tf.tanh(0.7978845608 * (h + 0.044715 * tf.pow(h, 3))))
    return _linear(tf, "down", h, 768)


def bert(tf):
    """Fine-tuning BERT-base on 4 sentences of 128 tokens, with dropout and Adam."""
    ids, y = tf.placeholder(tf.int32, [4, 128]), tf.placeholder(tf.int32, [4])

    def drop(x):
        return tf.nn.dropout(x, rate=0.1)

    x = tf.nn.embedding_lookup(weights(tf, 30522, 768), ids) + weights(tf, 128, 768)
    x = drop(_layer_norm(tf, "input", x))
    for layer in range(12):
        with tf.variable_scope(f"layer{layer}"):
            parts = [_heads(tf, _linear(tf, name, x, 768)) for name in "qkv"]
            x = _layer_norm(
                tf, "first", x + drop(_linear(tf, "out", _attended(tf, *parts, drop), 768))
            )
            x = _layer_norm(tf, "second", x + drop(_feed_forward(tf, x)))
    loss = cross_entropy(tf, dense(tf, tf.tanh(dense(tf, x[:, 0], 768)), 2), y)
    feeds = [{ids: integers(30522, 4, 128), y: integers(2, 4)}]
    return trainer(tf.train.AdamOptimizer(2e-5), loss, feeds)


def gpt2(tf):
    """Sampling 32 tokens from GPT-2 124M, in a loop whose keys and values grow."""
    words, places = weights(tf, 50257, 768), weights(tf, 1024, 768)

    def extend(past, tokens):
        x = tf.gather(words, tokens[:, -1:]) + tf.gather(places, [tf.shape(past)[-2]])
        presents = []
        for layer, cached in enumerate(tf.unstack(past, axis=1)):
            with tf.variable_scope(f"layer{layer}"):
                joint = _linear(tf, "qkv", _layer_norm(tf, "first", x), 3 * 768)
                queries, *present = [_heads(tf, part) for part in tf.split(joint, 3, 2)]
                both = [tf.concat(pair, -2) for pair in zip(tf.unstack(cached, axis=1), present)]
                x += _linear(tf, "out", _attended(tf, queries, *both), 768)
                x += _feed_forward(tf, _layer_norm(tf, "second", x))
                presents.append(tf.stack(present, 1))
        logits = tf.matmul(_layer_norm(tf, "last", x)[:, 0], words, transpose_b=True)
        logits = tf.where(logits < tf.nn.top_k(logits, 40).values[:, -1:], logits - 1e10, logits)
        drawn = tf.random.categorical(logits, 1, tf.int32)
        return tf.concat([past, tf.stack(presents, 1)], -2), tf.concat([tokens, drawn], 1)

    first = tf.placeholder(tf.int32, [1, 1])
    shapes = tf.TensorShape([1, 12, 2, 12, None, 64]), tf.TensorShape([1, None])
    start = tf.zeros([1, 12, 2, 12, 0, 64]), first
    loop = tf.while_loop(
        lambda *_: True, extend, start, shapes, back_prop=False, maximum_iterations=32
    )
    return lambda session: session.run(loop[1], {first: [[0]]}).sum()


def translator(tf):
    """Training LSTMs of 512 units with attention, on batches of 32 in 12 buckets of length."""
    source, target = (tf.placeholder(tf.int32, [None, None]) for _ in range(2))
    source_lengths, target_lengths = (tf.placeholder(tf.int32, [None]) for _ in range(2))
    cell, decoding = (tf.nn.rnn_cell.LSTMCell(512, name=name) for name in ("encoder", "decoder"))
    embedded = tf.nn.embedding_lookup(weights(tf, 8000, 512), source)
    memory, state = tf.nn.dynamic_rnn(cell, embedded, source_lengths, dtype=tf.float32)
    hidden = 1e9 * (tf.sequence_mask(source_lengths, dtype=tf.float32) - 1)
    inputs = tf.transpose(tf.nn.embedding_lookup(weights(tf, 8000, 512), target[:, :-1]), [1, 0, 2])
    mixing = weights(tf, 1024, 512)

    def decode(last, word):
        output, state = decoding(tf.concat([word, last[0]], 1), last[1])
        shares = tf.nn.softmax(tf.matmul(memory, output[:, :, None])[:, :, 0] + hidden)
        context = tf.matmul(shares[:, None], memory)[:, 0]
        return tf.tanh(tf.matmul(tf.concat([output, context], 1), mixing)), state

    outputs = tf.transpose(tf.scan(decode, inputs, (tf.zeros_like(state.h), state))[0], [1, 0, 2])
    is_word = tf.sequence_mask(target_lengths - 1)
    logits = dense(tf, tf.boolean_mask(outputs, is_word), 8000)
    loss = cross_entropy(tf, logits, tf.boolean_mask(target[:, 1:], is_word))

    def batch(bucket):
        lengths = [bucket - integers(10, 32) - integers(4, 1) for _ in range(2)]
        lengths = [np.maximum(each, 2) for each in lengths]
        words = [integers(8000, 32, each.max()) for each in lengths]
        return dict(zip([source, target, source_lengths, target_lengths], words + lengths))

    return trainer(tf.train.AdamOptimizer(), loss, [batch(n) for n in [10, 20, 30, 40] * 3])


def wide_and_deep(tf):
    """Training on batches of 512 with 26 ids, 13 numbers and two bags of ids of varying size."""
    ids, numbers = tf.placeholder(tf.int32, [None, 26]), tf.placeholder(tf.float32, [None, 13])
    bags, y = (
        [tf.sparse_placeholder(tf.int64) for _ in range(2)],
        tf.placeholder(tf.float32, [None]),
    )
    wide_weights = tf.Variable(tf.zeros([26 * 100000]))
    wide = tf.reduce_sum(tf.gather(wide_weights, ids + 100000 * tf.range(26)), 1)
    columns = [
        tf.nn.embedding_lookup(weights(tf, 100000, 16), each) for each in tf.unstack(ids, axis=1)
    ]
    for bag in bags:
        pooled = tf.nn.embedding_lookup_sparse(weights(tf, 100000, 16), bag, None, combiner="mean")
        columns.append(tf.reshape(pooled, [-1, 16]))
    h = tf.concat([*columns, numbers], 1)
    for units in (1024, 512, 256):
        h = tf.nn.relu(dense(tf, h, units))
    logits = wide + dense(tf, h, 1)[:, 0]
    loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels=y, logits=logits))
    deep_weights = [v for v in tf.trainable_variables() if v is not wide_weights]
    train = [
        tf.train.FtrlOptimizer(0.05).minimize(loss, var_list=[wide_weights]),
        tf.train.AdagradOptimizer(0.05).minimize(loss, var_list=deep_weights),
    ]

    def skewed(*shape):
        return np.random.zipf(1.2, shape) % 100000

    def batch():
        feed = {ids: skewed(512, 26), numbers: normal(512, 13), y: integers(2, 512)}
        for bag in bags:
            places = [(row, at) for row in range(512) for at in range(np.random.randint(1, 20))]
            feed[bag] = np.array(places), skewed(len(places)), [512, 20]
        return feed

    feeds = itertools.cycle([batch() for _ in range(12)])
    return lambda session: session.run([loss, train], next(feeds))[0]


FULL_SIZE = {
    build.__name__: build
    for build in (resnet50_train, resnet50_image, bert, gpt2, translator, wide_and_deep)
}

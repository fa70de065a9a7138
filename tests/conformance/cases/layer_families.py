"""The less common forms of tf.layers, and tf.contrib.layers, framework and slim."""

import hashlib
import importlib

import numpy as np
from probes import load_fixed, names_and_shapes, probe_model, static_shape
from support import evaluate, raised, sample, tolerance

SERIES, IMAGES, VOLUMES = sample(2, 5, 2), sample(2, 3, 3, 2), sample(1, 2, 3, 2, 2)


def model(build, *arrays):
    return lambda tf: probe_model(tf, lambda *inputs: build(tf, *inputs), *arrays)


def after_training(tf, outputs, feeds=None):
    """Run two steps; give the last outputs, then the names and values of the statistics."""
    updates = tf.get_collection(tf.GraphKeys.UPDATE_OPS)
    statistics = {v.name: v for v in tf.global_variables() if v not in tf.trainable_variables()}
    with tf.Session() as session:
        load_fixed(tf, session)
        for _ in range(2):
            values, _ = session.run([outputs, updates], feeds)
        order = [v.name for v in tf.global_variables()]
        return values, len(updates), order, session.run(statistics)


CASES = {
    "series": model(
        lambda tf, x: [
            tf.layers.conv1d(x, 1, 2, padding="causal", dilation_rate=2),
            tf.layers.separable_conv1d(x, 1, 2, strides=2, depth_multiplier=2),
            tf.layers.average_pooling1d(x, 2, 2, "same"),
            tf.contrib.layers.conv1d(x, 1, 2, stride=2),
            tf.layers.flatten(x, data_format="channels_first"),
        ],
        SERIES,
    ),
    "volumes": model(
        lambda tf, x: [
            tf.layers.conv3d(x, 1, 2),
            tf.layers.conv3d_transpose(x, 1, (1, 2, 1), strides=(1, 2, 1)),
            tf.layers.max_pooling3d(x, 2, 1),
            tf.layers.average_pooling3d(x, 2, 2, "same"),
            tf.contrib.layers.conv3d(x, 1, 2, stride=2),
            tf.contrib.layers.conv3d_transpose(x, 1, 1),
            tf.contrib.layers.max_pool3d(x, 2),
            tf.contrib.layers.avg_pool3d(x, 2),
        ],
        VOLUMES,
    ),
    "separable and transposed": model(
        lambda tf, x: [
            tf.layers.separable_conv2d(x, 1, 2, dilation_rate=2),
            tf.contrib.slim.separable_conv2d(x, 1, 2, 2, stride=2),
            tf.contrib.slim.separable_conv2d(x, None, 2, padding="VALID"),
            tf.contrib.slim.conv2d_transpose(x[:1], 1, 2, stride=2),
            tf.contrib.slim.conv2d_in_plane(x, 2, padding="VALID"),
            tf.contrib.slim.convolution(x, 1, 2, rate=2),
        ],
        IMAGES,
    ),
    "norms": tolerance(1e-3, 1e-4)(
        model(
            lambda tf, x: [
                tf.contrib.layers.instance_norm(x),
                tf.contrib.layers.instance_norm(x, scale=False, data_format="NCHW"),
                tf.contrib.layers.group_norm(x, 2),
                tf.contrib.layers.group_norm(x, 1, channels_axis=1, reduction_axes=(2, 3)),
                tf.contrib.layers.layer_norm(x, begin_norm_axis=-2, begin_params_axis=2),
                tf.contrib.layers.unit_norm(x, 3),
            ],
            sample(1, 2, 2, 4),
        )
    ),
    "small contrib layers": model(
        lambda tf, x: [
            tf.contrib.layers.bias_add(x, tf.nn.tanh),
            tf.contrib.layers.softmax(x),
            tf.contrib.layers.maxout(x, 1),
            tf.contrib.layers.spatial_softmax(x),
            tf.contrib.layers.sequence_to_images(tf.contrib.layers.images_to_sequence(x), 3),
            tf.contrib.slim.pool(x, 2, "AVG"),
            tf.contrib.layers.scale_gradient(x, 3.0)[0],
            tf.contrib.layers.linear(x[0], 1),
            tf.contrib.layers.repeat(x[0], 2, tf.contrib.layers.relu6, 1),
        ],
        IMAGES[:1],
    ),
    "encoders": model(
        lambda tf, ids: [
            tf.contrib.layers.bow_encoder(ids, 4, 2),
            tf.contrib.layers.bow_encoder(ids, 4, 2, sparse_lookup=False),
            tf.contrib.layers.embed_sequence(ids, 4, 2, unique=True),
            tf.contrib.layers.dense_to_sparse(ids, 3).values,
        ],
        np.int64([[3, 0, 1], [3, 3, 0]]),
    ),
}


def case_batch_normalization_variants(tf):
    x, norm = tf.constant(sample(4, 2, 2)), tf.layers.batch_normalization
    options = {"momentum": 0.5, "training": True}
    outputs = [
        norm(x, axis=1, **options),
        norm(x, axis=[1, 2], scale=False, **options),
        norm(x, virtual_batch_size=2, **options),
        norm(x, adjustment=lambda shape: (tf.fill(shape[-1:], 2.0), 0.5), **options),
        norm(x[..., None], fused=False, **options),
        norm(x, trainable=False, **options),
    ]
    return after_training(tf, outputs)


def case_batch_renormalization(tf):
    training = tf.placeholder(tf.bool)
    clipping = {"rmax": 1.1, "rmin": 0.9, "dmax": 0.2}
    y = tf.layers.batch_normalization(
        tf.constant(sample(4, 2) * 2),
        momentum=0.5,
        renorm=True,
        renorm_momentum=0.7,
        renorm_clipping=clipping,
        training=training,
    )
    return [after_training(tf, y, {training: flag}) for flag in (True, False)]


def case_contrib_batch_norm_variants(tf):
    x, norm = tf.constant(sample(4, 2)), tf.contrib.layers.batch_norm
    with tf.contrib.framework.arg_scope([norm], decay=0.5, scale=True):
        outputs = [
            norm(x),
            norm(x, fused=False),
            norm(x[:, None], updates_collections=None),
            norm(x, zero_debias_moving_mean=True),
            norm(x, batch_weights=tf.constant([1.0, 0, 2, 3])),
            norm(x, updates_collections="other", variables_collections={"beta": ["betas"]}),
            norm(x, is_training=False, param_initializers={"moving_mean": tf.ones_initializer()}),
        ]
    return after_training(tf, outputs), [len(tf.get_collection(k)) for k in ("other", "betas")]


def case_names_of_outputs(tf):
    x, slim = tf.placeholder(tf.float32, [None, 4, 4, 2]), tf.contrib.slim
    flat = tf.layers.flatten(x)
    outputs = [
        flat,
        tf.layers.dense(flat, 2),
        tf.layers.dense(flat, 2, tf.nn.relu, name="hidden"),
        tf.layers.dense(x, 2),
        tf.layers.conv2d(x, 2, 1),
        tf.layers.conv2d(x, 2, 1, use_bias=False),
        tf.layers.conv2d_transpose(x, 2, 3, 2),
        tf.layers.max_pooling2d(x, 2, 2),
        tf.layers.dropout(x),
        tf.layers.batch_normalization(x),
        tf.layers.batch_normalization(flat),
        slim.conv2d(x, 2, 1),
        slim.conv2d(x, 2, 1, normalizer_fn=slim.batch_norm, activation_fn=None),
        slim.fully_connected(flat, 2, activation_fn=None, scope="logits"),
        slim.max_pool2d(x, 2, scope="pool1"),
        slim.flatten(x),
        slim.softmax(flat, scope="Predictions"),
    ]
    return [(y.name, static_shape(y)) for y in outputs]


def case_layer_objects(tf):
    dense = tf.layers.Dense(3, activity_regularizer=tf.reduce_sum, bias_constraint=tf.abs)
    x = tf.ones([2, 2])
    dense(x), dense.apply(x)
    conv = tf.layers.Conv2D(2, 3, strides=2, name="conv")
    with tf.variable_scope("parts", partitioner=tf.fixed_size_partitioner(2)):
        tf.layers.batch_normalization(x, training=True)
    return [
        names_and_shapes(dense.trainable_variables),
        len(tf.losses.get_regularization_losses()),
        dense.bias.constraint is tf.abs,
        dense.compute_output_shape([None, 5, 2]).as_list(),
        conv.compute_output_shape([None, 9, 7, 1]).as_list(),
        [conv.kernel_size, conv.strides, conv.padding, conv.built],
        names_and_shapes(tf.global_variables("parts")),
        raised(lambda: tf.layers.conv2d(tf.ones([1, 2, 2, 1]), 1, (1, 1, 1))),
        raised(lambda: tf.layers.conv2d(tf.ones([1, 2, 2, 1]), 1, 1, padding="full")),
        raised(lambda: tf.layers.dense(tf.ones([1, 2], tf.int32), 1)),
        raised(lambda: tf.layers.dense(x, 1, activation_fn=None)),
    ]


def case_regularizers(tf):
    layers, weights = tf.contrib.layers, tf.constant(sample(3))
    both = layers.sum_regularizer([layers.l1_l2_regularizer(0.1, 0.2), None, tf.reduce_sum])
    total = layers.apply_regularization(both, [weights, 2 * weights])
    errors = [raised(lambda: layers.l2_regularizer(scale)) for scale in (1, -1.0)]
    return evaluate(tf, total), layers.l2_regularizer(0.0)(weights), errors


def case_selecting_variables(tf):
    slim = tf.contrib.slim
    with tf.variable_scope("net"), slim.arg_scope([slim.model_variable], device="/cpu:0"):
        slim.fully_connected(tf.ones([1, 2]), 1, scope="fc", variables_collections=["mine"])
        slim.add_model_variable(slim.variable("extra_weights", [1]))
    slim.local_variable(1, name="seen"), slim.global_variable(2, name="kept")
    every = slim.get_variables()
    selections = [
        every,
        slim.get_model_variables("net", "weights"),
        slim.get_trainable_variables("net/fc"),
        slim.get_local_variables(),
        slim.get_variables_by_name("weights"),
        slim.get_variables_by_suffix("biases"),
        slim.get_variables_to_restore(["kept", "net"], ["net/fc/b"]),
        slim.filter_variables(every, ["weights"], ["extra"]),
        [slim.get_unique_variable("kept")],
        tf.get_collection("mine"),
    ]
    chooser = slim.VariableDeviceChooser(2)
    return [
        [[v.name for v in chosen] for chosen in selections],
        [every[0].device, chooser(None), chooser(None), slim.get_variable_full_name(every[0])],
        slim.model_analyzer.analyze_vars(every),
        [
            slim.has_arg_scope(slim.conv2d),
            "device" in slim.arg_scoped_arguments(slim.model_variable),
        ],
        raised(lambda: slim.arg_scope([tf.add]).__enter__()),
    ]


def case_assigning_from_checkpoints(tf):
    slim = tf.contrib.slim
    old = tf.Variable([1.0, 2.0], name="old")
    with tf.Session() as session:
        session.run(old.initializer)
        path = tf.train.Saver().save(session, "./model")
        new, absent = tf.Variable([0.0, 0.0], name="new"), tf.Variable(0.0, name="absent")
        slim.assign_from_values_fn({"old": np.float32([5, 6]), "absent": np.float32(7)})(session)
        seen = session.run([old, absent])
        slim.assign_from_checkpoint_fn(path, [old, absent], ignore_missing_vars=True)(session)
        session.run(*slim.assign_from_checkpoint(path, {"old": new}))
        missing = raised(lambda: slim.assign_from_checkpoint(path, [absent]))
        return seen, session.run([old, new, absent]), missing


def trained(tf, train_op):
    with tf.Session() as session:
        load_fixed(tf, session)
        losses = [session.run(train_op) for _ in range(2)]
        summaries = sorted(s.op.name for s in tf.get_collection(tf.GraphKeys.SUMMARIES))
        return losses, session.run({v.name: v for v in tf.global_variables()}), summaries


def small_loss(tf):
    hidden = tf.contrib.layers.batch_norm(tf.constant(sample(3, 2)), decay=0.5)
    return tf.reduce_sum(tf.contrib.layers.linear(hidden, 1) ** 2)


def case_optimize_loss(tf):
    train_op = tf.contrib.layers.optimize_loss(
        small_loss(tf),
        tf.train.get_or_create_global_step(),
        0.1,
        "Momentum",
        clip_gradients=0.5,
        gradient_multipliers={"fully_connected/biases:0": 3.0},
        learning_rate_decay_fn=lambda rate, _: rate / 2,
        summaries=tf.contrib.layers.OPTIMIZER_SUMMARIES,
    )
    return trained(tf, train_op)


def case_create_train_op(tf):
    train_op = tf.contrib.slim.learning.create_train_op(
        small_loss(tf),
        tf.train.GradientDescentOptimizer(0.1),
        clip_gradient_norm=0.5,
        gradient_multipliers={"fully_connected/biases": 0.01},
        summarize_gradients=True,
    )
    return trained(tf, train_op)


def case_summaries_of_tensors(tf):
    layers = tf.contrib.layers
    tf.add_to_collection(tf.GraphKeys.ACTIVATIONS, tf.nn.relu6(tf.ones([2]), name="hidden"))
    layers.summarize_activations()
    layers.summarize_tensors([tf.constant(1.0, name="one"), tf.ones([2], name="two")])
    return [s.op.name for s in tf.get_collection(tf.GraphKeys.SUMMARIES)]


def net(tf, name):
    return getattr(importlib.import_module(tf.__name__ + ".contrib.slim.nets"), name)


def case_vgg_and_alexnet_have_the_published_names(tf):
    x, vgg, alexnet = (
        tf.placeholder(tf.float32, [None, 224, 224, 3]),
        net(tf, "vgg"),
        net(tf, "alexnet"),
    )
    seen = []
    for scope, build in [
        (vgg.vgg_arg_scope, vgg.vgg_16),
        (alexnet.alexnet_v2_arg_scope, alexnet.alexnet_v2),
    ]:
        with tf.contrib.slim.arg_scope(scope()):
            logits, ends = build(x, 10)
        seen += [logits.name, [(key, static_shape(end)) for key, end in ends.items()]]
    return seen, names_and_shapes(tf.model_variables()), len(tf.losses.get_regularization_losses())


def case_inception_v3_has_the_published_names(tf):
    inception, x = net(tf, "inception"), tf.placeholder(tf.float32, [None, 299, 299, 3])
    with tf.contrib.slim.arg_scope(inception.inception_v3_arg_scope()):
        _, ends = inception.inception_v3(x, 10, is_training=False)
    listing = repr(sorted(names_and_shapes(tf.global_variables()).items()))
    shapes = {key: static_shape(end) for key, end in ends.items()}
    names = [ends[key].name for key in ("Mixed_7c", "Logits", "Predictions")]
    return (
        shapes,
        names,
        len(tf.get_collection("moving_vars")),
        hashlib.sha1(listing.encode()).hexdigest(),
    )


def small_resnet(version):
    def case(tf):
        name = f"resnet_v{version}"
        family = net(tf, name)
        block = getattr(family, name + "_block")
        blocks = [block("block1", 1, 2, 2), block("block2", 1, 1, 2)]
        x = tf.constant(sample(1, 17, 17, 1))
        with tf.contrib.slim.arg_scope(family.resnet_arg_scope()):
            _, ends = getattr(family, name)(x, blocks, 2, False, output_stride=8, scope="net")
        with tf.Session() as session:
            load_fixed(tf, session)
            values = session.run([ends["net/block2"], ends["predictions"]])
        return list(ends), names_and_shapes(tf.global_variables()), values

    return case


CASES["resnet_v1"], CASES["resnet_v2"] = small_resnet(1), small_resnet(2)


def case_slim_trains_resumes_and_evaluates(tf):
    slim = tf.contrib.slim

    def weight():
        return slim.model_variable("weight", initializer=1.0)

    losses = []
    for steps in (2, 3):
        with tf.Graph().as_default():
            optimizer = tf.train.GradientDescentOptimizer(0.1)
            train_op = slim.learning.create_train_op(weight() ** 2, optimizer)
            losses.append(slim.learning.train(train_op, "./run", number_of_steps=steps))
    with tf.Graph().as_default():
        train_op = tf.contrib.training.create_train_op(
            weight() ** 2, tf.train.GradientDescentOptimizer(0.1)
        )
        hooks = [tf.train.StopAtStepHook(2)]
        losses.append(
            tf.contrib.training.train(
                train_op, None, hooks=hooks, save_checkpoint_secs=None, save_summaries_steps=None
            )
        )
    path = tf.train.latest_checkpoint("./run")
    for evaluate_in, source, options in [
        (slim.evaluation.evaluate_once, path, {}),
        (slim.evaluation.evaluation_loop, "./run", {"max_number_of_evaluations": 1}),
    ]:
        with tf.Graph().as_default():
            total, update = slim.metrics.count(1.0, weight())
            tf.summary.scalar("total", total)
            losses.append(
                evaluate_in("", source, "./eval", 3, eval_op=update, final_op=total, **options)
            )
    return losses, path.rpartition("/")[2]


def write_examples(tf, path):
    pixels = np.arange(12, dtype=np.uint8).reshape(2, 2, 3)
    encodings = [(b"raw", pixels.tobytes()), (b"png", evaluate(tf, tf.image.encode_png(pixels)))]
    with tf.python_io.TFRecordWriter(path) as writer:
        for label, (kind, encoded) in enumerate(encodings):
            example = tf.train.Example()
            features = example.features.feature
            features["image/encoded"].bytes_list.value.append(encoded)
            features["image/format"].bytes_list.value.append(kind)
            features["label"].int64_list.value.append(label)
            for side, key in enumerate("abcd"):
                features[key].float_list.value.extend([side, side + 0.5])
            writer.write(example.SerializeToString())


def case_slim_reads_a_dataset(tf):
    slim = tf.contrib.slim
    decoding = slim.tfexample_decoder
    write_examples(tf, "part-0.tfrecord")
    features = {key: tf.VarLenFeature(tf.float32) for key in "abcde"}
    features.update(
        {key: tf.FixedLenFeature((), tf.string) for key in ("image/encoded", "image/format")}
    )
    features["label"] = tf.FixedLenFeature([], tf.int64)
    handlers = {
        "image": decoding.Image(shape=[2, 2, 3]),
        "label": decoding.Tensor("label", shape=[1]),
        "boxes": decoding.BoundingBox(list("abcd")),
        "backup": decoding.BackupHandler(decoding.Tensor("e"), decoding.Tensor("b")),
        "twice": decoding.ItemHandlerCallback("label", lambda found: 2 * found["label"]),
    }
    decoder = decoding.TFExampleDecoder(features, handlers)
    dataset = slim.dataset.Dataset("./part-*", tf.TFRecordReader, decoder, 2, {}, num_classes=2)
    provider = slim.dataset_data_provider.DatasetDataProvider(dataset, shuffle=False, num_epochs=1)
    items = slim.prefetch_queue.prefetch_queue(
        provider.get(sorted(handlers)), dynamic_pad=True
    ).dequeue()
    key, _ = slim.parallel_reader.single_pass_read("./part-*", tf.TFRecordReader)
    with tf.train.MonitoredSession() as session:
        seen = [session.run([items, key]) for _ in range(2)]
    return seen, provider.num_samples(), dataset.num_classes, len(tf.get_collection("summaries"))

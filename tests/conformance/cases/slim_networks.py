"""More of slim's networks: their variables, end points and first outputs."""

import hashlib

from layer_families import names_and_shapes, net, static_shape
from support import sample

TIERS = ["interpret"]


def seeded_network(module, name, size, end_point, **options):
    """Hash the names, shapes and initializers of a network, and run the start of it."""

    def case(tf):
        family, x = net(tf, module), tf.placeholder(tf.float32, [None, size, size, 3])
        with tf.contrib.slim.arg_scope(getattr(family, f"{name}_arg_scope")()):
            logits, ends = getattr(family, name)(x, 10, is_training=False, **options)
        ops = tf.get_default_graph().get_operations()
        deviations = [
            (op.name, round(float(tf.get_static_value(op.outputs[0])), 5))
            for op in ops
            if op.name.endswith("/stddev")
        ]
        listing = repr([sorted(names_and_shapes(tf.global_variables()).items()), deviations])
        used = set(tf.contrib.graph_editor.get_backward_walk_ops([ends[end_point].op]))
        with tf.Session() as session:
            for seed, v in enumerate(v for v in tf.global_variables() if v.op in used):
                values = sample(*v.shape.as_list(), seed=seed) / 4
                v.load(abs(values) + 1 if "variance" in v.name else values, session)
            start = session.run(ends[end_point][0, ::9, ::9, ::23], {x: sample(1, size, size, 3)})
        return (
            [(key, static_shape(end), end.name) for key, end in ends.items()],
            [logits.name, len(tf.losses.get_regularization_losses())],
            hashlib.sha1(listing.encode()).hexdigest(),
            start / abs(start).max(),
        )

    return case


case_inception_v1 = seeded_network("inception", "inception_v1", 193, "Mixed_3b")
case_inception_v2 = seeded_network(
    "inception", "inception_v2", 65, "Mixed_5c", depth_multiplier=0.1
)
case_overfeat = seeded_network("overfeat", "overfeat", 231, "overfeat/pool1")

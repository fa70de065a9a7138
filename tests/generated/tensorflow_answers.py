"""Under TensorFlow 1.15: print the results of the programs from seed FIRST up to LAST, as JSON."""

import json
import random
import sys

import programs
import tensorflow as tf

# Its graph optimiser takes longer than these programs do.
CONFIG = tf.ConfigProto()
CONFIG.graph_options.rewrite_options.disable_meta_optimizer = True

for seed in range(int(sys.argv[1]), int(sys.argv[2])):
    with tf.Graph().as_default(), tf.Session(config=CONFIG) as session:
        try:
            program = programs.build(tf, random.Random(seed))
            results = programs.run(session, program, tf.global_variables_initializer())
            answer = [[value.dtype.name, value.shape, value.ravel().tolist()] for value in results]
        except (tf.errors.OpError, ValueError, TypeError, AttributeError, LookupError) as error:
            answer = f"{type(error).__name__}: {error}"[:200]
    print(json.dumps([seed, answer]), flush=True)

"""Under TensorFlow 1.15: print the results of each seed from FIRST up to LAST, as JSON.

tensorflow_answers.py program|pipeline FIRST LAST
"""

import json
import random
import sys

import pipelines
import programs
import tensorflow as tf

# Its graph optimiser takes longer than these programs do.
CONFIG = tf.ConfigProto()
CONFIG.graph_options.rewrite_options.disable_meta_optimizer = True


def program(choices):
    with tf.Session(config=CONFIG) as session:
        return programs.run(session, programs.build(tf, choices), tf.global_variables_initializer())


def pipeline(choices):
    return pipelines.run(tf, choices, CONFIG)


run = {"program": program, "pipeline": pipeline}[sys.argv[1]]
for seed in range(int(sys.argv[2]), int(sys.argv[3])):
    with tf.Graph().as_default():
        try:
            answer = [[x.dtype.str, x.shape, x.ravel().tolist()] for x in run(random.Random(seed))]
        except (tf.errors.OpError, ValueError, TypeError, AttributeError, LookupError) as error:
            answer = f"{type(error).__name__}: {error}"[:200]
    print(json.dumps([seed, answer]), flush=True)

"""Say which GPUs XLA would take. The argument is how the script chooses them, if it does."""

import json
import os
import sys

import jax
import tensorflow as tf

from jflow.platform import jax_internals

found = {"had started": jax_internals.has_started()}
index, config = tf.distributed.process_index(), tf.ConfigProto()
config.gpu_options.per_process_gpu_memory_fraction = 0.25
if "list" in sys.argv:
    config.gpu_options.visible_device_list = str(index + 4)
if "variable" in sys.argv:
    os.environ["CUDA_VISIBLE_DEVICES"] = str(index + 4)
if "first alone" not in sys.argv:
    tf.Session(config=config).list_devices()
elif index == 0:
    tf.test.is_gpu_available()
found["visible"] = jax.config.values["jax_cuda_visible_devices"]
found["fraction"] = os.environ.get("XLA_PYTHON_CLIENT_MEM_FRACTION")
print(json.dumps(found))

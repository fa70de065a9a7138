"""What jflow cannot do, and what to do instead."""

NAMES: dict[str, dict[str, str]] = {}

REFUSED = {
    ("AutoGraph's inner parts", "Use tf.function or tf.autograph.to_graph."): """
        tf.contrib.autograph tf.python.autograph
    """,
    ("eager ops on other machines", "Run the program on each, with `jflow run --mesh`."): """
        tf.contrib.eager.connect_to_remote_host tf.contrib.eager.enable_remote_eager_execution
        tf.contrib.eager.set_server_def
    """,
    ("compiled op libraries", "Write the op with tf functions, in JAX, or with tf.py_func."): """
        tf.load_op_library tf.load_library tf.load_file_system_library tf.sysconfig tf.user_ops
        tf.python.framework.load_library tf.contrib.util.loader
    """,
    ("this part of tf.distribute", "Use MirroredStrategy, or run with `jflow run --mesh`."): """
        tf.distribute tf.contrib.distribute tf.python.distribute
        tf.compat.v2.distribute.experimental.TPUStrategy
    """,
    ("the debugger", "Use tf.Print or tf.add_check_numerics_ops, or fetch the tensor."): """
        tf.python.debug
    """,
    ("TensorFlow Lite or TensorRT", "Write a SavedModel, and convert it with TensorFlow."): """
        tf.lite tf.contrib.lite tf.contrib.tensorrt tf.python.compiler.tensorrt
    """,
    ("rewriting a graph for quantization", "Add tf.fake_quant_* ops yourself."): """
        tf.contrib.quantize tf.train.do_quantize_training_on_graphdef
    """,
    ("tree models", "Train them with TensorFlow or scikit-learn."): """
        tf.contrib.tensor_forest tf.contrib.boosted_trees tf.estimator.BoostedTreesClassifier
        tf.estimator.BoostedTreesEstimator tf.estimator.BoostedTreesRegressor
        tf.contrib.estimator.boosted_trees_classifier_train_in_memory
        tf.contrib.estimator.boosted_trees_regressor_train_in_memory
    """,
    ("programming a TPU's cores", "Write for one device, and run with `jflow run --mesh`."): """
        tf.contrib.tpu.python.ops tf.tpu.experimental tf.estimator.tpu.experimental
    """,
    ("XLA's own ops", "Write that part in JAX, and run with `jflow run --mesh`."): """
        tf.compiler
    """,
    ("infeed and outfeed queues", "Pass tensors in `inputs`, and return the results."): """
        tf.contrib.tpu.InfeedQueue tf.contrib.tpu.python.tpu.tpu_feed tf.python.tpu.tpu_feed
        tf.contrib.tpu.infeed_dequeue tf.contrib.tpu.infeed_dequeue_tuple
        tf.contrib.tpu.infeed_enqueue tf.contrib.tpu.infeed_enqueue_tuple
        tf.contrib.tpu.outfeed_dequeue tf.contrib.tpu.outfeed_dequeue_tuple
        tf.contrib.tpu.outfeed_enqueue tf.contrib.tpu.outfeed_enqueue_tuple
    """,
    ("dividing a GPU", "Limit its memory with GPUOptions.per_process_gpu_memory_fraction."): """
        tf.config.experimental.VirtualDeviceConfiguration
        tf.config.experimental.set_virtual_device_configuration
    """,
}

"""Devices and meshes."""

NAMES = {
    "distributed.annotations": {"tf.distributed": "shard"},
    "distributed.strategy": {"tf.distributed": "Strategy"},
    "distributed.hosts.job": {"tf.distributed": "initialize process_count process_index"},
    "distributed.devices": {"tf.debugging": "get_log_device_placement set_log_device_placement"},
    "distributed.listing": {
        "tf.python.client.device_lib": "list_local_devices",
        "tf.test tf.python.platform.test": """
            gpu_device_name is_built_with_cuda is_built_with_gpu_support is_built_with_rocm
            is_gpu_available
        """,
    },
}

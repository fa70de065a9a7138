"""Eager execution, tapes and `tf.function`."""

_BOTH = "tf tf.compat.v2"
_TFE = "tf.contrib.eager"
_OPS = "tf.python.framework.ops"
_CONTEXT = "tf.python.eager.context"

NAMES = {
    "graph.eager": {
        f"{_BOTH} {_TFE} {_CONTEXT}": "executing_eagerly",
        f"{_TFE} {_CONTEXT}": "in_eager_mode=executing_eagerly",
        _CONTEXT: "graph_mode in_graph_mode",
        _OPS: "EagerTensor executing_eagerly_outside_functions",
    },
    "data.iterator": {_TFE: "Iterator=EagerIterator"},
    "eager.graph": {_CONTEXT: "eager_mode"},
    "eager.switches": {
        f"tf {_OPS}": "disable_eager_execution enable_eager_execution",
        _TFE: "enable_eager_execution",
    },
    "eager.function": {
        f"{_BOTH} {_TFE} tf.python.eager.def_function": "function",
        f"{_TFE} tf.python.eager.function": "defun=function",
        "tf.python.eager.def_function": "Function run_functions_eagerly",
        "tf.python.eager.function": "ConcreteFunction",
        "tf.config": "experimental_run_functions_eagerly=run_functions_eagerly",
    },
    "eager.tape": {f"{_BOTH} {_TFE} tf.python.eager.backprop": "GradientTape"},
    "eager.gradient_functions": {
        _TFE: "implicit_gradients implicit_value_and_gradients value_and_gradients_function",
        f"{_TFE} tf.python.eager.backprop": "gradients_function",
        "tf.python.eager.backprop": """
            implicit_grad=implicit_gradients implicit_val_and_grad=implicit_value_and_gradients
            val_and_grad_function=value_and_gradients_function
        """,
    },
    "eager.callbacks": {
        f"{_TFE} tf.python.eager.execution_callbacks": """
            ExecutionCallback add_execution_callback clear_execution_callbacks errstate inf_callback
            inf_nan_callback nan_callback seterr
        """,
        "tf.python.eager.execution_callbacks": "InfOrNanError",
    },
    "compat.eager_context": {
        f"{_TFE} {_CONTEXT}": """
            ASYNC DEVICE_PLACEMENT_EXPLICIT DEVICE_PLACEMENT_SILENT DEVICE_PLACEMENT_WARN SYNC
            async_clear_error=async_wait async_wait execution_mode num_gpus set_execution_mode
        """,
        _TFE: "run",
    },
    "compat.config": {f"{_TFE} {_CONTEXT}": "list_devices=list_device_names"},
    "graph.specs": {_TFE: "TensorSpec"},
    "ops.gradients.custom": {_TFE: "custom_gradient"},
    "train.contrib.eager_metrics": {
        f"{_TFE}.metrics": "Accuracy BinaryAccuracy CategoricalAccuracy Mean Metric SparseAccuracy",
    },
    "train.contrib.networks": {
        _TFE: "Network Sequential restore_network_checkpoint save_network_checkpoint",
    },
}

ALIASES = {f"{_TFE}.python.tfe": _TFE, f"{_TFE}.python.metrics": f"{_TFE}.metrics"}

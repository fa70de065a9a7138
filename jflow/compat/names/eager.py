"""Eager execution, tapes and `tf.function`."""

_BOTH = "tf tf.compat.v2"
_TFE = "tf.contrib.eager tf.contrib.eager.python.tfe"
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
}

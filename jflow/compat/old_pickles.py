"""Loading what was pickled while the source lay in `jflow._src`.

A pickle names each class and function by its module, which `pickle.load` then imports.
"""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.machinery
import types
from collections.abc import Sequence

_STORED_PACKAGE = "jflow._src"

# From a stored module, or one name in it, to the module that has it today.
_MOVED = {
    "compat.function": "eager.function",
    "compat.internals.framework.graph_mode": "graph.eager",
    "compat.internals.framework.registered_ops": "compat.internals.c_api",
    "compat.internals.modes.do_not_convert": "autograph.api",
    "compat.old_python": "compat.internals.introspection",
    "compat.internals.modes.is_version_2_enabled": "graph.behavior",
    "compat.internals.modes.get_replica_context": "train.strategies.current",
    "compat.internals.modes.has_strategy": "train.strategies.current",
    "compat.internals.modes.in_cross_replica_context": "train.strategies.current",
    "compat.internals.modes.get_tpu_context": "ops.replicas.computations",
    "compat.testing.case.in_graph_mode": "compat.testing.modes",
    "data.specs": "graph.specs",
    "estimator.canned.heads.classifier_parse_example_spec": "estimator.canned.parsing",
    "estimator.canned.heads.regressor_parse_example_spec": "estimator.canned.parsing",
    "estimator.columns.categorical.CrossedColumn": "estimator.columns.crossed",
    "estimator.columns.categorical.crossed_column": "estimator.columns.crossed",
    "estimator.columns.models.DenseFeatures": "estimator.columns.layers",
    "estimator.export": "estimator.exporting",
    "estimator.inputs": "estimator.input_functions",
    "estimator.tpu": "estimator.tpu_estimator",
    "graph.tensor.Operators": "compat.internals.framework",
    "interop.export": "interop.exporting",
    "interop.flax_layer": "interop.flax_in_graph",
    "interop.jax_op": "interop.jax_in_graph",
    "interop.to_flax": "interop.graph_in_flax",
    "interop.to_jax": "interop.graph_in_jax",
    "layers.contrib.arguments.conv_output_length": "layers.standard.spatial",
    "layers.keras.datasets": "keras.library.datasets",
    "layers.keras.models": "keras.model",
    "layers.keras.preprocessing": "keras.library.text",
    "layers.keras.preprocessing.normalize": "keras.library.arrays",
    "layers.keras.preprocessing.pad_sequences": "keras.library.sequences",
    "layers.keras.preprocessing.to_categorical": "keras.library.arrays",
    "layers.keras.sequential": "keras.sequential",
    "layers.keras.wiring": "keras.wiring",
    "ops.control.functional.vectorized_map": "ops.parallel_for.mapping",
    "ops.gradients.tape": "eager.tape",
    "ops.image.warps.resampler": "ops.image.resampler",
    "ops.variables.creators.disable_resource_variables": "graph.behavior",
    "ops.variables.creators.enable_resource_variables": "graph.behavior",
    "ops.variables.store.create_partitioned_variables": "ops.variables.scope",
    "ops.variables.store.get_local_variable": "ops.variables.scope",
    "ops.variables.store.get_variable": "ops.variables.scope",
    "ops.variables.store.no_regularizer": "ops.variables.scope",
    "platform.switches": "graph.behavior",
    "platform.switches.executing_eagerly": "graph.eager",
    "platform.switches.in_graph_mode": "graph.eager",
    "runtime.explain": "client.explain",
    "runtime.py_function": "eager.py_function",
    "runtime.session": "client.session",
    "train.checkpoints.iterators": "data.saveable",
    "train.global_step": "train.global_steps",
    "train.graph_summaries": "train.summaries.contrib",
    "train.graph_summaries.SummaryWriter": "train.summaries.writers",
    "train.graph_summaries.all_summary_ops": "train.summaries.writers",
    "train.graph_summaries.create_file_writer": "train.summaries.writers",
    "train.graph_summaries.flush": "train.summaries.writers",
    "train.profiler": "train.profiling.profiler",
    "train.profiler.ProfileOptionBuilder": "train.profiling.options",
}
_RENAMED = {
    "platform.switches.keep_v1_behavior": "eager.switches.disable_v2_behavior",
    "layers.keras.catalogue.deserialize": "layers.keras.objects.deserialize_layer",
}


def _find(stored_module: str, name: str) -> object:
    if renamed := _RENAMED.get(f"{stored_module}.{name}"):
        stored_module, _, name = renamed.rpartition(".")
    home = _MOVED.get(f"{stored_module}.{name}") or _MOVED.get(stored_module, stored_module)
    return getattr(importlib.import_module(f"jflow.{home}"), name)


class StoredModuleFinder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Makes for each stored module an empty one, which looks names up in today's."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if not f"{fullname}.".startswith(f"{_STORED_PACKAGE}."):
            return None
        return importlib.machinery.ModuleSpec(fullname, self, is_package=True)

    def exec_module(self, module: types.ModuleType) -> None:
        stored_module = module.__name__.removeprefix(f"{_STORED_PACKAGE}.")

        def find(name: str) -> object:
            try:
                if not name.startswith("__"):
                    return _find(stored_module, name)
            except ModuleNotFoundError as error:
                if not str(error.name).startswith(("jflow", "tensorflow")):
                    raise
            raise AttributeError(f"jflow no longer has {module.__name__}.{name}", name=name)

        vars(module)["__getattr__"] = find

"""`tf.contrib.eager.Network`, a layer made of the `tf.layers` given to `track_layer`."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import os
from collections.abc import Callable, Iterable

from jflow.formats.checkpoints import store
from jflow.graph.tensor import TensorLike
from jflow.layers.scoped import ScopedLayer
from jflow.ops.variables.creators import variable_creator_scope
from jflow.ops.variables.scope import VariableScope, get_variable_scope, variable_scope
from jflow.ops.variables.variable import Variable
from jflow.platform import file_io
from jflow.train.checkpoints import by_name

Rename = Callable[[str], str]


class Network(ScopedLayer):
    """Its layers are numbered within it, so their variables' names depend on no other network."""

    def __init__(self, name: str | None = None) -> None:
        if not isinstance(name, str | None) or "/" in (name or ""):
            raise ValueError(f"A Network's name is a string without slashes, not {name!r}.")
        super().__init__(name=name or None)
        self.layers: list[ScopedLayer] = []
        self._outer_scope = get_variable_scope()
        self._restore: Callable[..., Variable] | None = None

    def track_layer(self, layer: ScopedLayer) -> ScopedLayer:
        if not hasattr(self, "_outer_scope"):
            raise RuntimeError("Call Network.__init__ before track_layer.")
        if not isinstance(layer, ScopedLayer):
            raise TypeError(f"track_layer takes a tf.layers.Layer, not a {type(layer).__name__}.")
        if layer in self.layers:
            return layer
        if layer._scope is None and not hasattr(layer, "_network"):
            base, taken = layer._base_name, {each.name for each in self.layers}
            names = (f"{base}_{count}" if count else base for count in itertools.count())
            layer._name = next(name for name in names if name not in taken)
            vars(layer)["_network"] = id(self)
        self.layers.append(layer)
        if self._scope is not None:
            self._give_scopes()
        return layer

    def _set_scope(self, scope: VariableScope | None = None) -> None:
        if self._scope is None:
            if self._outer_scope.name == get_variable_scope().name:
                super()._set_scope(scope)
            else:
                with variable_scope(self._outer_scope):
                    super()._set_scope(scope)
            self._name = self.scope_name
            self._give_scopes()

    def _give_scopes(self) -> None:
        for layer in self.layers:
            if layer._scope is None and vars(layer).get("_network") == id(self):
                with variable_scope(self._scope), variable_scope(layer.name) as layer._scope:
                    if isinstance(layer, Network):
                        layer._give_scopes()

    def _counted(self, kind: type) -> list[ScopedLayer]:
        return [layer for layer in self.layers if isinstance(layer, kind)]

    def get_layer(self, name: str | None = None, index: int | None = None) -> ScopedLayer:
        found = [x for at, x in enumerate(self.layers) if name == x.name or index == at]
        if not found or (name is None) == (index is None):
            names = [layer.name for layer in self.layers]
            raise ValueError(f"get_layer takes the name or the index of one of {names}.")
        return found[0]

    def __call__(self, inputs: object, *args: object, **kwargs: object) -> object:
        with variable_creator_scope(self._restore) if self._restore else contextlib.nullcontext():
            return super().__call__(inputs, *args, **kwargs)


class Sequential(Network):
    """Calls layers and functions in turn."""

    def __init__(
        self, layers_funcs: Iterable[Callable[..., object]] | None = None, name: str | None = None
    ) -> None:
        super().__init__(name)
        self._steps: list[tuple[Callable[..., object], bool]] = []
        for step in layers_funcs or ():
            self.add(step)

    def add(self, layer_func: Callable[..., object]) -> None:
        if not callable(layer_func):
            raise TypeError(f"Sequential takes layers and functions, not {layer_func!r}.")
        body = (
            self.track_layer(layer_func).call if isinstance(layer_func, ScopedLayer) else layer_func
        )
        self._steps.append((layer_func, "training" in inspect.signature(body).parameters))

    def call(self, inputs: object, training: TensorLike = None) -> object:  # type: ignore[override]
        for step, has_mode in self._steps:
            inputs = (
                step(inputs, training=training)
                if has_mode and training is not None
                else step(inputs)
            )
        return inputs


def _renamer(network: Network, map_func: Rename | None) -> Rename:
    network._set_scope()
    return map_func or (lambda name: name.removeprefix(f"{network.scope_name}/"))


def _prefix(network: Network, path: by_name.Path) -> by_name.Path:
    return os.path.join(path, network.name.replace("/", "_")) if file_io.isdir(path) else path


def save_network_checkpoint(
    network: Network,
    save_path: by_name.Path,
    global_step: TensorLike = None,
    map_func: Rename | None = None,
) -> str | None:
    """Save the variables under their names within the network, as `save_path` or in that folder."""
    rename = _renamer(network, map_func)
    if not network.variables:
        raise ValueError(f"The network {network.name} has no variables yet. Call it first.")
    save_path = _prefix(network, save_path)
    named = {rename(variable._shared_name): variable for variable in network.variables}
    if len(named) < len(set(network.variables)):
        raise ValueError(f"Two variables of {network.name} would have one name. Pass a map_func.")
    return by_name.Saver(named).save(save_path, global_step)


def restore_network_checkpoint(
    network: Network, save_path: by_name.Path, map_func: Rename | None = None
) -> None:
    """Restore the variables that exist, and the others when the network makes them."""
    rename = _renamer(network, map_func)
    save_path = _prefix(network, save_path)
    reader = store.open_checkpoint(save_path)
    if named := {rename(variable._shared_name): variable for variable in network.variables}:
        by_name.Saver(named).restore(save_path)
    network._restore = by_name.restoring_creator(reader, rename, must_find=False)

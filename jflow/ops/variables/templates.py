"""`make_template`: a function that makes its variables once and shares them between calls."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from jflow.graph.eager import executing_eagerly_outside_functions
from jflow.graph.keys import GraphKeys
from jflow.graph.scopes import get_collection
from jflow.ops.variables.collections_ import trainable_variables
from jflow.ops.variables.scope import variable_scope
from jflow.ops.variables.store import EagerVariableStore, default_store
from jflow.ops.variables.variable import Variable


def make_template(
    name_: str,
    func_: Callable[..., Any],
    create_scope_now_: bool = False,
    unique_name_: str | None = None,
    custom_getter_: Any = None,
    **kwargs: Any,
) -> Template:
    """Wrap `func_`. Its variables live in the scope of the first call, or with
    `create_scope_now_` in the present one."""
    function = functools.partial(func_, **kwargs) if kwargs else func_
    kind = EagerTemplate if executing_eagerly_outside_functions() else Template
    return kind(name_, function, create_scope_now_, unique_name_, custom_getter_)


class Template:
    def __init__(
        self,
        name: str,
        func: Callable[..., Any],
        create_scope_now: bool = False,
        unique_name: str | None = None,
        custom_getter: Any = None,
    ) -> None:
        if name is None:
            raise ValueError("A template needs a name.")
        self.name, self.func = name, func
        self.variable_scope: Any = None
        self._first_scope = functools.partial(
            variable_scope, unique_name, name, custom_getter=custom_getter
        )
        self._variables_created = False
        if create_scope_now:
            with self._first_scope(auxiliary_name_scope=False) as self.variable_scope:
                pass

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.variable_scope is None:
            opened = self._first_scope()
        else:
            opened = variable_scope(self.variable_scope, reuse=self._variables_created)
        known = set(self._watched())
        with opened as scope:
            self.variable_scope = self.variable_scope or scope
            result = self.func(*args, **kwargs)
        if self._variables_created and (added := [v for v in self._watched() if v not in known]):
            raise ValueError(
                f"Template '{self.name}' made the trainable variable '{added[0].name}' after its "
                "first call. Use tf.get_variable in a template, not tf.Variable."
            )
        self._variables_created = True
        return result

    def _watched(self) -> list[Variable]:
        """List the trainable variables, to which only the first call may add."""
        return trainable_variables()

    @property
    def variable_scope_name(self) -> str | None:
        if self.variable_scope is None:
            return None
        name = self.variable_scope.name
        return name and name.removesuffix("/") + "/"

    def _collected(self, key: str) -> list[Any]:
        return get_collection(key, self.variable_scope_name) if self._variables_created else []

    @property
    def trainable_variables(self) -> list[Any]:
        return self._collected(GraphKeys.TRAINABLE_VARIABLES)

    @property
    def global_variables(self) -> list[Any]:
        return self._collected(GraphKeys.GLOBAL_VARIABLES)

    @property
    def local_variables(self) -> list[Any]:
        return self._collected(GraphKeys.LOCAL_VARIABLES)

    @property
    def variables(self) -> list[Any]:
        return self.global_variables + self.local_variables

    @property
    def non_trainable_variables(self) -> list[Any]:
        trainable = set(self.trainable_variables)
        return [variable for variable in self.global_variables if variable not in trainable]

    @property
    def var_scope(self) -> Any:
        return self.variable_scope

    weights = variables
    trainable_weights = trainable_variables
    non_trainable_weights = non_trainable_variables


class EagerTemplate(Template):
    """Has a store for its variables, unless it is made while another is the default."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        outer = default_store()
        self._template_store = EagerVariableStore(outer if outer._keeps_eager_variables else None)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with self._template_store.as_default():
            return super().__call__(*args, **kwargs)

    def _watched(self) -> list[Variable]:
        return self.trainable_variables

    def _collected(self, key: str) -> list[Variable]:
        """A restore asks in the middle of the first call too."""
        if (scope := self.variable_scope_name) is None or key == GraphKeys.LOCAL_VARIABLES:
            return []
        own = [
            variable
            for variable in self._template_store.variables()
            if variable.name.startswith(scope)
        ]
        return [v for v in own if v.trainable or key == GraphKeys.GLOBAL_VARIABLES]

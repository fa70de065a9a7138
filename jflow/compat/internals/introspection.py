"""`tensorflow.python.util`'s tools for functions and modules."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import re
import sys
import types
from collections.abc import Callable
from typing import Any

from jflow_2019.libraries.python import ArgSpec

contextmanager = contextlib.contextmanager


def getfullargspec(obj: Any) -> inspect.FullArgSpec:
    """Leave out the annotations of jflow's own functions, since libraries compare whole specs."""
    function = inspect.unwrap(obj, stop=lambda each: hasattr(each, "__signature__"))
    spec = inspect.getfullargspec(function)
    is_own = (getattr(function, "__module__", None) or "").startswith("jflow.")
    return spec._replace(annotations={}) if is_own else spec


def getargspec(obj: Any) -> ArgSpec:
    return ArgSpec(*getfullargspec(obj)[:4])


def inspect_names() -> dict[str, Any]:
    return {name: getattr(inspect, name) for name in inspect.__all__} | {"_inspect": inspect}


def fn_args(fn: Callable[..., Any]) -> tuple[str, ...]:
    """Name the parameters that can still be given by position or by a name of their own."""
    bound = fn.keywords if isinstance(fn, functools.partial) else ()
    return tuple(
        name
        for name, parameter in inspect.signature(fn).parameters.items()
        if name not in bound
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    )


def has_kwargs(fn: Callable[..., Any]) -> bool:
    return getfullargspec(fn).varkw is not None


def make_decorator(
    target: Any,
    decorator_func: Any,
    decorator_name: str | None = None,
    decorator_doc: str = "",
    decorator_argspec: Any = None,
) -> Any:
    return functools.update_wrapper(decorator_func, target)


def tf_export(*args: str, **kwargs: Any) -> Callable[[Any], Any]:
    """Leave a definition as it is: this marks names for TensorFlow's own API generator."""
    return lambda definition: definition


def _documented(modules: Any) -> set[str]:
    return {name for module in modules for name in re.findall(r"@@(\w+)", module.__doc__ or "")}


def make_all(module_name: str, doc_string_modules: Any = None) -> list[str]:
    """List the members of a module that its docstring marks, as in `@@name`."""
    module = sys.modules[module_name]
    return sorted(_documented(doc_string_modules or [module]).intersection(vars(module)))


def remove_undocumented(
    module_name: str, allowed_exception_list: Any = None, doc_string_modules: Any = None
) -> None:
    members = vars(sys.modules[module_name])
    kept = {*make_all(module_name, doc_string_modules), *(allowed_exception_list or ())}
    for name in [name for name in members if name not in kept and not name.startswith("_")]:
        del members[name]


class LazyLoader(types.ModuleType):
    def __init__(
        self, local_name: str, parent_module_globals: Any, name: str, warning: Any = None
    ) -> None:
        super().__init__(name)

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module(self.__name__), name)

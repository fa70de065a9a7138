"""Record the parameters of TensorFlow 1.15's functions, for `tests/compat/test_parameters.py`.

$TF1 tools/record_parameters.py
"""

import importlib
import inspect
from pathlib import Path

import tensorflow as tf
from record_names import MODULES, listing, modules_under, resolve

TABLE = Path(__file__).resolve().parents[1] / "tests/compat/parameters.txt"
OTHERS = "config.threading contrib.lookup contrib.losses contrib.metrics keras.activations"
GENERATED = "array data_flow image io linalg math nn parsing state string"


def modules():
    yield "tf", tf
    for path in (MODULES + OTHERS).split():
        yield "tf." + path, resolve("tf." + path)
    for family in GENERATED.split():
        path = f"python.ops.gen_{family}_ops"
        yield "tf." + path, importlib.import_module("tensorflow." + path)


def parameters(value):
    value = value.__init__ if inspect.isclass(value) else value
    while hasattr(value, "_tf_decorator"):
        value = value._tf_decorator.decorated_target
    if not inspect.isfunction(value):
        return []
    found = inspect.signature(value).parameters.values()
    return [p.name for p in found if p.kind is p.POSITIONAL_OR_KEYWORD and p.name != "self"]


def main():
    rows = []
    for path, module in modules():
        for name in dir(module):
            value = getattr(module, name)
            is_op = getattr(value, "__module__", "") == module.__name__ and name.islower()
            is_wanted = ".gen_" not in path or (is_op and not name.endswith("_eager_fallback"))
            if is_wanted and name[0] != "_" and parameters(value):
                rows.append(" ".join([f"{path}.{name}", *parameters(value)]))
    old = {id(resolve(f"{p}.{name}")) for p in modules_under("tf.compat.v1") for name in listing(p)}
    for path in modules_under("tf.compat.v2"):
        for name in listing(path):
            value = resolve(f"{path}.{name}")
            if parameters(value) and id(value) not in old:
                rows.append(" ".join([f"{path}.{name}", *parameters(value)]))
    TABLE.write_text("\n".join(rows) + "\n")


if __name__ == "__main__":
    main()

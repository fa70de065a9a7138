"""Record which of TensorFlow's inner modules define each public name that jflow has.

python tools/record_inner_modules.py $TF1
"""

import collections
import contextlib
import importlib
import json
import re
import subprocess
import sys
import textwrap
import types
from pathlib import Path

TABLE = Path(__file__).resolve().parents[1] / "jflow/compat/inner_modules.txt"


def public_paths(tf):
    """Give the paths of each public object by its id, the shortest first."""
    paths, pending = collections.defaultdict(list), collections.deque([("tf", tf)])
    while pending:
        path, module = pending.popleft()
        for name in dir(module):
            if name[0] == "_" or name in ("python", "core", "v1", "raw_ops"):
                continue
            value = getattr(module, name, None)
            if not isinstance(value, types.ModuleType):
                paths[id(value)].append(f"{path}.{name}")
            elif path.count(".") < 4 and value.__name__.startswith("tensorflow"):
                pending.append((f"{path}.{name}", value))
    return paths


def inner_modules():
    for package in "tensorflow_core", "tensorflow_estimator":
        root = Path(importlib.import_module(package).__file__).parent
        for file in sorted([*root.glob("python/**/*.py"), *root.glob("contrib/**/*.py")]):
            path = ".".join(file.relative_to(root).with_suffix("").parts)
            if not re.search(r"__init__|\bapi\b|\btools\b|test|benchmark", path):
                with contextlib.suppress(Exception):
                    name = f"{package.replace('_core', '')}.{path}"
                    yield f"tf.{path}", importlib.import_module(name)


def ask():
    """In TensorFlow. A module that defines nothing is there to gather the names of others."""
    paths, found = public_paths(importlib.import_module("tensorflow")), []
    for path, module in inner_modules():
        named = {name: x for name, x in vars(module).items() if name[0] != "_" and callable(x)}
        own = [name for name, x in named.items() if getattr(x, "__module__", "") == module.__name__]
        found += [(path, name, paths[id(named[name])]) for name in own or named]
        if getattr(vars(module).get("K"), "__name__", "").endswith("keras.backend"):
            found.append((path, "K", ["tf.keras.backend"]))
    print(json.dumps(found))


def main(python):
    from jflow.compat import namespaces

    def is_listed(path):
        space, _, name = path.rpartition(".")
        return namespaces.is_namespace(space) and name in namespaces.listing(space)

    answer = subprocess.run([python, __file__], stdout=subprocess.PIPE, check=True).stdout
    rows = collections.defaultdict(set)
    for module, name, paths in json.loads(answer.splitlines()[-1]):
        public = next(filter(is_listed, paths), None)
        if name == "K" and not (namespaces.is_namespace(module) or module in dict(rows.keys())):
            continue  # Keras's backend is no reason to offer a module.
        if public and not is_listed(f"{module}.{name}"):
            space, _, shown = public.rpartition(".")
            rows[module, space].add(name if shown == name else f"{name}={shown}")
    blocks = (textwrap.fill(" ".join([*key, *sorted(rows[key])]), 100) for key in sorted(rows))
    TABLE.write_text("\n\n".join(blocks) + "\n")


if __name__ == "__main__":
    main(sys.argv[1]) if sys.argv[1:] else ask()

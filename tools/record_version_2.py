"""Record which names of `tf.compat.v2` are objects of TensorFlow 1, for `compat/namespaces.py`.

$TF1 tools/record_version_2.py

Each block of the result is a module of version 2, a module of version 1, and the names that the
first takes from the second. `new=old` is one that changed its name.
"""

import collections
import textwrap
from pathlib import Path

from record_names import listing, modules_under, resolve

TABLE = Path(__file__).resolve().parents[1] / "jflow/compat/version_2/borrowed.txt"


def main():
    homes = collections.defaultdict(list)
    for path in modules_under("tf.compat.v1"):
        for name in listing(path):
            homes[id(resolve(f"{path}.{name}"))].append((path.replace(".compat.v1", ""), name))
    borrowed = collections.defaultdict(list)
    for path in modules_under("tf.compat.v2"):
        twin = path.replace(".compat.v2", "")
        borrowed[path, twin] = []
        for name in listing(path):
            found = homes.get(id(resolve(f"{path}.{name}")))
            if found:
                home, old = min(found, key=lambda at: (at[1] != name, at[0] != twin, at))
                borrowed[path, home].append(name if old == name else f"{name}={old}")
    blocks = [textwrap.fill(" ".join([*paths, *names]), 100) for paths, names in borrowed.items()]
    TABLE.write_text("\n\n".join(blocks) + "\n")


if __name__ == "__main__":
    main()

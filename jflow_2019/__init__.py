"""Python and its libraries as TensorFlow 1 programs knew them. `table.py` lists what has changed.

This starts with Python itself, before a program can set OMP_NUM_THREADS. So it is a package of its
own, and imports neither jflow nor NumPy until the program has.
"""

import os

SITE = os.path.join(os.path.dirname(__file__), "site")
"""On PYTHONPATH, this folder has any Python start as under `jflow run`."""

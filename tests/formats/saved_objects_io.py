"""Has TensorFlow 1.15 write or use the SavedModels of `conformance/cases/saved_objects.py`.

$TF1 tests/formats/saved_objects_io.py save tests/formats/graphs/objects
$TF1 tests/formats/saved_objects_io.py use FOLDER    prints what it observes, as JSON
"""

import json
import os
import sys

sys.path += [
    os.path.join(os.path.dirname(__file__), "..", "conformance", each) for each in (".", "cases")
]

import saved_objects
from eager import eagerly
from observations import encode


def save(tf, folder):
    for name, (write, _) in saved_objects.MODELS.items():
        eagerly(lambda tf: write(tf, os.path.join(folder, name)))(tf)  # noqa: B023


def observe(tf, folder, name):
    return encode(eagerly(lambda tf: saved_objects.use(tf, name, os.path.join(folder, name)))(tf))


if __name__ == "__main__":
    import tensorflow

    command, folder = sys.argv[1:]
    if command == "save":
        save(tensorflow, folder)
    else:
        found = {name: observe(tensorflow, folder, name) for name in saved_objects.MODELS}
        served = saved_objects.serve_in_a_session(tensorflow, os.path.join(folder, "training"))
        print(json.dumps(dict(found, a_session_serves_the_signatures=encode(served))))

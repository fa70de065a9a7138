"""Record TensorFlow 1.15's answers for the cases that have none.

$TF1 tests/conformance/record.py AREA...            new cases only
$TF1 tests/conformance/record.py AREA -k WORD       also those whose name contains WORD
$TF1 tests/conformance/record.py AREA --eager       which cases give the same answer eagerly

An area for something that 1.15 lacks names an earlier `RELEASE`.
"""

import argparse
import contextlib
import importlib
import json
import os
import sys
import traceback
import warnings

from eager_replay import EAGER_CASES, NeedsGraph, eager_fault
from observations import HERE, expected_path, load_cases, load_expected, observe

NOT_REPLAYED = {
    ("host_ops", "format"): "jflow gives the op's InvalidArgumentError for a wrong template",
    ("linear_algebra", "errors_while_building"): "TensorFlow crashes",
    ("losses_and_metrics", "contrib losses"): "jflow collects no losses eagerly",
    ("seldom_used", "graph_mode"): "under eager execution jflow makes only resource variables",
    ("seldom_used", "main_ops"): "main_op_with_restore needs an op, and an eager one is None",
}


def record(tf, area, word):
    known = load_expected(area) if expected_path(area).exists() else {}
    rows, failed = [], False
    for name, case in load_cases(area).items():
        if name not in known or (word is not None and word in name):
            try:
                known[name] = observe(tf, case)
            except Exception:
                print(f"{area}.{name} fails under TensorFlow:\n{traceback.format_exc()[-600:]}")
                failed = True
                continue
        rows.append(f"{json.dumps(name)}: {json.dumps(known[name])}")
    expected_path(area).write_text("{\n" + ",\n".join(rows) + "\n}\n")
    print(f"{area}: {len(rows)} answers")
    return failed


def record_eager(tf, area):
    expected, listed = load_expected(area), json.loads(EAGER_CASES.read_text())
    listed[area] = []
    for name, case in load_cases(area).items():
        with contextlib.suppress(Exception, NeedsGraph):
            if (area, name) not in NOT_REPLAYED and eager_fault(tf, case, expected[name]) is None:
                listed[area].append(name)
    EAGER_CASES.write_text(json.dumps(listed, indent=0, sort_keys=True) + "\n")
    print(f"{area}: {len(listed[area])} cases")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("areas", nargs="+")
    parser.add_argument("-k", metavar="WORD", help="record again the cases with this in their name")
    parser.add_argument("--eager", action="store_true", help="list the cases that run eagerly")
    args = parser.parse_args()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    warnings.simplefilter("ignore")
    sys.path.insert(0, str(HERE / "cases"))
    import tensorflow as tf

    for area in args.areas:
        release = getattr(importlib.import_module(area), "RELEASE", "1.15")
        if "jflow" in sys.modules or not tf.__version__.startswith(release):
            sys.exit(f"Recording {area} needs the real TensorFlow {release}.")
    tf.logging.set_verbosity(tf.logging.ERROR)
    failures = [
        record_eager(tf, area) if args.eager else record(tf, area, args.k) for area in args.areas
    ]
    sys.stdout.flush()
    os._exit(any(failures))  # a case may have left a thread blocked


if __name__ == "__main__":
    main()

"""Record TensorFlow 1.15's answers for the rows of the sweep that have none.

$TF1 tests/sweep/record.py            new rows only
$TF1 tests/sweep/record.py OP...      also every row of these ops or scripts
"""

import json
import logging
import lzma
import os
import re
import signal
import sys
import warnings

from sweep_table import ROWS
from sweep_trials import ANSWERS, DIFFERENTIATED, Trial, encode, load_answers


def run(tf, runs, feeds):
    config = tf.ConfigProto(inter_op_parallelism_threads=-1, intra_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    with tf.Session(config=config) as session:
        pairs = [pair for fetches in runs for pair in zip(fetches, session.run(fetches, feeds))]
    return [encode(tensor, value) for tensor, value in pairs if value is not None]


def ask(tf, row, dtype):
    """Return the answer, or None if TensorFlow does not have the op in this dtype."""
    # Left to itself, TensorFlow gives the dtypes that its CPU kernels lack to XLA.
    with tf.Graph().as_default(), tf.device("/cpu:0"):
        try:
            return build_and_run(tf, row, dtype)
        except NotImplementedError:
            # A retired op is available in a graph that claims to be old.
            tf.import_graph_def(tf.GraphDef(versions={"producer": 1}))
            return build_and_run(tf, row, dtype)


def build_and_run(tf, row, dtype):
    try:
        trial = Trial(tf, row, dtype)
        answer = {"outputs": run(tf, trial.runs, trial.feeds)}
    except (TypeError, tf.errors.UnimplementedError):
        return None
    except (ValueError, tf.errors.OpError) as error:
        is_missing = re.search("No OpKernel|No registered|Cannot assign a device", str(error))
        return None if is_missing else {"error": type(error).__name__}
    y = trial.outputs[0].dtype
    if row.gradient and trial.sources and dtype in DIFFERENTIATED:  # noqa: SIM102
        if y.is_floating or y.is_complex:
            try:
                grads = trial.gradients(answer["outputs"][0][2])
                runs = [*trial.runs, [grad for grad in grads if grad is not None]]
                values = iter(run(tf, runs, trial.feeds)[len(trial.outputs) :])
                answer["gradients"] = [None if grad is None else next(values) for grad in grads]
            except (LookupError, TypeError, ValueError, NotImplementedError, tf.errors.OpError):
                pass  # TensorFlow cannot differentiate this, so it sets no expectation.
    return answer


def ask_in_children(tf, trials):
    """Yield each answer. Some inputs abort or hang TensorFlow, and a new child takes the rest."""
    done = 0
    while done < len(trials):
        reader, writer = os.pipe()
        if not os.fork():
            with open(writer, "w", buffering=1) as pipe:
                for row, dtype in trials[done:]:
                    signal.setitimer(signal.ITIMER_VIRTUAL, 5)
                    print(json.dumps(ask(tf, row, dtype)), file=pipe)
            os._exit(0)
        os.close(writer)
        with open(reader) as pipe:
            for line in pipe:
                done += 1
                yield json.loads(line)
        os.wait()
        if done < len(trials):
            print("TensorFlow dies on", trials[done][0].name, trials[done][1], flush=True)
            done += 1
            yield None


def main(again):
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    warnings.simplefilter("ignore")
    import tensorflow as tf

    if "jflow" in sys.modules or not tf.__version__.startswith("1.15"):
        sys.exit("Recording needs the real TensorFlow 1.15.")
    logging.getLogger("tensorflow").setLevel(logging.ERROR)
    known = load_answers() if ANSWERS.exists() else {}
    answers = {row.name: {} if row.op_type in again else known.get(row.name, {}) for row in ROWS}
    trials = [(row, dtype) for row in ROWS if not answers[row.name] for dtype in row.dtypes]
    for (row, dtype), answer in zip(trials, ask_in_children(tf, trials)):
        if answer is not None:
            answers[row.name][dtype] = answer
    ANSWERS.write_bytes(lzma.compress(json.dumps(answers, separators=(",", ":")).encode()))
    print(sum(map(len, answers.values())), "answers for", len(answers), "rows")


if __name__ == "__main__":
    main(sys.argv[1:])

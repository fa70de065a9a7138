"""Time a training step whose variables lie on ps tasks, under jflow and TensorFlow 1.15.

    python benchmarks/parameter_server.py --tf1 TF1_PYTHON

Each round starts a cluster on loopback for each side in turn. A step reads every variable, and
sends back a dense gradient, or a few rows in the sparse case. CPU time is that of all the tasks.
"""

import argparse
import contextlib
import json
import socket
import statistics
import subprocess
import sys
import time

# The number of ps tasks, the number of float32 variables, the shape of each, and the rows that a
# step looks up, if it does not use them all.
CASES = {
    "small": (1, 4, [64, 64], None),
    "small-2ps": (2, 4, [64, 64], None),
    "many": (1, 100, [64, 64], None),
    "sparse": (1, 1, [400_000, 64], 1024),
    "10MB": (1, 1, [2500, 1000], None),
    "100MB": (1, 1, [25_000, 1000], None),
    "100MB-2ps": (2, 2, [12_500, 1000], None),
    "1GB": (1, 1, [250_000, 1000], None),
}


def serve(cluster, index):
    """Be a ps task, which tells its CPU time whenever it is asked."""
    import tensorflow as tf

    server = tf.train.Server(cluster, "ps", index)
    for _ in sys.stdin:
        print(time.process_time(), flush=True)
    return server


def train_op(tf, case):
    _, count, shape, rows = CASES[case]
    variables = [tf.Variable(tf.ones(shape)) for _ in range(count)]
    if rows:
        ids = tf.random_uniform([rows], 0, shape[0], tf.int32)
        variables = [tf.nn.embedding_lookup(variable, ids) for variable in variables]
    x = tf.random_normal([8, rows or shape[0]])
    loss = tf.add_n([tf.reduce_mean(tf.tanh(tf.matmul(x, each))) for each in variables])
    return tf.train.GradientDescentOptimizer(0.01).minimize(loss, tf.train.create_global_step())


def work(cluster, case, seconds):
    """Be the worker, which says when its steps begin and end."""
    import tensorflow as tf

    server = tf.train.Server(cluster, "worker", 0)
    with tf.device(tf.train.replica_device_setter(cluster=cluster)):
        train = train_op(tf, case)
    with tf.Session(server.target) as session:
        session.run(tf.global_variables_initializer())
        for _ in ("warming up", "timed"):
            steps, start, cpu = 0, time.perf_counter(), time.process_time()
            while steps < 3 or time.perf_counter() < start + seconds:
                session.run(train)
                steps += 1
            print(json.dumps([steps, time.perf_counter() - start, time.process_time() - cpu]))
            sys.stdout.flush()
        sys.stdin.read()


def free_addresses(count):
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in held:
            each.bind(("127.0.0.1", 0))
        return [f"127.0.0.1:{each.getsockname()[1]}" for each in held]


def measure(python, case, seconds):
    """Give the milliseconds of a step, by the clock and of CPU time."""
    own, *others = free_addresses(CASES[case][0] + 1)
    command = [*python, __file__, "--cases", case, "--seconds", str(seconds)]
    command += ["--cluster", json.dumps({"ps": others, "worker": [own]}), "--task"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with contextlib.ExitStack() as stack:
        tasks = []
        for task in ["worker", *map(str, range(len(others)))]:
            tasks.append(stack.enter_context(subprocess.Popen([*command, task], **pipes)))
            stack.callback(tasks[-1].kill)
        served = []
        for _ in ("warming up", "timed"):
            steps, elapsed, cpu = json.loads(tasks[0].stdout.readline())
            served.append(sum(map(cpu_time, tasks[1:])))
    return 1000 * elapsed / steps, 1000 * (cpu + served[1] - served[0]) / steps


def cpu_time(ps):
    ps.stdin.write(b"\n")
    ps.stdin.flush()
    return float(ps.stdout.readline())


def compare(sides, cases, rounds, seconds):
    columns = [f"{side}{unit}" for unit in (", ms", ", CPU ms") for side in sides]
    columns += ["Ratio", "CPU ratio"] * (len(sides) - 1)
    print("| Case |", " | ".join(columns), "|\n|" + " --- |" * (len(columns) + 1))
    for case in cases:
        found = [
            [measure(python, case, seconds) for python in sides.values()] for _ in range(rounds)
        ]
        times = [[statistics.median(row) for row in zip(*side)] for side in zip(*found)]
        cells = [f"{figure:.{2 if figure < 10 else 0}f}" for unit in zip(*times) for figure in unit]
        if len(times) > 1:
            cells += [f"{theirs / ours:.1f}" for theirs, ours in zip(*times)]
        print(f"| `{case}` |", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tf1", help="A Python that has TensorFlow 1.15.")
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES)[:-1])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3, help="To warm up, and again to time.")
    parser.add_argument("--cluster", type=json.loads, help=argparse.SUPPRESS)
    parser.add_argument("--task", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.task == "worker":
        work(given.cluster, given.cases[0], given.seconds)
    elif given.task:
        serve(given.cluster, int(given.task))
    else:
        sides = {"TensorFlow 1.15": [given.tf1]} if given.tf1 else {}
        sides["jflow"] = [sys.executable, "-m", "jflow", "run"]
        compare(sides, given.cases, given.rounds, given.seconds)


if __name__ == "__main__":
    main()

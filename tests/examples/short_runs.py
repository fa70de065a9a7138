"""A short, repeatable run of each example. As a script, it records what TensorFlow 1.15 prints.

$TF1 tests/examples/short_runs.py [EXAMPLE ...]
"""

import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
EXPECTED = Path(__file__).resolve().with_name("expected")

# Dropout is off: without a seed of its own, an op draws other numbers than in TensorFlow.
ARGUMENTS = {
    "actor_critic": "--workers 1 --episodes 10 --log_every 2",
    "attention_seq2seq": (
        "--steps 6 --log_every 2 --keep_prob 1 --units 16 --batch_size 8 --max_length 5"
    ),
    "graph_network": "--epochs 5 --log_every 1 --dropout 0 --nodes 300",
    "physics_informed": "--adam_steps 4 --lbfgs_steps 4 --log_every 1 --collocation_points 100",
    # At a high rate, the rounding of TensorFlow's batch norm (1e-4 on a CPU) soon grows.
    "slim_classifier": (
        "--steps 4 --log_every 1 --keep_prob 1 --batch_size 8 --eval_batches 2 --learning_rate 0.01"
    ),
    "transformer_estimator": (
        "--steps 4 --log_every 1 --hparams blocks=1,units=16,dropout=0,warmup=4"
    ),
    "wgan_gp": "--steps 3 --critic_steps 2 --log_every 1 --batch_size 8 --dim 4",
}


def run(launcher, example, arguments):
    """Return the lines that an example prints, apart from those that hold a local path."""
    command = [*launcher, str(EXAMPLES / f"{example}.py"), *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [line for line in done.stdout.splitlines() if str(EXAMPLES) not in line]


def record(example):
    lines = run([sys.executable], example, ARGUMENTS[example])
    (EXPECTED / f"{example}.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    for name in sys.argv[1:] or ARGUMENTS:
        record(name)

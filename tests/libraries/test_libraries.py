"""TensorFlow 1's libraries, unchanged. Each program of `programs/` checks its own results."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jflow", "libraries")

PROBABILITY = "tensorflow-probability==0.8.0 gast==0.2.2 cloudpickle==3.1.1 decorator==5.2.1"
PANDAS = "pandas==2.3.3 pytz==2025.2"
GYM = "gym==0.17.3 opencv-python-headless==4.12.0.88 cloudpickle==3.1.1"
HUB = "tensorflow-hub==0.7.0"
SLIM = "tf-slim==1.1.0"
SONNET = """
    dm-sonnet==1.36 graph-nets==1.1.0 contextlib2==21.6.0 semantic-version==2.10.0 wrapt==1.17.3
    dm-tree==0.1.8 networkx==3.4.2
"""
TENSOR2TENSOR = """
    tensor2tensor==1.15.7 mesh-tensorflow==0.1.21 gin-config==0.5.0 pypng==0.20220715.0
    sympy==1.10.1 mpmath==1.3.0 tensorflow-datasets==3.2.1 tensorflow-metadata==0.22.2 promise==2.3
    dill==0.3.7 termcolor==2.3.0 tensorflow-gan==2.0.0 future==1.0.0 wrapt==1.17.3
"""
DEEPXDE = """
    deepxde==0.11.2 salib==1.4.8 scikit-optimize==0.10.2 scikit-learn==1.7.2 joblib==1.5.2
"""
TENSORPACK = "tensorpack==0.11 termcolor==2.3.0 tabulate==0.9.0 msgpack-numpy==0.4.8"

# A program, and the groups of packages beside it. Each group has a folder of its own.
CASES = {
    "keras 2.2": ("standalone_keras", "keras==2.2.4"),
    "keras 2.3": ("standalone_keras", "keras==2.3.1"),
    "probability inference": ("probability_inference", PROBABILITY),
    "probability layers": ("probability_layers", PROBABILITY),
    "sonnet": ("sonnet_modules", SONNET, PROBABILITY),
    "hub": ("hub_modules", HUB),
    "slim": ("slim_training", SLIM),
    "tflearn": ("tflearn_network", "tflearn==0.5.0"),
    "tensorpack": ("tensorpack_trainer", TENSORPACK),
    "gpflow": ("gaussian_processes", "gpflow==1.5.1 multipledispatch==0.6.0", PANDAS),
    "deepxde": ("poisson_equation", DEEPXDE, PANDAS),
    "stable-baselines": ("reinforcement", "stable-baselines==2.10.2", GYM, PANDAS),
    "tf2onnx": ("onnx_conversion", "tf2onnx==1.16.1 onnx==1.19.1"),
    "serving": ("serving_requests", "tensorflow-serving-api==1.15.0"),
    "tensor2tensor": ("transformer", TENSOR2TENSOR, PROBABILITY, HUB, SLIM, GYM),
}


def installed(packages):
    """Give a folder with these packages and no others, since they would ask for TensorFlow."""
    key = repr((sys.version_info[:2], packages.split()))
    folder = CACHE / hashlib.sha256(key.encode()).hexdigest()[:12]
    if not folder.exists():
        partial = folder.with_suffix(f".{os.getpid()}")
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
        subprocess.run([*pip, "--target", partial, *packages.split()], check=True)
        partial.rename(folder)
    return str(folder)


@pytest.mark.libraries
@pytest.mark.timeout(900)
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_library(case, tmp_path):
    program, *groups = case
    folders = [*map(installed, groups), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(folders), "MPLBACKEND": "Agg"}
    command = [sys.executable, "-m", "jflow", "run", PROGRAMS / f"{program}.py"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]

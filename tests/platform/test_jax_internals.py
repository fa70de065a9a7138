"""What jflow relies on in JAX's private API.

`scripts/test-jax` runs this file where only JAX and pytest are installed. Each test has a process
of its own, since JAX starts only once.
"""

import os
import re
import runpy
import subprocess
import sys
import tempfile
import textwrap
import types
from pathlib import Path

import pytest

HOME = Path(__file__).resolve().parents[2] / "jflow" / "platform" / "jax_internals.py"
jax_internals = types.SimpleNamespace(**runpy.run_path(str(HOME)))

PRELUDE = f"""
import runpy, sys, types
internals = types.SimpleNamespace(**runpy.run_path({str(HOME)!r}))
"""


def run(source, *arguments, **variables):
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("JAX_")}
    result = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(source), *map(str, arguments)],
        env={**inherited, "JAX_PLATFORMS": "cpu", **variables},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stderr
    return result


@pytest.fixture
def address():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield f"unix:{folder}/socket"


def test_no_other_module_names_the_private_api():
    private = re.compile(r"\bjax(lib)?\._(?!_)|from jax(lib)?\S* import .*\b_[a-z]")
    users = [path for path in HOME.parents[1].rglob("*.py") if private.search(path.read_text())]
    assert users == [HOME]


def test_has_started_sees_the_start_and_does_not_wait_for_the_lock():
    source = """
        print(internals.has_started())
        import jax
        print(internals.has_started())
        with jax._src.xla_bridge._backend_lock:
            print(internals.has_started())
        jax.devices()
        print(internals.has_started())
    """
    assert run(source).stdout.split() == ["False", "False", "True", "True"]


def test_a_size_of_ours_is_taken_for_an_integer():
    source = """
        import jax, numpy as np

        class Size:
            def dimension_as_value(self):
                return 3

        integer = jax.core.ShapedArray((), np.int32, weak_type=True)
        internals.register_symbolic_size(Size, integer)
        print(jax.typeof(Size()) == integer, jax.numpy.result_type(Size(), np.int8(1)))
    """
    assert run(source).stdout.split() == ["True", "int8"]


def test_only_the_listed_modules_draw_random_numbers():
    source = """
        import importlib.machinery, random, numpy.random
        import numpy as np

        def state():
            return random.getstate(), np.random.get_state()[1].tobytes(), np.random.get_state()[2]

        def watched(loader, module, execute=importlib.machinery.SourceFileLoader.exec_module):
            before, numpy_before = state(), np.random.get_state()
            execute(loader, module)
            if state() != before:
                print(module.__name__)
                random.setstate(before[0])
                np.random.set_state(numpy_before)

        importlib.machinery.SourceFileLoader.exec_module = watched
        import jax
        jax.jit(abs)(1)
        assert sys.modules.keys() >= set(internals.MODULES_THAT_DRAW)
    """
    assert set(run(source).stdout.split()) <= set(jax_internals.MODULES_THAT_DRAW)


def test_the_compilers_log_names_the_cache_file_that_it_missed(tmp_path):
    source = """
        import logging, jax

        def report(record):
            print(internals.missed_cache_file(record) or "")

        assert internals.COMPILER_LOGGER.parent is internals.LOGGER
        internals.COMPILER_LOGGER.setLevel(logging.DEBUG)
        internals.COMPILER_LOGGER.addFilter(report)
        jax.config.update("jax_compilation_cache_dir", sys.argv[1])
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        for _ in range(2):
            jax.jit(lambda x: x + 1)(1)
    """
    (missed,) = run(source, tmp_path).stdout.split()
    assert (tmp_path / missed).is_file()


def test_a_client_on_a_unix_socket_lends_itself_to_jax_without_starting_it(address):
    source = """
        import jax
        service = internals.start_service(sys.argv[1], 1, 20)
        client = internals.make_client(sys.argv[1], 0, 20)
        client.connect()
        internals.span_devices(client, "127.0.0.1:1", 0, 1, "127.0.0.1")
        assert jax.distributed.is_initialized() and not internals.has_started()
        assert jax.process_count() == 1 and jax.jit(abs)(-1) == 1
        with jax._src.xla_bridge._backend_lock:
            assert not internals.is_starting()
        internals.forget(client)
        client.shutdown()
        service.shutdown()
        print(jax.distributed.is_initialized())
    """
    assert run(source, address).stdout.split() == ["False"]


def test_a_failure_to_connect_raises(address):
    source = """
        import os
        service = internals.start_service(sys.argv[1], 3, 1)
        try:
            internals.make_client(sys.argv[1], 0, 1).connect()
        except RuntimeError:
            print("raised", flush=True)
        os._exit(0)
    """
    assert run(source, address).stdout.split() == ["raised"]


def test_a_cluster_is_detected():
    source = """
        print(*internals.detect_cluster("slurm", 1))
        from jax._src.clusters import ClusterEnv
        assert {kind.name for kind in ClusterEnv._cluster_types} >= {"ompi", "gcetpu", "gketpu"}
    """
    slurm = {"JOB_ID": "7", "STEP_NODELIST": "localhost", "NTASKS": "4", "PROCID": "3"}
    slurm |= {"LOCALID": "1", "STEP_NUM_NODES": "1"}
    printed = run(source, **{f"SLURM_{key}": value for key, value in slurm.items()}).stdout
    assert re.fullmatch(r"localhost:\d+ 4 3 \[1\]\n", printed)

"""MultiWorkerMirroredStrategy makes one job of the workers in TF_CONFIG."""

import json

import numpy as np
import pytest


@pytest.mark.cluster
@pytest.mark.parametrize("first, tier", [("worker", "compile"), ("chief", "")])
def test_two_workers_train_as_two_local_replicas(start, addresses, tmp_path, first, tier):
    tasks, cluster = [(first, 0), ("worker", int(first == "worker"))], {}
    for (name, _), address in zip(tasks, addresses):
        cluster.setdefault(name, []).append(address)
    configs = [{"cluster": cluster, "task": {"type": name, "index": at}} for name, at in tasks]
    settings = {"JFLOW_TIER": tier} if tier else {}
    workers = [
        start("", "mirrored_workers.py", tmp_path / "job", TF_CONFIG=json.dumps(each), **settings)
        for each in configs
    ]
    found = [worker.results()[0] for worker in workers]
    (expected,) = start("", "mirrored_workers.py", tmp_path / "one").results()
    for own in found:
        for name, value in expected.items():
            np.testing.assert_allclose(own[name], value, 1e-5, 1e-6, err_msg=name)

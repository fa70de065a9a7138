"""A job whose processes have only S3 in common."""

import json
import os
import subprocess
from pathlib import Path

import pytest

import jflow as tf

pytestmark = pytest.mark.s3
SHARDED = "--processes 2 --mesh data=2 --fsdp"


def test_each_host_uploads_its_shards_and_all_hear_of_a_refusal(start, s3, tmp_path):
    results = start(SHARDED, "bucket.py", s3, tmp_path).results()
    assert len(results) == 2
    for result in results:
        assert (result["corners"], result["left"]) == ([0 - 3 * 16, 4095 - 3 * 16], [])
        assert f"process 1: {s3}/model-2.data-00001" in result["refusal"]
    endings = ["data-00000-of-00002", "data-00001-of-00002", "index", "meta"]
    assert tf.io.gfile.listdir(s3) == ["checkpoint", *(f"model-2.{end}" for end in endings)]


@pytest.mark.skipif("TF1" not in os.environ, reason="needs TensorFlow as well as S3")
def test_tensorflow_restores_the_shards_from_the_bucket(start, s3):
    saved = start(SHARDED, "every_dtype.py", "save", s3).results()[0]
    command = [os.environ["TF1"], Path(__file__).with_name("scripts") / "every_dtype.py"]
    assert json.loads(subprocess.check_output([*command, "restore", s3])) == saved

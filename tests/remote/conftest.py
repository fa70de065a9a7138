"""`root` is an empty remote folder: in memory, and for the `s3` marker on a real server."""

import os
import uuid

import pytest
import s3_server


@pytest.fixture(scope="session")
def s3_environment(tmp_path_factory):
    with s3_server.serving(tmp_path_factory.mktemp("s3")) as environment:
        yield environment


@pytest.fixture
def s3(s3_environment, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AWS_", "S3_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    for name, value in s3_environment.items():
        monkeypatch.setenv(name, value)
    return f"s3://{s3_server.BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture
def memory():
    from fsspec.implementations.memory import MemoryFileSystem

    yield f"memory://{uuid.uuid4().hex}"
    MemoryFileSystem.store.clear()
    MemoryFileSystem.pseudo_dirs[:] = [""]


@pytest.fixture(params=["memory", pytest.param("s3", marks=pytest.mark.s3)])
def root(request):
    return request.getfixturevalue(request.param)

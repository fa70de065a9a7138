"""`root` is an empty remote folder: in memory, behind Arrow, or on a real S3 server."""

import uuid

import pytest


@pytest.fixture
def memory():
    from fsspec.implementations.memory import MemoryFileSystem

    yield f"memory://{uuid.uuid4().hex}"
    MemoryFileSystem.store.clear()
    MemoryFileSystem.pseudo_dirs[:] = [""]


@pytest.fixture
def arrow(tmp_path_factory):
    """A disk behind the adapter that fsspec uses for HDFS, with real folders and renames."""
    import fsspec
    from fsspec.implementations.arrow import ArrowFSWrapper
    from pyarrow.fs import LocalFileSystem

    class Disk(ArrowFSWrapper):
        def __init__(self, **options):
            super().__init__(LocalFileSystem(), **options)

    fsspec.register_implementation("arrow", Disk, clobber=True)
    return f"arrow://host{tmp_path_factory.mktemp('arrow')}/root"


@pytest.fixture(params=["memory", "arrow", pytest.param("s3", marks=pytest.mark.s3)])
def root(request):
    return request.getfixturevalue(request.param)

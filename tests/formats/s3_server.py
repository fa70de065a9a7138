"""A real S3 server for tests: SeaweedFS, whose `weed` must be on the PATH.

`python s3_server.py FOLDER ADDRESS`, which suits another network namespace, prints the settings of
a client as a line of JSON, and serves until its input is closed.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

BUCKET = "bucket"
WRITER = {"AWS_ACCESS_KEY_ID": "writer", "AWS_SECRET_ACCESS_KEY": "dummy"}
READER = {"AWS_ACCESS_KEY_ID": "reader", "AWS_SECRET_ACCESS_KEY": "dummy"}
"""Credentials with which every upload is refused."""

_STARTUP_SECONDS = 120


@contextlib.contextmanager
def serving(folder, address="127.0.0.1", options=()):
    """Serve an empty `s3://bucket` from `folder`, and give the environment that a client needs."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    identities = [_identity(WRITER, "Admin"), _identity(READER, "Read", "List")]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    parts = ("master", "volume", "filer", "s3")
    names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(address, len(names))))
    command = ["weed", "server", "-s3", f"-ip={address}", f"-ip.bind={address}", "-dir=."]
    command += ["-master.telemetry=false", "-s3.port.iceberg=0", "-s3.config=s3.json"]
    command += ["-master.peers=none", "-master.volumeSizeLimitMB=1024", "-volume.max=100"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    command += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock", *options]
    endpoint = f"{address}:{ports['s3.port']}"
    with open(folder / "log", "wb") as log:
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        _make_bucket(endpoint, server, folder / "log")
        yield {
            **WRITER,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_REGION": "us-east-1",
            "S3_ENDPOINT": endpoint,
            "S3_USE_HTTPS": "0",
        }
    finally:
        server.kill()
        server.wait()
        for port in ports.values():  # It has no option to put these elsewhere.
            for path in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                path.unlink()


def free_ports(address, count):
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server((address, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def client(endpoint):
    """Give a botocore client, which reaches the server without jflow or fsspec."""
    import botocore.config
    import botocore.session

    config = botocore.config.Config(retries={"max_attempts": 0}, proxies={})
    credentials = {name.lower(): value for name, value in WRITER.items()}
    return botocore.session.Session().create_client(
        "s3", "us-east-1", endpoint_url=f"http://{endpoint}", config=config, **credentials
    )


def _identity(credentials, *actions):
    key, secret = credentials.values()
    return {
        "name": key,
        "credentials": [{"accessKey": key, "secretKey": secret}],
        "actions": actions,
    }


def _make_bucket(endpoint, server, log):
    """Wait until the server can store an object, which is later than it listens."""
    from botocore.exceptions import BotoCoreError, ClientError

    s3, deadline = client(endpoint), time.monotonic() + _STARTUP_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(BotoCoreError, ClientError):
            if not s3.list_buckets()["Buckets"]:
                s3.create_bucket(Bucket=BUCKET)
            for _ in range(2):  # A new server can stall for some seconds after its first object.
                s3.put_object(Bucket=BUCKET, Key="ready", Body=bytes(1 << 16))
                time.sleep(0.3)
            s3.delete_object(Bucket=BUCKET, Key="ready")
            return
        time.sleep(0.1)
    raise RuntimeError(f"The S3 server did not start:\n{log.read_text()[-2000:]}")


if __name__ == "__main__":
    with serving(*sys.argv[1:]) as environment:
        print(json.dumps(environment), flush=True)
        sys.stdin.read()

"""What the processes of a job show each other: a shared secret, and perhaps certificates."""

from __future__ import annotations

import contextlib
import os
import secrets
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from jflow.distributed import addresses
from jflow.graph import errors

SECRET, INSECURE = "JFLOW_SECRET", "JFLOW_INSECURE"

MISMATCH = f"Give every process of the job the same {SECRET}."

_NO_SECRET = b"known to everyone"


class Certificates(NamedTuple):
    """JAX's settings for mutual TLS. A peer's certificate must have a URI with that prefix."""

    cert_file: str
    key_file: str
    ca_file: str
    peer_uri_prefix: str | None


def new_secret() -> str:
    return secrets.token_hex(32)


def secret(places: Iterable[str]) -> bytes:
    """Give the secret of a job whose processes listen on these addresses."""
    if given := os.environ.get(SECRET, "").strip():
        return os.fsencode(given)
    if os.environ.get(INSECURE) == "1" or certificates() is not None:
        return _NO_SECRET
    for address in places:
        if not addresses.is_loopback(address):
            raise errors.FailedPreconditionError(
                None,
                None,
                f"Other machines can reach {address}, and so could read and change this job's "
                f"variables.\nSet {SECRET} to the same long random text for every process, such "
                f"as the output of `openssl rand -hex 32`. Or, on a network that you trust, set "
                f"{INSECURE}=1.",
            )
    return _users_secret()


def _users_secret() -> bytes:
    """Give what all of this user's processes on this machine share, however they were started."""
    try:
        path = Path.home() / ".jflow-secret"
        if not path.exists():
            with tempfile.NamedTemporaryFile("w", dir=path.parent) as file:
                print(new_secret(), file=file, flush=True)
                with contextlib.suppress(FileExistsError):  # Another process was first.
                    os.link(file.name, path)
        return path.read_bytes().strip()
    except (OSError, RuntimeError) as error:
        message = f"jflow cannot keep a secret in the home folder ({error}). {MISMATCH}"
        raise errors.FailedPreconditionError(None, None, message) from None


def _jax_setting(name: str) -> str | None:
    config = getattr(sys.modules.get("jax"), "config", None)
    value = getattr(config, name, None) or os.environ.get(name.upper())
    return str(value) if value else None


def certificates() -> Certificates | None:
    """Read the `jax_mtls_*` options, or their environment variables, on any version of JAX."""
    *files, prefix = (_jax_setting(f"jax_mtls_{name}") for name in Certificates._fields)
    demand = _jax_setting("jax_distributed_verify_secure_credentials") or "0"
    if not any([*files, prefix]) and demand.lower() in ("0", "false", "f", "no", "n", "off"):
        return None
    for name, path in zip(Certificates._fields, files):
        if not os.path.isfile(path or ""):
            problem = f"names {path}, which is no file" if path else "is not set"
            raise errors.invalid(f"JAX_MTLS_{name.upper()} {problem}. Mutual TLS needs it.")
    return Certificates(str(files[0]), str(files[1]), str(files[2]), prefix)

"""Checking and reserving addresses. No data passes through these sockets."""

from __future__ import annotations

import socket

from jflow.graph import errors

LOOPBACK = "127.0.0.1"


def split(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 1 << 16):
        raise errors.invalid(f"'{address}' is not an address of the form host:port.")
    return host.strip("[]"), int(port)


def reserve(address: str, owner: str) -> socket.socket:
    """Listen on `address`. Left to itself, gRPC would share a port that is in use."""
    host, port = split(address)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        message = f"{owner} cannot listen on {address}: {error.strerror}."
        raise errors.UnknownError(None, None, message) from None


def unused() -> str:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return f"{LOOPBACK}:{listener.getsockname()[1]}"


def route_to(address: str) -> str | None:
    """Give the address of this host from which `address` answers, or None if it does not."""
    try:
        with socket.create_connection(split(address), timeout=2) as probe:
            return probe.getsockname()[0]
    except OSError:
        return None

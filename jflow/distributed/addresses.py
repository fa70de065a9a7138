"""The `host:port` addresses of a job's processes."""

from __future__ import annotations

import ipaddress
import socket

from jflow.graph import errors

LOOPBACK = "127.0.0.1"


def split(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 1 << 16):
        raise errors.invalid(f"'{address}' is not an address of the form host:port.")
    return host.strip("[]"), int(port)


def _literal(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(LOOPBACK if host == "localhost" else host)
    except ValueError:
        return None


def is_loopback_host(host: str) -> bool:
    """Say whether it is written as one. Debian maps a host's own name to loopback too."""
    literal = _literal(host)
    return literal is not None and literal.is_loopback


def is_loopback(address: str) -> bool:
    return is_loopback_host(split(address)[0])


def listen(address: str, owner: str) -> socket.socket:
    """Listen on `address`. For a name, which other hosts may resolve otherwise, on all."""
    host, port = split(address)
    literal = _literal(host)
    try:
        if literal is not None:
            family = socket.AF_INET6 if literal.version == 6 else socket.AF_INET
            return socket.create_server((str(literal), port), family=family)
        if socket.has_dualstack_ipv6():
            return socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
        return socket.create_server(("", port))
    except OSError as error:
        message = f"{owner} cannot listen on {address}: {error.strerror}."
        raise errors.UnknownError(None, None, message) from None


def unused() -> str:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return f"{LOOPBACK}:{listener.getsockname()[1]}"

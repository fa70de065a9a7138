"""Mutual TLS between tasks, by the rules that JAX has for its own certificates.

Without a URI prefix, a callee's certificate must name its host. With one, the certificates of both
ends must have a URI that starts with it.
"""

from __future__ import annotations

import socket
import ssl
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import grpc

from jflow.distributed.credentials import Certificates
from jflow.graph import errors


class Tls:
    def __init__(self, certificates: Certificates) -> None:
        cert_file, key_file, ca_file, self._prefix = certificates
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._context.check_hostname = not self._prefix
        self._context.set_alpn_protocols(["h2"])
        try:
            self._context.load_verify_locations(ca_file)
            self._context.load_cert_chain(cert_file, key_file, password="")
        except OSError as error:
            raise errors.invalid(
                f"Mutual TLS cannot use {cert_file}, {key_file} and {ca_file}: {error}.\nGive a "
                "certificate, its key without a password, and the authority's, each as PEM."
            ) from None
        self._chain, self._key, self._authority = (Path(p).read_bytes() for p in certificates[:3])

    def server_credentials(self) -> grpc.ServerCredentials:
        return grpc.ssl_server_credentials([(self._key, self._chain)], self._authority, True)

    def check_caller(self, context: grpc.ServicerContext) -> None:
        uris = context.auth_context().get("peer_uri", ())
        self._check_uris("caller", [uri.decode(errors="replace") for uri in uris])

    def channel_credentials(
        self, place: tuple[str, int], host: str, timeout: float
    ) -> tuple[grpc.ChannelCredentials, str]:
        """Check the callee, and give credentials that trust only it, with the name that it bears.

        gRPC for Python does not show a caller the certificate that it was given. So a connection
        of our own fetches and checks that, and gRPC takes it as the only root.
        """
        try:
            with (
                socket.create_connection(place, timeout) as plain,
                self._context.wrap_socket(plain, server_hostname=host) as secure,
            ):
                fields: dict[str, Any] = secure.getpeercert() or {}
                root = ssl.DER_cert_to_PEM_cert(secure.getpeercert(True) or b"").encode()
        except ssl.SSLCertVerificationError as error:
            raise _refusal(f"The callee's certificate is refused: {error.verify_message}") from None
        names = fields.get("subjectAltName", ())
        self._check_uris("callee", [name for kind, name in names if kind == "URI"])
        name = _any_name(fields) if self._prefix else host
        return grpc.ssl_channel_credentials(root, self._key, self._chain), name

    def _check_uris(self, role: str, uris: Iterable[str]) -> None:
        if self._prefix and not any(uri.startswith(self._prefix) for uri in uris):
            raise _refusal(f"The {role}'s certificate has no URI under JAX_MTLS_PEER_URI_PREFIX")


def _any_name(fields: dict[str, Any]) -> str:
    """gRPC insists on comparing a certificate with some host name."""
    for kind, name in [*fields["subjectAltName"], *sum(fields["subject"], ())]:
        if kind in ("DNS", "IP Address", "commonName"):
            return name.replace("*", "any")
    raise _refusal("The callee's certificate needs a DNS name, an IP address or a common name")


def _refusal(problem: str) -> errors.OpError:
    message = f"{problem.rstrip('.')}.\nCheck the JAX_MTLS_* settings of both tasks."
    return errors.UnauthenticatedError(None, None, message)

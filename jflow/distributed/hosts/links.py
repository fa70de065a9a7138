"""`Link`: a connection between process 0 and another, whose ends have shown each other the secret.

All links of a process are served by one event loop, on a thread of its own.
"""

from __future__ import annotations

import asyncio
import contextlib
import hmac
import ipaddress
import os
import ssl
import struct

from jflow.distributed.credentials import Certificates

_HEADER = struct.Struct("<cQ")
_NONCE_BYTES = _PROOF_BYTES = 32

CHUNK_BYTES = 1 << 20


class RefusedError(Exception):
    """The other end does not belong to this job."""


def tls_context(certificates: Certificates | None, is_server: bool) -> ssl.SSLContext | None:
    if certificates is None:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if is_server else ssl.PROTOCOL_TLS_CLIENT)
    # As in JAX, a prefix for the certificate's URI takes the place of the host's name.
    context.check_hostname = not is_server and certificates.peer_uri_prefix is None
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_cert_chain(certificates.cert_file, certificates.key_file)
    context.load_verify_locations(certificates.ca_file)
    return context


class Link:
    """Frames go both ways, each a kind and some bytes.

    Receiving raises TimeoutError after `timeout` seconds in which no byte has come, so a long
    frame may take any time. It raises EOFError or another OSError if the other end has gone.
    """

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, timeout: float
    ) -> None:
        self._reader, self._writer, self._timeout = reader, writer, timeout
        self._sending = asyncio.Lock()
        self.descriptor: int = writer.get_extra_info("socket").fileno()
        own = ipaddress.ip_address(writer.get_extra_info("sockname")[0])
        self.own_host = str(getattr(own, "ipv4_mapped", None) or own)

    async def authenticate(self, secret: bytes, uri_prefix: str | None, is_server: bool) -> None:
        """Prove to each other that both know the secret. The server gives nothing away first."""
        if uri_prefix is not None:
            names = self._writer.get_extra_info("peercert").get("subjectAltName", ())
            if not any(kind == "URI" and name.startswith(uri_prefix) for kind, name in names):
                raise RefusedError(f"its certificate has no URI that starts with {uri_prefix}")
        self._writer.write(own := os.urandom(_NONCE_BYTES))
        other = await self._read(_NONCE_BYTES)
        proof = hmac.digest(secret, bytes([is_server]) + own + other, "sha256")
        wanted = hmac.digest(secret, bytes([not is_server]) + other + own, "sha256")
        if not is_server:
            self._writer.write(proof)
        is_known = hmac.compare_digest(await self._read(_PROOF_BYTES), wanted)
        if is_server:
            self._writer.write(proof if is_known else bytes(_PROOF_BYTES))
        if not is_known:
            raise RefusedError("it has another secret")

    async def send(self, kind: bytes, data: bytes = b"") -> None:
        """Send a frame, unless the other end has gone, which the receiving side reports."""
        async with self._sending:
            view = memoryview(data)
            chunk: bytes | memoryview = _HEADER.pack(kind, len(data)) + view[:CHUNK_BYTES]
            while chunk and not self.is_closed:
                self._writer.write(chunk)
                try:
                    await self._writer.drain()
                except OSError:
                    return
                view = view[CHUNK_BYTES:]
                chunk = view[:CHUNK_BYTES]

    async def receive(self) -> tuple[bytes, bytes]:
        kind, size = _HEADER.unpack(await self._read(_HEADER.size))
        return kind, await self._read(size)

    async def _read(self, size: int) -> bytes:
        chunks = []
        while size:
            async with asyncio.timeout(self._timeout):
                chunks.append(await self._reader.read(min(size, CHUNK_BYTES)))
            if not chunks[-1]:
                raise EOFError
            size -= len(chunks[-1])
        return b"".join(chunks)

    @property
    def is_busy(self) -> bool:
        return self._sending.locked()

    @property
    def is_closed(self) -> bool:
        return self._writer.is_closing()

    def close(self) -> None:
        self._writer.close()

    async def finish(self) -> None:
        """Close once the frames that wait have been sent."""
        async with self._sending:
            self.close()
        with contextlib.suppress(OSError):
            await self._writer.wait_closed()

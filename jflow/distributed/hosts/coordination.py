"""The coordination service behind `jax.distributed`, by which XLA's runtimes find each other.

The service checks no secret, and XLA aborts a client that loses it. So it listens only on a private
Unix socket of process 0, which clients reach by tunnels through their links. When a link
breaks, its tunnel just falls silent, and the death becomes an exception like any other.

`jax.distributed.initialize` would also take over SIGTERM, and let gloo listen wherever the host's
name points.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import tempfile
from collections.abc import Awaitable, Callable, Mapping

from jflow.distributed.hosts.links import Link
from jflow.platform import jax_internals

TUNNEL = b"t"
"""The kind of frame that carries the service's bytes."""


_PREFACE_BYTES, _HEADER_BYTES = 24, 9
_PING, _PING_ANSWER = bytes([0, 0, 8, 6, 0, 0, 0, 0, 0]), bytes([0, 0, 8, 6, 1, 0, 0, 0, 0])

Send = Callable[[bytes], Awaitable[None]]


class Coordination:
    """One process's client, and its ends of the tunnels. Coroutines run on the links' loop."""

    def __init__(self, links: Mapping[int, Link], index: int, size: int, timeout: float) -> None:
        self._links, self._index, self._seconds = links, index, max(round(timeout), 1)
        self._to_service: dict[int, asyncio.StreamWriter] = {}
        self._to_client: asyncio.StreamWriter | None = None
        self._pumps: list[asyncio.Task[None]] = []
        # A socket's path must be short, and that of TMPDIR may not be.
        self._folder = tempfile.TemporaryDirectory(prefix="jflow-", dir="/tmp")
        self._entrance = os.path.join(self._folder.name, "tunnel")
        self._exit = os.path.join(self._folder.name, "service")
        self._service: jax_internals.Service | None = None
        self._client: jax_internals.Client | None = None
        if index == 0:
            self._service = jax_internals.start_service(f"unix:{self._exit}", size, self._seconds)

    async def open(self) -> None:
        def attach(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._to_client = writer
            send = self._sender(0) if self._index else functools.partial(self.deliver, 0)
            self._pumps.append(asyncio.create_task(_pump(reader, writer, send, _PREFACE_BYTES)))

        self._server = await asyncio.start_unix_server(attach, self._entrance)

    def connect(self) -> jax_internals.Client:
        """Wait until every process has connected, or raise RuntimeError."""
        with self._folder:
            client = jax_internals.make_client(f"unix:{self._entrance}", self._index, self._seconds)
            client.connect()
        self._client = client
        return client

    async def deliver(self, sender: int, data: bytes) -> None:
        """Take bytes out of a tunnel."""
        if self._service is None:
            return await self._answer(data)
        if sender not in self._to_service:
            reader, writer = await asyncio.open_unix_connection(self._exit)
            send = self._sender(sender) if sender else self._answer
            self._to_service[sender] = writer
            self._pumps.append(asyncio.create_task(_pump(reader, writer, send)))
        _write(self._to_service[sender], data)

    async def _answer(self, data: bytes) -> None:
        _write(self._to_client, data)

    def _sender(self, other: int) -> Send:
        return functools.partial(self._links[other].send, TUNNEL)

    async def cut(self) -> None:
        """Keep the clients from hearing that the service stops."""
        for pump in self._pumps:
            pump.cancel()
        for writer in self._to_service.values():
            writer.close()

    def stop(self) -> None:
        if self._client is not None:
            jax_internals.forget(self._client)
        if self._service is not None:
            self._service.shutdown()


async def _pump(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, send: Send, preface: int = 0
) -> None:
    """Pass on whole frames of HTTP/2, but answer its pings: gRPC gives them only a minute."""
    with contextlib.suppress(EOFError, OSError):
        if preface:
            await send(await reader.readexactly(preface))
        while True:
            header = await reader.readexactly(_HEADER_BYTES)
            payload = await reader.readexactly(int.from_bytes(header[:3]))
            if header == _PING:
                _write(writer, _PING_ANSWER + payload)
            else:
                await send(header + payload)


def _write(writer: asyncio.StreamWriter | None, data: bytes) -> None:
    if writer is not None and not writer.is_closing():
        writer.write(data)

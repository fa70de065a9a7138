"""The start of a job: process 0 listens, and each of the others makes a link to it."""

from __future__ import annotations

import asyncio
import contextlib
import json
import ssl
from collections.abc import Mapping

from jflow.distributed import addresses, credentials
from jflow.distributed.hosts.links import CHUNK_BYTES, Link, RefusedError, tls_context
from jflow.graph import errors
from jflow.platform.peers import TIMEOUT_SWITCH, DisagreementError, LostPeerError

_HELLO, _WELCOME, _ABSENT, _DISAGREEMENT = b"h", b"w", b"a", b"d"
_FAILURES = {_ABSENT: LostPeerError, _DISAGREEMENT: DisagreementError}

_RETRY_SECONDS = 0.1
_ADVICE = f"{credentials.MISMATCH} With mutual TLS, give them certificates of one authority."


class Meeting:
    """`terms` describe the job, and must be the same for every process."""

    def __init__(
        self, address: str, index: int, size: int, terms: Mapping[str, object], timeout: float
    ) -> None:
        self._address, self._index, self._size, self._timeout = address, index, size, timeout
        self._terms = {"processes": size, **terms}
        self._secret = credentials.secret([address])
        certificates = credentials.certificates()
        self._uri_prefix = certificates.peer_uri_prefix if certificates else None
        try:
            self._tls = tls_context(certificates, is_server=index == 0)
        except OSError as error:
            raise errors.invalid(f"The files for mutual TLS cannot be used: {error}.") from None
        self._links: dict[int, Link] = {}
        self._refusal = self._disagreement = ""
        self._is_over = asyncio.Event()

    async def hold(self) -> dict[int, Link]:
        """Wait for every process. Give the links of this one, by the index of the other end."""
        await (self._call() if self._index else self._listen())
        return self._links

    async def _listen(self) -> None:
        listener = addresses.listen(self._address, "process 0")
        server = await asyncio.start_server(
            self._admit, sock=listener, ssl=self._tls, limit=CHUNK_BYTES, backlog=self._size + 100
        )
        with contextlib.closing(server), contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._is_over.wait(), self._timeout if self._size > 1 else 0)
        self._is_over.set()
        kind, text = _WELCOME, ""
        if self._disagreement:
            kind, text = _DISAGREEMENT, self._disagreement
        elif absent := [index for index in range(1, self._size) if index not in self._links]:
            kind, text = _ABSENT, self._never_arrived(absent) + self._refusal
        for link in self._links.values():
            await link.send(kind, text.encode())
        if text:
            raise _FAILURES[kind](None, None, text)

    async def _admit(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        link = Link(reader, writer, self._timeout)
        try:
            await link.authenticate(self._secret, self._uri_prefix, is_server=True)
            index, terms = json.loads((await link.receive())[1])
        except (EOFError, OSError, RefusedError) as error:
            if isinstance(error, RefusedError):
                self._refusal = f"\nOne that came was refused, since {error}. {_ADVICE}"
            return link.close()
        if self._is_over.is_set():
            return link.close()
        if terms != self._terms:
            self._disagreement = f"process {index} was given {terms}, but process 0 {self._terms}."
        elif (earlier := self._links.get(index)) is not None:  # It has been started again.
            await earlier.send(_DISAGREEMENT, f"Another process has the number {index}.".encode())
            earlier.close()
        self._links[index] = link
        if self._disagreement or len(self._links) == self._size - 1:
            self._is_over.set()

    async def _call(self) -> None:
        try:
            async with asyncio.timeout(self._timeout) as deadline:
                while (answer := await self._try(deadline)) is None:
                    await asyncio.sleep(_RETRY_SECONDS)
        except TimeoutError:
            raise LostPeerError(None, None, self._never_arrived([0]) + self._refusal) from None
        except (RefusedError, ssl.SSLCertVerificationError) as error:
            message = f"process {self._index} cannot join {self._address}: {error}.\n{_ADVICE}"
            raise errors.UnauthenticatedError(None, None, message) from None
        if answer[0] != _WELCOME:
            raise _FAILURES[answer[0]](None, None, answer[1].decode())

    async def _try(self, deadline: asyncio.Timeout) -> tuple[bytes, bytes] | None:
        """Give process 0's answer, or None if it is not there yet, or is about to start again."""
        host, port = addresses.split(self._address)
        try:
            streams = await asyncio.open_connection(host, port, ssl=self._tls, limit=CHUNK_BYTES)
            self._refusal = f"\nSomething there has hung up. {_ADVICE}"
            self._links[0] = link = Link(*streams, self._timeout)
            await link.authenticate(self._secret, self._uri_prefix, is_server=False)
            # Process 0 can tell who is late, so it gives up first.
            deadline.reschedule(asyncio.get_running_loop().time() + self._timeout)
            await link.send(_HELLO, json.dumps([self._index, self._terms]).encode())
            return await link.receive()
        except ssl.SSLCertVerificationError:
            raise
        except (EOFError, OSError):
            if 0 in self._links:
                self._links.pop(0).close()
            return None

    def _never_arrived(self, absent: list[int]) -> str:
        who = ", ".join(f"process {index}" for index in absent)
        return (
            f"process {self._index} waited {self._timeout:g} seconds at {self._address}, but {who} "
            "never arrived.\nStart every process, each once and with the same description of the "
            f"job. {TIMEOUT_SWITCH} sets how long to wait."
        )

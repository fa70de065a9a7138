"""gRPC as tasks use it: one method, whose two streams carry messages in chunks."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures

import grpc

from jflow.distributed import addresses, credentials
from jflow.distributed.tasks.tls import Tls
from jflow.platform import peers

SERVICE, METHOD = "jflow.Task", "Exchange"

# Each chunk costs a few switches between threads, and gRPC takes no message above 4 MiB.
CHUNK_BYTES = 3 << 20

Handler = Callable[[Iterator[bytes], grpc.ServicerContext], Iterator[bytes]]

_LONGEST_PING_INTERVAL_MS = 10_000
_LONGEST_MS = (1 << 31) - 2
_CONNECT_SECONDS = 20


class Transport:
    """The settings with which one task listens and dials."""

    def __init__(self, places: Iterable[str]) -> None:
        os.environ.setdefault("GRPC_VERBOSITY", "ERROR")  # Or it remarks on every fork.
        self.secret, self.timeout = credentials.secret(places), peers.timeout()
        certificates = credentials.certificates()
        self.tls = None if certificates is None else Tls(certificates)
        limit = min(math.ceil(self.timeout * 1000), _LONGEST_MS)
        self._options: list[tuple[str, int | str]] = [
            # gRPC's own threads answer pings, so only a peer that is stopped or cut off is silent.
            ("grpc.keepalive_time_ms", min(limit // 4 + 1, _LONGEST_PING_INTERVAL_MS)),
            ("grpc.keepalive_timeout_ms", limit),
            ("grpc.http2.ping_timeout_ms", limit),
            ("grpc.http2.max_pings_without_data", 0),
            ("grpc.http2.max_ping_strikes", 0),
            ("grpc.http2.max_frame_size", 2 * CHUNK_BYTES),
            ("grpc.enable_http_proxy", 0),
            ("grpc.enable_retries", 0),
            ("grpc.service_config_disable_resolution", 1),
            ("grpc.use_local_subchannel_pool", 1),
            # Otherwise a second copy of a task would share the port of the first.
            ("grpc.so_reuseport", 0),
        ]

    def listen(
        self, address: str, owner: str, handler: Handler, executor: futures.Executor
    ) -> grpc.Server:
        # gRPC would not say why a port cannot be had.
        with addresses.listen(address, owner) as trial:
            place = _joined(*trial.getsockname()[:2])
        methods = {METHOD: grpc.stream_stream_rpc_method_handler(handler)}
        handlers = [grpc.method_handlers_generic_handler(SERVICE, methods)]
        server = grpc.server(executor, handlers, options=self._options)
        if self.tls is None:
            server.add_insecure_port(place)
        else:
            server.add_secure_port(place, self.tls.server_credentials())
        server.start()
        return server

    def dial(self, address: str) -> grpc.Channel:
        host, port = addresses.split(address)
        # A task at localhost holds only this address, and anyone may listen on the other.
        place = addresses.LOOPBACK if host == "localhost" else host, port
        target = f"dns:///{_joined(*place)}"
        if self.tls is None:
            return grpc.insecure_channel(target, self._options)
        trust, name = self.tls.channel_credentials(place, host, _CONNECT_SECONDS)
        options = [*self._options, ("grpc.ssl_target_name_override", name)]
        return grpc.secure_channel(target, trust, options)


def _joined(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def identity(label: str, address: str) -> str:
    """Say which task a caller wants. Its host may go by another name in the task's own spec."""
    return f"{label} on port {addresses.split(address)[1]}"

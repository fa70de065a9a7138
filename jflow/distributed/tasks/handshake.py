"""How each end of a new stream proves that it has the job's secret, without sending it.

    callee: a nonce
    caller: a nonce, its proof, and the task that it wants
    callee: its proof

A proof is an HMAC of both nonces, so it is of no use on any other stream. It covers the task that
is wanted too, so whoever takes the port of one task cannot pass a proof on to another.
"""

from __future__ import annotations

import hmac
import secrets
from collections.abc import Callable, Iterator

from jflow.distributed import credentials
from jflow.graph import errors
from jflow.platform.peers import DisagreementError

_SIZE = 32


def _proof(secret: bytes, role: bytes, nonces: bytes, wanted: bytes) -> bytes:
    return hmac.digest(secret, b"jflow task %b %b %b" % (role, nonces, wanted), "sha256")


def _check(shown: bytes, expected: bytes) -> None:
    if not hmac.compare_digest(shown, expected):
        message = f"The two tasks have different secrets. {credentials.MISMATCH}"
        raise errors.UnauthenticatedError(None, None, message)


def call(
    secret: bytes, identity: str, incoming: Iterator[bytes], send: Callable[[bytes], None]
) -> None:
    """Play the caller's part, toward the task that has this `identity`."""
    own, wanted = secrets.token_bytes(_SIZE), identity.encode()
    nonces = next(incoming, b"").ljust(_SIZE)[:_SIZE] + own
    send(own + _proof(secret, b"caller", nonces, wanted) + wanted)
    _check(next(incoming, b""), _proof(secret, b"callee", nonces, wanted))


def answer(secret: bytes, identity: str, incoming: Iterator[bytes]) -> Iterator[bytes]:
    """Play the callee's part, and give what to send."""
    yield (own := secrets.token_bytes(_SIZE))
    reply = next(incoming, b"")
    nonces, shown, wanted = own + reply[:_SIZE], reply[_SIZE : 2 * _SIZE], reply[2 * _SIZE :]
    _check(shown, _proof(secret, b"caller", nonces, wanted))
    if wanted != identity.encode():
        message = f"The task there is {identity}. Give every task the same ClusterSpec."
        raise DisagreementError(None, None, message)
    yield _proof(secret, b"callee", nonces, wanted)

"""Who may use a task."""

import grpc
import pytest

import jflow as tf
from jflow.distributed import messages
from jflow.distributed.tasks import handshake, transport


@pytest.fixture
def variable():
    with tf.device("/job:ps/task:0"):
        return tf.Variable(3)


def test_a_worker_with_another_secret_changes_nothing(cluster, variable, monkeypatch):
    ps = tf.Session(cluster.start("ps"))
    monkeypatch.setenv("JFLOW_SECRET", "another")
    with pytest.raises(tf.errors.UnauthenticatedError, match="the same JFLOW_SECRET"):
        cluster.session().run(variable.initializer)
    assert not ps.run(tf.is_variable_initialized(variable))


def test_a_request_without_a_proof_is_refused(cluster, addresses):
    cluster.start("ps")
    with grpc.insecure_channel(addresses[0], [("grpc.enable_http_proxy", 0)]) as channel:
        method = channel.stream_stream(f"/{transport.SERVICE}/{transport.METHOD}")
        with pytest.raises(grpc.RpcError) as caught:
            list(method(iter([messages.pack({"key": "", "pulls": [["", "Variable"]]})])))
    assert caught.value.code() is grpc.StatusCode.UNAUTHENTICATED


def test_a_handshake_shows_no_secret_and_cannot_be_replayed():
    secret, sent, heard = b"the secret", [], []
    callee = handshake.answer(secret, "ps", iter(lambda: sent[-1], None))
    handshake.call(secret, "ps", (heard.append(each) or each for each in callee), sent.append)
    assert len(heard) == 2
    assert secret not in b"".join(sent + heard)
    with pytest.raises(tf.errors.UnauthenticatedError):
        list(handshake.answer(secret, "ps", iter(sent)))
    with pytest.raises(tf.errors.UnauthenticatedError):
        handshake.call(secret, "ps", iter(heard), sent.append)


def test_a_cluster_beyond_loopback_needs_a_secret(cluster, monkeypatch):
    monkeypatch.delenv("JFLOW_SECRET")
    with pytest.raises(tf.errors.FailedPreconditionError, match="Set JFLOW_SECRET"):
        cluster.start("ps", worker=["worker.invalid:2222"])


PREFIX = "spiffe://job/"
TLS = {
    "both have the prefix": ("member", "member", PREFIX, None),
    "without a prefix the callee names its host": ("host", "member", "", None),
    "a callee that does not": ("member", "member", "", "callee's certificate is refused"),
    "a caller outside the prefix": ("member", "neighbour", PREFIX, "caller's .* no URI"),
    "a callee outside the prefix": ("neighbour", "member", PREFIX, "callee's .* no URI"),
    "a callee of another authority": ("stranger", "member", PREFIX, "callee's .* refused"),
    "a callee with only a URI": ("nameless", "member", PREFIX, "needs a DNS name"),
    "a caller of another authority": ("member", "stranger", PREFIX, "JAX_MTLS"),
    "a caller without TLS": ("member", None, PREFIX, "JAX_MTLS"),
}


@pytest.mark.cluster
@pytest.mark.parametrize("callee, caller, prefix, refusal", TLS.values(), ids=TLS)
def test_mutual_tls(cluster, variable, certificates, monkeypatch, callee, caller, prefix, refusal):
    def start(job, name):
        values = {"CERT_FILE": f"{name}.pem", "KEY_FILE": f"{name}.key", "CA_FILE": "ca.pem"}
        for setting, value in (values | {"PEER_URI_PREFIX": prefix}).items():
            monkeypatch.setenv(f"JAX_MTLS_{setting}", value if name else "")
        return tf.Session(cluster.start(job))

    monkeypatch.chdir(certificates)
    monkeypatch.setenv("JFLOW_PEER_TIMEOUT", "2")
    ps, worker = start("ps", callee), start("worker", caller)
    if refusal is None:
        worker.run(variable.initializer)
    else:
        with pytest.raises(tf.errors.OpError, match=refusal):
            worker.run(variable.initializer)
    assert ps.run(tf.is_variable_initialized(variable)) == (refusal is None)

"""Who may join a job, which GPUs each process takes, and what a job survives."""

import asyncio
import os
import signal
import socket
import time

import pytest

import jflow as tf
from jflow.distributed import credentials
from jflow.distributed.hosts.links import Link
from jflow.distributed.hosts.meeting import Meeting

slow = pytest.mark.cluster


@pytest.fixture
def meet(monkeypatch, addresses, tmp_path):
    """Hold a meeting of two, each with its own variables, and give what each got or raised."""
    monkeypatch.setenv("HOME", str(tmp_path))

    def meet(*settings, address=addresses[0], terms=({}, {})):
        async def hold():
            meetings = []
            for index, variables in enumerate(settings):
                with monkeypatch.context() as patch:
                    for name, value in variables.items():
                        patch.setenv(name, value)
                    meetings.append(Meeting(address, index, 2, terms[index], timeout=0.4))
            found = await asyncio.gather(*(m.hold() for m in meetings), return_exceptions=True)
            for link in (link for meeting in meetings for link in meeting._links.values()):
                link.close()
            return [list(each) if isinstance(each, dict) else each for each in found]

        return asyncio.run(hold())

    return meet


def test_a_process_with_another_secret_is_refused(meet):
    first, second = meet({"JFLOW_SECRET": "right"}, {"JFLOW_SECRET": "wrong"})
    assert isinstance(second, tf.errors.UnauthenticatedError) and "JFLOW_SECRET" in second.message
    assert "process 1 never arrived" in first.message and "another secret" in first.message


def test_one_users_processes_on_loopback_share_a_private_secret(meet, tmp_path):
    assert meet({}, {}) == [[1], [0]]
    assert (tmp_path / ".jflow-secret").stat().st_mode & 0o777 == 0o600


def test_an_address_beyond_loopback_needs_a_secret_or_an_opt_out(monkeypatch):
    with pytest.raises(tf.errors.FailedPreconditionError, match=r"JFLOW_SECRET.*JFLOW_INSECURE=1"):
        Meeting("node0:7000", 0, 2, {}, 1)
    monkeypatch.setenv("JFLOW_INSECURE", "1")
    assert credentials.secret(["node0:7000"])


PREFIX = "spiffe://job/"
TLS = {
    "both have the prefix": ("member", "member", PREFIX, True),
    "without a prefix process 0 names its host": ("host", "member", "", True),
    "a process 0 that does not": ("member", "member", "", False),
    "a caller outside the prefix": ("member", "neighbour", PREFIX, False),
    "a process 0 outside the prefix": ("neighbour", "member", PREFIX, False),
    "a process 0 of another authority": ("stranger", "member", PREFIX, False),
    "a caller of another authority": ("member", "stranger", PREFIX, False),
    "a caller without TLS": ("member", None, PREFIX, False),
}


@slow
@pytest.mark.parametrize("first, second, prefix, meets", TLS.values(), ids=TLS)
def test_mutual_tls(meet, certificates, monkeypatch, first, second, prefix, meets):
    def settings(name):
        values = {"CERT_FILE": f"{name}.pem", "KEY_FILE": f"{name}.key", "CA_FILE": "ca.pem"}
        values["PEER_URI_PREFIX"] = prefix
        return {f"JAX_MTLS_{key}": value for key, value in values.items() if name}

    monkeypatch.chdir(certificates)
    found = meet(settings(first), settings(second))
    if meets:
        assert found == [[1], [0]]
    else:
        assert "process 1 never arrived" in found[0].message and "mutual TLS" in found[1].message


def test_processes_that_describe_the_job_differently_both_fail(meet):
    for error in meet({}, {}, terms=({"own_data": True}, {"own_data": False})):
        assert isinstance(error, tf.errors.InvalidArgumentError) and "own_data" in error.message


def test_a_frame_may_take_longer_than_the_timeout_but_a_silence_may_not():
    async def trickle():
        ends = await asyncio.gather(*(asyncio.open_connection(sock=end) for end in pair))
        link, (_, writer) = Link(*ends[0], timeout=2), ends[1]
        clock = asyncio.get_running_loop()
        start, skipped = clock.time, [0]
        clock.time = lambda: start() + skipped[0]
        receiving = asyncio.ensure_future(link.receive())
        for byte in b"m\5\0\0\0\0\0\0\0hello":
            writer.write(bytes([byte]))
            await asyncio.sleep(0.002)
            skipped[0] += 0.5
        assert await receiving == (b"m", b"hello")
        clock.call_later(0.01, skipped.__setitem__, 0, 100)
        with pytest.raises(TimeoutError):
            await link.receive()
        link.close()
        writer.close()

    with socket.create_server(("127.0.0.1", 0)) as server:
        pair = socket.create_connection(server.getsockname()), server.accept()[0]
    asyncio.run(trickle())


@pytest.mark.parametrize(
    "way, variables, expected",
    [
        ("", {}, ["0", "1"]),
        pytest.param("", {"JAX_LOCAL_DEVICE_IDS": "2,3"}, ["2,3", "2,3"], marks=slow),
        pytest.param("list", {}, ["4", "5"], marks=slow),
        pytest.param("variable", {}, ["0", "0"], marks=slow),
    ],
)
def test_each_process_takes_its_own_gpu_when_the_script_has_set_its_options(
    start, way, variables, expected
):
    found = start("--processes 2", "gpus.py", way, **variables).results()
    assert found == [{"had started": False, "visible": v, "fraction": "0.25"} for v in expected]


@slow
def test_one_process_may_start_jax_though_the_other_has_no_need_of_it(start):
    assert len(start("--processes 2", "gpus.py", "first alone").results()) == 2


def process_ids(run):
    found = {}
    while len(found) < 2:
        *_, index, pid = "", "", *run.stdout.readline().split()
        assert run.poll() is None
        found.update({int(index): int(pid)} if pid.isdecimal() and index.isdecimal() else {})
    return found


@slow
def test_a_job_survives_a_pause_of_a_minute_in_either_process(start, tmp_path):
    runs = [start("--processes 2", "steps.py", tmp_path / "stop") for _ in range(2)]
    paused = [process_ids(run)[index] for index, run in enumerate(runs)]
    for number in (signal.SIGSTOP, signal.SIGCONT):
        for pid in paused:
            os.kill(pid, number)
        time.sleep(65 if number == signal.SIGSTOP else 1)
    (tmp_path / "stop").touch()
    assert [len(run.results()) for run in runs] == [2, 2]


@slow
@pytest.mark.parametrize("index", [0, 1])
def test_a_process_that_stays_silent_ends_the_job(start, tmp_path, index):
    run = start("--processes 2", "steps.py", tmp_path / "stop", JFLOW_PEER_TIMEOUT="10")
    os.kill(process_ids(run)[index], signal.SIGSTOP)
    output = run.finish(1)
    assert f"process {index}" in output and "JFLOW_PEER_TIMEOUT" in output

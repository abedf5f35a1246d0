"""How hosts find each other and stop together. Here they are threads, which meet on loopback."""

import contextlib
import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from jaxdsa import ConfigError
from jaxdsa.compute import devices, hosts, links
from jaxdsa.experiments.runner.signals import StopRequest


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def kill(team):
    for link in team.peers.values():
        with contextlib.suppress(OSError):  # it is down already
            link.connection.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def pool(monkeypatch):
    monkeypatch.setattr(links, "JOIN_SECONDS", 30)
    with ThreadPoolExecutor(4) as pool:
        yield pool


@pytest.fixture
def teams(pool, monkeypatch):
    """Three hosts. The functions of `hosts` act as the second."""
    coordinator = f"127.0.0.1:{free_port()}"
    teams = list(pool.map(lambda host: hosts.Cluster(host, 3, links.connect(coordinator, 3, host)), range(3)))
    monkeypatch.setattr(hosts, "_cluster", teams[1])
    yield teams
    kill(teams[0])


@pytest.mark.parametrize("victim", [0, 2])
def test_a_host_that_dies_stops_the_others(teams, pool, victim):
    stop = StopRequest()
    pool.submit(teams[2 - victim].exchange, {"result": "saved"})
    kill(teams[victim])
    with hosts.stopping_together(stop), pytest.raises(hosts.HostLost, match=f"Host {victim} ") as lost:
        hosts.on_each(lambda: wait_for(lambda: stop) or "saved too")
    assert lost.value.results == (["saved", "saved too"] if victim else [])


def test_a_signal_to_one_host_reaches_all(teams):
    with hosts.stopping_together(StopRequest(signal.SIGINT)):
        wait_for(lambda: [team.halted for team in teams] == [signal.SIGINT] * 3)


def test_an_error_on_one_host_stops_the_others_and_is_told_to_them(teams, pool):
    def work_until_halted(team):
        wait_for(lambda: team.halted)
        return team.exchange({"result": None})[0][1]["error"]

    told = pool.map(work_until_halted, teams[::2])
    with pytest.raises(ZeroDivisionError):
        hosts.on_each(lambda: 1 / 0)
    assert list(told) == ["division by zero"] * 2


def test_a_wrong_caller_is_turned_away_and_the_port_closes_once_all_have_come(pool):
    port = free_port()
    first = pool.submit(links.connect, f"127.0.0.1:{port}", 2, 0)
    with pytest.raises(ConfigError, match="it has --n-processes 2"):
        links.connect(f"127.0.0.1:{port}", 3, 1)
    with socket.create_connection(("127.0.0.1", port)) as browser:
        browser.sendall(b"GET / HTTP/1.1\r\n")
    second = links.connect(f"127.0.0.1:{port}", 2, 1)
    second[0].send({"hello": 1})
    assert first.result()[1].receive() == {"hello": 1}
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_a_port_in_use_and_a_host_that_never_comes_are_named(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ConfigError, match="Cannot listen"):
        links.connect(f"127.0.0.1:{taken.getsockname()[1]}", 2, 0)
    monkeypatch.setattr(links, "JOIN_SECONDS", 0)
    with pytest.raises(ConfigError, match="Process 1 did not join"):
        links.connect(f"127.0.0.1:{free_port()}", 2, 0)


@pytest.mark.parametrize(
    ("name", "machine", "address", "everywhere"),
    [
        ("first-host", "first-host", "127.0.1.1", True),
        ("First-Host.lab.example", "first-host", "127.0.1.1", True),
        ("first-host", "first-host", "192.0.2.7", False),
        ("localhost", "first-host", "127.0.0.1", False),
        ("localhost", "localhost.localdomain", "127.0.0.1", False),
        ("127.0.1.1", "first-host", "127.0.1.1", False),
        ("tunnel", "first-host", "127.0.0.1", False),
    ],
)
def test_only_a_machines_own_name_is_taken_off_loopback(monkeypatch, name, machine, address, everywhere):
    monkeypatch.setattr(socket, "gethostname", lambda: machine)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: [(socket.AF_INET, 1, 6, "", (address, 7000))])
    assert links.listening_address(name, 7000)[1] in (("::", "0.0.0.0") if everywhere else (address,))


def test_slurm_tells_a_task_its_place_and_tasks_on_one_node_share_its_gpus(pool, monkeypatch):
    port = free_port()
    slurm = {"JOB_ID": "1", "STEP_NODELIST": "127.0.0.1", "NTASKS": "2", "PROCID": "1", "LOCALID": "1"}
    variables = {f"SLURM_{name}": value for name, value in slurm.items()}
    variables |= {"JAX_COORDINATOR_PORT": str(port), "CUDA_VISIBLE_DEVICES": "4,5,6,7"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(hosts, "_cluster", hosts._cluster)
    view = {"result": [socket.gethostname(), devices.gpus_in_view()]}
    pool.submit(lambda: hosts.Cluster(0, 2, links.connect(f"127.0.0.1:{port}", 2, 0)).exchange(view))
    hosts.join(None, None, None)
    assert (hosts.index(), hosts.count(), os.environ["CUDA_VISIBLE_DEVICES"]) == (1, 2, "6,7")
    kill(hosts._cluster)

"""TCP connections from every host to the first, which carry lines of JSON.

JAX's own coordination service will not do: it aborts every process once one of them has died.
"""

import contextlib
import ipaddress
import json
import socket
import threading
import time
from typing import Any

from jaxdsa.errors import ConfigError

JOIN_SECONDS = 300
_GREETING_SECONDS = 5
_LONGEST_MESSAGE = 2**27  # the longest lists the finished runs of a plan
# A host that loses power closes nothing. With these, the kernel gives it up after two silent minutes.
_PROBES = {"TCP_KEEPIDLE": 60, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 6, "TCP_USER_TIMEOUT": 120_000}


class Link:
    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _PROBES.items():
            if hasattr(socket, name):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        self.connection, self._lines, self._sending = connection, connection.makefile("rb"), threading.Lock()

    def send(self, message: dict[str, Any]) -> None:
        with self._sending, contextlib.suppress(OSError):  # `receive` tells of a broken connection
            self.connection.sendall(json.dumps(message).encode() + b"\n")

    def receive(self) -> dict[str, Any] | None:
        """The next message, or None if the other end is gone or is no jaxdsa."""
        try:
            message = json.loads(self._lines.readline(_LONGEST_MESSAGE))
        except (OSError, ValueError, RecursionError):
            return None
        return message if isinstance(message, dict) else None

    def close(self) -> None:
        self._lines.close()
        self.connection.close()


def host_and_port(coordinator: str) -> tuple[str, int]:
    name, _, port = coordinator.rpartition(":")
    if not (name and port.isdecimal() and 0 < int(port) < 2**16):
        raise ConfigError(f"--coordinator must be HOST:PORT, not {coordinator!r}.")
    return name.strip("[]"), int(port)


def connect(coordinator: str, n_processes: int, process_id: int) -> dict[int, Link]:
    """This host's links, by the host at their other end, once every host has come."""
    address = host_and_port(coordinator)
    try:
        return _admit(address, n_processes) if process_id == 0 else _call(address, n_processes, process_id)
    except (OSError, UnicodeError) as error:
        verb = "listen at" if process_id == 0 else "reach"
        raise ConfigError(
            f"Cannot {verb} {coordinator}: {error}. --coordinator must name the host of process 0, "
            "and a port that is free there."
        ) from None


def listening_address(name: str, port: int) -> tuple[socket.AddressFamily, str]:
    """The address of `name` and no other, since the port has no authentication.

    Debian maps a machine's own name to loopback, where no other host can call. That name means every address.
    """
    family, *_, address = socket.getaddrinfo(name, port, type=socket.SOCK_STREAM)[0]
    label, own = (each.lower().partition(".")[0] for each in (name, socket.gethostname()))
    if ipaddress.ip_address(address[0]).is_loopback and label == own and "localhost" not in name.lower():
        return (socket.AF_INET6, "::") if socket.has_dualstack_ipv6() else (socket.AF_INET, "0.0.0.0")
    return family, str(address[0])


def _admit(address: tuple[str, int], n_processes: int) -> dict[int, Link]:
    """The port is open only until the last host has come."""
    family, host = listening_address(*address)
    links: dict[int, Link] = {}
    deadline = time.monotonic() + JOIN_SECONDS
    with socket.create_server(
        (host, address[1]), family=family, backlog=n_processes, dualstack_ipv6=host == "::"
    ) as server:
        server.settimeout(1)
        while missing := [number for number in range(1, n_processes) if number not in links]:
            if time.monotonic() > deadline:
                raise ConfigError(f"Process {missing[0]} did not join within {JOIN_SECONDS} seconds.")
            try:
                link = Link(server.accept()[0])
            except (TimeoutError, ConnectionError):
                continue
            link.connection.settimeout(_GREETING_SECONDS)
            greeting = link.receive() or {}
            if greeting.get("n_processes") == n_processes and greeting.get("process_id") in missing:
                link.connection.settimeout(None)
                links[greeting["process_id"]] = link
            else:
                link.send({"refused": f"it has --n-processes {n_processes}, and awaits the ids {missing}"})
                link.close()
    for link in links.values():
        link.send({"joined": True})
    return links


def _call(address: tuple[str, int], n_processes: int, process_id: int) -> dict[int, Link]:
    deadline = time.monotonic() + JOIN_SECONDS
    while True:
        try:
            link = Link(socket.create_connection(address, timeout=JOIN_SECONDS))
            break
        except OSError as error:  # the first host may start last
            if isinstance(error, socket.gaierror) or time.monotonic() > deadline:
                raise
            time.sleep(0.2)
    link.send({"n_processes": n_processes, "process_id": process_id})
    answer = link.receive() or {}
    if "joined" not in answer:
        link.close()
        reason = answer.get("refused", "it ended, or not all the others came")
        raise ConfigError(f"Process 0 did not admit process {process_id} of {n_processes}: {reason}.")
    link.connection.settimeout(None)
    return {0: link}

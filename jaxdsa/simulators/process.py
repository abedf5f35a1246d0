"""A worker process as its owner sees it: one that dies or hangs is an error to catch."""

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from jaxdsa.simulators.protocol import Refusal
from jaxdsa.simulators.worker import ANSWER, FAILED, REFUSED

_STARTING_SECONDS, _CLOSING_SECONDS = 60, 5
# The workers fill the cores themselves, and none may take an accelerator's memory.
_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "JAX_PLATFORMS": "cpu"}


class Task(NamedTuple):
    kind: str
    name: str
    options: str  # JSON
    timeout: float
    folder: str | None  # where its module is, if that is the user's own


class WorkerLost(Exception):
    pass


class Process:
    def __init__(self, task: Task) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "jaxdsa.simulators.worker", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                env=_ENVIRONMENT | os.environ | {"PYTHONSAFEPATH": "1", "PYTHONPATH": _python_path()},
                start_new_session=True,  # so that Ctrl-C spares it, and killing it takes its children too
            )
        self.connection, self.timeout, self.started = Connection(ours.detach()), task.timeout, False
        self.failures: list[str] = []
        self.poller = select.poll()  # the connection's own is built anew at each call
        self.poller.register(self.connection, select.POLLIN)
        self.send(
            task._asdict() | {"path": [str(each) for each in (task.folder, *sys.path) if each is not None]}
        )

    def send(self, message: Any) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` then finds it dead
            self.connection.send_bytes(json.dumps(message).encode())

    def receive(self) -> bytes:
        while True:
            patience = self.timeout + (0 if self.started else _STARTING_SECONDS)
            if not self.poller.poll(1_000 * patience):
                self.kill()
                raise WorkerLost(f"The simulator gave no answer in {patience:g} seconds (env.timeout).")
            try:
                message = self.connection.recv_bytes()
            except (EOFError, OSError):
                self.kill()
                raise WorkerLost(
                    f"The simulator's process ended with code {self.process.returncode}."
                ) from None
            self.started, kind = True, message[:1]
            if kind == ANSWER:
                return message[1:]
            if kind == REFUSED:
                raise Refusal(message[1:].decode())
            if kind == FAILED:
                self.failures.append(message[1:].decode())

    def close(self) -> None:
        """It closes its simulators once it finds the socket shut."""
        self.connection.close()
        try:
            self.process.wait(_CLOSING_SECONDS)
        except subprocess.TimeoutExpired:
            self.kill()

    def kill(self) -> None:
        self.connection.close()
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


def _python_path() -> str:
    """The worker runs this copy of jaxdsa, however it was found."""
    return os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[2])]))

"""Several hosts on one experiment. Runs are independent, so hosts exchange only a few short messages."""

import contextlib
import queue
import signal
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import jax

from jaxdsa import jax_internals
from jaxdsa.compute import devices, links
from jaxdsa.errors import ConfigError

Message = dict[str, Any]


class HostLost(ConnectionError):
    """A host has died, or cannot be reached. `results` are those of the hosts that answered."""

    def __init__(self, message: str, results: Sequence[Any] = ()) -> None:
        super().__init__(message)
        self.results = results


class Stoppable(Protocol):
    signal_number: int  # 0 until a stop is asked for

    def make(self, signal_number: int) -> None: ...


class Cluster:
    """One host's view of all. The first passes on what the others say."""

    def __init__(self, index: int, count: int, peers: dict[int, links.Link]) -> None:
        self.index, self.count, self.peers = index, count, peers
        self.halted = 0  # the signal by which some host was stopped
        self.lost: list[int] = []
        self.inboxes: dict[int, queue.SimpleQueue] = {host: queue.SimpleQueue() for host in peers}
        for host in peers:
            threading.Thread(target=self._listen, args=(host,), daemon=True).start()

    def halt(self, signal_number: int = signal.SIGTERM) -> None:
        if not self.halted:
            self.halted = signal_number
            self._tell({"halt": signal_number})

    def exchange(self, message: Message) -> tuple[list[Message | None], list[int]]:
        """Every host's message, and the hosts that are lost. It waits for the slowest, even for days."""
        if self.index == 0:
            replies = [message, *map(self._next, range(1, self.count))]
            outcome: Message = {"replies": replies, "lost": list(self.lost)}
            self._tell(outcome)
        else:
            self._tell(message)
            outcome = self._next(0) or {"replies": [None], "lost": [0]}
        return outcome["replies"], outcome["lost"]

    def _tell(self, message: Message) -> None:
        for link in self.peers.values():
            link.send(message)

    def _next(self, host: int) -> Any:
        if (message := self.inboxes[host].get()) is None:
            self.inboxes[host].put(None)  # for the next exchange
        return message

    def _listen(self, host: int) -> None:
        while (message := self.peers[host].receive()) is not None:
            if "halt" in message:
                self.halt(message["halt"])
            else:
                self.inboxes[host].put(message)
        self.lost.append(host)
        self.inboxes[host].put(None)
        self.halt()


_cluster = Cluster(0, 1, {})


def join(coordinator: str | None, n_processes: int | None, process_id: int | None) -> None:
    """Connect to the other hosts, before JAX starts. Whatever is None is read from the cluster."""
    global _cluster
    if None in (coordinator, n_processes, process_id):
        coordinator, n_processes, process_id = jax_internals.place_in_cluster(
            coordinator, n_processes, process_id, links.JOIN_SECONDS
        )
    if coordinator is None or n_processes is None or process_id is None:
        raise ConfigError(
            "Cannot join the other hosts: JAX finds no cluster here. Give --coordinator HOST:PORT, "
            "--n-processes and --process-id."
        )
    if process_id >= n_processes:
        raise ConfigError(f"--process-id counts from 0, so it must be below {n_processes}.")
    _cluster = Cluster(process_id, n_processes, links.connect(coordinator, n_processes, process_id))
    views = on_each(lambda: [socket.gethostname(), devices.gpus_in_view()])
    sharing = [host for host, view in enumerate(views) if view == views[process_id]]
    devices.share_gpus(sharing.index(process_id), len(sharing))
    if devices.has_tpu():
        _join_slice(coordinator)


def _join_slice(coordinator: str) -> None:
    """The hosts of a TPU slice are one system to JAX, and Orbax then saves nothing without JAX's service."""
    name, port = links.host_and_port(coordinator)
    family, address = links.listening_address(name, port)
    # No array crosses hosts, and jaxdsa handles SIGTERM itself.
    jax.config.update("jax_cpu_collectives_implementation", None)
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize(
        coordinator,
        count(),
        index(),
        cluster_detection_method="deactivate",
        coordinator_bind_address=f"[{address}]:{port}" if family == socket.AF_INET6 else f"{address}:{port}",
    )


def index() -> int:
    return _cluster.index


def count() -> int:
    return _cluster.count


def on_each(work: Callable[[], Any]) -> list[Any]:
    """Every host's JSON-able result of `work`, once all have one. If one raises or is lost, all raise."""
    results, lost = _gather(work)
    if lost:
        raise HostLost(f"Host {lost[0]} has ended, or cannot be reached.", results)
    return results


def on_first(work: Callable[[], Any]) -> Any:
    """Run `work` on the first host alone, and give its result to all."""
    results, lost = _gather(work if index() == 0 else lambda: None)
    if 0 in lost:
        raise HostLost("Host 0 has ended, or cannot be reached.")
    return results[0]


@contextlib.contextmanager
def stopping_together(stop: Stoppable) -> Iterator[None]:
    """Meanwhile, a host that gets a signal, raises or is lost makes this request on all the others."""
    over = threading.Event()

    def watch() -> None:
        while count() > 1 and not over.wait(0.05):
            if stop.signal_number:
                _cluster.halt(stop.signal_number)
            elif _cluster.halted:
                stop.make(_cluster.halted)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()


def _gather(work: Callable[[], Any]) -> tuple[list[Any], list[int]]:
    if count() == 1:
        return [work()], []
    try:
        result = work()
    except Exception as error:
        _cluster.halt()
        _cluster.exchange({"error": str(error), "bad_input": isinstance(error, ConfigError)})
        raise
    replies, lost = _cluster.exchange({"result": result})
    for host, reply in enumerate(replies):
        if reply and "error" in reply:
            raise (ConfigError if reply["bad_input"] else ChildProcessError)(f"Host {host}: {reply['error']}")
    return [reply["result"] for reply in replies if reply], lost

"""Several hosts on one experiment. Runs are independent, so hosts exchange only a few short messages."""

import itertools
import json
from collections.abc import Callable
from typing import Any

import jax
from jax._src.distributed import global_state

from jaxdsa.errors import ConfigError

_PATIENCE_SECONDS = 20 * 24 * 3600
_rounds = itertools.count()


def join(coordinator: str | None, n_processes: int | None, process_id: int | None) -> None:
    """Connect to the other hosts. JAX reads whatever is None from SLURM, Open MPI or the TPU runtime."""
    given = None not in (coordinator, n_processes, process_id)
    if coordinator is not None and not coordinator.rpartition(":")[2].isdecimal():
        raise ConfigError(f"--coordinator must be HOST:PORT, not {coordinator!r}.")
    if n_processes is not None and (process_id or 0) >= n_processes:
        raise ConfigError(f"--process-id counts from 0, so it must be below {n_processes}.")
    # No array crosses hosts, and jaxdsa handles SIGTERM itself.
    jax.config.update("jax_cpu_collectives_implementation", None)
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(
            coordinator,
            n_processes,
            process_id,
            cluster_detection_method="deactivate" if given else None,
            coordinator_bind_address=coordinator,
            shutdown_timeout_seconds=3600,
        )
    except ValueError as error:
        raise ConfigError(
            f"Cannot join the other hosts: {error} Outside a cluster that JAX knows, give --coordinator "
            "HOST:PORT, --n-processes and --process-id."
        ) from None


def index() -> int:
    return global_state.process_id


def count() -> int:
    return global_state.num_processes


def on_each(work: Callable[[], Any]) -> list[Any]:
    """Every host's JSON-able result of `work`, once all have one. If one host raises, all do."""
    if count() == 1:
        return [work()]
    try:
        result = work()
    except Exception as error:
        _exchange({"error": str(error), "bad_input": isinstance(error, ConfigError)})
        raise
    replies = _exchange({"result": result})
    for host, reply in enumerate(replies):
        if "error" in reply:
            raise (ConfigError if reply["bad_input"] else ChildProcessError)(f"Host {host}: {reply['error']}")
    return [reply["result"] for reply in replies]


def on_first(work: Callable[[], Any]) -> Any:
    """Run `work` on the first host alone, and give its result to all."""
    return on_each(work if index() == 0 else lambda: None)[0]


def _exchange(message: dict[str, Any]) -> list[dict[str, Any]]:
    # The coordinator's key-value store, unlike a collective, can wait days for the slowest host.
    client, prefix = global_state.client, f"jaxdsa/{next(_rounds)}"
    assert client is not None
    client.key_value_set(f"{prefix}/{index()}", json.dumps(message))
    keys = [f"{prefix}/{host}" for host in range(count())]
    return [json.loads(client.blocking_key_value_get(key, 1000 * _PATIENCE_SECONDS)) for key in keys]

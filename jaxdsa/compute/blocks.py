"""How many runs make a block, and how they lie on the devices."""

import dataclasses
import math

import jax

from jaxdsa.compute import devices
from jaxdsa.compute.job import Job
from jaxdsa.compute.memory import Footprint, footprint
from jaxdsa.envs.adapters.hosted import THREADS_A_CORE
from jaxdsa.errors import ConfigError
from jaxdsa.settings import declarations, read

_USABLE = 0.6  # of memory; the rest is for the compiler, the results and the error of the estimate
# On a CPU, runs side by side share the cost of starting each kernel, until they outgrow the cache.
_CPU_WORKING_BYTES, _CPU_STATE_BYTES = 32 * 2**20, 2 * 2**20
_CPU_FEW, _CPU_MANY = 16, 128
_MOST_SIDE_BY_SIDE = 8_192


@dataclasses.dataclass(frozen=True)
class Layout:
    """Each of `devices` takes `in_turn` batches, one after another, of `side_by_side` runs under `vmap`."""

    devices: int
    side_by_side: int
    in_turn: int = 1

    @property
    def width(self) -> int:
        return self.devices * self.in_turn * self.side_by_side

    def on(self, n_devices: int) -> "Layout":
        """The same blocks and batches, on a machine with this many devices."""
        batches = self.devices * self.in_turn
        used = max(count for count in range(1, n_devices + 1) if batches % count == 0)
        return Layout(used, self.side_by_side, batches // used)


def block_bytes(job: Job, layout: Layout) -> int:
    return layout.width * footprint(job).total


def choose_layout(job: Job, n_runs: int) -> Layout:
    """The fastest layout that fits, with as little padding as possible. A run that cannot fit is refused."""
    needs, room = footprint(job), _room()
    if needs.total > room:
        raise ConfigError(
            f"One run needs about {needs.total / 2**30:,.1f} GiB, and this machine has room for "
            f"{room / 2**30:,.1f}. Lower {_dearest_settings(job)}."
        )
    if job.env.max_side_by_side:
        return Layout(1, 1)
    n_devices = min(jax.local_device_count(), n_runs)
    if devices.on_cpu():
        if job.env.on_host:  # padding would be simulated too, and a device that waits leaves its core free
            even = (count for count in range(n_devices, THREADS_A_CORE * n_devices) if n_runs % count == 0)
            n_devices = next(even, n_devices)
        n_devices = min(n_devices, room // needs.total)
        cached = min(_CPU_WORKING_BYTES // needs.working, max(_CPU_STATE_BYTES // needs.state, _CPU_FEW))
        most = min(_fitting(needs, n_devices), cached, _CPU_MANY)
    else:
        most = min(_fitting(needs, n_devices), _MOST_SIDE_BY_SIDE)
    n_blocks = math.ceil(n_runs / n_devices / max(most, 1))
    return Layout(n_devices, math.ceil(n_runs / n_devices / n_blocks))


def refit_layout(job: Job, kept: Layout) -> Layout:
    """An earlier start's layout on this machine. Rounding depends on `side_by_side`, so that narrows last."""
    needs, n_devices = footprint(job), jax.local_device_count()
    fewer = (Layout(count, kept.side_by_side) for count in range(min(n_devices, kept.devices), 0, -1))
    for layout in (kept.on(n_devices), *fewer):
        if layout.in_turn * layout.side_by_side <= _fitting(needs, layout.devices):
            return layout
    return choose_layout(job, kept.width)


def _room() -> int:
    return int(_USABLE * devices.device_memory())


def _fitting(needs: Footprint, n_devices: int) -> int:
    """How many runs each of this many devices can hold."""
    if devices.on_cpu():
        return _room() // n_devices // needs.total
    on_host = int(_USABLE * devices.host_memory()) // n_devices // (2 * needs.state)  # to save it
    return min(_room() // needs.total, on_host)


def _dearest_settings(job: Job) -> str:
    """The settings that save most memory when halved."""
    halved = {}
    for kind, owner in (("env", job.env), ("method", job.method)):
        for name, declared in declarations(owner).items():
            value = read(owner, name)
            if declared.static and type(value) is int and value // 2 >= max(declared.low or 0, 2):
                change: dict = {kind: owner.replace(**{name: value // 2})}
                try:
                    halved[f"{kind}.{name}={value:,}"] = footprint(dataclasses.replace(job, **change)).total
                except (ConfigError, TypeError, ValueError):  # the halved value does not go with the others
                    continue
    enough = 0.8 * footprint(job).total
    names = [name for name in sorted(halved, key=halved.__getitem__) if halved[name] < enough][:3]
    return " or ".join(names + ([f"pbt.size={job.pbt.size:,}"] if job.pbt else [])) or "the sizes"

"""One compiled program on several devices, each with its own runs. The devices never talk to each other."""

import contextlib
import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.export
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.stages import Lowered

from jaxdsa.compute.devices import compiler_options, on_cpu
from jaxdsa.jax_internals import cpu_core

Parts = list[Any]  # a pytree of runs for each mesh
_RUNS, _SHARED = PartitionSpec("runs"), PartitionSpec()


def _lower_for(mesh: Mesh, function: Callable, runs: Any, shared: tuple, donate: bool) -> Lowered:
    sharding = NamedSharding(mesh, _RUNS)

    def on_mesh(leaf: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(
            (mesh.size * leaf.shape[0], *leaf.shape[1:]), leaf.dtype, sharding=sharding
        )

    if mesh.size > 1:
        specs = _RUNS, *[_SHARED] * len(shared)
        function = jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=_RUNS, check_vma=False)
    jitted = jax.jit(function, out_shardings=sharding, donate_argnums=0 if donate else (), keep_unused=True)
    return jitted.lower(jax.tree.map(on_mesh, runs), *shared)


class DeviceGroup:
    """Accelerators form one mesh. Several CPU cores are a mesh each."""

    def __init__(self, n_devices: int) -> None:
        by_core = on_cpu() and n_devices > 1
        groups = [[cpu_core(i)] for i in range(n_devices)] if by_core else [jax.local_devices()[:n_devices]]
        self.meshes = [Mesh(np.array(group), ("runs",)) for group in groups]

    def lower(self, function: Callable, runs: Any, *shared: Any, donate: bool = False) -> list[Lowered]:
        """`function(runs, *shared)` is one device's work, and `runs` has the shapes of its share."""
        if len(self.meshes) > 1:
            # Lowering an exported function again costs little. One with a host callback cannot be exported.
            with contextlib.suppress(NotImplementedError, ValueError):
                function = jax.export.export(jax.jit(function))(runs, *shared).call
        return [_lower_for(mesh, function, runs, shared, donate) for mesh in self.meshes]

    def compile(self, lowered: list[Lowered], options: dict | None = None) -> Callable[..., Parts]:
        options = compiler_options() | (options or {})
        programs = [lowered[0].compile(options)]
        with ThreadPoolExecutor() as pool:  # the others find the first in the compilation cache
            programs += pool.map(lambda other: other.compile(options), lowered[1:])

        def run(parts: Parts, *shared: Any) -> Parts:
            started = [program(part, *shared) for program, part in zip(programs, parts, strict=True)]
            return jax.block_until_ready(started)

        return run

    def put(self, block: Any) -> Parts:
        def part(index: int, leaf: np.ndarray) -> jax.Array:
            # A copy, since a CPU device may adopt the array's memory and then overwrite it.
            rows = np.split(leaf, len(self.meshes))[index].copy()
            return jax.device_put(rows, NamedSharding(self.meshes[index], _RUNS))

        return [jax.tree.map(functools.partial(part, index), block) for index in range(len(self.meshes))]

    def get(self, parts: Parts) -> Any:
        return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)

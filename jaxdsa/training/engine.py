"""A job's `init`, `step` and `finish`, compiled for one block of runs on the local devices."""

import functools
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxdsa.envs import Env
from jaxdsa.methods.protocol import Method, Policy
from jaxdsa.training.devices import on_cpu
from jaxdsa.training.evaluation import evaluate
from jaxdsa.training.job import Job
from jaxdsa.training.layout import Layout
from jaxdsa.training.loop import Result, steps_per_update, streams

_RUNS, _SHARED = PartitionSpec("runs"), PartitionSpec()


class Engine:
    """Every array that it takes or returns starts with an axis of `layout.width` runs."""

    def __init__(self, job: Job, layout: Layout) -> None:
        began = time.perf_counter()
        self.layout = layout
        self.mesh = Mesh(np.array(jax.local_devices()[: layout.devices]), ("runs",))
        self.sharding = NamedSharding(self.mesh, _RUNS)
        self.blank = self._blank_block(job.blank_state())

        def advance(state: Any, first: Array, count: Array) -> Any:
            # The counter comes from outside the batch, so that a branch on it stays a branch under vmap.
            return jax.lax.fori_loop(
                first, first + count, lambda done, state: job.step(state.replace(updates_done=done)), state
            )

        inputs, counter = self._blank_block((np.uint32(0), job.numbers)), np.int32(0)
        hasty = {"xla_backend_optimization_level": 0} if on_cpu() else {}  # starting is little work
        with ThreadPoolExecutor() as pool:  # XLA compiles one program while Python traces the next
            programs = [
                pool.submit(self._lower(advance, self.blank, counter, counter, donate=True).compile),
                pool.submit(self._lower(job.finish, self.blank).compile),
                pool.submit(self._lower(lambda inputs: job.init(*inputs), inputs).compile, hasty),
            ]
        self._advance, self._finish, self._start = (program.result() for program in programs)
        self.compile_seconds = time.perf_counter() - began

    def _blank_block(self, run: Any) -> Any:
        def widened(leaf: Any) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct((self.layout.width, *leaf.shape), leaf.dtype, sharding=self.sharding)

        return jax.tree.map(widened, run)

    def _lower(self, function: Callable, block: Any, *shared: Any, donate: bool = False) -> Any:
        """`function(run, *shared)` for every run of a block."""

        def on_device(runs: Any, *shared: Any) -> Any:
            def for_one(run: Any) -> Any:
                return function(run, *shared)

            if self.layout.in_turn > 1:
                return jax.lax.map(for_one, runs, batch_size=self.layout.side_by_side)
            if self.layout.side_by_side > 1:
                return jax.vmap(for_one)(runs)
            return jax.tree.map(lambda leaf: leaf[None], for_one(jax.tree.map(lambda leaf: leaf[0], runs)))

        specs = _RUNS, *[_SHARED] * len(shared)
        spread = jax.shard_map(on_device, mesh=self.mesh, in_specs=specs, out_specs=_RUNS, check_vma=False)
        return jax.jit(spread, donate_argnums=(0,) if donate else (), keep_unused=donate).lower(
            block, *shared
        )

    def start(self, jobs: Sequence[Job], seeds: Sequence[int]) -> Any:
        """The first state of up to `layout.width` runs of this shape. Copies of the last fill the block."""
        padding = self.layout.width - len(jobs)
        inputs = _stack([*jobs, *[jobs[-1]] * padding], [*seeds, *[seeds[-1]] * padding])
        return self._start(jax.device_put(inputs, self.sharding))

    def advance(self, state: Any, count: int) -> Any:
        """The state after `count` more updates. The old one is used up."""
        first = np.array(state.updates_done)[0]
        return jax.block_until_ready(self._advance(state, first, np.int32(count)))

    def finish(self, state: Any) -> Result:
        return jax.device_get(self._finish(state))

    def to_host(self, state: Any) -> list[np.ndarray]:
        leaves = (jax.random.key_data(leaf) if _is_key(leaf) else leaf for leaf in jax.tree.leaves(state))
        return [np.array(leaf) for leaf in leaves]

    def from_host(self, arrays: list[np.ndarray]) -> Any:
        def restored(blank: Any, array: np.ndarray) -> Array:
            copy = jax.device_put(jnp.array(array, device=self.mesh.devices[0]), self.sharding)
            return jax.random.wrap_key_data(copy, dtype=blank.dtype) if _is_key(blank) else copy

        blanks, structure = jax.tree.flatten(self.blank)
        return jax.tree.unflatten(structure, [restored(*pair) for pair in zip(blanks, arrays, strict=True)])


def _is_key(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _stack(jobs: Sequence[Job], seeds: Sequence[int]) -> tuple[np.ndarray, tuple[Env, Method]]:
    numbers = jax.tree.map(lambda *leaves: np.stack(leaves), *(job.numbers for job in jobs))
    return np.array(seeds, np.uint32), numbers


def evaluate_policies(jobs: Sequence[Job], seeds: Sequence[int], policies: Policy) -> tuple[dict, dict]:
    """Score a policy for each job, all of one shape, on the episodes that its seed meets after training."""
    end = jobs[0].n_updates * steps_per_update(jobs[0].method)
    return jax.device_get(_evaluate(*_stack(jobs, seeds), policies, end, jobs[0].eval_episodes))


@functools.partial(jax.jit, static_argnums=(3, 4))
def _evaluate(seeds: Array, numbers: tuple[Env, Method], policies: Policy, end: int, episodes: int) -> Any:
    def one(seed: Array, env: Env, method: Method, policy: Policy) -> Any:
        return evaluate(
            streams(jax.random.key(seed)).evaluation, env.at_step(jnp.int32(end)), method, policy, episodes
        )

    return jax.vmap(one)(seeds, *numbers, policies)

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

from jaxdsa.envs import Env
from jaxdsa.methods.protocol import Method, Policy
from jaxdsa.training.devices import on_cpu
from jaxdsa.training.evaluation import evaluate
from jaxdsa.training.job import Job, policy_template
from jaxdsa.training.layout import Layout
from jaxdsa.training.loop import Result, steps_per_update, streams
from jaxdsa.training.spread import Parts, Spread


class Engine:
    """The arrays that it takes from or gives to the host start with an axis of `layout.width` runs."""

    def __init__(self, job: Job, layout: Layout) -> None:
        began = time.perf_counter()
        self.layout, self.spread = layout, Spread(layout.devices)
        blank = job.blank_state()
        stored = jax.eval_shape(_without_keys, blank)
        self.structure, self._blank_leaves = jax.tree.structure(stored), jax.tree.leaves(stored)

        def start(inputs: Any) -> Any:
            return _without_keys(job.init(*inputs))

        def advance(state: Any, first: Array, count: Array) -> Any:
            # The counter comes from outside the batch, so that a branch on it stays a branch under vmap.
            def step(done: Array, state: Any) -> Any:
                return job.step(state.replace(updates_done=done))

            return _without_keys(jax.lax.fori_loop(first, first + count, step, _with_keys(blank, state)))

        def finish(state: Any) -> Result:
            return _without_keys(job.finish(_with_keys(blank, state)))

        counter = np.int32(0)
        hasty = {"xla_backend_optimization_level": 0} if on_cpu() else None  # starting is little work
        with ThreadPoolExecutor() as pool:  # XLA compiles one program while Python traces the next
            programs = [
                pool.submit(self.spread.compile, self._lower(advance, stored, counter, counter, donate=True)),
                pool.submit(self.spread.compile, self._lower(finish, stored)),
                pool.submit(self.spread.compile, self._lower(start, (np.uint32(0), job.numbers)), hasty),
            ]
        self._advance, self._finish, self._start = (program.result() for program in programs)
        self.compile_seconds = time.perf_counter() - began

    def _lower(self, function: Callable, run: Any, *shared: Any, donate: bool = False) -> Any:
        """`function(run, *shared)` for every run of a block."""
        side_by_side, in_turn = self.layout.side_by_side, self.layout.in_turn

        def on_device(runs: Any, *shared: Any) -> Any:
            def for_one(run: Any) -> Any:
                return function(run, *shared)

            if in_turn > 1:
                return jax.lax.map(for_one, runs, batch_size=side_by_side if side_by_side > 1 else None)
            if side_by_side > 1:
                return jax.vmap(for_one)(runs)
            return jax.tree.map(lambda leaf: leaf[None], for_one(jax.tree.map(lambda leaf: leaf[0], runs)))

        runs = jax.tree.map(lambda x: jax.ShapeDtypeStruct((in_turn * side_by_side, *x.shape), x.dtype), run)
        return self.spread.lower(on_device, runs, *shared, donate=donate)

    def start(self, jobs: Sequence[Job], seeds: Sequence[int]) -> Parts:
        """The first state of up to `layout.width` runs of this shape. Copies of the last fill the block."""
        padding = self.layout.width - len(jobs)
        inputs = _stack([*jobs, *[jobs[-1]] * padding], [*seeds, *[seeds[-1]] * padding])
        return self._start(self.spread.put(inputs))

    def advance(self, state: Parts, count: int) -> Parts:
        """The state after `count` more updates. The old one is used up."""
        return self._advance(state, np.array(state[0].updates_done)[0], np.int32(count))

    def finish(self, state: Parts) -> Result:
        return self.spread.get(self._finish(state))

    def to_host(self, state: Parts) -> list[np.ndarray]:
        return jax.tree.leaves(self.spread.get(state))

    def fits(self, arrays: list[np.ndarray]) -> bool:
        wanted = [(leaf.shape, leaf.dtype) for leaf in self._blank_leaves]
        return [(array.shape[1:], array.dtype) for array in arrays] == wanted

    def from_host(self, arrays: list[np.ndarray]) -> Parts:
        return self.spread.put(jax.tree.unflatten(self.structure, arrays))


def _without_keys(tree: Any) -> Any:
    """Random keys as their integers, which can be moved and saved."""
    return jax.tree.map(lambda leaf: jax.random.key_data(leaf) if _is_key(leaf) else leaf, tree)


def _with_keys(blank: Any, tree: Any) -> Any:
    def restored(blank: Any, leaf: Array) -> Array:
        return jax.random.wrap_key_data(leaf, dtype=blank.dtype) if _is_key(blank) else leaf

    return jax.tree.map(restored, blank, tree)


def _is_key(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _stack(jobs: Sequence[Job], seeds: Sequence[int]) -> tuple[np.ndarray, tuple[Env, Method]]:
    numbers = jax.tree.map(lambda *leaves: np.stack(leaves), *(job.numbers for job in jobs))
    return np.array(seeds, np.uint32), numbers


def evaluate_policies(jobs: Sequence[Job], seeds: Sequence[int], policies: Policy) -> tuple[dict, dict]:
    """Score a policy for each job, all of one shape, on the episodes that its seed meets after training."""
    end = jobs[0].n_updates * steps_per_update(jobs[0].method)
    policies = _with_keys(policy_template(jobs[0]), policies)
    return jax.device_get(_evaluate(*_stack(jobs, seeds), policies, end, jobs[0].eval_episodes))


@functools.partial(jax.jit, static_argnums=(3, 4))
def _evaluate(seeds: Array, numbers: tuple[Env, Method], policies: Policy, end: int, episodes: int) -> Any:
    def one(seed: Array, env: Env, method: Method, policy: Policy) -> Any:
        return evaluate(
            streams(jax.random.key(seed)).evaluation, env.at_step(jnp.int32(end)), method, policy, episodes
        )

    return jax.vmap(one)(seeds, *numbers, policies)

"""A job's training and evaluation, compiled for one block of runs on the local devices."""

import functools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdsa.compute.blocks import Layout
from jaxdsa.compute.device_group import DeviceGroup, Parts
from jaxdsa.compute.devices import on_cpu
from jaxdsa.compute.job import Job, policy_template
from jaxdsa.envs import Env
from jaxdsa.methods.protocol import Method, Policy
from jaxdsa.training import evaluation
from jaxdsa.training.budget import steps_per_update
from jaxdsa.training.evaluation import Evaluation, Verdict
from jaxdsa.training.numerics import key_of
from jaxdsa.training.result import Result, complete
from jaxdsa.training.state import streams

# Python handles signals only between calls, so an evaluation takes one for each round, or more.
_SHORT_EPISODE, _CALL_SECONDS = 300, 1.0


class Engine:
    """The arrays that it gives to the host start with an axis of `layout.width` runs."""

    def __init__(self, job: Job, layout: Layout) -> None:
        began = time.perf_counter()
        self.job, self.layout, self.devices = job, layout, DeviceGroup(layout.devices)
        blank, blank_start = job.blank_state(), job.blank_start()
        stored = jax.eval_shape(without_keys, blank)
        self.structure, self.blank_arrays = jax.tree.structure(stored), by_path(stored)

        def start(inputs: Any) -> Any:
            seed, numbers, policy = inputs
            return without_keys(job.init(seed, numbers, with_keys(blank_start, policy)))

        def advance(state: Any, first: Array, count: Array) -> Any:
            # The counter comes from outside the batch, so that a branch on it stays a branch under vmap.
            def step(done: Array, state: Any) -> Any:
                return job.step(state.replace(updates_done=done))

            return without_keys(jax.lax.fori_loop(first, first + count, step, with_keys(blank, state)))

        def conclude(state: Any) -> tuple[Result, Evaluation]:
            return without_keys(job.conclude(with_keys(blank, state)))

        def play(begun: Evaluation, *span: Array) -> tuple[Evaluation, Verdict]:
            return without_keys(_play(with_keys(blank_evaluation, begun), *span))

        zero = np.int32(0)
        # For the programs that do little.
        fast_compile_options = {"xla_backend_optimization_level": 0} if on_cpu() else None
        with ThreadPoolExecutor() as pool:  # XLA compiles one program while Python traces the next

            def compiled(lowered: Any, options: dict | None = None) -> Any:
                return pool.submit(self.devices.compile, lowered, options)

            programs = [compiled(self._lower(advance, stored, zero, zero, donate=True))]
            _, blank_evaluation = jax.eval_shape(job.conclude, blank)
            programs += [
                compiled(self._lower(play, jax.eval_shape(without_keys, blank_evaluation), zero, zero, zero)),
                compiled(
                    self._lower(
                        start, (np.uint32(0), job.numbers, jax.eval_shape(without_keys, blank_start))
                    ),
                    fast_compile_options,
                ),
                compiled(self._lower(conclude, stored), None if job.choosing_steps else fast_compile_options),
            ]
        self._advance, self._play, self._start, self._conclude = (program.result() for program in programs)
        self._curves = functools.cache(
            lambda: self.devices.compile(
                self._lower(lambda state: job.curves(with_keys(blank, state)), stored), fast_compile_options
            )
        )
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
        return self.devices.lower(on_device, runs, *shared, donate=donate)

    def start(self, jobs: Sequence[Job], seeds: Sequence[int], policies: Policy | None = None) -> Parts:
        """The first state of up to `layout.width` runs of this shape. Copies of the last fill the block."""
        rows = self._padded(range(len(jobs)))
        inputs = jax.tree.map(lambda leaf: leaf[rows], (*_stack(jobs, seeds), policies))
        return self._start(self.devices.put(inputs))

    def _padded(self, rows: Sequence[int]) -> list[int]:
        return [*rows, *[rows[-1]] * (self.layout.width - len(rows))]

    def advance(self, state: Parts, count: int) -> Parts:
        """The state after `count` more updates. The old one is used up."""
        return self._advance(state, np.array(state[0].updates_done)[0], np.int32(count))

    def curves(self, state: Parts) -> dict[str, np.ndarray]:
        """The curves so far. The first call compiles a small program."""
        return self.devices.get(self._curves()(state))

    def finish(self, state: Parts, pause: Callable[[], None] = lambda: None) -> Result:
        """A long evaluation calls `pause` about once a second."""
        results, begun = zip(*self._conclude(state), strict=True)

        def play(parts: Any, *span: Any) -> Any:
            return zip(*self._play(list(parts), *span), strict=True)

        verdicts = _play_in_calls(play, begun, self.job, pause)
        return complete(self.devices.get(list(results)), self.devices.get(list(verdicts)))

    def to_host(self, state: Parts) -> Iterator[tuple[str, np.ndarray]]:
        """One array at a time, so that saving a block never holds a second copy of all of it."""
        for name, *leaves in zip(self.blank_arrays, *map(jax.tree.leaves, state), strict=True):
            yield name, self.devices.get(leaves)

    def fits(self, arrays: Mapping[str, np.ndarray]) -> bool:
        wanted = {name: (leaf.shape, leaf.dtype) for name, leaf in self.blank_arrays.items()}
        return {name: (array.shape[1:], array.dtype) for name, array in arrays.items()} == wanted

    def from_host(self, arrays: Mapping[str, np.ndarray], rows: Sequence[int]) -> Parts:
        """A block of these rows of the arrays. Copies of the last fill it."""
        leaves = [self.devices.put(arrays[name][self._padded(rows)]) for name in self.blank_arrays]
        return [jax.tree.unflatten(self.structure, part) for part in zip(*leaves, strict=True)]


def by_path(tree: Any) -> dict[str, Any]:
    """The leaves under names such as params.Dense_0.kernel, in the order in which JAX flattens them."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}


def _play(begun: Evaluation, round_: Array, first: Array, stop: Array) -> tuple[Evaluation, Verdict]:
    if begun.env.episode_length <= _SHORT_EPISODE:
        played = evaluation.play_round(begun, round_)
    else:
        played = evaluation.play_steps(begun, round_, first, stop)
    return played, played.verdict()


def _play_in_calls(play: Callable, begun: Any, job: Job, pause: Callable[[], None]) -> Any:
    """Take an evaluation to its end, and return its verdict."""
    length, steps = job.env.for_evaluation().episode_length, _SHORT_EPISODE
    for round_ in range(evaluation.count_rounds(job.env, job.eval_episodes)):
        first = 0
        while first < length:
            if round_ or first:
                pause()
            stop, started = min(first + steps, length), time.perf_counter()
            begun, verdict = play(begun, *map(np.int32, (round_, first, stop)))
            jax.block_until_ready(verdict)
            rate = (stop - first) / (time.perf_counter() - started)
            first = stop
            if length > _SHORT_EPISODE:
                steps = max(1, min(8 * steps, int(_CALL_SECONDS * rate)))
    return verdict


def without_keys(tree: Any) -> Any:
    """Random keys as their integers, which can be moved and saved."""
    return jax.tree.map(lambda leaf: jax.random.key_data(leaf) if _is_key(leaf) else leaf, tree)


def with_keys(blank: Any, tree: Any) -> Any:
    def restored(blank: Any, leaf: Array) -> Array:
        if not _is_key(blank):
            return leaf
        return jax.random.wrap_key_data(leaf, impl=jax.random.key_impl(jnp.zeros((), blank.dtype)))

    return jax.tree.map(restored, blank, tree)


def _is_key(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _stack(jobs: Sequence[Job], seeds: Sequence[int]) -> tuple[np.ndarray, tuple[Env, Method]]:
    numbers = jax.tree.map(lambda *leaves: np.stack(leaves), *(job.numbers for job in jobs))
    return np.array(seeds, np.uint32), numbers


def evaluate_policies(jobs: Sequence[Job], seeds: Sequence[int], policies: Policy) -> Verdict:
    """Score a policy for each job, all of one shape, on the episodes that its seed meets after training."""
    end = jobs[0].n_updates * steps_per_update(jobs[0].method)
    policies = with_keys(policy_template(jobs[0]), policies)
    begun = _start_each(*_stack(jobs, seeds), policies, end, jobs[0].eval_episodes)
    return jax.device_get(_play_in_calls(_play_each, begun, jobs[0], lambda: None))


_play_each = jax.jit(jax.vmap(_play, (0, None, None, None)))


@functools.partial(jax.jit, static_argnums=(3, 4))
def _start_each(seeds: Array, numbers: tuple[Env, Method], policies: Policy, end: int, episodes: int) -> Any:
    def one(seed: Array, env: Env, method: Method, policy: Policy) -> Evaluation:
        key, env = streams(key_of(seed)).evaluation, env.at_step(jnp.int32(end)).for_evaluation()
        return evaluation.start(key, env, method, policy, episodes)

    return jax.vmap(one)(seeds, *numbers, policies)

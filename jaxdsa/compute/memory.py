"""The memory that a job needs, read from its traced program before anything is compiled or allocated."""

import math
from typing import Any, NamedTuple

import jax

from jaxdsa.compute.job import Job, policy_template
from jaxdsa.envs import blank_time_step
from jaxdsa.jax_internals import without_dead_code
from jaxdsa.training.evaluation import SIDE_BY_SIDE


class Footprint(NamedTuple):
    """Bytes for one run."""

    state: int  # kept from step to step, replay included
    working: int  # needed besides, during a step

    @property
    def total(self) -> int:
        return 2 * self.state + self.working  # a checkpoint copies the state


def size_of(tree: Any) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def _inner_programs(eqn: Any) -> list[Any]:
    """The bodies of a loop, a branch or a call."""
    values = [getattr(value, "jaxpr", value) for value in jax.tree.leaves(list(eqn.params.values()))]
    return [value for value in values if hasattr(value, "eqns")]


def _peak(jaxpr: Any) -> int:
    """The most bytes that intermediate values hold at once. A compiler that fuses operations needs fewer."""
    last_use = {id(var): index for index, eqn in enumerate(jaxpr.eqns) for var in eqn.invars}
    last_use |= {id(var): len(jaxpr.eqns) for var in jaxpr.outvars}
    live: dict[int, int] = {}
    peak = 0
    for index, eqn in enumerate(jaxpr.eqns):
        made = {id(var): size_of(var.aval) for var in eqn.outvars if hasattr(var.aval, "dtype")}
        inside, result = max(map(_peak, _inner_programs(eqn)), default=0), sum(made.values())
        needed = inside + result if eqn.primitive.name == "scan" else max(inside, result)
        peak = max(peak, sum(live.values()) + needed)
        live = {var: size for var, size in (live | made).items() if last_use.get(var, 0) > index}
    return peak


def footprint(job: Job) -> Footprint:
    state = job.blank_state()
    training = _peak(without_dead_code(jax.make_jaxpr(job.step)(state).jaxpr))
    # Evaluation holds a few copies of each environment that it plays, which spares tracing it.
    member = state.members if job.pbt else state
    played = size_of((member.envs, member.memory)) // job.method.n_envs
    if job.method.training_task(job.env, job.steps) is not job.env:  # it may be far smaller than the task
        played += size_of((blank_time_step(job.env), policy_template(job).memory))
    evaluation = 4 * SIDE_BY_SIDE * played
    return Footprint(size_of(state), max(training - size_of(state), evaluation))

"""`jaxdsa.load_policy`: one trained policy as pure functions, for a loop of the user's own."""

import dataclasses
import operator
import os
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdsa.compute.engine import by_path, with_keys
from jaxdsa.compute.job import policy_template
from jaxdsa.envs import Env, TimeStep
from jaxdsa.errors import ConfigError, unknown
from jaxdsa.experiments.config.syntax import parse_overrides
from jaxdsa.experiments.config.user_code import UserModules, modules_of
from jaxdsa.experiments.policies.load import as_trained, load_policies, read_trained
from jaxdsa.experiments.policies.select import choose_run
from jaxdsa.experiments.policies.shipped import trained_folder
from jaxdsa.experiments.policies.transfer import changed_setting, fitted
from jaxdsa.experiments.setting import Setting
from jaxdsa.keys import unrolled
from jaxdsa.methods.protocol import Method, Policy, View
from jaxdsa.settings import as_arrays
from jaxdsa.training.numerics import standard_numerics
from jaxdsa.training.rollout import visible

Imports = Callable[[], AbstractContextManager]  # within it, the user's modules are those that were loaded


class EpisodeMemory(NamedTuple):
    agents: Any  # the method's own, such as a recurrent state
    last_action: Array  # int32 [N], -1 at the start
    age: Array  # int32 []: steps played


class TrainedPolicy:
    """A run's policy, acting as in evaluation. `env` is the task as evaluation plays it."""

    def __init__(self, run: str, env: Env, method: Method, policy: Policy, imports: Imports) -> None:
        self.run, self.env, self.method = run, env, method
        self.params, self._memory = policy

        @standard_numerics()
        def act(*arguments: Any) -> tuple[EpisodeMemory, Array]:
            with imports():
                return _act(*arguments)

        self._act, self._numbers = jax.jit(act), jax.device_put(as_arrays((env, method)))

    def __repr__(self) -> str:
        return f"TrainedPolicy({self.run!r}, {type(self.method).__name__} on {type(self.env).__name__})"

    def reset(self, key: Array) -> EpisodeMemory:
        """The memory at the start of an episode. A protocol's holds what it learned in training."""
        return EpisodeMemory(self._memory, jnp.full(self.env.n_agents, -1, jnp.int32), jnp.int32(0))

    def act(self, key: Array, memory: EpisodeMemory, ts: TimeStep) -> tuple[EpisodeMemory, Array]:
        """The next memory and int32[N] actions. `ts` is the task's latest time step in one environment."""
        if jnp.shape(ts.action_mask) != (shape := (self.env.n_agents, self.env.n_actions)):
            raise ConfigError(
                f"This policy acts for {shape} agents and actions, and ts has {jnp.shape(ts.action_mask)}. "
                "Take ts from policy.env, and use jax.vmap for several environments."
            )
        return self._act(*self._numbers, self.params, key, memory, ts)


def _act(
    env: Env, method: Method, params: Any, key: Array, memory: EpisodeMemory, ts: TimeStep
) -> tuple[EpisodeMemory, Array]:
    ts = visible(method, ts)
    # `ts` holds the outcome of the last actions, unless the episode has only just begun.
    observed = method.observe(env, memory.agents, memory.last_action, ts)
    agents = jax.tree.map(lambda new, old: jnp.where(memory.age > 0, new, old), observed, memory.agents)
    view = View(ts.obs, ts.global_state, ts.action_mask, ts.alive, memory.last_action, memory.age, ts.extras)
    decision = method.act(method.draw(unrolled(key), env), env, params, agents, view, None)
    actions = decision.actions.astype(jnp.int32)
    return EpisodeMemory(decision.memory, actions, memory.age + 1), actions


def load_policy(
    directory: str | os.PathLike[str], *arguments: str, allow_import: Collection[str] = ()
) -> TrainedPolicy:
    """The policy of the run that the key=value arguments choose, as they do for `export`.

    An `env.*` value that no run was trained with changes the task. The folder may name only the modules in
    `allow_import`. The name "adhoc" stands for the policy that ships with jaxdsa.
    """
    directory = trained_folder(Path(directory))
    meta, scores = read_trained(directory)
    choice = choose_run(meta, scores, arguments, may_change=True)
    row = scores.loc[[choice.run]]
    with standard_numerics(), modules_of(directory, meta, allow_import) as modules:
        trained = Setting.from_record(choice.setting, choice.record, modules)
        setting = _changed(trained, choice.changes, modules) if choice.changes else trained
        job = as_trained(setting.job, row.iloc[0].to_dict())
        stacked = fitted(by_path(load_policies(directory, row, trained.job, trained.label)), job)
        policy = with_keys(policy_template(job), jax.tree.map(operator.itemgetter(0), stacked))
        env = job.env.at_step(jnp.int32(job.steps_taken)).for_evaluation()
        imports = modules.watch.keep_loaded()
    record = setting.record
    if any(
        str(name).partition(":")[0] in record.sources for name in (record.cells.env, *record.env.values())
    ):
        env = _with_imports(env, imports)
    return TrainedPolicy(choice.run, env, job.method, jax.device_put(policy), imports)


def _changed(trained: Setting, arguments: Collection[str], modules: UserModules) -> Setting:
    changes = {}
    for name, values in parse_overrides(arguments).items():
        if len(values) != 1:
            raise ConfigError(f"{name} takes one value here, since a policy plays one task.")
        changes[name] = values[0]
    setting = changed_setting(trained, changes, modules)
    known = {f"env.{name.lower()}" for name in setting.record.env}
    for name in changes.keys() - known:
        raise unknown("key", name, known)
    return setting


def _with_imports(env: Env, imports: Imports) -> Env:
    """The same task, whose code may still import a module of the user's inside a function."""

    def lent(function: Callable) -> Callable:
        def call(*arguments: Any, **named: Any) -> Any:
            with imports():
                return function(*arguments, **named)

        return call

    cls = type(type(env).__name__, (type(env),), {"__module__": type(env).__module__})
    # Set afterwards: a class that defines `step` loses its parent's shortcuts.
    for name in ("reset", "step", "draw"):
        setattr(cls, name, lent(getattr(cls, name)))
    return cls(**{field.name: getattr(env, field.name) for field in dataclasses.fields(env) if field.init})

"""The tasks of JaxMARL's registry, as part of the compiled program."""

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdsa.envs.adapters.outside import OutsideTask, require, with_one_legal
from jaxdsa.envs.protocol import TimeStep
from jaxdsa.envs.smax.simulator import importing_jaxmarl
from jaxdsa.errors import ConfigError, unknown
from jaxdsa.keys import unrolled
from jaxdsa.settings import Options, setting

_RUN_TO_THEIR_LIMIT = ("mpe", "overcooked", "overcooked_v2", "coin_game", "storm")
_LONGEST_HANABI = 200  # turns: a card is drawn or a hint spent in each, and only a card gives a hint back


class _Simulator(NamedTuple):
    env: Any
    family: str  # its folder in JaxMARL
    choices: list[tuple[int, ...]]  # for each agent, the sizes of the parts of its action
    limit: int | None


class Episode(NamedTuple):
    world: Any
    age: Array
    earned: Array


class JaxMarlTask(OutsideTask):
    """A task of JaxMARL's registry with discrete actions, compiled with the learner."""

    task: str = setting("MPE_simple_spread_v3", "Its name in the registry.")

    @property
    def _simulator(self) -> _Simulator:
        return _build(self.task, self.options)

    @property
    def n_agents(self) -> int:
        return len(self._simulator.choices)

    @property
    def n_actions(self) -> int:
        return max(map(math.prod, self._simulator.choices))

    @property
    def episode_length(self) -> int:
        return min(filter(None, (self.horizon, self._simulator.limit)))

    @property
    def terminates(self) -> bool:  # type: ignore[override]
        return self._simulator.family not in _RUN_TO_THEIR_LIMIT

    def check(self) -> None:
        require("jaxmarl", "jaxmarl")
        if not (self._simulator.limit or self.horizon):
            raise ConfigError(f"{self.task} states no limit on an episode. Set env.horizon.")

    def describe(self) -> str:
        return self.describe_sizes(f"JaxMARL's {self.task}")

    def reset(self, key: Array) -> tuple[Episode, TimeStep]:
        obs, world = self._simulator.env.reset(unrolled(key))
        # Its reset and its step differ in their types, which a compiled loop does not allow.
        _, stepped, *_ = jax.eval_shape(self._step, key, world, jnp.zeros(self.n_agents, jnp.int32))
        episode = Episode(_typed_as(world, stepped), jnp.int32(0), jnp.float32(0))
        return episode, self._time_step(
            episode, obs, jnp.zeros(self.n_agents, jnp.float32), {"__all__": False}
        )

    def step(self, key: Array, state: Episode, actions: Array) -> tuple[Episode, TimeStep]:
        obs, world, rewards, dones, _ = self._step(key, state.world, actions)
        reward = jnp.concatenate(self._by_agent(rewards))
        episode = Episode(_typed_as(world, state.world), state.age + 1, state.earned + reward.sum())
        return episode, self._time_step(episode, obs, reward, dones)

    def _step(self, key: Array, world: Any, actions: Array) -> Any:
        env, _, choices, _ = self._simulator
        chosen = {
            name: action if len(sizes) == 1 else jnp.stack(jnp.unravel_index(action, sizes))
            for name, action, sizes in zip(env.agents, actions, choices, strict=True)
        }
        return env.step_env(unrolled(key), world, chosen)  # `step` would reset, and lose the last observation

    def _by_agent(self, values: Any) -> list[Array]:
        """A flat vector for each agent, from a mapping, a tuple, or arrays that have an axis of agents."""
        names = self._simulator.env.agents
        if isinstance(values, Mapping) and names[0] in values:
            values = [values[name] for name in names]
        elif not isinstance(values, tuple):
            values = [
                jax.tree.map(lambda leaf, i=i: leaf.take(i, leaf.shape.index(len(names))), values)
                for i in range(len(names))
            ]
        return [jnp.concatenate([jnp.float32(leaf).ravel() for leaf in jax.tree.leaves(x)]) for x in values]

    def _time_step(self, episode: Episode, obs: Any, reward: Array, dones: Mapping) -> TimeStep:
        (env, family, choices, limit), done = self._simulator, jnp.asarray(dones["__all__"], bool)
        alive = ~jnp.array([dones.get(name, False) for name in env.agents], bool)
        if family == "smax":
            units = getattr(episode.world, "state", episode.world).unit_alive
            alive = units[: self.n_agents]
            terminated = ~(units[: env.num_allies].any() & units[env.num_allies :].any())
        else:
            # JaxMARL has one flag for an end and a time limit. In these games the last turn is a rule.
            timed_out = (episode.age == limit) & (family not in ("switch_riddle", "hanabi"))
            terminated, alive = done & ~timed_out, alive | (done & timed_out)
        mask = jnp.arange(self.n_actions) < np.array([math.prod(sizes) for sizes in choices])[:, None]
        if family in ("smax", "hanabi"):
            legal = (env.get_legal_moves if family == "hanabi" else env.get_avail_actions)(episode.world)
            mask &= _padded(self._by_agent(legal)) > 0
        observed = _padded(self._by_agent(obs))
        has_state = isinstance(obs, Mapping) and "world_state" in obs
        return TimeStep(
            obs=observed,
            global_state=jnp.float32(obs["world_state"] if has_state else observed).ravel(),
            action_mask=with_one_legal(mask),
            alive=alive,
            reward=reward,
            terminated=terminated,
            truncated=~terminated & (done | (episode.age >= self.episode_length)),
            metrics={"team_return": episode.earned, "length": jnp.float32(episode.age)},
        )


def _padded(rows: list[Array]) -> Array:
    width = max(map(len, rows))
    return jnp.stack([jnp.pad(row, (0, width - len(row))) for row in rows])


def _typed_as(tree: Any, like: Any) -> Any:
    return jax.tree.map(
        lambda leaf, other: jnp.asarray(leaf).astype(other.dtype).reshape(other.shape), tree, like
    )


@functools.cache
def _build(task: str, options: Options) -> _Simulator:
    """One for each task, since its methods are compiled for the instance."""
    with importing_jaxmarl():
        import jaxmarl
        from jaxmarl.environments import overcooked_layouts
        from jaxmarl.environments.smax import map_name_to_scenario

        names = {name.lower(): name for name in jaxmarl.registered_envs}
        if (name := names.get(task.strip().lower())) is None:
            raise unknown("task of JaxMARL", task, names.values())
        arguments = dict(options)
        try:
            # Its constructors take objects for these, which a config can only name.
            if isinstance(arguments.get("scenario"), str):
                arguments["scenario"] = map_name_to_scenario(arguments["scenario"])
            if name == "overcooked" and isinstance(arguments.get("layout"), str):
                arguments["layout"] = overcooked_layouts[arguments["layout"]]
            env = jaxmarl.make(name, **arguments)
        except Exception as error:  # its constructors can raise anything
            raise ConfigError(f"Cannot use {name}: {type(error).__name__}: {error}") from error
        family = type(env).__module__.removeprefix("jaxmarl.environments.").partition(".")[0]
        return _Simulator(
            env, family, [_choices(name, env.action_space(a)) for a in env.agents], _limit(env, family)
        )


def _choices(task: str, space: Any) -> tuple[int, ...]:
    if hasattr(space, "n"):
        return (int(space.n),)
    if hasattr(space, "num_categories"):
        return tuple(np.asarray(space.num_categories).tolist())
    raise ConfigError(
        f"{task} has a continuous action space. Every learner here chooses among a finite number of actions. "
        "Use its discrete form if it has one, as with env.options={action_type: Discrete}, or act_type."
    )


def _limit(env: Any, family: str) -> int | None:
    if hasattr(env, "num_inner_steps"):
        return env.num_inner_steps * env.num_outer_steps
    if family == "hanabi":
        return _LONGEST_HANABI
    # These two compare the step with the limit before they count it.
    return env.max_steps + (family in ("mpe", "smax")) if hasattr(env, "max_steps") else None

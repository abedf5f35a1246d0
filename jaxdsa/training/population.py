"""Population-based training (Jaderberg et al. 2017), inside the compiled program."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxdsa.envs import Env
from jaxdsa.errors import ConfigError, unknown
from jaxdsa.methods.protocol import Method, Policy
from jaxdsa.methods.sizing import for_budget
from jaxdsa.settings import Declaration, as_arrays, declarations, parse, read
from jaxdsa.training import loop, result
from jaxdsa.training.budget import count_updates, updates_per_point
from jaxdsa.training.evaluation import EVAL_EPISODES, Evaluation, play_all, score
from jaxdsa.training.numerics import standard_numerics
from jaxdsa.training.result import Result
from jaxdsa.training.state import TrainState, streams

_NEAR_LIMIT = 1.05  # a cost this close counts as within its limit, since a few episodes measure it roughly
OPTIONS = {
    "size": Declaration(int, 8, "Members, each of which trains for `steps`.", low=2, high=4_096),
    "rounds": Declaration(int, 10, "Times that the members are ranked; 1 is random search.", low=1),
    "factor": Declaration(float, 1.5, "A copied value is multiplied or divided by this.", above=1),
    "episodes": Declaration(int, 2, "Episodes on which a member is ranked.", low=1, high=10_000),
}


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Population:
    """`ranges` holds (setting, low, high). The first values are drawn there; later ones may leave."""

    ranges: tuple[tuple[str, float, float], ...]
    size: int
    rounds: int
    factor: float
    episodes: int

    def values(self) -> dict[str, Any]:
        """Plain data, from which `make_population` makes an equal object."""
        ranges = {name: [low, high] for name, low, high in self.ranges}
        return {name: getattr(self, name) for name in OPTIONS} | ranges

    def check_budget(self, n_updates: int) -> None:
        if self.rounds > n_updates:
            raise ConfigError(
                f"pbt.rounds={self.rounds} exceeds the {n_updates} updates. Lower it, or raise steps."
            )


def make_population(method: Method, /, **settings: Any) -> Population:
    """A checked population: the `OPTIONS`, and `name=(low, high)` for each setting to search."""
    options = {
        name: parse(f"pbt.{name}", declared, settings.pop(name, declared.default))
        for name, declared in OPTIONS.items()
    }
    declared, ranges = declarations(method), []
    for name, bounds in sorted(settings.items()):
        if name not in declared:
            raise unknown("pbt setting", name, [*OPTIONS, *declared])
        if not declared[name].static and read(method, name) is None:
            raise ConfigError(f"pbt cannot search {name} while it is off. Give method.{name} a value too.")
        if declared[name].static or not isinstance(read(method, name), int | float):
            raise ConfigError(
                f"pbt cannot search {name}: members share one compiled program, which it would change. "
                f"Sweep method.{name} instead."
            )
        if not isinstance(bounds, list | tuple) or len(bounds) != 2 or None in bounds:
            raise ConfigError(f"pbt.{name} must be one range: [low, high], or [[low, high]] in a file.")
        low, high = sorted(parse(f"pbt.{name}", declared[name], bound) for bound in bounds)
        for bound in (low, high):
            method.replace(**{name: bound}).check()
        ranges.append((name, low, high))
    if not ranges:
        raise ConfigError("pbt needs a setting to search, such as pbt.lr=[1e-4,1e-2].")
    method.check_given(settings)
    return Population(tuple(ranges), **options)


class PopulationState(struct.PyTreeNode):
    members: TrainState  # every leaf starts with an axis of members
    key: Array  # for ranking and copying
    updates_done: Array
    population: Population = struct.field(pytree_node=False)


def _with_values(method: Method, values: dict[str, Array]) -> Method:
    def fitted(name: str, value: Array) -> Array:
        declared, kind = declarations(method)[name], jnp.result_type(read(method, name))
        value = jnp.clip(value, declared.low, declared.high)
        return (jnp.round(value) if jnp.issubdtype(kind, jnp.integer) else value).astype(kind)

    return method.replace(**{name: fitted(name, value) for name, value in values.items()})


def _perturbed(value: Array, factor: Array, is_share: bool) -> Array:
    """A share, such as γ, has its odds scaled, so that it can approach 1 as finely as 0."""
    return value * factor / (1 - value + value * factor) if is_share else value * factor


def init(
    key: Array,
    env: Env,
    method: Method,
    steps: int,
    population: Population,
    eval_episodes: int = EVAL_EPISODES,
    eval_points: int = 0,
    start_from: Policy | None = None,
) -> PopulationState:
    """Members have their own weights and choices, but meet the same episodes, which makes ranks fair."""
    options, method = (eval_episodes, eval_points, start_from), for_budget(method, env, steps)
    population.check_budget(count_updates(method, steps))
    shared, method = streams(key), as_arrays(method)
    ranking_key, members_key = jax.random.split(shared.method)

    def member(keys: Array) -> TrainState:
        uniforms = jax.random.uniform(keys[0], (len(population.ranges),))
        drawn = {
            name: low * (high / low) ** u if low > 0 else low + (high - low) * u
            for (name, low, high), u in zip(population.ranges, uniforms, strict=True)
        }
        return loop.init_from(
            shared._replace(method=keys[1]), env, _with_values(method, drawn), steps, *options
        )

    members = jax.vmap(member)(jax.random.split(members_key, (population.size, 2)))
    return PopulationState(members, ranking_key, jnp.int32(0), population)


def _ranking(key: Array, members: TrainState, episodes: int) -> Array:
    """The members' indices, best first. Those who break a cost limit follow, and diverged ones come last."""

    def badness(member: TrainState) -> tuple[Array, Array]:
        env, method = member.env.at_step(member.clock.step), member.method
        scores, metric = score(key, env, method, member.policy, episodes)[0], env.objective or env.main_metric
        loss, excess = scores[metric] if metric in env.lower_is_better else -scores[metric], jnp.float32(0)
        if (limit := method.cost_limit) is not None and env.cost_metric:
            excess = jnp.maximum(scores[env.cost_metric] - _NEAR_LIMIT * limit, 0)
        return loss, jnp.where(result.has_diverged(member) | jnp.isnan(loss), jnp.inf, excess)

    return jnp.lexsort(jax.vmap(badness)(members))


def _replace_worst(state: PopulationState) -> TrainState:
    """Each of the worst quarter takes the learning and the perturbed values of one of the best quarter."""
    members, population = state.members, state.population
    rank_key, donor_key, factor_key = jax.random.split(jax.random.fold_in(state.key, state.updates_done), 3)
    order, count = _ranking(rank_key, members, population.episodes), max(population.size // 4, 1)
    worst, donors = order[-count:], jax.random.choice(donor_key, order[:count], (count,))
    factors = population.factor ** jax.random.rademacher(factor_key, (count, len(population.ranges)))

    declared = declarations(members.method)
    shares = [
        n for n, _, high in population.ranges if declared[n].high == 1 or (declared[n].share and high <= 1)
    ]

    def succeed(heir: TrainState, donor: TrainState, factors: Array) -> TrainState:
        method = donor.method
        values = {
            name: _perturbed(read(method, name), factor, name in shares)
            for (name, _, _), factor in zip(population.ranges, factors, strict=True)
        }
        learner = method.inherit(heir.learner, donor.learner)
        # The heir stays in its own episodes, which its replay continues.
        own = {"streams": heir.streams, "envs": heir.envs, "broken_rule": heir.broken_rule}
        return donor.replace(method=_with_values(method, values), learner=learner, **own)

    heirs = jax.vmap(succeed)(_rows(members, worst), _rows(members, donors), factors)
    return jax.tree.map(lambda all_, new: all_.at[worst].set(new), members, heirs)


def _rows(members: TrainState, rows: Array) -> TrainState:
    return jax.tree.map(lambda leaf: leaf[rows], members)


def step(state: PopulationState) -> PopulationState:
    done, n_updates = state.updates_done, state.members.n_updates
    members = jax.vmap(lambda member: loop.step(member.replace(updates_done=done)))(state.members)
    state = state.replace(members=members, updates_done=done + 1)
    ends = jnp.array(
        [n_updates * index // state.population.rounds for index in range(state.population.rounds)]
    )
    return state.replace(
        members=jax.lax.cond(jnp.any(ends == done + 1), _replace_worst, lambda _: members, state)
    )


def conclude(state: PopulationState, eval_episodes: int) -> tuple[Result, Evaluation]:
    """The best member, scored on episodes that did not choose it. The curve is that of its ancestors."""
    key = jax.random.fold_in(state.key, state.updates_done)
    winner = _rows(state.members, _ranking(key, state.members, state.population.episodes)[0])
    values = {name: read(winner.method, name) for name, _, _ in state.population.ranges}
    concluded, begun = result.conclude(
        winner.replace(broken_rule=state.members.broken_rule.max()), eval_episodes
    )
    return concluded._replace(settings=values, run=concluded.run._replace(population=state.population)), begun


def curves(state: PopulationState) -> dict[str, Array]:
    """Those of the member that has lately scored best in training, since the winner is not yet known."""
    members, env = state.members, state.members.env
    found, metric = jax.vmap(result.curves)(members), env.objective or env.main_metric
    latest = found[metric][:, jnp.maximum(state.updates_done - 1, 0) // updates_per_point(members.n_updates)]
    loss = latest if metric in env.lower_is_better else -latest
    leader = jnp.argmin(jnp.where(jnp.isnan(loss), jnp.inf, loss))
    return {name: curve[leader] for name, curve in found.items()}


def pbt(
    key: Array,
    env: Env,
    method: Method,
    steps: int,
    eval_episodes: int = EVAL_EPISODES,
    eval_points: int = 0,
    start_from: Policy | None = None,
    **settings: Any,
) -> Result:
    """As `train`, for a population's winner: `pbt(key, env, method, 24_000, size=8, lr=(1e-4, 1e-2))`."""
    return _train(
        key, env, method, steps, make_population(method, **settings), eval_episodes, eval_points, start_from
    )


@functools.partial(jax.jit, static_argnums=(3, 4, 5, 6))
@standard_numerics()
def _train(
    key: Array,
    env: Env,
    method: Method,
    steps: int,
    population: Population,
    episodes: int,
    points: int,
    start_from: Policy | None,
) -> Result:
    state = init(key, env, method, steps, population, episodes, points, start_from)
    state, _ = jax.lax.scan(lambda state, _: (step(state), None), state, length=state.members.n_updates)
    concluded, begun = conclude(state, episodes)
    return result.complete(concluded, play_all(begun))

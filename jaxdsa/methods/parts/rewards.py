"""Reward terms: they change the rewards that are learned from, and never those that are scored."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxdsa.envs import Env
from jaxdsa.errors import ConfigError
from jaxdsa.methods.losses import masked_mean
from jaxdsa.methods.protocol import REMEMBERED, Clock, Trajectory
from jaxdsa.methods.sampling import pick
from jaxdsa.networks.channels import ChannelEncoder
from jaxdsa.settings import Settings, setting

# Tuned on the spectrum task with seeds from 1,000. Weaker gains leave single runs far from the limit.
_SMOOTHING, _PROPORTIONAL, _INTEGRAL = 0.3, 12.0, 0.1
_NOVEL_TRIES, _SETTLING, _EXPLORING = 1.5, 110, 500


class RewardTerm(Settings):
    """The task's rewards as they are. Subclass it and define `__call__`."""

    reads: ClassVar[tuple[str, ...]] = ()  # the keys of `ts.extras` that it gets in `trajectory.feedback`
    reads_state: ClassVar[bool] = False  # it gets the task's own state, in `trajectory.state`

    def init(self, env: Env) -> Any:
        """Its state, such as counts, which lasts for the run."""
        return None

    def __call__(
        self, env: Env, state: Any, trajectory: Trajectory, clock: Clock
    ) -> tuple[Any, Array, dict[str, Array]]:
        """The next state, the rewards [T, E, N] that replace `trajectory.reward`, and diagnostics."""
        return state, trajectory.reward, {}

    def check_method(self, method: Any) -> None:
        """Raise ConfigError if the term does not go with the method's other parts."""

    def check_task(self, env: Env) -> None:
        """The same for the task."""


class Difference(RewardTerm):
    """Each agent is paid what it adds to the team's reward, so it feels its own effect and no one else's."""

    novelty: float | None = setting(
        None, "A first success on a channel is paid this many times over.", low=0, static=False
    )

    reads_state: ClassVar[bool] = True

    def __call__(
        self, env: Env, state: None, trajectory: Trajectory, clock: Clock
    ) -> tuple[None, Array, dict[str, Array]]:
        actions = trajectory.actions
        rewards = jax.vmap(jax.vmap(env.difference_rewards))(trajectory.state, actions)
        if self.novelty is not None:
            # A better channel pays for thousands of slots, far past any discount that a critic can follow.
            # This stands in for that gain, once the group has settled, and less as the radio gets older.
            recalled = trajectory.view.extras[REMEMBERED]
            fresh, age = jnp.exp(-pick(recalled.tries, actions) / _NOVEL_TRIES), recalled.age + 1e-6
            season = jnp.clip(jnp.minimum(age / _SETTLING - 1, _EXPLORING / age), 0, 1)
            rewards += self.novelty * fresh * season * jnp.maximum(trajectory.reward, 0)
        return None, rewards, {}

    def check_method(self, method: Any) -> None:
        if self.novelty is not None and not isinstance(method.encoder, ChannelEncoder):
            raise ConfigError("novelty counts a radio's tries with encoder=channels. Set that too.")

    def check_task(self, env: Env) -> None:
        if type(env).difference_rewards is Env.difference_rewards:
            raise ConfigError(
                f"reward_term=difference needs {type(env).__name__} to define difference_rewards for its own "
                "step. Define it, or set reward_term=none."
            )


class Multiplier(NamedTuple):
    price: Array  # taken from the reward for each unit of cost
    integral: Array
    cost: Array  # a moving average
    sums: Array  # of the absolute reward and of the cost, over all rollouts so far

    @classmethod
    def initial(cls) -> "Multiplier":
        return cls(jnp.float32(0), jnp.float32(0), jnp.float32(0), jnp.zeros(2, jnp.float32))

    def after(self, reward: Array, latest: Array, limit: float) -> "Multiplier":
        """From a rollout's mean absolute reward and mean cost.

        The integral alone would swing for ever, since reward and cost both grow in step with sending.
        """
        sums = self.sums + jnp.stack([reward, latest + 1e-12])
        cost = self.cost + _SMOOTHING * (latest - self.cost)
        # In units of the reward that a unit of cost has come with, no gain depends on the task's scale.
        excess = sums[0] / sums[1] * (cost - limit) / jnp.maximum(cost, limit)
        integral = jnp.maximum(self.integral + _INTEGRAL * excess, 0)
        return Multiplier(jnp.maximum(integral + _PROPORTIONAL * excess, 0), integral, cost, sums)


class CostPenalty(RewardTerm):
    """A Lagrange multiplier that holds the mean cost at `aim`, as a PI controller (Stooke et al. 2020)."""

    aim: float = 0.0

    reads: ClassVar[tuple[str, ...]] = ("cost",)

    def init(self, env: Env) -> Multiplier:
        return Multiplier.initial()

    def __call__(
        self, env: Env, state: Multiplier, trajectory: Trajectory, clock: Clock
    ) -> tuple[Multiplier, Array, dict[str, Array]]:
        costs, alive = trajectory.feedback["cost"], trajectory.view.alive
        adjusted = state.after(
            masked_mean(jnp.abs(trajectory.reward), alive), masked_mean(costs, alive), self.aim
        )
        # A rollout in which nobody took part says nothing about the cost.
        state = optax.tree.where(alive.any(), adjusted, state)
        return state, trajectory.reward - state.price * costs, {"cost_price": state.price}


REWARD_TERMS: dict[str, type[RewardTerm]] = {"none": RewardTerm, "difference": Difference}

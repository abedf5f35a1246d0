"""What a method is: how its agents act in one environment, and how it learns from a rollout of several."""

import dataclasses
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxdsa.envs import Env, TimeStep, View
from jaxdsa.errors import ConfigError
from jaxdsa.keys import ordinary
from jaxdsa.settings import NOT_A_SETTING, Settings, setting

REMEMBERED = "remembered"  # the key of `view.extras` under which a learner keeps what its encoder recalls


class Clock(NamedTuple):
    """How far training is, in environment steps over all parallel environments."""

    step: Array
    total: int

    def progress(self, lag: int = 0) -> Array:
        """The share of the budget spent `lag` steps ago. It stays at 1 in a loop that runs on past that."""
        return jnp.minimum((self.step - lag) / self.total, 1)


class Decision(NamedTuple):
    memory: Any
    actions: Array  # int32 [N]
    notes: Any = None  # comes back in the trajectory


class Update(NamedTuple):
    """What `update` returns in place of the bare state, if it has diagnostics."""

    state: Any
    logs: dict[str, Array]  # scalars, each of which becomes the curve learn_<name>; NaN if not measured


class Trajectory(NamedTuple):
    """A rollout. Arrays start with [T, E]: time and parallel environments."""

    view: View
    actions: Array
    notes: Any
    reward: Array  # [T, E, N]
    terminated: Array
    done: Array  # terminated or truncated
    record: Any  # the task's record of `view`
    next_record: Any  # and of the true successor, before any reset
    last_successors: View  # [S, E]: true successors of the last S steps; an earlier step's is the next view
    first_memory: Any  # [E]: the memory before the first step
    feedback: Any = None  # the extras that the method reads, as each step returned them
    last_memories: Any = None  # [S, E]: the memory after each of the last S steps
    state: Any = None  # the task's own before each step, if the method `reads_state`

    @property
    def next_view(self) -> View:
        """Each step's true successor, before any reset."""
        stop = 1 + len(self.actions) - len(self.last_successors.age)
        return jax.tree.map(
            lambda now, last: jnp.concatenate([now[1:stop], last]), self.view, self.last_successors
        )


class Policy(NamedTuple):
    """All that a trained method needs in order to act."""

    params: Any
    memory: Any


class Method(Settings):
    """A method. Only `act` is required. `begin`, `act` and `observe` handle one environment."""

    n_envs: int = setting(1, "Environments that one run plays side by side.", low=1, high=65_536)
    rollout_length: int = setting(120, "Steps of each environment between updates.", low=1, high=1_000_000)
    # The settings that `make_method` derived from a budget, with their values. See sizing.py.
    derived: tuple[tuple[str, Any], ...] = dataclasses.field(
        default=(), metadata=NOT_A_SETTING, repr=False, compare=False
    )

    if TYPE_CHECKING:

        @property
        def cost_limit(self) -> float | None: ...
    else:
        cost_limit = None  # a method that declares this setting is ranked by it in a population

    @property
    def evaluation_mode(self) -> str:
        """How `act` chooses once deployed: greedy, sampled, or continued from training."""
        return "continued"

    @property
    def reads(self) -> tuple[str, ...]:
        """The keys of `ts.extras` that the method gets. It sees no others."""
        return ()

    @property
    def reads_state(self) -> bool:
        """Whether `update` gets `trajectory.state`."""
        return False

    @property
    def forgets(self) -> bool:
        """Whether each episode starts its memory anew, so that a policy need not keep the memory's sizes."""
        return False

    @property
    def settles(self) -> bool:
        """Whether its agents sort themselves out anew in each episode, which a report then pictures."""
        return False

    @property
    def privileges(self) -> tuple[str, ...]:
        """What a deployed agent is told beyond its own observations. Tables print these phrases."""
        return ()

    @property
    def min_steps(self) -> int:
        """The smallest budget in which the method learns anything."""
        return 1

    @property
    def deployed_cost_limit(self) -> float | None:
        """The limit on the deployed policy's mean cost, if the method has one."""
        return None

    def replace(self, **changes: Any) -> Self:
        derived = tuple(pair for pair in self.derived if pair[0] not in changes)
        return dataclasses.replace(super().replace(**changes), derived=derived)

    def check_given(self, names: Collection[str]) -> None:
        """Raise ConfigError if one of these settings, chosen by the user, can have no effect."""

    def check_task(self, env: Env) -> None:
        """Raise ConfigError, with the reason, if the method cannot work on `env`."""

    def check_training(self, env: Env) -> None:
        """The same for what matters only in training, so that a trained policy can still be scored."""

    def training_task(self, env: Env, steps: int) -> Env:
        """What a run of `steps` plays in place of `env`. Only a method that `forgets` may change it."""
        return env

    def init(self, key: Array, env: Env, steps: int) -> Any:
        """The state of learning, shared by a run's environments: weights, optimiser, replay."""
        return None

    def params(self, learner: Any) -> Any:
        """The part of the state of learning that `act` needs."""
        return None

    def warm_start(self, learner: Any, params: Any) -> Any:
        """The initial state of learning with the parameters of an earlier run, for `start_from`."""
        if jax.tree.leaves(params):
            raise ConfigError(
                f"start_from needs {type(self).__name__} to define warm_start(learner, params)."
            )
        return learner

    def safest_params(self, env: Env, learner: Any) -> Any:
        """Parameters of low cost, towards which a policy over its `deployed_cost_limit` is moved."""
        raise NotImplementedError

    def begin(self, key: Array, env: Env, steps: int) -> Any:
        """The agents' memory at the start of a run. It lasts across episodes and into evaluation."""
        return None

    def draw(self, key: Array, env: Env) -> Any:
        """What `act` gets as `draws`. Random numbers drawn here are drawn for a rollout at once."""
        return ordinary(key)

    def act(
        self, draws: Any, env: Env, params: Any, memory: Any, view: View, clock: Clock | None
    ) -> Decision:
        """Choose one action for each agent. `clock` is None once the policy is deployed."""
        raise NotImplementedError

    def observe(self, env: Env, memory: Any, actions: Array, ts: TimeStep) -> Any:
        """The memory after the outcome of `actions`, an episode's last step included."""
        return memory

    def update(self, key: Array, env: Env, learner: Any, trajectory: Trajectory, clock: Clock) -> Any:
        """The state of learning, or an `Update`, after a rollout at whose end `clock` stands."""
        return learner

    def inherit(self, learner: Any, donor: Any) -> Any:
        """The state of learning after taking over that of a better member of a population."""
        return donor

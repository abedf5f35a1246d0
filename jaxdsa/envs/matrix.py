"""Cooperative matrix games, small enough that what each method should learn is known."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdsa.envs.protocol import Env, TimeStep
from jaxdsa.errors import ConfigError
from jaxdsa.settings import setting

# A payoff table for each state. Rows are agent 0's actions.
GAMES: dict[str, list] = {
    "anti_coordination": [[[0, 1], [1, 0]]],
    "non_monotonic": [[[8, -12, -12], [-12, 0, 0], [-12, 0, 0]]],
    "two_step": [[[0, 0], [0, 0]], [[7, 7], [7, 7]], [[0, 1], [1, 8]]],
}


class MatrixGame(Env):
    """Two agents share a payoff. In `two_step`, agent 0's first action picks the table that is played."""

    game: str = setting("anti_coordination", "A built-in game.", choices=tuple(GAMES))
    payoff: tuple[tuple[float, ...], ...] | None = setting(
        None, "A square table to play once, in place of a built-in game. Rows are agent 0's actions."
    )

    n_agents: ClassVar[int] = 2
    family: ClassVar[str] = "matrix"
    default_steps: ClassVar[int] = 60_000

    @property
    def tables(self) -> np.ndarray:
        return np.array(GAMES[self.game] if self.payoff is None else [self.payoff], np.float32)

    @property
    def n_actions(self) -> int:
        return self.tables.shape[-1]

    @property
    def episode_length(self) -> int:
        return 1 if len(self.tables) == 1 else 2

    def reset(self, key: Array) -> tuple[Array, TimeStep]:
        state = jnp.int32(0)
        return state, self._time_step(state, jnp.float32(0), jnp.bool_(False))

    def step(self, key: Array, state: Array, actions: Array) -> tuple[Array, TimeStep]:
        reward = jnp.asarray(self.tables)[state, actions[0], actions[1]]
        over = (state > 0) | (self.episode_length == 1)
        state = jnp.where(over, state, 1 + actions[0])
        return state, self._time_step(state, reward, over)

    def _time_step(self, state: Array, reward: Array, over: Array) -> TimeStep:
        seen = jax.nn.one_hot(state, len(self.tables))
        return TimeStep(
            obs=jnp.stack([seen, seen]),
            global_state=seen,
            action_mask=jnp.ones((2, self.n_actions), bool),
            alive=jnp.ones(2, bool),
            reward=jnp.stack([reward, reward]),
            terminated=over,
            truncated=jnp.bool_(False),
        )

    def check(self) -> None:
        if self.payoff is None:
            return
        if self.game != "anti_coordination":
            raise ConfigError(f"payoff would replace game={self.game}. Give only one of them.")
        if not self.payoff or any(len(row) != len(self.payoff) for row in self.payoff):
            raise ConfigError("payoff must be a square table, such as [[1, 0], [0, 1]].")

    def exact_values(self) -> dict[str, dict[str, float]]:
        paying = self.tables[self.episode_length - 1 :]
        return {"Random": {"return": float(paying.mean())}, "Upper bound": {"return": float(paying.max())}}

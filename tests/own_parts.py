"""One part of each kind, as a user would write it."""

import flax.linen as nn
import jax
import jax.numpy as jnp

import jaxdsa


class LSTM(jaxdsa.Core):
    leak: float = jaxdsa.setting(0.0, "Share of the cell state lost in each step.", low=0, high=1)

    def initial_carry(self, n_agents):
        return jnp.zeros((n_agents, self.hidden)), jnp.zeros((n_agents, self.hidden))

    @nn.compact
    def step(self, carry, features):
        (cell, hidden), output = nn.LSTMCell(self.hidden)(carry, features)
        self.log("cell_size", jnp.abs(cell))
        return ((1 - self.leak) * cell, hidden), output


class Squares(jaxdsa.Encoder):
    width: int = jaxdsa.setting(6, "", low=1)

    def inputs(self, env, view):
        return {"plain": view.obs, "squared": view.obs**2}

    @nn.compact
    def __call__(self, inputs):
        self.log("width", self.width)
        return nn.tanh(nn.Dense(self.width)(inputs["plain"]) + nn.Dense(self.width)(inputs["squared"]))


class InTurn(jaxdsa.Head):
    """The second agent sees what the first does."""

    privileges = ("the first agent's action",)

    @nn.compact
    def __call__(self, features, actions):
        second = jnp.arange(actions.shape[-1])[:, None] > 0
        seen = jax.nn.one_hot(actions[..., :1], self.n_actions) * second
        return self.output_layers(jnp.concatenate([features, seen], axis=-1), self.n_actions)

    def select(self, features, mask, rule):
        actions = rule(self(features, jnp.zeros(mask.shape[:-1], int)), mask)
        return rule(self(features, actions), mask)


class Predict(jaxdsa.Auxiliary):
    predict_weight: float = jaxdsa.setting(1.0, "", low=0)

    @nn.compact
    def __call__(self, inputs):
        guess = nn.Dense(inputs.view.obs.shape[-1])(inputs.features)
        error = inputs.mean(((guess - inputs.next_view.obs) ** 2).mean(axis=-1))
        return self.predict_weight * error, {"prediction_error": error}


class Prefer(jaxdsa.RewardTerm):
    """Pays for action 1, and counts its rollouts."""

    bonus: float = jaxdsa.setting(0.0, "")

    def init(self, env):
        return jnp.float32(0)

    def __call__(self, env, count, trajectory, clock):
        return count + 1, trajectory.reward + self.bonus * (trajectory.actions == 1), {"rollouts": count + 1}


class Recent(jaxdsa.Replay):
    def sample(self, key, env, buffer, shape, clock):
        return self.sample_by(key, env, buffer, shape, 1.0 + buffer.positions)

    def logs(self, buffer):
        return {"rows": buffer.written.sum()}


class OneStep(jaxdsa.Advantage):
    def __call__(self, inputs):
        return inputs.rewards - inputs.values, {"reward": inputs.rewards}

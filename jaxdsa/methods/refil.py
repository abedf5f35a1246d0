"""REFIL (Iqbal et al. 2021): the Q-learner on entities, also trained on imagined splits into two groups."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxdsa.envs import Env
from jaxdsa.errors import ConfigError
from jaxdsa.methods.learner import during, entities_of
from jaxdsa.methods.parts.replay import Batch
from jaxdsa.methods.protocol import View
from jaxdsa.methods.q_learning import QLearner, Utilities, Weights
from jaxdsa.methods.sampling import pick
from jaxdsa.networks.agent import AgentInputs, AgentNetwork
from jaxdsa.networks.layers import apply
from jaxdsa.networks.mixers import AttentionMixer
from jaxdsa.settings import setting


class Refil(QLearner):
    heads: int = setting(4, "Attention heads of the agent network.", low=1, high=64)
    imagine_weight: float = setting(0.5, "Share of the loss that comes from imagined groups.", low=0, high=1)

    def check(self) -> None:
        super().check()
        if not isinstance(self.mixer, AttentionMixer):
            raise ConfigError("REFIL mixes imagined groups of entities, which takes mixer=attention.")
        if self.hidden % self.heads:
            raise ConfigError(f"heads={self.heads} must divide hidden={self.hidden}.")

    def agents(self, env: Env) -> AgentNetwork:
        return super().agents(env).clone(heads=self.heads)

    def inputs(self, env: Env, view: View) -> AgentInputs:
        entities = entities_of(env, view)
        plain = super().inputs(env, view._replace(obs=view.obs[..., :0]))
        return plain._replace(entities=entities.seen, visible=entities.seen_index >= 0)

    def imagined(
        self, key: Array, env: Env, weights: Weights, batch: Batch, now: Utilities, group: Array
    ) -> Array:
        """Q_aux [L, B]: the mix of in-group and out-group utilities, for bool `group` [B, E]."""
        together = group[:, : env.n_agents, None] == group[:, None, :]
        pairs = jnp.stack([together, ~together])[:, None]
        inputs, seen_index = self.inputs(env, batch.views), entities_of(env, batch.views).seen_index

        def utilities_under(allowed: Array) -> Array:
            visible = (seen_index >= 0) & jnp.take_along_axis(allowed, seen_index, axis=-1, mode="clip")
            partial, _ = self.utilities(key, env, weights.agents, inputs._replace(visible=visible))
            return pick(partial.q, batch.actions)

        team = self.team(env, now, during(batch.views, self.burn_in, -1), batch.actions)
        team = team._replace(utilities=jnp.concatenate(jax.vmap(utilities_under)(pairs), axis=-1))
        return apply(self.mixer, weights.mixer, team, pairs)

    def errors(
        self, key: Array, env: Env, weights: Weights, batch: Batch, now: Utilities, targets: Array
    ) -> Array:
        group_key, noise_key = jax.random.split(key)
        _, size, n_entities = entities_of(env, batch.views).present.shape
        uniforms = jax.random.uniform(group_key, (size, 1 + n_entities))
        imagined = self.imagined(noise_key, env, weights, batch, now, uniforms[:, 1:] < uniforms[:, :1])
        real = super().errors(noise_key, env, weights, batch, now, targets)
        return (1 - self.imagine_weight) * real + self.imagine_weight * (imagined[..., None] - targets) ** 2

"""Further losses, which either learner adds to its own."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxdsa.envs import Env, View
from jaxdsa.errors import ConfigError
from jaxdsa.methods.losses import masked_mean
from jaxdsa.methods.sampling import pick
from jaxdsa.networks.encoders import EntityAttention
from jaxdsa.networks.mixers import AttentionMixer
from jaxdsa.networks.part import Logs, Part, apply
from jaxdsa.settings import setting


class LossInputs(NamedTuple):
    """The batch of one gradient step. Gradients flow through `features`, `scores` and `weights`."""

    view: View  # [T, B]
    next_view: View
    actions: Array  # int32 [T, B, N]
    rewards: Array  # [T, B, N or 1], as they are learned from
    valid: Array  # bool [T, B]: False for padding
    features: Array  # [T, B, N, H]: the core's output
    scores: Array  # [T, B, N, A]: Q-values or logits, before the mask
    targets: Array  # [T, B, N or 1]: TD targets, or the critic's targets in its own units
    key: Array
    env: Env
    method: Any
    weights: Any  # all that the learner trains
    batch: Any  # the learner's own: a `Batch` or a `PpoBatch`

    def mean(self, values: Array) -> Array:
        """The mean of values [T, B, N] over the steps that are not padding and the agents that are alive."""
        return masked_mean(values, self.valid[..., None] & self.view.alive)


class Auxiliary(Part):
    """No further loss. Subclass it and define `__call__`; any layers in it are trained with the rest."""

    def __call__(self, inputs: LossInputs) -> tuple[Array | float, Logs]:
        """A scalar to add to the learner's loss, and diagnostics."""
        return 0.0, {}

    @property
    def main_weight(self) -> Array | float:
        """The factor on the learner's own loss."""
        return 1.0

    def at_step(self, step: Array) -> Self:
        """The loss as it is after `step` environment steps, for one that has a schedule."""
        return self

    def warm_started(self, variables: Any) -> Any:
        """Its variables in a run that starts from a trained policy."""
        return variables

    def check_method(self, method: Any) -> None:
        """Raise ConfigError if the loss does not go with the method's other parts."""


class ImaginedGroups(Auxiliary):
    """REFIL's loss (Iqbal et al. 2021): the TD error again, with the entities in two random groups."""

    imagine_weight: float = setting(0.5, "Share of the loss that comes from imagined groups.", low=0, high=1)

    def __call__(self, inputs: LossInputs) -> tuple[Array, Logs]:
        group_key, noise_key = jax.random.split(inputs.key)
        _, size, n_entities = inputs.view.entities(inputs.env).present.shape
        uniforms = jax.random.uniform(group_key, (size, 1 + n_entities), jnp.float32)
        values = self.imagined(inputs._replace(key=noise_key), uniforms[:, 1:] < uniforms[:, :1])
        errors = (values[..., None] - inputs.targets) ** 2 * jnp.asarray(inputs.batch.weights)[..., None]
        loss = masked_mean(errors, inputs.valid[..., None])
        return self.imagine_weight * loss, {"imagined_loss": loss}

    def imagined(self, inputs: LossInputs, group: Array) -> Array:
        """Q_aux [T, B]: the mix of in-group and out-group utilities, for bool `group` [B, E]."""
        env, method, batch = inputs.env, inputs.method, inputs.batch
        together = group[:, : env.n_agents, None] == group[:, None, :]
        pairs = jnp.stack([together, ~together])[:, None]
        whole, seen_index = method.inputs(env, batch.views), batch.views.entities(env).seen_index

        def utilities_under(allowed: Array) -> Array:
            visible = whole.observed.visible & jnp.take_along_axis(allowed, seen_index, axis=-1, mode="clip")
            masked = whole._replace(observed=whole.observed._replace(visible=visible))
            return method.utilities(inputs.key, env, inputs.weights.agents, batch, masked)[0].scores

        scores = jax.vmap(utilities_under)(pairs)
        team = method.team(env, inputs.view, inputs.features, inputs.actions, inputs.scores)
        team = team._replace(utilities=jnp.concatenate(pick(scores, inputs.actions), axis=-1))
        return apply(method.mixer, inputs.weights.mixer, team, pairs)

    @property
    def main_weight(self) -> float:
        return 1 - self.imagine_weight

    def check_method(self, method: Any) -> None:
        mixer = getattr(method, "mixer", None)
        if not (isinstance(mixer, AttentionMixer) and isinstance(method.encoder, EntityAttention)):
            raise ConfigError(
                "Imagined groups of entities take a Q-learner with mixer=attention and encoder=entities."
            )

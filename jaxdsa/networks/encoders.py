"""Encoders: from what an agent observes to one vector, which the agent network's dense layers take."""

from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
from jax import Array

from jaxdsa.envs import Env, View
from jaxdsa.errors import ConfigError
from jaxdsa.networks.layers import attend
from jaxdsa.networks.part import AgentPart
from jaxdsa.settings import setting


class Encoder(AgentPart):
    """Subclass this and define `inputs`, `__call__` or both. As it is, it passes the observation on."""

    normalized: ClassVar[bool] = True  # with `normalize_inputs`, `__call__` gets its floats normalised

    def inputs(self, env: Env, view: View) -> Any:
        """Arrays [T, ..., N, ...] from views [T, ...]. No weights can be used here."""
        return view.obs

    def __call__(self, inputs: Any) -> Array:
        """Features [T, ..., N, F], of any width."""
        return inputs

    def real_rows(self, inputs: Any) -> Array | None:
        """If the inputs are like rows [..., N, M, G], which then share their moments: those that count."""
        return None

    def initial_memory(self, n_agents: int) -> Any:
        """Arrays [N, ...] that `remember` starts from in each episode, and when an agent comes back."""
        return None

    def remember(self, memory: Any, inputs: Any) -> tuple[Any, Any]:
        """From one step's inputs [..., N, ...]: the next memory, and what `__call__` gets in their place.

        No weights can be used here, so learning needs no gradient through time.
        """
        raise NotImplementedError

    @property
    def remembers(self) -> bool:
        return type(self).remember is not Encoder.remember


class SeenEntities(NamedTuple):
    features: Array  # [T, ..., N, M, G]; row 0 is the agent itself
    visible: Array  # bool [T, ..., N, M]


class EntityAttention(Encoder):
    """Each agent attends to the entities that it sees (Iqbal et al. 2021)."""

    heads: int = setting(4, "Attention heads of the agent network.", low=1, high=64)

    def check(self) -> None:
        if self.hidden % self.heads:
            raise ConfigError(f"heads={self.heads} must divide hidden={self.hidden}.")

    def inputs(self, env: Env, view: View) -> SeenEntities:
        entities = view.entities(env)
        return SeenEntities(entities.seen, entities.seen_index >= 0)

    def real_rows(self, inputs: SeenEntities) -> Array:
        return inputs.visible

    @nn.compact
    def __call__(self, inputs: SeenEntities) -> Array:
        return attend(inputs.features, inputs.visible[..., None, :], self.hidden, self.heads)[..., 0, :]

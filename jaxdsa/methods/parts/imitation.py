"""Learning from a protocol's choices, in the situations that the learner's own play leads to."""

from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxdsa.errors import ConfigError
from jaxdsa.methods.access.hold_and_probe import HoldRule
from jaxdsa.methods.parts.auxiliary import Auxiliary, LossInputs
from jaxdsa.methods.protocol import REMEMBERED
from jaxdsa.methods.sampling import policy
from jaxdsa.networks.channels import ChannelEncoder
from jaxdsa.networks.part import Logs
from jaxdsa.settings import part, setting


class Imitation(Auxiliary):
    """The cross-entropy from the teacher's chances to the softmax of the scores (Ross et al. 2011)."""

    teacher: HoldRule = part("hold_and_probe", "Whose choices are imitated.", {"hold_and_probe": HoldRule})
    imitation: float = setting(10.0, "Weight of the imitation at first.", low=0)
    imitation_steps: int = setting(
        4_000, "After these it falls with the cube of the step.", low=1, high=10**9, static=False
    )
    imitation_floor: float = setting(0.01, "The weight that stays.", low=0)
    waiting_floor: float = setting(
        0.0, "What is added to it for a radio that has long been waiting for a channel.", low=0
    )
    barrier: float = setting(
        2e-4, "Weight of imitating a uniform choice, which keeps every action within reach.", low=0
    )

    def at_step(self, step: Array) -> Self:
        return self.clone(imitation=self.imitation * jnp.minimum(self.imitation_steps / step, 1) ** 3)

    @nn.compact
    def __call__(self, inputs: LossInputs) -> tuple[Array, Logs]:
        recalled, mask = inputs.view.extras[REMEMBERED], inputs.view.action_mask
        tenure = recalled.tenure
        if self.teacher.turn is None:
            # The rule's own play has ACKs on one channel at a time. A learner that has had some on several
            # is taught to hold the most promising, or a successful probe would never be followed up.
            tenure = tenure._replace(held=recalled.hope + 1)
        taught = self.teacher.chances(tenure, mask, recalled.park)
        log_chances = policy(inputs.scores, mask).logits
        untrained = self.variable("constants", "untrained", lambda: jnp.float32(1)).value
        weight = untrained * self.imitation + self.imitation_floor
        if self.teacher.patience is not None:
            # Left to themselves, two waiting radios can both stop probing, and never find the last channel.
            waiting = (tenure.dry >= self.teacher.patience) & (tenure.last == recalled.park + 1)
            weight += self.waiting_floor * waiting
        errors = -jnp.where(mask, taught * log_chances, 0).sum(axis=-1)
        narrowness = inputs.mean(-jnp.where(mask, log_chances, 0).sum(axis=-1) / mask.sum(axis=-1))
        return inputs.mean(weight * errors) + self.barrier * narrowness, {
            "imitation_loss": inputs.mean(errors)
        }

    def warm_started(self, variables: Any) -> Any:
        """Imitation would undo what the policy has learned."""
        return jax.tree.map(jnp.zeros_like, variables)

    def check(self) -> None:
        self.teacher.check()

    def check_method(self, method: Any) -> None:
        if not isinstance(method.encoder, ChannelEncoder):
            raise ConfigError("The teacher acts on what encoder=channels remembers. Set that too.")

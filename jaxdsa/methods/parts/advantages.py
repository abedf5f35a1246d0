"""How an actor-critic learner turns its critic's values into each agent's advantage."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

from jax import Array

from jaxdsa.methods import losses
from jaxdsa.methods.protocol import Trajectory
from jaxdsa.methods.sampling import sample
from jaxdsa.settings import Settings


class AdvantageInputs(NamedTuple):
    """What is known of a rollout. Arrays are [T, E, N], or [T, E, 1] where the team shares one value."""

    trajectory: Trajectory
    rewards: Array  # as they are learned from
    values: Array  # V, or Q at the actions played
    next_values: Array  # of each step's true successor
    targets: Array  # λ-returns
    value_if: Callable[[Array], Array]  # each agent's Q if it alone changed to its entry of these actions
    probabilities: Array  # [T, E, N, A]: the policy's
    uniforms: Array  # [T, E, N]: fresh random numbers in [0, 1)


class Advantage(Settings):
    """Subclass this and define `__call__`."""

    needs_q: ClassVar[bool] = False  # takes a critic that values actions

    def __call__(self, inputs: AdvantageInputs) -> tuple[Array, dict[str, Array]]:
        """The advantages [T, E, N or 1], and diagnostics."""
        raise NotImplementedError


class Generalized(Advantage):
    """GAE (Schulman et al. 2016)."""

    def __call__(self, inputs: AdvantageInputs) -> tuple[Array, dict[str, Array]]:
        return inputs.targets - inputs.values, {}


class Counterfactual(Advantage):
    """Q less its mean over the agent's own policy (Foerster et al. 2018)."""

    needs_q: ClassVar[bool] = True

    def __call__(self, inputs: AdvantageInputs) -> tuple[Array, dict[str, Array]]:
        baseline = losses.counterfactual_baseline(inputs.value_if, inputs.probabilities)
        return inputs.values - baseline, {}


class Sampled(Advantage):
    """Q less its value at one fresh draw from the agent's policy."""

    needs_q: ClassVar[bool] = True

    def __call__(self, inputs: AdvantageInputs) -> tuple[Array, dict[str, Array]]:
        return inputs.values - inputs.value_if(sample(inputs.uniforms, inputs.probabilities)), {}


ADVANTAGES: dict[str, type[Advantage]] = {
    "value": Generalized,
    "counterfactual": Counterfactual,
    "sampled": Sampled,
}

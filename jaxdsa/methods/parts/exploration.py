"""How a Q-learner turns utilities into a choice."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxdsa.errors import ConfigError
from jaxdsa.methods.protocol import Clock
from jaxdsa.methods.sampling import best, tempered
from jaxdsa.settings import Settings, setting


class Exploration(Settings):
    """A rule whose strength is annealed over environment steps."""

    anneal: float = setting(
        0.5, "Steps of annealing or, if at most 1, their share of the run.", above=0, share=True
    )
    anneal_curve: str = setting("linear", "The shape of the annealing.", choices=("linear", "geometric"))

    evaluation_mode: ClassVar[str] = "sampled"
    privileges: ClassVar[tuple[str, ...]] = ()

    def annealed(self, start: float, end: float, clock: Clock) -> Array:
        steps = jnp.where(self.anneal <= 1, self.anneal * clock.total, self.anneal)
        progress = jnp.minimum(clock.step / steps, 1)
        linear = self.anneal_curve == "linear"
        value = start + (end - start) * progress if linear else start * (end / start) ** progress
        # Rounding would take an end that is tiny beside the start to 0 or below.
        return jnp.clip(value, jnp.minimum(start, end), jnp.maximum(start, end))

    def probabilities(self, q: Array, mask: Array, clock: Clock | None) -> Array:
        """The chance of each action. `clock` is None once the policy is deployed."""
        raise NotImplementedError

    def logs(self, clock: Clock) -> dict[str, Array]:
        """Diagnostics, such as the rule's strength."""
        return {}


class EpsilonGreedy(Exploration):
    epsilon_start: float = setting(1.0, "Chance of a uniform choice at first.", low=0, high=1)
    epsilon_end: float = setting(0.05, "That chance after annealing. Evaluation is greedy.", low=0, high=1)

    evaluation_mode: ClassVar[str] = "greedy"

    def check(self) -> None:
        if self.anneal_curve == "geometric" and 0 in (self.epsilon_start, self.epsilon_end):
            raise ConfigError("A geometric curve cannot reach 0. Raise epsilon or use anneal_curve=linear.")

    def probabilities(self, q: Array, mask: Array, clock: Clock | None) -> Array:
        greedy = jax.nn.one_hot(best(q, mask), q.shape[-1], dtype=q.dtype)
        if clock is None:
            return greedy
        epsilon = self.annealed(self.epsilon_start, self.epsilon_end, clock)
        return (1 - epsilon) * greedy + epsilon * mask / mask.sum(axis=-1, keepdims=True)

    def logs(self, clock: Clock) -> dict[str, Array]:
        return {"epsilon": self.annealed(self.epsilon_start, self.epsilon_end, clock)}


class Boltzmann(Exploration):
    temperature_start: float = setting(1.0, "τ of softmax(Q / τ) at first.", above=0)
    temperature_end: float = setting(0.1, "τ after annealing, and in evaluation.", above=0)

    def probabilities(self, q: Array, mask: Array, clock: Clock | None) -> Array:
        start, end = self.temperature_start, self.temperature_end
        temperature = end if clock is None else self.annealed(start, end, clock)
        return tempered(q, mask, temperature)

    def logs(self, clock: Clock) -> dict[str, Array]:
        return {"temperature": self.annealed(self.temperature_start, self.temperature_end, clock)}


EXPLORATIONS: dict[str, type[Exploration]] = {"epsilon_greedy": EpsilonGreedy, "boltzmann": Boltzmann}

"""Heads: from an agent's features to a score for each action, and from those to a choice."""

from collections.abc import Callable
from typing import Any, ClassVar

import flax.linen as nn
from jax import Array

from jaxdsa.networks.layers import dense_layers
from jaxdsa.networks.part import AgentPart

Rule = Callable[[Array, Array], Array]  # scores and a mask [..., N, A] give actions [..., N]


class Head(AgentPart):
    """Subclass this and define `__call__`. If scores depend on the others' actions, `select` too."""

    reads_inputs: ClassVar[bool] = False  # `__call__` also gets what the encoder's does, as a third argument

    def __call__(self, features: Array, actions: Array | None) -> Array:
        """Q-values or logits [..., N, A], each agent's given the others' `actions` [..., N].

        `actions` is None unless the class defines `select`.
        """
        raise NotImplementedError

    def select(self, features: Array, mask: Array, rule: Rule) -> Array:
        """The agents' actions [..., N]. `rule` explores, samples or takes the best, as the learner needs."""
        return rule(self(features, None), mask)

    def output_layers(self, x: Array, outputs: int) -> Array:
        """The method's `head_layers` and a linear output, with the learner's initial scale and noise."""
        spec = self.spec
        noise = {"sigma": spec.sigma, "noise_shape": (spec.n_agents,) if spec.shared else ()}
        return dense_layers(x, [spec.hidden] * spec.head_layers, outputs, spec.gain, **noise)

    def with_raised_score(self, params: Any, action: int, amount: float) -> Any:
        """The head's weights with the score of `action` raised by `amount` on any input, or None."""
        return None

    def with_raised_output(self, params: Any, output: int, amount: float) -> Any:
        """The same for one of the outputs of `output_layers`."""
        last = f"Dense_{self.spec.head_layers}"
        return params | {last: params[last] | {"bias": params[last]["bias"].at[..., output].add(amount)}}

    @property
    def joint(self) -> bool:
        return type(self).select is not Head.select


class DenseHead(Head):
    @nn.compact
    def __call__(self, features: Array, actions: Array | None) -> Array:
        return self.output_layers(features, self.n_actions)

    def with_raised_score(self, params: Any, action: int, amount: float) -> Any:
        return self.with_raised_output(params, action, amount)

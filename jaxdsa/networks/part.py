"""What all replaceable networks share: settings, diagnostics, and how a learner calls them."""

import collections
import dataclasses
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import traverse_util
from jax import Array

from jaxdsa.errors import ConfigError
from jaxdsa.settings import NOT_A_SETTING, redeclare

Logs = dict[str, Array]  # scalars, each of which becomes the curve learn_<name>
LOGGED = "diagnostics"  # the Flax collection of `Part.log`


class Part(nn.Module):
    """A module whose fields are settings of the method that uses it."""

    traces_floats: ClassVar[bool] = True  # unless declared static, so that a sweep over one compiles once

    def __init_subclass__(cls, **options: Any) -> None:
        redeclare(cls)
        super().__init_subclass__(**options)

    def log(self, name: str, value: Array | float) -> None:
        """Make the mean of `value`, over the batches that are learned from, the curve learn_<name>."""
        if self.is_mutable_collection(LOGGED) and not self.is_initializing():
            # The colon keeps it apart from a layer of the same name.
            self.sow(LOGGED, f":{name}", jnp.mean(jax.lax.stop_gradient(value), dtype=jnp.float32))

    def check(self) -> None:
        """Raise ConfigError if the settings, each valid alone, do not go together."""


class AgentPart(Part):
    """An encoder, a core or a head. The learner fills in `spec`, the `NetworkSpec` that it belongs to."""

    spec: Any = dataclasses.field(default=None, metadata=NOT_A_SETTING, repr=False)

    # What a deployed agent then needs beyond its own observations, such as messages. Tables print these.
    privileges: ClassVar[tuple[str, ...]] = ()

    @property
    def hidden(self) -> int:
        """The method's setting of that name."""
        return self.spec.hidden

    @property
    def n_actions(self) -> int:
        return self.spec.n_actions


def apply(module: nn.Module, params: Any, *arguments: Any, noise: Array | None = None, **options: Any) -> Any:
    """`module.apply`. Noisy layers draw from the key `noise`, and are exact without one."""
    # Constants and running statistics are kept beside the weights, and the optimiser must leave them alone.
    params = {
        name: tree if name == "params" else jax.lax.stop_gradient(tree) for name, tree in params.items()
    }
    return module.apply(params, *arguments, rngs={} if noise is None else {"noise": noise}, **options)


def apply_and_log(module: nn.Module, params: Any, *arguments: Any, **options: Any) -> tuple[Any, Logs]:
    """As `apply`, with the mean of what the module's parts logged under each name."""
    output, changed = apply(module, params, *arguments, mutable=LOGGED, **options)
    found: dict[str, list] = collections.defaultdict(list)
    for path, values in traverse_util.flatten_dict(changed.get(LOGGED, {})).items():
        found[path[-1].removeprefix(":")] += [value.mean() for value in values]
    return output, {name: jnp.stack(means).mean() for name, means in found.items()}


def returned(part: Any, result: Any, *names: str) -> Any:
    """The `result` of a part, if it is a tuple with an item for each of these names."""
    if not isinstance(result, tuple | list) or len(result) != len(names):
        raise ConfigError(f"{type(part).__name__} must return ({', '.join(names)}).")
    return result

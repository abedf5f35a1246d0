"""When the primary users (PUs) are on their channels."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdsa.envs.spectrum.part import Chance, SpectrumPart, array
from jaxdsa.errors import ConfigError
from jaxdsa.keys import unrolled
from jaxdsa.settings import setting


class Occupancy(SpectrumPart):
    """Subclass this and define `reset` and `step`, and `busy` unless the state is the PU flags."""

    uses_chain: ClassVar[bool] = False  # reads the task's p_on and p_off, which are otherwise refused

    def reset(self, env: Any, chance: Chance) -> Any:
        raise NotImplementedError

    def step(self, env: Any, chance: Chance, state: Any) -> Any:
        raise NotImplementedError

    def busy(self, env: Any, state: Any) -> Array:
        """bool [K]"""
        return state


class Markov(Occupancy):
    """A two-state chain on each channel, with the task's `p_on` and `p_off`."""

    uses_chain: ClassVar[bool] = True

    correlation: float | None = setting(
        None, "Chance that a channel shows its block's first one in a slot.", low=0, high=1, static=False
    )
    block_size: int | None = setting(None, "Channels in such a block; by default all.", low=2, high=4_096)

    def check_task(self, env: Any) -> None:
        if self.block_size and self.correlation is None:
            raise ConfigError("block_size needs a correlation. With correlation=1, one PU covers a block.")

    def reset(self, env: Any, chance: Chance) -> Any:
        p_on, p_off = array(env.p_on), array(env.p_off)
        return self._shown(env, chance, chance.uniform < p_on / (p_on + p_off))

    def step(self, env: Any, chance: Chance, state: Any) -> Any:
        chains = chance.uniform < jnp.where(state[0], 1 - array(env.p_off), array(env.p_on))
        return self._shown(env, chance, chains)

    def _shown(self, env: Any, chance: Chance, chains: Array) -> tuple[Array, ...]:
        if self.correlation is None:
            return (chains,)
        size = self.block_size or env.n_channels
        leaders = chains[np.arange(env.n_channels) // size * size]
        return chains, jnp.where(chance.uniforms(env.n_channels) < self.correlation, leaders, chains)

    def busy(self, env: Any, state: Any) -> Array:
        return state[-1]


class FixedPattern(Occupancy):
    """One group of channels is free, and hands over to the next in a cycle (Wang et al. 2018)."""

    group_size: int = setting(1, "Neighbouring channels that are free together.", low=1, high=4_096)
    p_switch: float = setting(0.9, "Chance that the next group takes over in a slot.", low=0, high=1)

    def check_task(self, env: Any) -> None:
        if env.n_channels % self.group_size:
            raise ConfigError(f"group_size={self.group_size} must divide n_channels={env.n_channels}.")

    def reset(self, env: Any, chance: Chance) -> Array:
        return jnp.int32(0)

    def step(self, env: Any, chance: Chance, state: Array) -> Array:
        return (state + (chance.uniform[0] < self.p_switch)) % (env.n_channels // self.group_size)

    def busy(self, env: Any, state: Array) -> Array:
        return np.arange(env.n_channels, dtype=np.int32) // self.group_size != state


class Replayed(Occupancy):
    """The task's `trace`. An episode starts anywhere in its stretch, and wraps, so all slots count alike."""

    def reset(self, env: Any, chance: Chance) -> Array:
        return jax.random.randint(unrolled(chance.key), (), 0, len(env.stretch), jnp.int32)

    def step(self, env: Any, chance: Chance, state: Array) -> Array:
        return (state + 1) % len(env.stretch)

    def busy(self, env: Any, state: Array) -> Array:
        row = jnp.asarray(env.trace.packed)[env.stretch.start + state]
        return jnp.unpackbits(row, count=env.n_channels).astype(bool)


OCCUPANCIES: dict[str, type[Occupancy]] = {"markov": Markov, "fixed_pattern": FixedPattern}

"""Hold and probe: keep the channel that last gave an ACK, and without one try others ever more rarely."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdsa.envs import Env
from jaxdsa.errors import ConfigError
from jaxdsa.methods.access.radio import Network, Radio
from jaxdsa.methods.protocol import Clock, Decision, View
from jaxdsa.methods.sampling import sample
from jaxdsa.networks.channel_memory import Tenure
from jaxdsa.settings import Settings, setting

# In taking turns: a radio's chance of claiming a channel once its wait is over, and of pressing on when the
# holder must have left. Chance parts two radios that claim the same one.
_CLAIM, _PRESS_ON = 0.3, 0.5


class HoldRule(Settings):
    """The rule as the chance of each action, which the protocol draws from and a learner can imitate."""

    patience: int | None = setting(
        None, "Failures in a row at which a radio gives up its channel.", low=1, high=10**9, static=False
    )
    eagerness: float = setting(
        10.0, "After m slots without a channel, a radio probes with chance (eagerness / (m + 1))².", above=0
    )
    probe_floor: float = setting(0.0, "The least chance of such a probe.", low=0, high=1)
    turn: int | None = setting(
        None,
        "Take turns: after this many slots without an ACK, send on one channel until its holder gives up.",
        low=1,
        high=10**9,
        static=False,
    )

    def check(self) -> None:
        if self.turn is not None and (self.patience is None or self.patience >= self.turn):
            raise ConfigError(
                "turn needs a smaller patience, since a holder hands over by giving up. Try patience=14 "
                "turn=180, or patience=1 where there are no PUs."
            )

    def chances(self, tenure: Tenure, legal: Array, park: Array | int) -> Array:
        """[..., A]. A radio waits on `park`, which is the idle action or else channel 0."""
        last, held, dry, run = tenure
        holds, waited = held > 0, dry
        if self.patience is not None:
            holds, waited = holds & (dry < self.patience), jnp.maximum(dry - self.patience * holds, 0)
        probe = jnp.minimum(self.eagerness / (waited + 1), 1) ** 2
        press = jnp.zeros_like(probe)
        if self.turn is not None and self.patience is not None:
            # Newcomers claim at random times. A fixed wait then keeps them apart, and in order.
            probe = jnp.where(held > 0, _CLAIM * (dry >= self.turn), jnp.maximum(probe, 2 / self.turn))
            claims = (dry > jnp.where(held > 0, self.turn, 4 * (self.patience - 1))) & (last != park + 1)
            press = claims * jnp.where(2 * run <= 3 * self.patience, 1, _PRESS_ON)
        probe = jnp.maximum(probe, self.probe_floor)

        index, park = jnp.arange(legal.shape[-1]), jnp.asarray(park)[..., None]
        channels = legal & ((index != park) | (park == 0))
        anywhere = channels / jnp.maximum(channels.sum(axis=-1, keepdims=True), 1)
        seeking = probe[..., None] * anywhere + (1 - probe[..., None]) * (index == park)
        seeking += press[..., None] * ((index + 1 == last[..., None]) - seeking)
        return jnp.where(holds[..., None], index + 1 == held[..., None], seeking)


class HoldAndProbe(HoldRule, Radio):
    """It starts anew with each episode, and whenever its user comes back."""

    @property
    def reads(self) -> tuple[str, ...]:
        return ("ack",)

    @property
    def privileges(self) -> tuple[str, ...]:
        return () if self.turn is None else ("a patience that outlasts the PUs",)

    @property
    def forgets(self) -> bool:
        return True

    @property
    def settles(self) -> bool:
        return True

    @property
    def evaluation_mode(self) -> str:
        return "sampled"

    def start(self, network: Network, rank: Array, horizon: int) -> Tenure:
        return Tenure.initial()

    def act(
        self, draws: Array, env: Env, params: Any, memory: Tenure, view: View, clock: Clock | None
    ) -> Decision:
        memory = jax.tree.map(lambda count: count * (view.alive & (view.age > 0)), memory)
        return super().act(draws, env, params, memory, view, clock)

    def choose(
        self, network: Network, tenure: Tenure, uniform: Array, busy: Array | None
    ) -> tuple[Tenure, Array]:
        legal = jnp.ones(network.n_channels + network.can_idle, bool)
        return tenure, sample(uniform[0], self.chances(tenure, legal, network.n_channels * network.can_idle))

    def hear(self, network: Network, tenure: Tenure, action: Array, feedback: dict[str, Array]) -> Tenure:
        return tenure.after(action, feedback["ack"])

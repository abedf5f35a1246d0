"""Random access: slotted ALOHA and p-persistent CSMA, on a channel drawn anew in each slot."""

import jax.numpy as jnp
from jax import Array

from jaxdsa.methods.access.radio import Network, Radio
from jaxdsa.methods.sampling import sample
from jaxdsa.settings import setting


class SlottedAloha(Radio):
    """Send by chance, and less often after failures. Without an idle action this is Random."""

    p_send: float | None = setting(
        None,
        "Chance of sending, given an idle action. None is the best fixed chance, min(1, K / N).",
        above=0,
        high=1,
        static=False,
    )
    backoff: int = setting(
        0, "How many failures in a row each halve that chance. An ACK restores it.", low=0, high=20
    )

    @property
    def reads(self) -> tuple[str, ...]:
        return ("ack",)

    @property
    def privileges(self) -> tuple[str, ...]:
        return ("N (if it can idle)",) if self.p_send is None else ()

    def start(self, network: Network, rank: Array, horizon: int) -> Array:
        return jnp.int32(0)

    def choose(
        self, network: Network, failures: Array, uniform: Array, busy: Array | None
    ) -> tuple[Array, Array]:
        p_send = min(1, network.n_channels / network.n_users) if self.p_send is None else self.p_send
        channel = sample(uniform[0], jnp.ones(network.n_channels))
        willing = uniform[1] < p_send * 0.5**failures
        return failures, network.send_if(willing if busy is None else willing & ~busy[channel], channel)

    def hear(self, network: Network, failures: Array, action: Array, feedback: dict[str, Array]) -> Array:
        sent = action < network.n_channels
        return jnp.where(feedback["ack"], 0, jnp.minimum(failures + sent, self.backoff))


class PersistentCsma(SlottedAloha):
    """Slotted ALOHA that listens first and defers to a PU. Users start together, so none hears another."""

    @property
    def reads(self) -> tuple[str, ...]:
        return (*super().reads, "busy")

    @property
    def privileges(self) -> tuple[str, ...]:
        return (*super().privileges, "carrier sense (if it can idle)")

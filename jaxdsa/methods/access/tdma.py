"""A fixed rota, which shows what coordination is worth."""

import jax.numpy as jnp
from jax import Array

from jaxdsa.methods.access.radio import Network, Radio


class Tdma(Radio):
    """Users move one place a slot round a ring. The places past the last channel idle, or share it."""

    @property
    def privileges(self) -> tuple[str, ...]:
        return ("N", "its rank", "a common clock")

    def start(self, network: Network, rank: Array, horizon: int) -> Array:
        return rank

    def choose(
        self, network: Network, place: Array, uniform: Array, busy: Array | None
    ) -> tuple[Array, Array]:
        action = network.send_if(place < network.n_channels, jnp.minimum(place, network.n_channels - 1))
        return (place + 1) % max(network.n_users, network.n_channels), action

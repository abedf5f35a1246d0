"""SIC-MMAB (Boursier and Perchet 2019): radios pool their estimates by colliding on purpose."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdsa.envs import Env, blank_time_step
from jaxdsa.errors import ConfigError
from jaxdsa.methods.access.bandit import Bandit, Seat
from jaxdsa.methods.access.radio import Network

SEATING, COUNTING, EXPLORING, TALKING, SETTLED = range(5)


class Memory(NamedTuple):
    stage: Array
    time: Array  # slots into the stage
    log_horizon: Array
    seat: Seat
    rank: Array  # j, among the active radios
    n_radios: Array  # M_p, the active radios
    active: Array  # bool [K]
    phase: Array  # p
    earned: Array  # [K]: its own rewards in this phase
    pooled: Array  # int32 [K]: all radios' rewards in all phases
    pulls: Array  # of each active channel, by all radios

    def enter(self, stage: Array | int, **changes: Array | Seat) -> "Memory":
        return self._replace(stage=jnp.int32(stage), time=jnp.int32(0), **changes)  # type: ignore[arg-type]

    @property
    def n_active(self) -> Array:
        return jnp.maximum(self.active.sum(dtype=jnp.int32), 1)

    @property
    def message(self) -> Array:
        return jnp.floor(self.earned).astype(jnp.int32)

    def turn(self) -> tuple[Array, Array, Array, Array]:
        """While talking: the sender, the receiver, the channel that the message is about, and the bit."""
        word, bit = jnp.divmod(self.time, self.phase + 1)
        pair, subject = jnp.divmod(word, self.n_active)
        sender, other = jnp.divmod(pair, jnp.maximum(self.n_radios - 1, 1))
        return sender, other + (other >= sender), _nth(self.active, subject), bit


def _nth(mask: Array, n: Array) -> Array:
    return jnp.argmax(jnp.cumsum(mask) > n).astype(jnp.int32)


def _select(condition: Array, chosen: Memory, otherwise: Memory) -> Memory:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)


class SicMmab(Bandit):
    """With N > K, hopping radios would garble the messages, so the radios only take seats."""

    @property
    def reads(self) -> tuple[str, ...]:
        return ("collided", "rate")

    @property
    def privileges(self) -> tuple[str, ...]:
        return ("a collision flag", "a common clock", "the budget", "whether N > K (if so, it only seats)")

    def check_task(self, env: Env) -> None:
        super().check_task(env)
        if "active" in blank_time_step(env).extras:
            raise ConfigError(
                "sic_mmab signals through collisions, so every user must always be able to send."
            )

    def start(self, network: Network, rank: Array, horizon: int) -> Memory:
        zero, k = jnp.int32(0), network.n_channels
        return Memory(
            stage=jnp.int32(SEATING),
            time=zero,
            log_horizon=jnp.float32(math.log(horizon)),
            seat=Seat.empty(),
            rank=zero,
            n_radios=jnp.int32(1),
            active=jnp.ones(k, bool),
            phase=zero,
            earned=jnp.zeros(k),
            pooled=jnp.zeros(k, jnp.int32),
            pulls=zero,
        )

    def choose(self, network: Network, m: Memory, uniform: Array, busy: Array | None) -> tuple[Memory, Array]:
        seating = m.seat.seek(network, m.active, uniform, give_way=network.crowded)
        if network.crowded:
            return m, seating
        seat = m.seat.channel
        counting = jnp.where(m.time < 2 * seat, seat, (m.time + 1 - seat) % network.n_channels)
        exploring = _nth(m.active, (m.rank + m.time) % m.n_active)
        sender, receiver, subject, bit = m.turn()
        visits = (sender == m.rank) & ((m.message[subject] >> bit) & 1 == 1)
        talking = _nth(m.active, jnp.where(visits, receiver, m.rank))
        # A sum that starts from a uniform number is rounded without bias when it is rounded down.
        earned = jnp.where((m.stage == EXPLORING) & (m.time == 0), uniform[2], m.earned)
        return m._replace(earned=earned), jax.lax.select_n(
            m.stage, seating, counting, exploring, talking, seat
        )

    def hear(self, network: Network, m: Memory, action: Array, feedback: dict[str, Array]) -> Memory:
        collided = feedback["collided"]
        if network.crowded:
            return m._replace(seat=m.seat.after(action, ~collided & (action < network.n_channels)))
        stages = [
            lambda: _seat(m, action, collided),
            lambda: _count(m, collided),
            lambda: _explore(m, action, self.reward(feedback["rate"])),
            lambda: _talk(m, collided),
            lambda: m,
        ]
        return jax.lax.switch(m.stage, stages)


def _seat(m: Memory, action: Array, collided: Array) -> Memory:
    m = m._replace(time=m.time + 1, seat=m.seat.after(action, ~collided))
    return _select(m.time >= m.active.size * math.e * m.log_horizon, m.enter(COUNTING), m)


def _count(m: Memory, collided: Array) -> Memory:
    """Each radio waits for twice its seat's number of slots, then sweeps, so every pair meets once."""
    waiting = m.time < 2 * m.seat.channel
    m = m._replace(time=m.time + 1, n_radios=m.n_radios + collided, rank=m.rank + (collided & waiting))
    phase = 33 - jax.lax.clz(m.n_radios - 1)  # ⌈log2 M⌉ + 1, as in the authors' code
    return _select(m.time >= 2 * m.active.size, m.enter(EXPLORING, phase=phase), m)


def _explore(m: Memory, action: Array, reward: Array) -> Memory:
    m = m._replace(time=m.time + 1, earned=m.earned + reward * (jnp.arange(m.active.size) == action))
    # It pools its own sums as rounded for the others, or the radios would come to different decisions.
    explored = m.enter(TALKING, pooled=m.pooled + m.message, pulls=m.pulls + (m.n_radios << m.phase))
    return _select(m.time >> m.phase >= m.n_active, explored, m)


def _talk(m: Memory, collided: Array) -> Memory:
    """A 1 is a visit to the receiver's channel, which the receiver hears as a collision."""
    _, receiver, subject, bit = m.turn()
    heard = collided & (receiver == m.rank) & (jnp.arange(m.active.size) == subject)
    m = m._replace(time=m.time + 1, pooled=m.pooled + heard * (1 << bit))
    return _select((m.n_radios <= 1) | (m.turn()[0] >= m.n_radios), _decide(m), m)


def _decide(m: Memory) -> Memory:
    """Give the channels that are surely among the best to the first radios, and drop the surely worse."""
    means, radius = m.pooled / m.pulls, jnp.sqrt(2 * m.log_horizon / m.pulls)
    beats = (means[:, None] - radius > means + radius) & m.active[:, None] & m.active
    accepted = m.active & (beats.sum(axis=1) >= m.n_active - m.n_radios)
    rejected = beats.sum(axis=0) >= m.n_radios
    n_accepted = accepted.sum(dtype=jnp.int32)
    return m.enter(
        jnp.where(m.rank < n_accepted, SETTLED, EXPLORING),
        seat=m.seat._replace(channel=_nth(accepted, m.rank)),
        rank=m.rank - n_accepted,
        n_radios=m.n_radios - n_accepted,
        active=m.active & ~accepted & ~rejected,
        phase=m.phase + 1,
    )

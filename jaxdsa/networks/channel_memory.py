"""What a radio remembers of each channel, as running numbers with no weights and so no gradient through time.

Arrays start with [..., N]. An idle action counts as one more channel, which never gives an ACK.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdsa.envs import Heard

_LONG, _SHORT = 0.998, 0.93  # what a slot leaves of a channel's counts
_LAST_OUTCOME = 0.7, 0.98  # and of its last outcome
# And of each tally of attempts, in the order of `_kinds`.
_TALLIES = np.array([0.9, 0.99, 0.98, 0.998, 0.998, 0.97, 0.998, 0.999], np.float32)
_SEATED = 6  # a radio with fewer failures than this since an ACK is taken to hold a channel


class Tenure(NamedTuple):
    """How a radio stands with the channel that it holds. Channels count from 1, so that all 0 is a start."""

    last: Array  # its last action
    held: Array  # where it had its last ACK
    dry: Array  # its slots since then
    run: Array  # its failures in a row with the last action

    @classmethod
    def initial(cls, *shape: int) -> "Tenure":
        return cls(*[jnp.zeros(shape, jnp.int32)] * 4)

    def after(self, action: Array, ack: Array) -> "Tenure":
        """An action of -1 stands for a slot with nothing to send, which changes nothing."""
        chosen = action + 1
        run = jnp.where(chosen == self.last, self.run, 0) + 1
        new = chosen, jnp.where(ack, chosen, self.held), (self.dry + 1) * ~ack, run * ~ack
        return Tenure(*(jnp.where(action >= 0, now, before) for now, before in zip(new, self, strict=True)))


class PerChannel(NamedTuple):
    """Arrays [..., N, A]."""

    tries: Array
    earned: Array  # the signals of its ACKs
    recent_tries: Array
    recent_balance: Array  # ACKs less failures
    outcome_fast: Array  # +1 for an ACK and -1 for a failure, fading
    outcome_slow: Array


class ChannelMemory(NamedTuple):
    """All 0 at the start."""

    channels: PerChannel
    tenure: Tenure
    best: Array  # 1 + the channel with the highest cautious estimate, or 0 before any ACK
    hope: Array  # likewise for an optimistic estimate, among those with an ACK
    age: Array  # slots since the radio started
    attempts: Array  # [..., N, 8]
    acks: Array

    @classmethod
    def initial(cls, n_agents: int, n_actions: int) -> "ChannelMemory":
        channels = PerChannel(*[jnp.zeros((n_agents, n_actions), jnp.float32)] * 6)
        none, tallies = jnp.zeros(n_agents, jnp.int32), jnp.zeros((n_agents, len(_TALLIES)), jnp.float32)
        return cls(channels, Tenure.initial(n_agents), none, none, none, tallies, tallies)

    def after(self, heard: Heard) -> "ChannelMemory":
        ack, old = heard.signal > 0, self.channels
        used, outcome = _is(heard.action, old.tries), jnp.where(ack, 1.0, -1.0)[..., None]
        new = PerChannel(
            old.tries * _LONG + used,
            old.earned * _LONG + used * heard.signal[..., None],
            old.recent_tries * _SHORT + used,
            old.recent_balance * _SHORT + used * outcome,
            jnp.where(used, outcome, old.outcome_fast * _LAST_OUTCOME[0]),
            jnp.where(used, outcome, old.outcome_slow * _LAST_OUTCOME[1]),
        )
        doubt = jax.lax.rsqrt(new.tries + 1)
        hopes = jnp.where(new.earned > 0.3, (new.earned + 0.5) * doubt**2 + 0.5 * doubt, 0)
        kinds = self._kinds(heard)
        return ChannelMemory(
            new,
            self.tenure.after(heard.action, ack),
            _highest(new.earned / (new.tries + 4)),
            _highest(hopes),
            self.age + 1,
            self.attempts * _TALLIES + kinds,
            self.acks * _TALLIES + kinds * ack[..., None],
        )

    def _kinds(self, heard: Heard) -> Array:
        """How its own channel answers tells a radio how long PUs stay, and probes how crowded the band is."""
        (last, held, dry, _), chosen, sent = self.tenure, heard.action + 1, heard.action >= 0
        stayed, seated = sent & (chosen == last), (held > 0) & (dry < _SEATED)
        probed = sent & (heard.action != heard.park)
        for known in (last, held, self.best, self.hope):
            probed &= chosen != known
        after_ack, after_failure = stayed & (dry == 0), stayed & seated & (dry > 0) & (chosen == held)
        from_a_seat = probed & seated & (self.age > 20)  # once the first scramble is over
        kinds = sent, sent, after_ack, after_ack, after_failure, probed, probed, from_a_seat
        return jnp.stack(kinds, axis=-1).astype(jnp.float32)


class Recalled(NamedTuple):
    """The memory as a network takes it: every number is of order 1, and none depends on how many channels."""

    radio: Array  # [..., N, F]
    optional: tuple[Array | None, Array | None]  # of sensing and of the queue, where the task has them
    channels: tuple[Array, ...]  # [..., N, A] each: value, confidence, three of recent outcomes, and sensing
    landmarks: Array  # [..., N, 5]: the last, held, best and hoped-for channel, or -1, and the parking place
    following: Array  # the channel after the last one
    legal: Array
    tenure: Tenure
    age: Array

    @property
    def hope(self) -> Array:
        return self.landmarks[..., 3]

    @property
    def park(self) -> Array:
        return self.landmarks[..., 4]

    @property
    def tries(self) -> Array:
        return (1 - self.channels[1]) ** -2 - 1


N_LANDMARKS, N_CHANNEL_FEATURES, OPTIONAL_WIDTHS = 5, 6, (6, 2)


def recall(memory: ChannelMemory, heard: Heard) -> Recalled:
    counts, (last, held, dry, run) = memory.channels, memory.tenure
    channels = (
        5 * (counts.earned - 0.45 * counts.tries) / (counts.tries + 3),
        1 - jax.lax.rsqrt(counts.tries + 1),
        counts.recent_balance / (counts.recent_tries + 2),
        counts.outcome_fast,
        counts.outcome_slow,
    )
    best, hope, park = memory.best, memory.hope, heard.park + 1
    landmarks = jnp.stack([last, held, best, hope, park], axis=-1) - 1

    def at_landmarks(table: Array) -> Array:
        return jnp.take_along_axis(table, jnp.maximum(landmarks, 0), axis=-1, mode="clip") * (landmarks >= 0)

    age, dry, run = (count.astype(jnp.float32) for count in (memory.age, dry, run))
    pairs = (last, held), (last, best), (held, best), (last, hope), (hope, best)
    scalars = [
        *(jnp.log1p(jnp.minimum(age, 2_400)) / 3 - 1.5, jnp.exp(-age / 10)),
        *(jnp.log1p(jnp.minimum(dry, 2_400)) / 2, jnp.exp(-dry / 3), jnp.minimum(dry / 100, 4)),
        *(jnp.log1p(jnp.minimum(run, 100)) / 2, jnp.minimum(run / 10, 3), (held > 0) & (dry == 0), held > 0),
        *(one == other for one, other in pairs),
        *(each == park for each in (last, held, best)),
    ]
    attempts, acks = memory.attempts, memory.acks
    radio = [
        *map(at_landmarks, channels),
        jnp.stack([each.astype(jnp.float32) for each in scalars], axis=-1),
        (2 * acks - attempts) / (attempts + 1),
        jnp.log1p(jnp.concatenate([attempts[..., 3:], acks[..., 7:]], axis=-1)) / 2,
    ]
    sensed = queue = None
    n_channels = heard.legal.sum(axis=-1, dtype=jnp.int32) - (heard.park > 0)
    if heard.sensed is not None:
        share = jnp.sum(heard.sensed * heard.legal, axis=-1) / jnp.maximum(n_channels, 1)
        sensed = jnp.concatenate([at_landmarks(heard.sensed), share[..., None]], axis=-1)
        channels += (heard.sensed,)  # type: ignore[assignment]
    if heard.backlog is not None:
        queue = jnp.stack([(heard.backlog > 0).astype(jnp.float32), heard.backlog], axis=-1)
    following = jnp.where(last < n_channels, last, 0)
    parts = channels, landmarks, following, heard.legal, memory.tenure, memory.age
    return Recalled(jnp.concatenate(radio, axis=-1), (sensed, queue), *parts)


def _is(action: Array, table: Array) -> Array:
    return action[..., None] == jnp.arange(table.shape[-1], dtype=jnp.int32)


def _highest(values: Array) -> Array:
    """1 + the last index of the highest value, or 0 if none is positive. `argmax` is slower on a CPU."""
    top = (values == values.max(axis=-1, keepdims=True)) & (values > 0)
    return jnp.max(top * jnp.arange(1, values.shape[-1] + 1, dtype=jnp.int32), axis=-1)

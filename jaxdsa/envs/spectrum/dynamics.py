"""One slot of spectrum access, put together from the task's parts."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdsa.envs.spectrum.metrics import Measures, SlotOutcome, ratio, slot_metrics
from jaxdsa.envs.spectrum.part import Chance, array
from jaxdsa.envs.spectrum.view import Coming
from jaxdsa.keys import unrolled
from jaxdsa.settings import has_users_code

_SMALLEST_SIGNAL = 1e-30  # a signal above 0 means an ACK


class Drawn(NamedTuple):
    uniforms: Array  # [2, K]: for the occupancy and the propagation
    key: Array

    def chance(self, number: int) -> Chance:
        """For one part. Those past the second get a row of their own."""
        chance = Chance(self.uniforms[min(number, 1)], self.key).other(number)
        return (
            chance if number < 2 else chance._replace(uniform=chance.other(1).uniforms(len(chance.uniform)))
        )


class State(NamedTuple):
    choices: Array  # [history, N], oldest first
    signals: Array  # [history, N]
    occupancy: Any  # each part's own state
    propagation: Any
    traffic: Any
    busy: Array  # from here on, of the slot about to be played
    level: Array  # [K] or [N, K]
    sensed: Array
    tuned: Array | None
    acked: Array | None  # in the last slot; kept for pictures where being alone does not decide it
    totals: Array  # [N]: each user's rates summed over the episode
    slots: Array  # [N]: and the slots in which it was present
    time: Array


def draw(key: Array, n_channels: int) -> Drawn:
    return Drawn(jax.random.uniform(unrolled(key), (2, n_channels), jnp.float32), key)


def begin(env: Any, drawn: Drawn) -> State:
    shape, parts = (env.history, env.n_agents), (env.pus, env.propagation, env.traffic)
    choices = jnp.zeros(shape, jnp.uint8 if env.n_actions < 255 else jnp.uint16)
    return State(
        choices,
        jnp.zeros(shape, jnp.float32),
        **_band(env, drawn, *(each.reset(env, drawn.chance(number)) for number, each in enumerate(parts))),
        tuned=None if env.switch_cost is None else choices[0],
        acked=None if env.propagation.capture_db is None else jnp.zeros(env.n_agents, bool),
        totals=jnp.zeros(env.n_agents, jnp.float32),
        slots=jnp.zeros(env.n_agents, jnp.int32),
        time=jnp.int32(0),
    )


def _band(env: Any, drawn: Drawn, occupancy: Any, propagation: Any, traffic: Any) -> dict[str, Any]:
    """The parts' states, and what follows from them for the coming slot."""
    busy = jnp.asarray(env.pus.busy(env, occupancy), bool)
    level = _level(env, _snr(env, propagation))
    sensed = jnp.asarray(env.sensing.sense(env, drawn.chance(3), busy), bool)
    parts = {"occupancy": occupancy, "propagation": propagation, "traffic": traffic}
    return parts | {"busy": busy, "level": level, "sensed": sensed}


def _snr(env: Any, propagation: Any) -> Array:
    return array(env.mean_gain) / env.noise * array(env.propagation.gain(env, propagation))


def _level(env: Any, snr: Array) -> Array:
    return jnp.log1p(snr) / jnp.log1p(array(env.mean_gain).mean() / env.noise)


def active_users(env: Any, traffic: Any) -> Array | None:
    """The users who are there and have something to send, unless all always do."""
    present, backlog = env.traffic.present(env, traffic), env.traffic.backlog(env, traffic)
    if backlog is None:
        return present
    return backlog > 0 if present is None else present & (backlog > 0)


def _carried_out(env: Any, state: State, actions: Array) -> tuple[Array, Array | None, Array | None]:
    """The actions, with -1 for a user who sends nothing, and who is active and who present."""
    active, present = active_users(env, state.traffic), env.traffic.present(env, state.traffic)
    return actions if active is None else jnp.where(active, actions, -1), active, present


def _rewards(env: Any, slot: SlotOutcome) -> Array:
    return array(env.reward(env, slot)) - env.pu_penalty * slot.hit_pu


def difference_rewards(env: Any, state: State, actions: Array) -> Array:
    """A user's reward, less what its sending costs the others in this slot (Wolpert and Tumer 2002)."""
    actions, _, present = _carried_out(env, state, actions)

    def rewards(actions: Array, tolerated: int = 1) -> Array:
        return _rewards(env, _transmit(env, state, actions, present, tolerated)[0])

    earned, users = rewards(actions), jnp.arange(env.n_agents)
    if env.propagation.capture_db is not None or has_users_code(env.reward):  # any user may then affect any
        without = jax.vmap(lambda user: rewards(jnp.where(users == user, -1, actions)))(users)
        return jnp.sum(earned - without, axis=1)
    # Only a user who shares its channel with exactly one other would be any better off.
    lost = rewards(actions, tolerated=2) - earned
    on_channel = jnp.sum((actions == jnp.arange(env.n_channels)[:, None]) * lost, axis=1)
    return earned + lost - on_channel.at[actions].get(mode="fill", fill_value=0, wrap_negative_indices=False)


def advance(
    env: Any, drawn: Drawn, state: State, actions: Array
) -> tuple[State, tuple[Array, Measures, dict]]:
    """Play one slot: the next state, and the rewards, the metrics and the extras."""
    actions, active, present = _carried_out(env, state, actions)
    slot, signal, offered, used = _transmit(env, state, actions, present)
    traffic = env.traffic.step(env, drawn.chance(2), state.traffic, slot.ack)
    measures = slot_metrics(slot, state.busy, used, all_present=present is None)
    measures |= env.traffic.measure(env, state.traffic, traffic, slot.ack)
    if state.tuned is not None:
        measures["switches"] = ratio(slot.switched.sum(), slot.present.sum())

    choice = (actions + 1).astype(state.choices.dtype)
    choices = jnp.concatenate([state.choices[1:], choice[None]])
    signals = jnp.concatenate([state.signals[1:], signal[None]])
    if present is not None:  # a user who leaves forgets
        stays = env.traffic.present(env, traffic)
        choices, signals = choices * stays, signals * stays
    occupancy = env.pus.step(env, drawn.chance(0), state.occupancy)
    propagation = env.propagation.step(env, drawn.chance(1), state.propagation)
    after = State(
        choices,
        signals,
        **_band(env, drawn, occupancy, propagation, traffic),
        tuned=None if state.tuned is None else jnp.where(slot.sent, choice, state.tuned),
        acked=None if state.acked is None else slot.ack,
        totals=slot.totals,
        slots=slot.slots,
        time=state.time + 1,
    )
    extras = {"ack": slot.ack, "rate": slot.rate, "collided": slot.collided, "offered": offered}
    extras |= {} if active is None else {"active": active}
    return after, (_rewards(env, slot), measures, extras | {"cost": slot.hit_pu.astype(jnp.float32)})


def _transmit(
    env: Any, state: State, actions: Array, present: Array | None, tolerated: int = 1
) -> tuple[SlotOutcome, Array, Array, Array]:
    """The outcome, each user's signal, its rate had it been alone, and the channels in use.

    It is as if up to `tolerated` users on a channel were each alone.
    """
    sent = (actions >= 0) & (actions < env.n_channels)
    on_channel = actions == jnp.arange(env.n_channels)[:, None]
    crowd = jnp.sum(on_channel, axis=1, dtype=jnp.int32)

    def mine(table: Array) -> Array:
        index = actions if table.ndim == 1 else (jnp.arange(env.n_agents), actions)
        return table.at[index].get(mode="clip")

    hit_pu, alone, level = sent & mine(state.busy), mine(crowd) <= tolerated, mine(state.level)
    received, clear = level, alone
    if env.propagation.capture_db is not None:
        sinr, clear = env.propagation.captured(mine(_snr(env, state.propagation)), on_channel)
        received = _level(env, sinr)
    ack = sent & clear & ~hit_pu
    signal = jnp.where(ack, jnp.maximum(received, _SMALLEST_SIGNAL), 0.0)
    rate, switched = signal * env.bits_per_level, jnp.zeros(env.n_agents, bool)
    if state.tuned is not None:
        switched = sent & (state.tuned > 0) & (state.tuned != actions + 1)
        rate *= 1 - env.switch_cost * switched
    here = jnp.ones(env.n_agents, bool) if present is None else present
    collided = sent & ~alone & ~clear
    slot = SlotOutcome(
        rate, ack, sent, collided, hit_pu, switched, here, state.totals + rate, state.slots + here
    )
    return slot, signal, jnp.where(sent & ~hit_pu, level, 0.0) * env.bits_per_level, crowd > 0


def coming(env: Any, state: State) -> Coming:
    backlog = env.traffic.backlog(env, state.traffic)
    return Coming(
        busy=state.busy,
        level=state.level if state.level.ndim == 1 else state.level.mean(axis=0),
        sensed=state.sensed if env.pu_sensing else None,
        tuned=state.tuned,
        backlog=None if backlog is None else array(backlog),
        present=env.traffic.present(env, state.traffic),
        counter=state.time % env.slot_counter if env.slot_counter else None,
    )

"""The spectrum access task: N secondary users share K channels with primary users (PUs)."""

from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxdsa.envs.protocol import Entities, Env, Scene, TimeStep
from jaxdsa.envs.spectrum import exact
from jaxdsa.envs.spectrum.metrics import slot_metrics
from jaxdsa.errors import ConfigError
from jaxdsa.keys import unrolled
from jaxdsa.settings import setting


class Chance(NamedTuple):
    """The random numbers of one slot, which no action and no setting affects."""

    occupancy: Array  # [K], uniform
    fading: Array  # [K], exponential with mean 1


class Slot(NamedTuple):
    """What the users just did, and the channels of the slot about to be played."""

    choice: Array  # [N]: 1 + the action, or 0 before the episode's first slot
    signal: Array  # [N]: the level of the channel used, or 0 without an ACK
    busy: Array  # bool [K]
    level: Array  # [K]: log(1 + SNR) / log(1 + mean SNR), which is of order 1


class State(NamedTuple):
    choices: Array  # [history, N], oldest first
    signals: Array  # [history, N]
    busy: Array
    level: Array
    totals: Array  # [N]: each user's rates summed over the episode
    time: Array


class SpectrumAccess(Env):
    """Users pick channels; one who is alone on a channel without a PU earns log2(1 + SNR)."""

    n_agents: int = setting(10, "Secondary users, N.", low=1, high=10_000)
    n_channels: int = setting(8, "Channels, K.", low=1, high=4_096)
    p_on: float = setting(0.3, "Chance that a free channel's PU arrives in a slot.", low=0, high=1)
    p_off: float = setting(0.5, "Chance that a busy channel's PU leaves in a slot.", low=0, high=1)
    mean_gain: float = setting(10.0, "Mean power gain of the Rayleigh fading.", low=1e-15, high=1e15)
    noise: float = setting(0.1, "Noise power; the SNR is gain / noise.", low=1e-15, high=1e15)
    history: int = setting(5, "Slots of (action, ACK, SNR) in an observation.", low=1, high=1_000)
    episode_length: int = setting(120, "Slots in an episode.", low=1, high=1_000_000)
    idle_action: bool = setting(False, "Add action K, which does not transmit.")
    pu_sensing: bool = setting(False, "Add the PU flags of the coming slot to each observation.")
    pu_penalty: float = setting(0.0, "Taken from the reward of a user who transmits over a PU.", low=0)
    shift_step: int | None = setting(
        None, "Training step from which the PU statistics change.", low=0, high=10**9, static=False
    )
    shift_p_on: float | None = setting(None, "p_on from shift_step on.", low=0, high=1, static=False)
    shift_p_off: float | None = setting(None, "p_off from shift_step on.", low=0, high=1, static=False)

    family: ClassVar[str] = "dsa"
    default_steps: ClassVar[int] = 24_000
    main_metric: ClassVar[str] = "throughput"
    table_metrics: ClassVar[tuple[str, ...]] = ("throughput", "jain_long_run", "collision")
    episode_metrics: ClassVar[tuple[str, ...]] = ("jain_long_run",)
    lower_is_better: ClassVar[tuple[str, ...]] = ("collision", "su_collision", "pu_collision")
    units: ClassVar[dict[str, str]] = {
        "throughput": "bit/s/Hz per user",
        "utilization": "share of free channels",
        **dict.fromkeys(lower_is_better, "share of users"),
    }
    terminates: ClassVar[bool] = False

    @property
    def n_actions(self) -> int:
        return self.n_channels + self.idle_action

    def reset(self, key: Array) -> tuple[State, TimeStep]:
        chance = _draw(key, self.n_channels)
        shape = (self.history, self.n_agents)
        state = State(
            choices=jnp.zeros(shape, jnp.uint8 if self.n_actions < 255 else jnp.uint16),
            signals=jnp.zeros(shape, jnp.float32),
            busy=chance.occupancy < self.p_on / (self.p_on + self.p_off),
            level=self._level(chance),
            totals=jnp.zeros(self.n_agents, jnp.float32),
            time=jnp.int32(0),
        )
        _, outcome = self._play(state, jnp.zeros(self.n_agents, jnp.int32))
        return state, self._time_step(state, **jax.tree.map(jnp.zeros_like, outcome))

    def step(self, key: Array | Chance, state: State, actions: Array) -> tuple[State, TimeStep]:
        chance = key if isinstance(key, Chance) else _draw(key, self.n_channels)
        actions = jnp.asarray(actions)
        signal, outcome = self._play(state, actions)
        state = State(
            choices=jnp.concatenate([state.choices[1:], (actions + 1).astype(state.choices.dtype)[None]]),
            signals=jnp.concatenate([state.signals[1:], signal[None]]),
            busy=chance.occupancy < jnp.where(state.busy, 1 - self.p_off, self.p_on),
            level=self._level(chance),
            totals=state.totals + outcome["extras"]["rate"],
            time=state.time + 1,
        )
        return state, self._time_step(state, **outcome)

    def _level(self, chance: Chance) -> Array:
        mean_snr = self.mean_gain / self.noise
        return jnp.log1p(mean_snr * chance.fading) / jnp.log1p(mean_snr)

    def _play(self, state: State, actions: Array) -> tuple[Array, dict[str, Any]]:
        """Resolve one slot: each user's signal, and the rewards, metrics and extras."""
        sending = (actions >= 0) & (actions < self.n_channels)
        crowd = jnp.sum(actions == jnp.arange(self.n_channels)[:, None], axis=1, dtype=jnp.int32)

        def mine(per_channel: Array) -> Array:
            return per_channel.at[actions].get(mode="clip")

        collided, hit_pu = sending & (mine(crowd) > 1), sending & mine(state.busy)
        offered = jnp.where(sending & ~hit_pu, mine(state.level), 0.0)
        signal = jnp.where(collided, 0.0, offered)
        bits_per_level = jnp.log1p(self.mean_gain / self.noise) / jnp.log(2.0)
        rate, ack = signal * bits_per_level, sending & ~collided & ~hit_pu
        return signal, {
            "reward": rate - self.pu_penalty * hit_pu,
            "metrics": slot_metrics(rate, ack, collided, hit_pu, state.busy, state.totals + rate),
            "extras": {"ack": ack, "rate": rate, "collided": collided, "offered": offered * bits_per_level},
        }

    def _time_step(self, state: State, reward: Array, metrics: dict, extras: dict) -> TimeStep:
        return TimeStep(
            *self._scene(state.choices, state.signals, state.busy, state.level),
            reward=reward,
            terminated=jnp.bool_(False),
            truncated=state.time >= self.episode_length,
            metrics=metrics,
            extras={**extras, "busy": state.busy},
        )

    def _scene(self, choices: Array, signals: Array, busy: Array, level: Array) -> Scene:
        """An observation is `history` times (one-hot action, ACK, signal), oldest first."""
        n, a = self.n_agents, self.n_actions
        choice, signal = choices.T[..., None], signals.T[..., None]
        obs = jnp.concatenate([choice == jnp.arange(1, a + 1), signal > 0, signal], axis=-1).reshape(n, -1)
        if self.pu_sensing:
            obs = jnp.concatenate([obs, jnp.broadcast_to(busy, (n, self.n_channels))], axis=1)
        joint_action = (choices[-1][:, None] == jnp.arange(1, a + 1)).ravel()
        global_state = jnp.concatenate([busy, level, joint_action])
        return Scene(obs, global_state, jnp.ones((n, a), bool), jnp.ones(n, bool))

    def draw(self, key: Array) -> Chance:
        return _draw(key, self.n_channels)

    @property
    def records_per_scene(self) -> int:
        return self.history

    def record(self, state: State, ts: TimeStep) -> Slot:
        return Slot(state.choices[-1], state.signals[-1], state.busy, state.level)

    def recall(self, records: Slot) -> Scene:
        return self._scene(records.choice, records.signal, records.busy[-1], records.level[-1])

    def snapshot(self, state: State) -> dict[str, Array]:
        return {"busy": state.busy}

    def entities(self, scene: Scene) -> Entities:
        """Users, then channels. A user sees itself, and each channel as its own history shows it."""
        n, k, a = self.n_agents, self.n_channels, self.n_actions
        busy, level, joint_action = jnp.split(scene.global_state[: 2 * k + n * a], [k, 2 * k])
        users = jnp.pad(joint_action.reshape(n, a), ((0, 0), (0, 3)))
        channels = jnp.column_stack([jnp.eye(k, a), jnp.ones(k), busy, level])

        width = self.history * (a + 2)
        past = scene.obs[:, :width].reshape(n, self.history, a + 2)
        used, feedback = past[..., :k], past[..., a:]
        sensed = scene.obs[:, width : width + k] if self.pu_sensing else jnp.zeros((n, k))
        tried = jnp.stack([used.mean(1), used[:, -1], sensed], axis=-1)
        earned = (used[..., None] * feedback[:, :, None]).mean(1)
        per_channel = jnp.concatenate([jnp.broadcast_to(jnp.eye(k), (n, k, k)), tried, earned], axis=-1)
        itself = jnp.pad(feedback.mean(1), ((0, 0), (k + 3, 0)))
        return Entities(
            table=jnp.concatenate([users, channels]),
            present=jnp.ones(n + k, bool),
            seen=jnp.concatenate([itself[:, None], per_channel], axis=1),
            seen_index=jnp.column_stack([jnp.arange(n), jnp.broadcast_to(n + jnp.arange(k), (n, k))]),
        )

    def _final_chain(self) -> tuple[float, float]:
        """p_on and p_off after the shift, if there is one."""
        return (
            self.p_on if self.shift_p_on is None else self.shift_p_on,
            self.p_off if self.shift_p_off is None else self.shift_p_off,
        )

    def at_step(self, step: Array) -> Self:
        if self.shift_step is None:
            return self
        (p_on, p_off), shifted = self._final_chain(), step >= self.shift_step
        return self.replace(
            p_on=jnp.where(shifted, p_on, self.p_on), p_off=jnp.where(shifted, p_off, self.p_off)
        )

    def check(self) -> None:
        if self.p_on + self.p_off == 0 or sum(self._final_chain()) == 0:
            raise ConfigError(
                "p_on and p_off are both 0, so the share of busy channels is undefined. "
                "For no PUs use p_on=0 with p_off above 0."
            )
        if (self.shift_step is None) != (self.shift_p_on is None and self.shift_p_off is None):
            raise ConfigError("A PU shift needs shift_step together with shift_p_on, shift_p_off or both.")

    def check_budget(self, steps: int) -> None:
        if self.shift_step is not None and self.shift_step >= steps:
            raise ConfigError(f"shift_step={self.shift_step:,} is never reached. Put it below {steps=:,}.")

    def exact_values(self) -> dict[str, dict[str, float]]:
        if type(self) is not SpectrumAccess:
            return {}  # a subclass may have changed the rules
        p_on, p_off = self._final_chain()
        band = exact.Band(self.n_channels, p_on, p_off, self.mean_gain / self.noise)
        return {
            "Random": exact.random_choice(band, self.n_agents, self.idle_action),
            "Best fixed assignment": exact.best_fixed_assignment(band, self.n_agents, self.idle_action),
            "Upper bound": exact.upper_bound(band, self.n_agents, self.idle_action, self.pu_sensing),
        }

    def describe_observation(self) -> list[tuple[int, str]]:
        slots = f"the last {self.history} slots, oldest first, each as (one-hot action, ACK, signal)"
        return [(self.history * (self.n_actions + 2), slots)] + [
            (self.n_channels, "PU flags")
        ] * self.pu_sensing

    def describe(self) -> str:
        busy = self.p_on / (self.p_on + self.p_off)
        text = f"{self.n_agents} users, {self.n_channels} channels, busy {busy:.1%} of the time"
        if self.shift_step is not None:
            p_on, p_off = self._final_chain()
            text += f", then {p_on / (p_on + p_off):.1%} from step {self.shift_step:,}"
        return text


def _draw(key: Array, n_channels: int) -> Chance:
    occupancy, fading = jax.random.uniform(unrolled(key), (2, n_channels), jnp.float32)
    # Keeping the argument of the logarithm inside (0, 1) makes every gain positive: a signal means an ACK.
    return Chance(occupancy, -jnp.log(fading + 2.0**-24))

"""The spectrum access task: N secondary users share K channels with primary users (PUs)."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdsa.envs.protocol import Entities, Env, Heard, Scene, TimeStep
from jaxdsa.envs.spectrum import bounds, dynamics, view
from jaxdsa.envs.spectrum.dynamics import Drawn, State
from jaxdsa.envs.spectrum.metrics import Measures
from jaxdsa.envs.spectrum.occupancy import OCCUPANCIES, Markov, Occupancy, Replayed
from jaxdsa.envs.spectrum.part import OneOrEach, array, require_length
from jaxdsa.envs.spectrum.propagation import PROPAGATIONS, Propagation
from jaxdsa.envs.spectrum.recording import Recording
from jaxdsa.envs.spectrum.rewards import REWARDS, Fair, Reward
from jaxdsa.envs.spectrum.sensing import SENSINGS, Sensing
from jaxdsa.envs.spectrum.traffic import TRAFFICS, Queues, Traffic
from jaxdsa.envs.spectrum.varied import SHORTEST, Shuffled, VariedSpectrum
from jaxdsa.envs.spectrum.view import Record
from jaxdsa.errors import ConfigError
from jaxdsa.settings import declarations, has_users_code, parse, part, setting

_CHAIN = "p_on", "p_off", "shift_p_on", "shift_p_off"
_STEPS_BY_TRAIT = {"recorded": 120_000, "turns": 360_000, "lasting": 120_000}


class SpectrumAccess(Env):
    """Users pick channels; one who is alone on a channel without a PU earns log2(1 + SNR)."""

    n_agents: int = setting(10, "Secondary users, N.", low=1, high=10_000)
    n_channels: int = setting(8, "Channels, K. A trace brings its own number.", low=1, high=4_096)
    p_on: OneOrEach = setting(0.3, "Chance that a free channel's PU arrives; one, or K.", low=0, high=1)
    p_off: OneOrEach = setting(0.5, "Chance that a busy channel's PU leaves; one, or K.", low=0, high=1)
    mean_gain: OneOrEach = setting(10.0, "Mean power gain; one, or K.", low=1e-15, high=1e15)
    noise: float = setting(0.1, "Noise power; the SNR is gain / noise.", low=1e-15, high=1e15)
    history: int = setting(5, "Slots of (action, ACK, SNR) in an observation.", low=1, high=1_000)
    episode_length: int = setting(120, "Slots in an episode.", low=1, high=1_000_000)
    idle_action: bool = setting(False, "Add action K, which does not transmit.")
    pu_sensing: bool = setting(False, "Add the PU flags of the coming slot to each observation.")
    pu_penalty: float = setting(0.0, "Taken from the reward of a user who transmits over a PU.", low=0)
    shift_step: int | None = setting(
        None, "Training step from which the PU statistics change.", low=0, high=10**9, static=False
    )
    shift_p_on: OneOrEach | None = setting(None, "p_on from shift_step on.", low=0, high=1, static=False)
    shift_p_off: OneOrEach | None = setting(None, "p_off from shift_step on.", low=0, high=1, static=False)
    trace: Recording | None = setting(None, "A file from `jaxdsa trace`, replayed as the PUs.")
    held_out: float = setting(
        0.25,
        "The trace's last share, kept for evaluation; 0 uses all for both.",
        low=0,
        high=0.9,
        static=True,
    )
    switch_cost: float | None = setting(
        None, "Share of a slot lost by changing channel.", low=0, high=1, static=False
    )
    slot_counter: int | None = setting(
        None, "Show all users the slot number modulo this.", low=2, high=10_000
    )
    occupancy: Occupancy = part("markov", "When PUs are present, or module:Class.", OCCUPANCIES)
    propagation: Propagation = part("rayleigh", "The gains, or module:Class.", PROPAGATIONS)
    sensing: Sensing = part("detector", "How PUs are sensed, or module:Class.", SENSINGS)
    traffic: Traffic = part("queues", "Who has data to send, or module:Class.", TRAFFICS)
    reward: Reward = part("rate", "What users are paid, or module:Class.", REWARDS)

    family: ClassVar[str] = "dsa"
    main_metric: ClassVar[str] = "throughput"
    objective: ClassVar[str | None] = "return"  # it ranks as throughput does, unless the reward is another
    cost_metric: ClassVar[str | None] = "pu_collision"
    lower_is_better: ClassVar[tuple[str, ...]] = (
        *("collision", "su_collision", "pu_collision", "pu_hit"),
        *("delay", "queue", "dropped", "switches"),
    )
    # Packets that are dropped do not wait, and users who are silent do not collide.
    metric_prices: ClassVar[dict[str, tuple[str, ...]]] = {
        **dict.fromkeys(("delay", "queue"), ("delivered", "dropped", "worst_user")),
        **dict.fromkeys(
            ("collision", "su_collision", "pu_collision", "pu_hit", "switches"), ("throughput", "worst_user")
        ),
    }
    units: ClassVar[dict[str, str]] = {
        "throughput": "bit/s/Hz per user",
        "worst_user": "bit/s/Hz",
        "utilization": "share of free channels",
        "pu_hit": "share of the PUs' busy slots",
        "delay": "slots",
        "queue": "packets per user",
        "delivered": "share of arrivals",
        "dropped": "share of arrivals",
        **dict.fromkeys(
            ("ack_rate", "collision", "su_collision", "pu_collision", "switches"), "share of users"
        ),
    }
    terminates: ClassVar[bool] = False
    masks_actions: ClassVar[bool] = False

    @property
    def n_actions(self) -> int:
        return self.n_channels + self.idle_action

    @property
    def safe_action(self) -> int | None:  # type: ignore[override]
        return self.n_channels if self.idle_action else None

    @property
    def traits(self) -> tuple[str, ...]:  # type: ignore[override]
        """Unless it is "lasting", no action affects a later slot, and the presets ignore the future."""
        own_rules = type(self).step is not SpectrumAccess.step
        found = {
            "recorded": self.trace,
            "turns": self.slot_counter or isinstance(self.reward, Fair),
            "lasting": own_rules or self.traffic != Queues() or self.switch_cost is not None,
        }
        return tuple(trait for trait, holds in found.items() if holds)

    @property
    def default_steps(self) -> int:  # type: ignore[override]
        return max((_STEPS_BY_TRAIT.get(trait, 0) for trait in self.traits), default=0) or 24_000

    @property
    def episode_metrics(self) -> tuple[str, ...]:  # type: ignore[override]
        return "jain_long_run", "worst_user", *("delay", "delivered", "dropped") * self._queued

    @property
    def _queued(self) -> bool:
        return isinstance(self.traffic, Queues) and self.traffic.arrival_rate is not None

    @property
    def table_metrics(self) -> tuple[str, ...]:  # type: ignore[override]
        # Users who spread out collide least and disturb the PUs most, so `collision` never stands alone.
        further = ("ack_rate",) * bool(self.trace) + ("delay", "delivered", "dropped") * self._queued
        return "throughput", "jain_long_run", "collision", "pu_hit", *further

    @property
    def parts(self) -> tuple:
        return self.occupancy, self.propagation, self.sensing, self.traffic, self.reward

    @property
    def stretch(self) -> range:
        assert self.trace is not None
        return self.trace.stretch(self.held_out)

    @property
    def bits_per_level(self) -> Array:
        return jnp.log1p(array(self.mean_gain).mean() / self.noise) / jnp.log(2.0)

    @property
    def pus(self) -> Occupancy:
        return Replayed() if self.trace and not isinstance(self.occupancy, Replayed) else self.occupancy

    def reset(self, key: Array) -> tuple[State, TimeStep]:
        drawn = dynamics.draw(key, self.n_channels)
        state = dynamics.begin(self, drawn)
        _, results = dynamics.advance(self, drawn, state, jnp.zeros(self.n_agents, jnp.int32))
        return state, self._time_step(state, *jax.tree.map(jnp.zeros_like, results))

    def step(self, key: Array | Drawn, state: State, actions: Array) -> tuple[State, TimeStep]:
        drawn = key if isinstance(key, Drawn) else dynamics.draw(key, self.n_channels)
        state, results = dynamics.advance(self, drawn, state, jnp.asarray(actions))
        return state, self._time_step(state, *results)

    def _time_step(self, state: State, reward: Array, measures: Measures, extras: dict) -> TimeStep:
        return TimeStep(
            *view.scene(self, state.choices, state.signals, dynamics.coming(self, state)),
            reward=reward,
            terminated=jnp.bool_(False),
            truncated=state.time >= self.episode_length,
            metrics={name: value for name, (value, _) in measures.items()},
            extras={**extras, "busy": state.sensed},
            weights={name: weight for name, (_, weight) in measures.items() if weight is not None},
        )

    def draw(self, key: Array) -> Drawn:
        return dynamics.draw(key, self.n_channels)

    @property
    def records_per_scene(self) -> int:
        return self.history

    def record(self, state: State, ts: TimeStep) -> Record:
        return Record(state.choices[-1], state.signals[-1], dynamics.coming(self, state))

    def recall(self, records: Record) -> Scene:
        choices, signals, coming = records
        if coming.present is not None:
            kept = view.since_joining(coming.present)
            choices, signals = choices * kept, signals * kept
        return view.scene(self, choices, signals, jax.tree.map(lambda leaf: leaf[-1], coming))

    def snapshot(self, state: State) -> dict[str, Array]:
        active = dynamics.active_users(self, state.traffic)
        found = {"busy": state.busy, "active": active, "acked": state.acked}
        return {name: flags for name, flags in found.items() if flags is not None}

    def entities(self, scene: Scene) -> Entities:
        return view.entities(self, scene)

    def heard(self, obs: Array, action_mask: Array) -> Heard:
        return view.heard(self, obs, action_mask, queued=_first_backlog.eval_shape(self) is not None)

    def difference_rewards(self, state: State, actions: Array) -> Array:
        return dynamics.difference_rewards(self, state, actions)

    @property
    def can_vary(self) -> bool:
        """Whether it still makes sense with other sizes and other PUs."""
        listed = np.ndim(self.mean_gain) or getattr(self.propagation, "user_gain_db", None) is not None
        plain_pus = self.occupancy == Markov() and not self.trace and self.shift_step is None
        return plain_pus and not listed and self.traffic == Queues() and not has_users_code(self)

    def varied(self, longest: int, sizes: tuple[int, int] | None) -> Env:
        """With episodes of up to `longest` slots and, given the most users and channels, on many bands."""
        longest = max(longest // SHORTEST, 1) * SHORTEST
        if sizes is None:
            if self.trace:
                return self.replace(occupancy=Shuffled())
            if longest == SHORTEST >= self.episode_length:
                return self
            return VariedSpectrum(task=self.replace(episode_length=longest))
        if not self.can_vary:
            raise ConfigError(
                "Sizes and PUs can vary only with independent Markov PUs, and without a shift, queues, "
                "absences, listed gains or code of yours. Set vary_from=none."
            )
        largest = self.replace(n_agents=sizes[0], n_channels=sizes[1], history=1, episode_length=longest)
        return VariedSpectrum(task=largest, bands=True)

    def final_chain(self) -> tuple[OneOrEach, OneOrEach]:
        """p_on and p_off after the shift, if there is one."""
        return (
            self.p_on if self.shift_p_on is None else self.shift_p_on,
            self.p_off if self.shift_p_off is None else self.shift_p_off,
        )

    def at_step(self, step: Array) -> Self:
        if self.shift_step is None:
            return self
        (p_on, p_off), shifted = map(array, self.final_chain()), step >= self.shift_step
        return self.replace(
            p_on=jnp.where(shifted, p_on, array(self.p_on)),
            p_off=jnp.where(shifted, p_off, array(self.p_off)),
        )

    def for_evaluation(self) -> Self:
        return self.replace(trace=self.trace.scoring()) if self.trace else self

    def is_held_out(self, trained: Self) -> bool:
        if not self.trace:
            return super().is_held_out(trained)
        return not trained.trace or trained.trace.digest != self.trace.digest or trained.held_out > 0

    def retested(self, changes: dict[str, Any]) -> dict[str, Any]:
        trace, defaults = changes.get("trace", self.trace), declarations(SpectrumAccess())
        if not isinstance(trace, Recording):
            return {"held_out": type(self).held_out} | changes
        if self.trace is None or trace.digest != self.trace.digest:  # all of it is unseen
            replaced = (*_CHAIN, "shift_step", "correlation", "block_size")
            brought = {"held_out": 0, "n_channels": trace.n_channels}
            return {name: defaults[name].default for name in replaced} | brought | changes
        share = parse("held_out", defaults["held_out"], changes.get("held_out", self.held_out))
        if self.held_out and not 0 < share <= self.held_out:
            raise ConfigError(
                f"held_out={share:g} would score slots that were trained on. Use {self.held_out:g} or less."
            )
        return changes

    def completed(self, given: Mapping[str, Any]) -> Self:
        return (
            self.replace(n_channels=self.trace.n_channels)
            if self.trace and "n_channels" not in given
            else self
        )

    def check(self) -> None:
        if self.trace:
            if self.n_channels != self.trace.n_channels:
                raise ConfigError(
                    f"The trace {self.trace} has {self.trace.n_channels} channels, not n_channels="
                    f"{self.n_channels}. Leave that out, or choose channels with `jaxdsa trace`."
                )
            if self.occupancy != Markov():
                raise ConfigError("A trace replaces the occupancy model. Remove occupancy and its settings.")
            self.trace.check_length(self.held_out, self.episode_length)
        elif self.held_out != type(self).held_out:
            raise ConfigError("held_out takes effect only with a trace.")
        self._check_chain()
        require_length("mean_gain", self.mean_gain, self.n_channels, "channels")
        for each in self.parts:
            each.check()
            each.check_task(self)

    def _check_chain(self) -> None:
        changed = [name for name in _CHAIN if getattr(self, name) != getattr(type(self), name)]
        if changed and not self.pus.uses_chain:
            raise ConfigError(f"{changed[0]} belongs to the Markov PUs, which this task replaces. Remove it.")
        for name in _CHAIN:
            require_length(name, getattr(self, name), self.n_channels, "channels")
        if not (np.add(self.p_on, self.p_off).all() and np.add(*self.final_chain()).all()):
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
        # A subclass may have changed the rules.
        return bounds.exact_values(self.for_evaluation()) if type(self) is SpectrumAccess else {}

    def check_cost_limit(self, limit: float) -> None:
        if type(self) is SpectrumAccess and limit < (least := bounds.least_pu_collision(self)):
            raise ConfigError(
                f"cost_limit={limit:g} is impossible: users who cannot idle meet a PU in at least "
                f"{least:.3g} of their slots. Set env.idle_action=true, or raise the limit."
            )

    def describe_observation(self) -> list[tuple[int, str]]:
        state, _ = self.reset(jax.random.key(0))
        past = f"the last {self.history} slots, oldest first, each as (one-hot action, ACK, signal)"
        blocks = view.extra_blocks(self, dynamics.coming(self, state))
        return [
            (self.history * (self.n_actions + 2), past),
            *((b.shape[-1], name) for name, b in blocks.items()),
        ]

    def describe(self) -> str:
        text = f"{self.n_agents} user{'s' * (self.n_agents > 1)}, {self.n_channels} channels"
        if isinstance(self.occupancy, Shuffled):
            return "the channels shuffled in half of the episodes"
        if self.trace:
            return f"{text}, {self._describe_stretch(self.trace)}"
        if type(self.occupancy) is not Markov:
            return f"{text}, PUs from {type(self.occupancy).__name__}"
        text += f", busy {np.mean(np.divide(self.p_on, np.add(self.p_on, self.p_off))):.1%} of the time"
        if self.shift_step is not None:
            p_on, p_off = self.final_chain()
            text += (
                f", then {np.mean(np.divide(p_on, np.add(p_on, p_off))):.1%} from step {self.shift_step:,}"
            )
        return text

    def _describe_stretch(self, trace: Recording) -> str:
        slots, name = self.stretch, "the whole trace"
        if self.held_out:
            end, share = ("last", self.held_out) if slots.start else ("first", 1 - self.held_out)
            name = f"the {end} {100 * share:g}% of the trace"
        text = f"{name} ({len(slots):,} slots, {trace.flags(slots).mean():.1%} busy"
        if missing := trace.missing_share(slots):
            where = "the trace's" if trace.gaps is None else "these"  # an older file has only their number
            text += f", no reading in {100 * missing:.3g}% of {where} cells"
        return f"{text})"


@jax.jit
def _first_backlog(env: SpectrumAccess) -> Array | None:
    return env.traffic.backlog(
        env, dynamics.begin(env, dynamics.draw(jax.random.key(0), env.n_channels)).traffic
    )

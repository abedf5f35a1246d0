"""The Q-learner: an agent network, a mixer and an exploration rule, trained from replay."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxdsa.envs import Env, View
from jaxdsa.errors import ConfigError
from jaxdsa.methods import losses
from jaxdsa.methods.batching import in_turn_if_large
from jaxdsa.methods.buffer import Batch, BatchShape, Buffer, rows_for
from jaxdsa.methods.learner import (
    CentralInput,
    Learner,
    Statistics,
    blank_view,
    normalized_input,
    one_hot,
    time_slice,
)
from jaxdsa.methods.logs import merged
from jaxdsa.methods.parts.auxiliary import LossInputs
from jaxdsa.methods.parts.exploration import EXPLORATIONS, Exploration
from jaxdsa.methods.parts.replay import REPLAYS, Replay
from jaxdsa.methods.protocol import Clock, Decision, Trajectory, Update
from jaxdsa.methods.sampling import best, pick
from jaxdsa.networks.agent import AgentInputs, AgentNetwork, NetworkSpec
from jaxdsa.networks.mixers import MIXERS, Mixer, Team
from jaxdsa.networks.moments import STATISTICS
from jaxdsa.networks.part import Logs, apply, apply_and_log
from jaxdsa.settings import declared_by_user, part, setting

_RECURRENT_WINDOW = 8
_SHORT_EPISODE = 8  # if episodes are shorter on average, a sequence of the last rollout misses its last steps


class Weights(NamedTuple):
    agents: Any
    mixer: Any
    auxiliary: Any


class QState(NamedTuple):
    online: Weights
    target: Weights | None
    optimizer: Any
    replay: Buffer
    reward_term: Any
    statistics: Statistics
    carry: Any = None  # the core's before the last rollout, if only that is learned from


class Utilities(NamedTuple):
    """The agent network's outputs at one end of a batch's transitions, [L, B, N, ...]."""

    features: Array
    scores: Array  # Q-values, where the others play the actions that are being valued
    greedy: Array  # the best legal actions
    greedy_scores: Array  # Q-values, where the others play those


class QLearner(Learner):
    mixer: Mixer = part("vdn", "What joins the agents' utilities, or module:Class.", MIXERS)
    exploration: Exploration = part("epsilon_greedy", "The action rule, or module:Class.", EXPLORATIONS)
    replay: Replay = part("uniform", "Which sequences are drawn, or module:Class.", REPLAYS)
    agent_noise: float = setting(
        0.0, "Initial noise scale σ₀ of the agents' head, which then explores.", low=0, static=True
    )
    buffer: int = setting(20_000, "Steps that replay holds, over all environments.", low=2, high=10**9)
    batch_size: int = setting(32, "Sequences in a gradient step.", low=1, high=1_000_000)
    window: int | None = setting(None, "Steps in a sequence; none for whole episodes.", low=1, high=10**6)
    burn_in: int = setting(0, "Steps before a window that only warm up the core.", low=0, high=10**6)
    warmup: int = setting(1_000, "Environment steps before the first update.", low=0, high=10**9)
    replay_ratio: int = setting(1, "Gradient steps after each rollout.", low=1, high=100_000)
    double_q: bool = setting(True, "The online network picks the next action that the target values.")
    n_step: int = setting(1, "Rewards in a target before it bootstraps.", low=1, high=10**6)
    td_lambda: float | None = setting(None, "Use TD(λ) targets, with this λ.", low=0, high=1, static=False)
    target_period: int | None = setting(
        200,
        "Environment steps between moves of the target network; none for no such network.",
        low=1,
        high=10**9,
        static=False,
    )
    target_rate: float = setting(1.0, "Size of such a move: 1 is a hard copy, less is soft.", above=0, high=1)

    @property
    def evaluation_mode(self) -> str:
        return self.exploration.evaluation_mode

    @property
    def min_steps(self) -> int:
        return max(super().min_steps, self.warmup + 1)

    @property
    def privileges(self) -> tuple[str, ...]:
        return *super().privileges, *self.exploration.privileges

    @property
    def has_memory(self) -> bool:
        return self.network.recurrent or self.encoder.remembers

    def completed(self, given: Mapping[str, Any]) -> Self:
        """A preset's batches are fitted to the rollout, if only that is learned from, and to a memory.

        Single steps would teach a recurrent core nothing, so they become as many in windows.
        """
        chosen = {
            name
            for name in ("window", "burn_in", "batch_size")
            if name in given or declared_by_user(type(self), name)
        }
        if self.replay.on_policy:
            size = self.batch_size if "batch_size" in chosen else min(self.batch_size, self.n_envs)
            ratio = (
                self.replay_ratio
                if "replay_ratio" in given
                else max(self.replay_ratio, -(-self.n_envs // size))
            )
            return self.replace(batch_size=size, replay_ratio=ratio)
        if {"window", "burn_in"} & chosen:
            return self
        if self.encoder.remembers and self.window:  # its running numbers reach too far back for a window
            return self.replace(window=None, batch_size=self.batch_size if "batch_size" in chosen else 2)
        if not self.network.recurrent or self.window != 1:
            return self
        size = self.batch_size if "batch_size" in chosen else max(self.batch_size // _RECURRENT_WINDOW, 1)
        return self.replace(window=_RECURRENT_WINDOW, batch_size=size)

    def check(self) -> None:
        super().check()
        self.exploration.check()
        self.replay.check()
        self.mixer.check()
        if self.reward == "own" and not self.mixer.per_agent:
            raise ConfigError("A mixer learns one value for the team. Use reward=team, or mixer=none.")
        if self.replay.on_policy:
            self._check_on_policy()
        if self.n_step > 1 and self.td_lambda is not None:
            raise ConfigError("n_step and td_lambda are two kinds of target. Give only one of them.")
        shortest = 2 if self.td_lambda is not None else self.n_step
        if self.window is not None and self.window < shortest:
            raise ConfigError(
                f"These targets span {shortest} steps or more. Raise window={self.window} to fit."
            )
        if self.burn_in and (self.window is None or not self.has_memory):
            raise ConfigError(
                "burn_in needs a window and a memory, such as network=gru. Set those, or burn_in=0."
            )

    def _check_on_policy(self) -> None:
        if self.window is not None or self.burn_in:
            raise ConfigError("Without replay a sequence is one rollout. Use window=none and burn_in=0.")
        if not self.batch_size <= self.n_envs <= self.batch_size * self.replay_ratio:
            raise ConfigError(
                f"Without replay, replay_ratio={self.replay_ratio} batches of batch_size={self.batch_size} "
                f"whole environments must cover n_envs={self.n_envs}, and no batch may exceed that."
            )
        if self.encoder.remembers:
            raise ConfigError("An encoder with a memory needs whole episodes. Use replay=uniform.")

    def check_given(self, names: Collection[str]) -> None:
        super().check_given(names)
        for cause, holds, idle in (
            ("replay", self.replay.on_policy, {"buffer"}),
            ("target_period", self.target_period is None, {"double_q", "target_rate"}),
        ):
            if holds and cause not in names and (given := sorted(idle.intersection(names))):
                raise ConfigError(f"{given[0]} can have no effect with this method's {cause}. Set that too.")

    def batch_shape(self, env: Env) -> BatchShape:
        if not self.replay.on_policy:
            return BatchShape(self.batch_size, self.window, self.burn_in)
        # Each episode that begins takes a row of its own.
        length = self.rollout_length
        early = length // _SHORT_EPISODE if env.terminates else 0
        rows = length - (-length // env.episode_length) + early
        return BatchShape(self.batch_size, min(rows, 2 * length), 0)

    def smallest_buffer(self, env: Env) -> int:
        span = (self.batch_shape(env).window or env.episode_length) + self.burn_in + env.records_per_scene + 1
        rollout = rows_for(env, self.rollout_length) + (env.records_per_scene if self.replay.on_policy else 1)
        return self.n_envs * max(span, rollout)

    def check_task(self, env: Env) -> None:
        super().check_task(env)
        if self.has_memory and self.window == 1 and not self.burn_in and env.episode_length > 1:
            raise ConfigError(
                "A network cannot learn to remember from single steps, and window is 1. "
                "Raise it, as in window=8 batch_size=8."
            )
        if self.buffer < (needed := self.smallest_buffer(env)) and not self.replay.on_policy:
            raise ConfigError(
                f"buffer={self.buffer:,} cannot hold a rollout and a sequence of each environment. "
                f"Raise it to {needed:,} or more."
            )

    def network_spec(self, env: Env) -> NetworkSpec:
        return dataclasses.replace(super().network_spec(env), sigma=self.agent_noise)

    def init(self, key: Array, env: Env, steps: int) -> QState:
        agents_key, mixer_key = jax.random.split(key)
        view, n_rewards = blank_view(env), env.n_agents if self.reward == "own" else 1
        agents, features, scores = self.init_agents(agents_key, env)
        team = self.team(env, view, features, view.last_action, scores)
        (value, _), mixer = self.mixer.init_with_output(mixer_key, team, team, method=_value_and_penalty)
        if value.shape != (team.utilities.shape if self.mixer.per_agent else view.age.shape):
            raise ConfigError(f"{type(self.mixer).__name__} must turn utilities [..., N] into values [...].")

        weights, key = Weights(agents, mixer, {}), jax.random.fold_in(key, 2)
        views = jax.tree.map(lambda leaf: leaf.repeat(self.burn_in + 2, axis=0), view)
        flags = jnp.zeros((1, 1), bool)
        views = self.recalled(env, views)
        batch = Batch(views, view.last_action, jnp.zeros((1, 1, n_rewards), jnp.float32), flags, flags)
        inputs = self._loss_inputs(key, env, weights, batch, features, scores, value.reshape(1, 1, -1))
        weights = weights._replace(auxiliary=self.auxiliary.init(key, inputs))

        capacity = min(self.buffer // self.n_envs, rows_for(env, steps // self.n_envs))
        if self.replay.on_policy:
            capacity = self.smallest_buffer(env) // self.n_envs
        return QState(
            online=weights,
            target=None if self.target_period is None else weights,
            optimizer=self.init_optimizer(weights),
            replay=self.replay.init(env, self.n_envs, capacity, n_rewards),
            reward_term=self.reward_term.init(env),
            statistics=self.init_statistics(env),
            carry=self.agents(env).initial_carry(self.n_envs) if self.replay.on_policy else None,
        )

    def central_inputs(self, env: Env, view: View) -> dict[str, CentralInput]:
        inputs = super().central_inputs(env, view)
        if self.mixer.needs_entities:
            table, present, *_ = view.entities(env)
            inputs["entities"] = CentralInput(table, present[..., None], table.shape[-1:])
        return inputs

    def params(self, learner: QState) -> Any:
        return learner.online.agents

    def warm_start(self, learner: QState, params: Any) -> QState:
        weights = learner.online._replace(
            agents=params, auxiliary=self.auxiliary.warm_started(learner.online.auxiliary)
        )
        return learner._replace(online=weights, target=learner.target and weights)

    def inherit(self, learner: QState, donor: QState) -> QState:
        return donor._replace(replay=learner.replay)

    def draw(self, key: Array, env: Env) -> tuple[Array, Array | None]:
        return jax.random.uniform(key, (env.n_agents,), jnp.float32), key if self.agent_noise else None

    def probabilities(self, scores: Array, mask: Array, clock: Clock | None) -> Array:
        return self.exploration.probabilities(scores, mask, clock)

    def decide(
        self, draws: Any, env: Env, params: Any, carry: Any, view: View, clock: Clock | None
    ) -> Decision:
        uniforms, noise = draws[0], None if clock is None else draws[1]
        return Decision(*self.step_network(env, params, carry, view, uniforms, clock, noise)[:2])

    def utilities(
        self,
        key: Array,
        env: Env,
        params: Any,
        batch: Batch,
        inputs: AgentInputs,
        next_actions: Array | None = None,
    ) -> tuple[Utilities, Utilities, Logs]:
        """Before and after each transition. After it, `next_actions` are valued, or else the greedy ones."""
        network, masks = self.agents(env), batch.views.action_mask[self.burn_in :]
        carry = network.initial_carry(inputs.first.shape[1]) if batch.carry is None else batch.carry
        if self.burn_in:
            warmed, _ = apply(network, params, carry, time_slice(inputs, 0, self.burn_in), method="features")
            carry = jax.lax.stop_gradient(jax.tree.map(lambda leaf: leaf[-1], warmed))
        inputs = time_slice(inputs, self.burn_in)

        def at(agents: AgentNetwork, features: Array, span: tuple, actions: Array | None) -> Utilities:
            mask, observed = time_slice((masks, inputs.observed), *span)
            greedy, scores = agents.choose(features, mask, best, observed)
            given = scores
            if self.head.joint and actions is not None:
                given = agents.scores(features, actions, observed)
            return Utilities(features, given, greedy, scores)

        def run(agents: AgentNetwork) -> tuple[Utilities, Utilities]:
            if self.network.recurrent:
                features = agents.features(carry, inputs)[1]
                now, later = features[:-1], features[1:]
            else:  # apart, so that the backward pass covers only the first
                now, later = (
                    agents.features(None, time_slice(inputs, *span))[1] for span in ((0, -1), (1, None))
                )
            return at(agents, now, (0, -1), batch.actions), at(agents, later, (1, None), next_actions)

        (now, later), logs = apply_and_log(network, params, method=run, noise=key)
        return now, later, logs

    def team(
        self, env: Env, view: View, features: Array, actions: Array, scores: Array, top: Array | None = None
    ) -> Team:
        """What the mixer gets. `top` is each agent's greedy utility, by default its highest legal score."""
        entities = view.entities(env) if self.mixer.needs_entities else None
        return Team(
            utilities=pick(scores, actions),
            best=pick(scores, best(scores, view.action_mask)) if top is None else top,
            actions=one_hot(env, actions),
            state=normalized_input(view, "state", view.global_state),
            features=features,
            entities=entities and entities._replace(table=normalized_input(view, "entities", entities.table)),
        )

    def targets(self, key: Array, env: Env, target: Weights, batch: Batch, online_greedy: Array) -> Array:
        """[L, B, N or 1], given the online network's best actions after each transition."""
        agents_key, mixer_key = jax.random.split(key)
        chosen = online_greedy if self.double_q else None
        _, later, _ = self.utilities(
            agents_key, env, target.agents, batch, self.inputs(env, batch.views), chosen
        )
        actions = later.greedy if chosen is None else chosen
        return self._returns(mixer_key, env, target.mixer, batch, later, actions)

    def _returns(
        self, key: Array, env: Env, mixer: Any, batch: Batch, later: Utilities, actions: Array
    ) -> Array:
        """Targets that bootstrap from the value of `actions` after each transition."""
        after, top = time_slice(batch.views, self.burn_in + 1), pick(later.greedy_scores, later.greedy)
        team = self.team(env, after, later.features, actions, later.scores, top)
        values = apply(self.mixer, mixer, team, noise=key).reshape(*batch.valid.shape, -1)
        rewards = jnp.broadcast_to(batch.rewards, values.shape)
        cut = ~jnp.roll(batch.valid, -1, axis=0)[..., None]
        sequence = rewards, values, batch.terminated[..., None], cut
        if self.td_lambda is None:
            return losses.n_step_returns(*sequence, self.gamma, self.n_step)
        return losses.lambda_returns(*sequence, self.gamma, self.td_lambda)

    def loss(
        self, weights: Weights, target: Weights | None, key: Array, env: Env, batch: Batch
    ) -> tuple[Array, tuple[Logs, Array]]:
        """The loss, with its diagnostics and each sequence's mean absolute TD error [B]."""
        keys, before = jax.random.split(key, 3), time_slice(batch.views, self.burn_in, -1)
        now, later, network_logs = self.utilities(
            keys[0], env, weights.agents, batch, self.inputs(env, batch.views)
        )
        if target is None:
            mixer, later = jax.lax.stop_gradient((weights.mixer, later))
            targets = self._returns(keys[1], env, mixer, batch, later, later.greedy)
        else:
            targets = self.targets(keys[1], env, target, batch, later.greedy)

        top = pick(now.greedy_scores, now.greedy)
        played = self.team(env, before, now.features, batch.actions, now.scores, top)
        greedy = self.team(env, before, now.features, now.greedy, now.greedy_scores, top)
        (values, penalty), mixer_logs = apply_and_log(
            self.mixer, weights.mixer, played, greedy, method=_value_and_penalty, noise=keys[2]
        )
        squares = ((values - targets.reshape(values.shape)) ** 2 + penalty).reshape(targets.shape)
        valid, values = batch.valid[..., None], values.reshape(targets.shape)
        loss = losses.masked_mean(squares * jnp.asarray(batch.weights)[..., None], valid)
        inputs = self._loss_inputs(keys[2], env, weights, batch, now.features, now.scores, targets)
        loss, further_logs = self.with_auxiliary(loss, weights.auxiliary, inputs)

        errors = jnp.abs(values - targets)
        means = losses.masked_means({"td_error": errors, "q": values, "target": targets}, valid)
        by_sequence = jax.vmap(losses.masked_mean, 1)(errors, valid)
        return loss, (merged({"loss": loss}, means, network_logs, mixer_logs, further_logs), by_sequence)

    def _loss_inputs(
        self,
        key: Array,
        env: Env,
        weights: Weights,
        batch: Batch,
        features: Array,
        scores: Array,
        targets: Array,
    ) -> LossInputs:
        views = time_slice(batch.views, self.burn_in, -1), time_slice(batch.views, self.burn_in + 1)
        steps = batch.actions, batch.rewards, batch.valid
        return LossInputs(*views, *steps, features, scores, targets, key, env, self, weights, batch)

    def gradient(self, keys: Array, env: Env, learner: QState, clock: Clock) -> tuple[Weights, Any, Logs]:
        """On one batch from replay: the gradient, the buffer's new priorities, and diagnostics."""
        batch = self.replay.sample(keys[0], env, learner.replay, self.batch_shape(env), clock)
        batch = batch._replace(
            views=self.with_normalized(env, learner.statistics, self.recalled(env, batch.views)),
            rewards=self.normalized_rewards(learner.statistics, batch.rewards, batch.terminated),
            carry=jax.tree.map(lambda leaf: leaf[batch.starts[0]], learner.carry),
        )
        gradient, (logs, errors) = jax.grad(self.at_step(clock.step).loss, has_aux=True)(
            learner.online, learner.target, keys[1], env, batch
        )
        return gradient, self.replay.reprioritize(learner.replay, batch, errors), logs

    def update(self, key: Array, env: Env, learner: QState, trajectory: Trajectory, clock: Clock) -> Update:
        term, trajectory, reward_logs = self.with_reward_term(
            self.reward_term, env, learner.reward_term, self.as_decided(env, trajectory), clock
        )
        agents = self.with_statistics_of(env, learner.online.agents, trajectory.view)
        learner = learner._replace(
            online=learner.online._replace(agents=agents),
            replay=self.replay.add(learner.replay, trajectory, self.learning_reward(trajectory.reward)),
            reward_term=term,
            statistics=self.statistics_after(env, learner.statistics, trajectory),
            carry=trajectory.first_memory if self.replay.on_policy else None,
        )
        learner, logs = self._gradient_steps(key, env, learner, clock)
        learner, gap = self._with_moved_target(learner, clock)
        logs = self._in_reward_units(logs, learner.statistics)
        logs = merged(logs, gap, self.exploration.logs(clock), self.replay.logs(learner.replay), reward_logs)
        return Update(learner, logs)

    def _with_moved_target(self, learner: QState, clock: Clock) -> tuple[QState, Logs]:
        if learner.target is None or self.target_period is None:
            return learner, {}
        gap = {"target_gap": _distance(learner.online.agents, learner.target.agents)}
        # A rollout can step over a multiple of the period, so test for a crossing and not for equality.
        began = clock.step - self.n_envs * self.rollout_length
        due = clock.step // self.target_period > began // self.target_period
        target = optax.incremental_update(learner.online, learner.target, jnp.where(due, self.target_rate, 0))
        return learner._replace(target=target), gap

    def _in_reward_units(self, logs: Logs, statistics: Statistics) -> Logs:
        """The diagnostics that are values, as they would be without `normalize_rewards`."""
        if (units := statistics.rewards) is None:
            return logs
        size = jnp.where(units.gain > 0, 1 / (self.reward_scale * units.gain), 0)
        levels: dict[str, Any] = {
            "td_error": 0,
            "q": units.level(self.gamma),
            "target": units.level(self.gamma),
        }
        return logs | {name: level + size * logs[name] for name, level in levels.items() if name in logs}

    def _gradient_steps(self, key: Array, env: Env, learner: QState, clock: Clock) -> tuple[QState, Logs]:
        """`replay_ratio` steps and the means of their diagnostics; before `warmup` none, and NaN."""
        keys = jax.random.split(key, (self.replay_ratio, 2))
        rows = self.batch_size * (self.batch_shape(env).window or env.episode_length) * env.n_agents
        gradient_of = in_turn_if_large(type(self).gradient, rows)

        def with_trained(online: Weights, optimizer: Any, priorities: Any) -> QState:
            buffer = learner.replay._replace(priorities=priorities)
            return learner._replace(online=online, optimizer=optimizer, replay=buffer)

        def gradient_step(index: Array, carry: tuple[tuple, Array]) -> tuple[tuple, Array]:
            state = with_trained(*carry[0])
            gradient, priorities, logs = gradient_of(self, keys[index], env, state, clock)
            online, optimizer, norm = self.apply_gradients(
                state.online, state.optimizer, gradient, self.lr, clock
            )
            return (online, optimizer, priorities), carry[1] + jnp.stack(
                [norm, *(logs[name] for name in names)]
            )

        names = list(jax.eval_shape(gradient_of, self, keys[0], env, learner, clock)[2])
        n_steps = jnp.where(clock.step >= self.warmup, self.replay_ratio, 0)
        first = (
            (learner.online, learner.optimizer, learner.replay.priorities),
            jnp.zeros(1 + len(names), jnp.float32),
        )
        trained, sums = jax.lax.fori_loop(0, n_steps, gradient_step, first)
        norm, *means = sums / n_steps
        return with_trained(*trained), merged({"grad_norm": norm}, dict(zip(names, means, strict=True)))


def _distance(online: Any, target: Any) -> Array:
    """How far the online weights are from the target's, as a share of the online weights' norm."""
    online, target = (each | {STATISTICS: None} for each in (online, target))
    return optax.tree.norm(optax.tree.sub(online, target)) / optax.tree.norm(online)


def _value_and_penalty(mixer: Mixer, team: Team, greedy: Team) -> tuple[Array, Array | float]:
    value = mixer(team)
    return value, mixer.penalty(team, greedy, value)

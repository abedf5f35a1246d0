"""The Q-learner: an agent network, a mixer and an exploration rule, trained from replay."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxdsa.envs import Env
from jaxdsa.errors import ConfigError
from jaxdsa.methods import losses
from jaxdsa.methods.learner import Learner, blank_view, during, entities_of, in_turn_if_large
from jaxdsa.methods.parts import replay
from jaxdsa.methods.parts.exploration import EXPLORATIONS, Exploration
from jaxdsa.methods.parts.replay import Batch, Replay
from jaxdsa.methods.protocol import Clock, Decision, Trajectory, View
from jaxdsa.methods.sampling import best, pick, sample
from jaxdsa.networks.agent import AgentInputs, AgentNetwork
from jaxdsa.networks.layers import apply
from jaxdsa.networks.mixers import MIXERS, Mixer, Team
from jaxdsa.settings import part, setting


class Weights(NamedTuple):
    agents: Any
    mixer: Any


class QState(NamedTuple):
    online: Weights
    target: Weights
    optimizer: Any
    replay: Replay


class Utilities(NamedTuple):
    q: Array  # [L, B, N, A]
    features: Array


class QLearner(Learner):
    mixer: Mixer = part("vdn", "What joins the agents' utilities, or module:Class.", MIXERS)
    exploration: Exploration = part("epsilon_greedy", "The action rule, or module:Class.", EXPLORATIONS)
    agent_noise: float = setting(
        0.0, "Initial noise scale σ₀ of the agents' head, which then explores.", low=0, static=True
    )
    buffer: int = setting(20_000, "Steps that replay holds, over all environments.", low=2, high=10**9)
    batch_size: int = setting(32, "Sequences in a gradient step.", low=1, high=1_000_000)
    window: int | None = setting(None, "Steps in a sequence; none for whole episodes.", low=1, high=10**6)
    burn_in: int = setting(0, "Steps before a window that only warm up the GRU.", low=0, high=10**6)
    warmup: int = setting(1_000, "Environment steps before the first update.", low=0, high=10**9)
    replay_ratio: int = setting(1, "Gradient steps after each rollout.", low=1, high=100_000)
    double_q: bool = setting(True, "The online network picks the next action that the target values.")
    n_step: int = setting(1, "Rewards in a target before it bootstraps.", low=1, high=10**6)
    td_lambda: float | None = setting(None, "Use TD(λ) targets, with this λ.", low=0, high=1, static=False)
    target_period: int = setting(
        200, "Environment steps between moves of the target network.", low=1, high=10**9, static=False
    )
    target_rate: float = setting(1.0, "Size of such a move: 1 is a hard copy, less is soft.", above=0, high=1)

    @property
    def evaluation_mode(self) -> str:
        return self.exploration.evaluation_mode

    @property
    def min_steps(self) -> int:
        return max(super().min_steps, self.warmup + 1)

    def check(self) -> None:
        self.exploration.check()
        self.mixer.check()
        if self.reward == "own" and not self.mixer.per_agent:
            raise ConfigError("A mixer learns one value for the team. Use reward=team, or mixer=none.")
        if self.n_step > 1 and self.td_lambda is not None:
            raise ConfigError("n_step and td_lambda are two kinds of target. Give only one of them.")
        shortest = 2 if self.td_lambda is not None else self.n_step
        if self.window is not None and self.window < shortest:
            raise ConfigError(
                f"These targets span {shortest} steps or more. Raise window={self.window} to fit."
            )
        if self.burn_in and (self.window is None or self.network != "gru"):
            raise ConfigError("burn_in needs network=gru and a window. Set those, or burn_in=0.")

    def check_task(self, env: Env) -> None:
        if self.network == "gru" and self.window == 1 and not self.burn_in and env.episode_length > 1:
            raise ConfigError(
                "A GRU cannot learn to remember from single steps, and window is 1. "
                "Set it too, such as window=8 batch_size=8."
            )
        span = (self.window or env.episode_length) + self.burn_in + env.records_per_scene + 1
        needed = self.n_envs * max(span, replay.rows_for(env, self.rollout_length) + 1)
        if self.buffer < needed:
            raise ConfigError(
                f"buffer={self.buffer:,} cannot hold a rollout and a sequence of each environment. "
                f"Raise it to {needed:,} or more."
            )

    def agents(self, env: Env) -> AgentNetwork:
        return super().agents(env).clone(sigma=self.agent_noise)

    def init(self, key: Array, env: Env, steps: int) -> QState:
        agents_key, mixer_key = jax.random.split(key)
        view = blank_view(env)
        arguments = self.blank_hidden(env, 1), self.inputs(env, view)
        (features, q), agents = self.agents(env).init_with_output(agents_key, *arguments)
        team = self.team(env, Utilities(q, features), view, view.last_action)
        (value, _), mixer = self.mixer.init_with_output(mixer_key, team, team, method=_value_and_penalty)
        if value.shape != (team.utilities.shape if self.mixer.per_agent else view.age.shape):
            raise ConfigError(f"{type(self.mixer).__name__} must turn utilities [..., N] into values [...].")
        weights = Weights(agents, mixer)
        capacity = min(self.buffer // self.n_envs, replay.rows_for(env, steps // self.n_envs))
        memory = replay.empty(env, self.n_envs, capacity, env.n_agents if self.reward == "own" else 1)
        return QState(weights, weights, self.direction.init(weights), memory)

    def params(self, learner: QState) -> Any:
        return learner.online.agents

    def inherit(self, learner: QState, donor: QState) -> QState:
        return donor._replace(replay=learner.replay)

    def draw(self, key: Array, env: Env) -> tuple[Array, Array | None]:
        return jax.random.uniform(key, (env.n_agents,), jnp.float32), key if self.agent_noise else None

    def act(
        self, chance: Any, env: Env, params: Any, memory: Any, view: View, clock: Clock | None
    ) -> Decision:
        uniforms, noise = chance
        memory, q = self.think(env, params, memory, view, None if clock is None else noise)
        return Decision(memory, sample(uniforms, self.exploration.probabilities(q, view.action_mask, clock)))

    def utilities(
        self, key: Array, env: Env, params: Any, inputs: AgentInputs
    ) -> tuple[Utilities, Utilities]:
        """The agents' outputs before and after each transition of a batch."""

        def run(agents: AgentNetwork) -> tuple[Utilities, Utilities]:
            hidden = self.blank_hidden(env, inputs.first.shape[1])
            if hidden is None:
                now, later = (agents.features(None, during(inputs, *span)) for span in ((0, -1), (1, None)))
                return Utilities(agents.head(now), now), Utilities(agents.head(later), later)
            if self.burn_in:
                warmed = agents.features(hidden, during(inputs, 0, self.burn_in))
                hidden = jax.lax.stop_gradient(warmed[-1])
            features = agents.features(hidden, during(inputs, self.burn_in))
            # Two calls of the head are two draws of its noise. Without noise the compiler merges them.
            first, second = (Utilities(agents.head(features), features) for _ in range(2))
            return during(first, 0, -1), during(second, 1)

        return apply(self.agents(env), params, method=run, noise=key)

    def team(self, env: Env, utilities: Utilities, view: View, actions: Array) -> Team:
        return Team(
            utilities=pick(utilities.q, actions),
            best=pick(utilities.q, greedy(utilities, view)),
            actions=jax.nn.one_hot(actions, env.n_actions, dtype=jnp.float32),
            state=view.global_state,
            features=utilities.features,
            entities=entities_of(env, view) if self.mixer.needs_entities else None,
        )

    def targets(self, key: Array, env: Env, target: Weights, batch: Batch, online: Utilities) -> Array:
        """[L, B, N or 1], given the online utilities after each transition."""
        agents_key, mixer_key = jax.random.split(key)
        after = during(batch.views, self.burn_in + 1)
        _, later = self.utilities(agents_key, env, target.agents, self.inputs(env, batch.views))
        team = self.team(env, later, after, greedy(online if self.double_q else later, after))
        values = apply(self.mixer, target.mixer, team, noise=mixer_key)
        values = values.reshape(*batch.valid.shape, -1)
        rewards = jnp.broadcast_to(batch.rewards, values.shape)
        cut = ~jnp.roll(batch.valid, -1, axis=0)[..., None]
        sequence = rewards, values, batch.terminated[..., None], cut
        if self.td_lambda is None:
            return losses.n_step_returns(*sequence, self.gamma, self.n_step)
        return losses.lambda_returns(*sequence, self.gamma, self.td_lambda)

    def errors(
        self, key: Array, env: Env, weights: Weights, batch: Batch, now: Utilities, targets: Array
    ) -> Array:
        """Each transition's loss [L, B, N or 1]: the squared TD error plus the mixer's penalty."""
        before = during(batch.views, self.burn_in, -1)
        teams = (self.team(env, now, before, actions) for actions in (batch.actions, greedy(now, before)))
        values, penalty = apply(self.mixer, weights.mixer, *teams, method=_value_and_penalty, noise=key)
        return ((values - targets.reshape(values.shape)) ** 2 + penalty).reshape(targets.shape)

    def loss(self, weights: Weights, target: Weights, key: Array, env: Env, batch: Batch) -> Array:
        keys = jax.random.split(key, 3)
        now, later = self.utilities(keys[0], env, weights.agents, self.inputs(env, batch.views))
        targets = self.targets(keys[1], env, target, batch, jax.lax.stop_gradient(later))
        return losses.masked_mean(
            self.errors(keys[2], env, weights, batch, now, targets), batch.valid[..., None]
        )

    def sample(self, key: Array, env: Env, memory: Replay) -> Batch:
        if self.window is None:
            return replay.sample_episodes(key, memory, env, self.batch_size)
        return replay.sample_windows(key, memory, env, self.batch_size, self.window, self.burn_in)

    def gradient(self, keys: Array, env: Env, weights: Weights, target: Weights, memory: Replay) -> Weights:
        return jax.grad(self.loss)(weights, target, keys[1], env, self.sample(keys[0], env, memory))

    def update(self, key: Array, env: Env, learner: QState, trajectory: Trajectory, clock: Clock) -> QState:
        memory = replay.add(learner.replay, trajectory, self.learning_reward(trajectory.reward))
        keys = jax.random.split(key, (self.replay_ratio, 2))

        rows = self.batch_size * (self.window or env.episode_length) * env.n_agents
        gradient_of = in_turn_if_large(type(self).gradient, rows)

        def gradient_step(index: Array, carry: tuple[Weights, Any]) -> tuple[Weights, Any]:
            gradient = gradient_of(self, keys[index], env, carry[0], learner.target, memory)
            return self.descend(*carry, gradient, self.lr, clock)

        n_steps = jnp.where(clock.step >= self.warmup, self.replay_ratio, 0)
        online, optimizer = jax.lax.fori_loop(0, n_steps, gradient_step, (learner.online, learner.optimizer))
        # A rollout can step over a multiple of the period, so test for a crossing and not for equality.
        began = clock.step - self.n_envs * self.rollout_length
        due = clock.step // self.target_period > began // self.target_period
        target = optax.incremental_update(online, learner.target, jnp.where(due, self.target_rate, 0))
        return QState(online, target, optimizer, memory)


def greedy(utilities: Utilities, view: View) -> Array:
    return best(utilities.q, view.action_mask)


def _value_and_penalty(mixer: Mixer, team: Team, greedy: Team) -> tuple[Array, Array | float]:
    value = mixer(team)
    return value, mixer.penalty(team, greedy, value)

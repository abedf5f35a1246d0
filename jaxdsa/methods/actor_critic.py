"""The actor-critic learner: PPO's update, with a replaceable critic and baseline."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdsa.envs import Env, View
from jaxdsa.errors import ConfigError
from jaxdsa.methods import losses
from jaxdsa.methods.batching import in_turn_if_large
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
from jaxdsa.methods.losses import masked_mean
from jaxdsa.methods.parts.advantages import ADVANTAGES, Advantage, AdvantageInputs
from jaxdsa.methods.parts.auxiliary import LossInputs
from jaxdsa.methods.parts.rewards import CostPenalty
from jaxdsa.methods.protocol import Clock, Decision, Trajectory, Update
from jaxdsa.methods.return_scale import ReturnScale
from jaxdsa.methods.safest import Safest
from jaxdsa.methods.sampling import entropy, policy, sample
from jaxdsa.networks.agent import AgentNetwork, NetworkSpec
from jaxdsa.networks.critics import CRITICS, Critic, CriticInputs
from jaxdsa.networks.moments import STATISTICS
from jaxdsa.networks.part import Logs, apply, apply_and_log, returned
from jaxdsa.settings import part, setting

_ENOUGH_STEPS = 600
_DECISIVE_LOGIT = 64.0  # far above any that training gives an action
# With no action that is sure to be safe, training itself has to pass well below the limit.
_AIM_WITHOUT_SAFE_ACTION = 0.9


class Pair(NamedTuple):
    actor: Any
    critic: Any


class ActorCriticState(NamedTuple):
    params: Pair
    optimizers: Pair
    critic_carry: Any  # only training runs the critic, so its memory lives here
    scale: ReturnScale
    statistics: Statistics
    reward_term: Any = None
    cost_penalty: Any = None
    safest: Safest | None = None  # kept under a cost limit, unless the head can favour a safe action


class Outputs(NamedTuple):
    """The networks along a sequence of views."""

    carries: Pair
    features: Pair
    actions: Array
    logits: Array
    logs: Logs


class PpoBatch(NamedTuple):
    """What the epochs of an update work on, [T, E, ...]. Values and targets are in the critic's units."""

    view: View
    next_view: View
    actions: Array
    rewards: Array
    log_probability: Array
    values: Array
    targets: Array
    advantages: Array


class ActorCritic(Learner):
    critic: Critic = part("local", "What estimates values, or module:Class.", CRITICS)
    baseline: Advantage = part(
        "value", "value gives GAE. A Q critic takes counterfactual (exact) or sampled (one draw).", ADVANTAGES
    )
    critic_lr_ratio: float = setting(1.0, "The critic's learning rate, as a multiple of lr.", low=0)
    td_lambda: float = setting(0.95, "λ of the critic's targets and of GAE.", low=0, high=1)
    clip: float = setting(0.2, "PPO's limit on the change of a probability ratio.", above=0)
    entropy: float = setting(0.01, "Weight of the entropy bonus.", low=0)
    entropy_decay: float = setting(0.0, "Share of that weight lost, linearly, over the run.", low=0, high=1)
    epochs: int | None = setting(
        4, f"Passes over each rollout; none for {_ENOUGH_STEPS} gradient steps a run.", low=1, high=1_000
    )
    minibatches: int = setting(1, "Gradient steps in each pass.", low=1, high=10_000)
    clip_values: bool = setting(True, "Apply `clip` to the critic's change too.")
    normalize_values: bool = setting(True, "The critic predicts standardised returns.")
    normalize_advantages: bool = setting(True, "Standardise the advantages of each rollout.")
    cost_limit: float | None = setting(
        None, "Keep the mean cost, which on dsa is pu_collision, at or below this.", above=0, static=False
    )

    @property
    def reads(self) -> tuple[str, ...]:
        return super().reads + (() if self.cost_limit is None else CostPenalty.reads)

    @property
    def deployed_cost_limit(self) -> float | None:
        return self.cost_limit

    def check_training(self, env: Env) -> None:
        super().check_training(env)
        if self.cost_limit is not None:
            env.check_cost_limit(self.cost_limit)

    @property
    def evaluation_mode(self) -> str:
        return "sampled"

    def check(self) -> None:
        super().check()
        self.critic.check()
        self.baseline.check()
        if self.critic.values_actions != self.baseline.needs_q:
            fitting = (name for name, cls in ADVANTAGES.items() if cls.needs_q == self.critic.values_actions)
            raise ConfigError(f"The baseline does not fit this critic. Use {' or '.join(fitting)}.")
        if self._n_sequences % self.minibatches:
            whole = "n_envs" if self.network.recurrent else "n_envs × rollout_length"
            raise ConfigError(f"minibatches={self.minibatches} must divide {whole} = {self._n_sequences}.")

    @property
    def _n_sequences(self) -> int:
        """A recurrent network is shuffled by whole sequences, a feed-forward one by steps."""
        return self.n_envs * (1 if self.network.recurrent else self.rollout_length)

    def network_spec(self, env: Env) -> NetworkSpec:
        return dataclasses.replace(super().network_spec(env), gain=0.01)  # start close to the uniform policy

    def init(self, key: Array, env: Env, steps: int) -> ActorCriticState:
        actor_key, body_key, head_key = jax.random.split(key, 3)
        view = self.recalled(env, blank_view(env))
        agents, own_network = self.agents(env), self.critic.own_network
        actor, features, logits = self.init_agents(actor_key, env)
        inputs = self._critic_inputs(env, view, features, view.last_action, view.last_action)
        values, head = self.critic.init_with_output(head_key, inputs)
        critic = {"head": head}
        if own_network:
            critic["body"] = agents.init(
                body_key, agents.initial_carry(1), self.inputs(env, view), method="features"
            )

        zeros, key = jnp.zeros(view.alive.shape, jnp.float32), jax.random.fold_in(key, 3)
        batch = PpoBatch(
            view, view, view.last_action, self.learning_reward(zeros), zeros, values, values, zeros
        )
        critic["auxiliary"] = self.auxiliary.init(
            key, self._loss_inputs(key, env, Pair(actor, critic), batch, features, logits)
        )

        limited = self.cost_limit is not None
        return ActorCriticState(
            params=Pair(actor, critic),
            optimizers=Pair(self.init_optimizer(actor), self.init_optimizer(critic)),
            critic_carry=agents.initial_carry(self.n_envs) if own_network else None,
            scale=ReturnScale(jnp.float32(0), jnp.float32(1), jnp.float32(0)),
            statistics=self.init_statistics(env),
            reward_term=self.reward_term.init(env),
            cost_penalty=CostPenalty().init(env) if limited else None,
            safest=Safest.initial(actor) if limited and self._safe_actor(env, actor) is None else None,
        )

    def params(self, learner: ActorCriticState) -> Any:
        return learner.params.actor

    def warm_start(self, learner: ActorCriticState, params: Any) -> ActorCriticState:
        critic = learner.params.critic
        auxiliary = self.auxiliary.warm_started(critic["auxiliary"])
        return learner._replace(params=Pair(params, critic | {"auxiliary": auxiliary}))

    def safest_params(self, env: Env, learner: ActorCriticState) -> Any:
        return self._safe_actor(env, learner.params.actor) if learner.safest is None else learner.safest.actor

    def _safe_actor(self, env: Env, actor: Any) -> Any:
        """The actor made to take the task's safe action, or None if the task or the head rules that out."""
        action = env.safe_action
        return None if action is None else self.agents(env).with_raised_score(actor, action, _DECISIVE_LOGIT)

    def inherit(self, learner: ActorCriticState, donor: ActorCriticState) -> ActorCriticState:
        return donor._replace(critic_carry=learner.critic_carry)

    def draw(self, key: Array, env: Env) -> Array:
        return jax.random.uniform(key, (env.n_agents,), jnp.float32)

    def probabilities(self, scores: Array, mask: Array, clock: Clock | None) -> Array:
        return jnp.exp(policy(scores, mask).logits)  # `probs` would normalise them a second time

    def decide(
        self, draws: Array, env: Env, params: Any, carry: Any, view: View, clock: Clock | None
    ) -> Decision:
        carry, actions, logits = self.step_network(env, params, carry, view, draws, clock)
        return Decision(carry, actions, notes=policy(logits, view.action_mask).log_prob(actions))

    def forward(
        self, env: Env, params: Pair, carry: Pair, view: View, actions: Array | None, uniforms: Any = None
    ) -> Outputs:
        """With the `actions` that were played, or else with actions drawn by `uniforms`."""
        network, inputs = self.agents(env), self.inputs(env, view)

        def rule(logits: Array, mask: Array) -> Array:
            return sample(uniforms, self.probabilities(logits, mask, None))

        def run(agents: AgentNetwork) -> tuple[Any, Array, Array, Array]:
            carries, features = agents.features(carry.actor, inputs)
            if actions is None:
                return carries, features, *agents.choose(features, view.action_mask, rule, inputs.observed)
            return carries, features, actions, agents.scores(features, actions, inputs.observed)

        (carries, features, chosen, logits), logs = apply_and_log(network, params.actor, method=run)
        critic = None, features
        if self.critic.own_network:
            body = params.critic["body"] | {STATISTICS: params.actor.get(STATISTICS, {})}
            critic = apply(network, body, carry.critic, inputs, method="features")
        return Outputs(Pair(carries, critic[0]), Pair(features, critic[1]), chosen, logits, logs)

    def central_inputs(self, env: Env, view: View) -> dict[str, CentralInput]:
        own = CentralInput(view.obs, view.alive[..., None], view.obs.shape[-2:])
        return super().central_inputs(env, view) | ({"obs": own} if self.reward == "own" else {})

    def _critic_inputs(self, env: Env, view: View, features: Array, joint: Array, own: Array) -> CriticInputs:
        state = normalized_input(view, "state", view.global_state)
        obs = normalized_input(view, "obs", view.obs) if self.reward == "own" else None
        return CriticInputs(state, obs, features, one_hot(env, joint), one_hot(env, own))

    def values(self, env: Env, params: Pair, view: View, outputs: Outputs, own: Array) -> tuple[Array, Logs]:
        """The critic's output in its own units, where each agent alone changes to its entry of `own`."""
        inputs = self._critic_inputs(env, view, outputs.features.critic, outputs.actions, own)
        return apply_and_log(self.critic, params.critic["head"], inputs)

    def prepare(
        self, key: Array, env: Env, state: ActorCriticState, trajectory: Trajectory
    ) -> tuple[ActorCriticState, PpoBatch, Logs]:
        """Targets and advantages, which then stay fixed over the epochs."""
        state = state._replace(statistics=self.statistics_after(env, state.statistics, trajectory))
        trajectory = trajectory._replace(
            view=self.with_normalized(env, state.statistics, trajectory.view),
            last_successors=self.with_normalized(env, state.statistics, trajectory.last_successors),
        )
        params, scale, view, actions = state.params, state.scale, trajectory.view, trajectory.actions
        uniforms = jax.random.uniform(key, (2, *actions.shape), jnp.float32)
        outputs = self.forward(env, params, Pair(trajectory.first_memory, state.critic_carry), view, actions)

        def value_if(own: Array) -> Array:
            return scale.mean + scale.deviation * self.values(env, params, view, outputs, own)[0]

        # An episode may end in the last S steps, so their successors get one more step of the networks.
        n_last = len(trajectory.last_successors.age)
        successors = jax.tree.map(lambda leaf: leaf[None], trajectory.last_successors)
        ahead = self.forward(
            env, params, time_slice(outputs.carries, -n_last), successors, None, uniforms[0, -n_last:]
        )
        last = scale.mean + scale.deviation * self.values(env, params, successors, ahead, ahead.actions)[0][0]

        values = value_if(actions)
        done, terminated = trajectory.done[..., None], trajectory.terminated[..., None]
        next_values = jnp.concatenate([values[1:], last[-1:]])
        next_values = next_values.at[-n_last:].set(jnp.where(done[-n_last:], last, next_values[-n_last:]))
        learned = self.normalized_rewards(
            state.statistics, self.learning_reward(trajectory.reward), trajectory.terminated
        )
        rewards = jnp.broadcast_to(learned, values.shape)
        targets = losses.lambda_returns(rewards, next_values, terminated, done, self.gamma, self.td_lambda)

        probabilities = self.probabilities(outputs.logits, view.action_mask, None)
        inputs = AdvantageInputs(
            trajectory, rewards, values, next_values, targets, value_if, probabilities, uniforms[1]
        )
        advantages, logs = returned(self.baseline, self.baseline(inputs), "advantages", "logs")
        advantages = jnp.broadcast_to(advantages, actions.shape)
        if self.normalize_advantages:
            advantages -= masked_mean(advantages, view.alive)
            advantages /= jnp.sqrt(masked_mean(advantages**2, view.alive)) + 1e-5
        logs = merged({"explained_variance": losses.explained_variance(values, targets)}, logs)

        old_values = (values - scale.mean) / scale.deviation
        new_scale = scale.including(targets, view.alive) if self.normalize_values else scale
        targets = (targets - new_scale.mean) / new_scale.deviation
        critic_carry = jax.tree.map(lambda leaf: leaf[-1], outputs.carries.critic)
        batch = PpoBatch(
            view, trajectory.next_view, actions, learned, trajectory.notes, old_values, targets, advantages
        )
        return state._replace(scale=new_scale, critic_carry=critic_carry), batch, logs

    def loss(
        self, params: Pair, key: Array, env: Env, carry: Pair, batch: PpoBatch, entropy_weight: Array
    ) -> tuple[Array, Logs]:
        view, actions = batch.view, batch.actions
        outputs = self.forward(env, params, carry, view, actions)
        distribution = policy(outputs.logits, view.action_mask)
        log_ratio = distribution.log_prob(actions) - batch.log_probability
        ratio, entropies = jnp.exp(log_ratio), entropy(distribution, view.action_mask)
        gain = losses.clipped_surrogate(ratio, batch.advantages, self.clip) + entropy_weight * entropies
        values, critic_logs = self.values(env, params, view, outputs, actions)
        errors = losses.value_loss(
            values, batch.values, batch.targets, self.clip if self.clip_values else None
        )
        # A dead agent's action is ignored, but its critic is trained, since the team's return needs it.
        value_loss = jnp.mean(errors)
        inputs = self._loss_inputs(key, env, params, batch, outputs.features.actor, outputs.logits)
        loss, further_logs = self.with_auxiliary(
            value_loss - masked_mean(gain, view.alive), params.critic["auxiliary"], inputs
        )
        by_turn = {
            "entropy": entropies,
            "approx_kl": ratio - 1 - log_ratio,  # Schulman's estimator, which is never negative
            "clip_fraction": jnp.float32(jnp.abs(ratio - 1) > self.clip),
        }
        own = {"loss": loss, "value_loss": value_loss} | losses.masked_means(by_turn, view.alive)
        return loss, merged(own, outputs.logs, critic_logs, further_logs)

    def _loss_inputs(
        self, key: Array, env: Env, params: Pair, batch: PpoBatch, features: Array, logits: Array
    ) -> LossInputs:
        steps = (
            batch.view,
            batch.next_view,
            batch.actions,
            batch.rewards,
            jnp.ones(batch.view.age.shape, bool),
        )
        return LossInputs(*steps, features, logits, batch.targets, key, env, self, params, batch)

    def update(
        self, key: Array, env: Env, learner: ActorCriticState, trajectory: Trajectory, clock: Clock
    ) -> Update:
        term, trajectory, reward_logs = self.with_reward_term(
            self.reward_term, env, learner.reward_term, self.as_decided(env, trajectory), clock
        )
        learner, trajectory, cost_logs = self._with_costs(
            env, learner._replace(reward_term=term), trajectory, clock
        )
        rows = trajectory.actions.size // self.minibatches
        learn = in_turn_if_large(type(self).learn, rows)
        epochs = self.epochs or math.ceil(_ENOUGH_STEPS * self.min_steps / (self.minibatches * clock.total))
        learner, logs = learn(
            self.at_step(clock.step).replace(epochs=epochs), key, env, learner, trajectory, clock
        )
        # Only now, or the first ratio of the epochs would not be 1.
        actor = self.with_statistics_of(env, learner.params.actor, trajectory.view)
        learner = learner._replace(params=learner.params._replace(actor=actor))
        return Update(learner, merged(logs, reward_logs, cost_logs))

    def _with_costs(
        self, env: Env, learner: ActorCriticState, trajectory: Trajectory, clock: Clock
    ) -> tuple[ActorCriticState, Trajectory, Logs]:
        """Under a cost limit, the rollout with the price of its costs taken from its rewards."""
        if (aim := self.cost_limit) is None:
            return learner, trajectory, {}
        if learner.safest is not None:
            alive, actor = trajectory.view.alive, learner.params.actor
            cost = masked_mean(trajectory.feedback["cost"], alive) * alive.sum()
            learner = learner._replace(
                safest=learner.safest.after(actor, cost, alive.sum(), aim, clock.progress())
            )
            aim = aim * _AIM_WITHOUT_SAFE_ACTION
        penalty, trajectory, logs = self.with_reward_term(
            CostPenalty(aim=aim), env, learner.cost_penalty, trajectory, clock
        )
        return learner._replace(cost_penalty=penalty), trajectory, logs

    def learn(
        self, key: Array, env: Env, learner: ActorCriticState, trajectory: Trajectory, clock: Clock
    ) -> tuple[ActorCriticState, Logs]:
        """PPO's epochs on one rollout, and the means of their diagnostics."""
        epochs = self.epochs
        assert epochs is not None  # `update` has settled it, since the budget is traced here
        keys = jax.random.split(key, 1 + epochs)
        carry = Pair(trajectory.first_memory, learner.critic_carry)
        learner, whole, rollout_logs = self.prepare(keys[0], env, learner, trajectory)
        # `clock.progress()` rounds differently, and a seed would no longer repeat its published result.
        entropy_weight = self.entropy * (
            1 - self.entropy_decay * jnp.minimum(clock.step, clock.total) / clock.total
        )
        if not self.network.recurrent:
            whole = jax.tree.map(lambda leaf: leaf.reshape(1, -1, *leaf.shape[2:]), whole)

        def gradient_step(
            state: ActorCriticState, drawn: tuple[Array, Array]
        ) -> tuple[ActorCriticState, Logs]:
            (rows, key), batch = drawn, (carry, whole)
            if self.minibatches > 1:
                batch = jax.tree.map(lambda h: h[rows], carry), jax.tree.map(lambda x: x[:, rows], whole)
            gradient, logs = jax.grad(self.loss, has_aux=True)(state.params, key, env, *batch, entropy_weight)
            rates = self.lr, self.lr * self.critic_lr_ratio
            stepped = (
                self.apply_gradients(*each, clock)
                for each in zip(state.params, state.optimizers, gradient, rates, strict=True)
            )
            params, optimizers, norms = (Pair(*each) for each in zip(*stepped, strict=True))
            logs = merged({"grad_norm": norms.actor, "critic_grad_norm": norms.critic}, logs)
            return state._replace(params=params, optimizers=optimizers), logs

        n_steps = epochs * self.minibatches
        orders = jax.vmap(lambda key: jax.random.permutation(key, self._n_sequences))(keys[1:])
        loss_keys = jax.random.split(jax.random.fold_in(key, 1 + epochs), n_steps)
        learner, logs = jax.lax.scan(gradient_step, learner, (orders.reshape(n_steps, -1), loss_keys))
        return learner, merged(logs, rollout_logs)

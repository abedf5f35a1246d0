"""The actor-critic learner: PPO's update, with a replaceable critic and baseline."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxdsa.envs import Env
from jaxdsa.errors import ConfigError
from jaxdsa.methods import losses
from jaxdsa.methods.lagrange import Multiplier, Safest
from jaxdsa.methods.learner import Learner, blank_view, during, in_turn_if_large
from jaxdsa.methods.losses import masked_mean
from jaxdsa.methods.protocol import Clock, Decision, Trajectory, View
from jaxdsa.methods.sampling import entropy, log_policy, pick, sample
from jaxdsa.networks.agent import AgentNetwork
from jaxdsa.networks.critics import CRITICS, Critic, CriticInputs
from jaxdsa.networks.layers import apply
from jaxdsa.settings import part, setting

_DECISIVE_LOGIT = 64.0  # far above any that training gives an action
# With no action that is sure to be safe, training itself has to pass well below the limit.
_AIM_WITHOUT_SAFE_ACTION = 0.9


class Pair(NamedTuple):
    actor: Any
    critic: Any


class ReturnScale(NamedTuple):
    """The mean and variance of all returns so far. The critic predicts in these units."""

    mean: Array
    variance: Array
    rollouts: Array

    @property
    def deviation(self) -> Array:
        return jnp.sqrt(jnp.maximum(self.variance, 0.01))

    def including(self, returns: Array, mask: Array) -> "ReturnScale":
        weight, mean = 1 / (self.rollouts + 1), masked_mean(returns, mask)
        spread = masked_mean((returns - mean) ** 2, mask) + (1 - weight) * (mean - self.mean) ** 2
        variance = self.variance + weight * (spread - self.variance)
        return ReturnScale(self.mean + weight * (mean - self.mean), variance, self.rollouts + 1)


class ActorCriticState(NamedTuple):
    params: Pair
    optimizers: Pair
    critic_hidden: Array | None  # only training runs the critic, so its memory lives here
    scale: ReturnScale
    multiplier: Multiplier | None = None
    safest: Safest | None = None  # kept under a cost limit, if the task has no safe action


class PpoBatch(NamedTuple):
    """What the epochs of an update work on, [T, E, ...]. Values and targets are in the critic's units."""

    view: View
    actions: Array
    log_probability: Array
    values: Array
    targets: Array
    advantages: Array


class ActorCritic(Learner):
    critic: Critic = part("local", "What estimates values, or module:Class.", CRITICS)
    baseline: str = setting(
        "value",
        "value gives GAE. A Q critic takes counterfactual (exact) or sampled (one draw).",
        choices=("value", "counterfactual", "sampled"),
    )
    critic_lr_ratio: float = setting(1.0, "The critic's learning rate, as a multiple of lr.", low=0)
    td_lambda: float = setting(0.95, "λ of the critic's targets and of GAE.", low=0, high=1)
    clip: float = setting(0.2, "PPO's limit on the change of a probability ratio.", above=0)
    entropy: float = setting(0.01, "Weight of the entropy bonus.", low=0)
    entropy_decay: float = setting(0.0, "Share of that weight lost, linearly, over the run.", low=0, high=1)
    epochs: int = setting(4, "Passes over each rollout.", low=1, high=1_000)
    minibatches: int = setting(1, "Gradient steps in each pass.", low=1, high=10_000)
    clip_values: bool = setting(True, "Apply `clip` to the critic's change too.")
    normalize_values: bool = setting(True, "The critic predicts standardised returns.")
    normalize_advantages: bool = setting(True, "Standardise the advantages of each rollout.")
    cost_limit: float | None = setting(
        None, "Keep the mean cost, which on dsa is pu_collision, at or below this.", above=0, static=False
    )

    @property
    def reads(self) -> tuple[str, ...]:
        return () if self.cost_limit is None else ("cost",)

    @property
    def deployed_cost_limit(self) -> float | None:
        return self.cost_limit

    def check_training(self, env: Env) -> None:
        if self.cost_limit is not None:
            env.check_cost_limit(self.cost_limit)

    @property
    def evaluation_mode(self) -> str:
        return "sampled"

    def check(self) -> None:
        if self.critic.values_actions == (self.baseline == "value"):
            fitting = "counterfactual or sampled" if self.critic.values_actions else "value"
            raise ConfigError(f"baseline={self.baseline} does not fit this critic. Use {fitting}.")
        widths = self.critic.critic_hidden
        if not all(1 <= width <= 8_192 for width in widths) or not (widths or self.critic.body):
            raise ConfigError(
                f"critic_hidden={list(widths)} must list widths of 1 to 8,192, such as [64, 64]."
            )
        if self._n_sequences % self.minibatches:
            whole = "n_envs" if self.network == "gru" else "n_envs × rollout_length"
            raise ConfigError(f"minibatches={self.minibatches} must divide {whole} = {self._n_sequences}.")

    @property
    def _n_sequences(self) -> int:
        """A recurrent network is shuffled by whole sequences, a feed-forward one by steps."""
        return self.n_envs * (1 if self.network == "gru" else self.rollout_length)

    def agents(self, env: Env) -> AgentNetwork:
        return super().agents(env).clone(gain=0.01)  # start close to the uniform policy

    def init(self, key: Array, env: Env, steps: int) -> ActorCriticState:
        actor_key, body_key, head_key = jax.random.split(key, 3)
        view, agents = blank_view(env), self.agents(env)
        arguments = self.blank_hidden(env, 1), self.inputs(env, view)
        (features, _), actor = agents.init_with_output(actor_key, *arguments)
        inputs = self._critic_inputs(env, view, features, view.last_action, view.last_action)
        critic = {"head": self.critic.init(head_key, inputs)}
        if self.critic.body == "own":
            critic["body"] = agents.init(body_key, *arguments, method="features")
        return ActorCriticState(
            Pair(actor, critic),
            Pair(self.direction.init(actor), self.direction.init(critic)),
            self.blank_hidden(env, self.n_envs) if self.critic.body == "own" else None,
            ReturnScale(jnp.float32(0), jnp.float32(1), jnp.float32(0)),
            None if self.cost_limit is None else Multiplier.initial(),
            None if self.cost_limit is None or env.safe_action is not None else Safest.initial(actor),
        )

    def params(self, learner: ActorCriticState) -> Any:
        return learner.params.actor

    def safest_params(self, env: Env, learner: ActorCriticState) -> Any:
        if learner.safest is not None:
            return learner.safest.actor
        return self.agents(env).favouring(learner.params.actor, env.safe_action, _DECISIVE_LOGIT)

    def inherit(self, learner: ActorCriticState, donor: ActorCriticState) -> ActorCriticState:
        return donor._replace(critic_hidden=learner.critic_hidden)

    def draw(self, key: Array, env: Env) -> Array:
        return jax.random.uniform(key, (env.n_agents,), jnp.float32)

    def act(
        self, chance: Array, env: Env, params: Any, memory: Any, view: View, clock: Clock | None
    ) -> Decision:
        memory, logits = self.think(env, params, memory, view)
        log_probabilities = log_policy(logits, view.action_mask)
        actions = sample(chance, jnp.exp(log_probabilities))
        return Decision(memory, actions, notes=pick(log_probabilities, actions))

    def forward(self, env: Env, params: Pair, hidden: Pair, view: View) -> tuple[Array, Pair]:
        """Log-probabilities along sequences of views, and the features of the actor and for the critic."""
        agents, inputs = self.agents(env), self.inputs(env, view)
        features, logits = apply(agents, params.actor, hidden.actor, inputs)
        for_critic: Any = features if self.critic.body == "actor" else None
        if self.critic.body == "own":
            for_critic = apply(agents, params.critic["body"], hidden.critic, inputs, method="features")
        return log_policy(logits, view.action_mask), Pair(features, for_critic)

    def _critic_inputs(self, env: Env, view: View, features: Any, joint: Array, own: Array) -> CriticInputs:
        one_hots = (jax.nn.one_hot(actions, env.n_actions, dtype=jnp.float32) for actions in (joint, own))
        return CriticInputs(
            view.global_state, view.obs if self.reward == "own" else None, features, *one_hots
        )

    def values(self, env: Env, params: Pair, view: View, features: Pair, joint: Array, own: Array) -> Array:
        """The critic's output, in its own units."""
        inputs = self._critic_inputs(env, view, features.critic, joint, own)
        return apply(self.critic, params.critic["head"], inputs)

    def prepare(
        self, key: Array, env: Env, state: ActorCriticState, trajectory: Trajectory
    ) -> tuple[ActorCriticState, PpoBatch]:
        """Targets and advantages, which then stay fixed over the epochs."""
        params, scale, view, actions = state.params, state.scale, trajectory.view, trajectory.actions
        uniforms = jax.random.uniform(key, (2, *actions.shape), jnp.float32)
        hidden = Pair(trajectory.first_memory, state.critic_hidden)
        log_probabilities, features = self.forward(env, params, hidden, view)

        def value_if(own: Array) -> Array:
            return scale.mean + scale.deviation * self.values(env, params, view, features, actions, own)

        # An episode may end in the last S steps, so their successors get one more step of the networks.
        successors = trajectory.last_successors
        n_last = len(successors.age)
        successors = jax.tree.map(lambda leaf: leaf[None], successors)
        hidden = during(features, -n_last) if self.network == "gru" else Pair(None, None)
        next_log_probabilities, next_features = self.forward(env, params, hidden, successors)
        drawn = sample(uniforms[0, -n_last:], jnp.exp(next_log_probabilities))
        last = (
            scale.mean
            + scale.deviation * self.values(env, params, successors, next_features, drawn, drawn)[0]
        )

        values = value_if(actions)
        done, terminated = trajectory.done[..., None], trajectory.terminated[..., None]
        next_values = jnp.concatenate([values[1:], last[-1:]])
        next_values = next_values.at[-n_last:].set(jnp.where(done[-n_last:], last, next_values[-n_last:]))
        rewards = jnp.broadcast_to(self.learning_reward(trajectory.reward), values.shape)
        targets = losses.lambda_returns(rewards, next_values, terminated, done, self.gamma, self.td_lambda)

        if self.baseline == "value":
            advantages = jnp.broadcast_to(targets - values, actions.shape)
        elif self.baseline == "counterfactual":
            advantages = values - losses.counterfactual_baseline(value_if, jnp.exp(log_probabilities))
        else:
            advantages = values - value_if(sample(uniforms[1], jnp.exp(log_probabilities)))
        if self.normalize_advantages:
            advantages -= masked_mean(advantages, view.alive)
            advantages /= jnp.sqrt(masked_mean(advantages**2, view.alive)) + 1e-5

        old_values = (values - scale.mean) / scale.deviation
        new_scale = scale.including(targets, view.alive) if self.normalize_values else scale
        targets = (targets - new_scale.mean) / new_scale.deviation
        critic_hidden = None if state.critic_hidden is None else features.critic[-1]
        lesson = PpoBatch(view, actions, trajectory.notes, old_values, targets, advantages)
        return state._replace(scale=new_scale, critic_hidden=critic_hidden), lesson

    def loss(self, params: Pair, env: Env, hidden: Pair, lesson: PpoBatch, entropy_weight: Array) -> Array:
        view, actions = lesson.view, lesson.actions
        log_probabilities, features = self.forward(env, params, hidden, view)
        ratio = jnp.exp(pick(log_probabilities, actions) - lesson.log_probability)
        gain = losses.clipped_surrogate(ratio, lesson.advantages, self.clip)
        gain += entropy_weight * entropy(log_probabilities)
        values = self.values(env, params, view, features, actions, actions)
        errors = losses.value_loss(
            values, lesson.values, lesson.targets, self.clip if self.clip_values else None
        )
        # A dead agent has no say, but its critic goes on: the team's return is bootstrapped through it.
        return jnp.mean(errors) - masked_mean(gain, view.alive)

    def update(
        self, key: Array, env: Env, learner: ActorCriticState, trajectory: Trajectory, clock: Clock
    ) -> ActorCriticState:
        if self.cost_limit is not None:
            learner, trajectory = self._priced(learner, trajectory, self.cost_limit, clock)
        rows = trajectory.actions.size // self.minibatches
        return in_turn_if_large(type(self).learn, rows)(self, key, env, learner, trajectory, clock)

    def _priced(
        self, learner: ActorCriticState, trajectory: Trajectory, limit: float, clock: Clock
    ) -> tuple[ActorCriticState, Trajectory]:
        """The rollout with the price of its costs taken from its rewards, and that price adjusted."""
        controller = learner.multiplier
        assert controller is not None
        costs, alive = trajectory.feedback["cost"], trajectory.view.alive
        reward, cost = (masked_mean(x, alive) for x in (jnp.abs(trajectory.reward), costs))
        if learner.safest is not None:
            turns, actor = alive.sum(), learner.params.actor
            learner = learner._replace(
                safest=learner.safest.after(actor, cost * turns, turns, limit, clock.progress())
            )
            limit = limit * _AIM_WITHOUT_SAFE_ACTION
        multiplier = controller.after(reward, cost, limit)
        # A rollout in which nobody took part says nothing about the cost.
        multiplier = optax.tree.where(alive.any(), multiplier, controller)
        priced = trajectory._replace(reward=trajectory.reward - multiplier.price * costs)
        return learner._replace(multiplier=multiplier), priced

    def learn(
        self, key: Array, env: Env, learner: ActorCriticState, trajectory: Trajectory, clock: Clock
    ) -> ActorCriticState:
        keys = jax.random.split(key, 1 + self.epochs)
        hidden = Pair(trajectory.first_memory, learner.critic_hidden)
        learner, lesson = self.prepare(keys[0], env, learner, trajectory)
        spent = jnp.minimum(clock.step, clock.total)  # a loop may run on past the budget
        entropy_weight = self.entropy * (1 - self.entropy_decay * spent / clock.total)
        if self.network == "mlp":
            lesson = jax.tree.map(lambda leaf: leaf.reshape(1, -1, *leaf.shape[2:]), lesson)

        def gradient_step(state: ActorCriticState, rows: Array) -> tuple[ActorCriticState, None]:
            batch = hidden, lesson
            if self.minibatches > 1:
                batch = jax.tree.map(lambda h: h[rows], hidden), jax.tree.map(lambda x: x[:, rows], lesson)
            params, optimizers = state.params, state.optimizers
            gradient = jax.grad(self.loss)(params, env, *batch, entropy_weight)
            actor = self.descend(params.actor, optimizers.actor, gradient.actor, self.lr, clock)
            critic_lr = self.lr * self.critic_lr_ratio
            critic = self.descend(params.critic, optimizers.critic, gradient.critic, critic_lr, clock)
            return state._replace(
                params=Pair(actor[0], critic[0]), optimizers=Pair(actor[1], critic[1])
            ), None

        orders = jax.vmap(lambda key: jax.random.permutation(key, self._n_sequences))(keys[1:])
        return jax.lax.scan(gradient_step, learner, orders.reshape(self.epochs * self.minibatches, -1))[0]

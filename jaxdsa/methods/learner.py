"""What the Q-learner and the actor-critic learner share: the agent network, the reward and the optimiser."""

import dataclasses
from collections.abc import Collection
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from jaxdsa.envs import Env, View, blank_time_step
from jaxdsa.errors import ConfigError
from jaxdsa.methods.logs import merged
from jaxdsa.methods.parts.auxiliary import Auxiliary, ImaginedGroups, LossInputs
from jaxdsa.methods.parts.imitation import Imitation
from jaxdsa.methods.parts.rewards import REWARD_TERMS, RewardTerm
from jaxdsa.methods.parts.tasks import TASKS, Tasks
from jaxdsa.methods.protocol import REMEMBERED, Clock, Decision, Method, Trajectory
from jaxdsa.methods.reward_units import RewardUnits
from jaxdsa.methods.sampling import sample
from jaxdsa.networks.agent import AgentInputs, AgentNetwork, NetworkSpec
from jaxdsa.networks.channels import ChannelEncoder, PerChannelHead
from jaxdsa.networks.cores import CORES, Core
from jaxdsa.networks.encoders import Encoder, EntityAttention
from jaxdsa.networks.heads import DenseHead, Head
from jaxdsa.networks.moments import Moments
from jaxdsa.networks.part import Logs, apply, apply_and_log, returned
from jaxdsa.settings import part, setting

_NEED_A_DISCOUNT = ("td_lambda", "n_step", "double_q", "target_period", "target_rate")
_ANY_BUDGET = 10**9
_NORMALIZED = "normalized"  # the key of `view.extras` under which training keeps its own inputs

ENCODERS = {"dense": Encoder, "entities": EntityAttention, "channels": ChannelEncoder}
HEADS = {"dense": DenseHead, "per_channel": PerChannelHead}
AUXILIARIES = {"none": Auxiliary, "imagined_groups": ImaginedGroups, "imitation": Imitation}


class Memories(NamedTuple):
    """A learner's memory if its encoder remembers. Otherwise that is the core's carry alone."""

    encoder: Any
    core: Any


class Statistics(NamedTuple):
    """Those that only training needs. The moments of the agents' inputs are part of the policy."""

    central: dict[str, Moments]  # of what a mixer or a critic reads
    rewards: RewardUnits | None


class CentralInput(NamedTuple):
    values: Array
    counted: Array | bool
    shape: tuple[int, ...]  # of its moments


class Learner(Method):
    lr: float = setting(1e-3, "Learning rate.", low=0)
    lr_decay: float = setting(0.0, "Share of the learning rate lost, linearly, over the run.", low=0, high=1)
    optimizer: str = setting("adam", "RMSProp has PyMARL's constants.", choices=("adam", "rmsprop"))
    max_grad_norm: float = setting(10.0, "Gradients are scaled down to this norm.", above=0)
    gamma: float = setting(0.99, "Discount.", low=0, high=1)
    reward: str = setting(
        "team", "Each agent's own reward, the team's mean, or their sum.", choices=("own", "team", "sum")
    )
    reward_scale: float = setting(1.0, "Factor on the reward that is learned from, once normalised.", above=0)
    normalize_inputs: bool = setting(True, "Centre and scale observations and the state by running moments.")
    normalize_rewards: bool = setting(True, "Learn values in units that follow the rewards' running moments.")
    encoder: Encoder = part("dense", "What the dense layers get, or module:Class.", ENCODERS)
    network: Core = part("mlp", "The memory after the dense layers, or module:Class.", CORES)
    head: Head = part("dense", "What scores the actions, or module:Class.", HEADS)
    hidden: int = setting(64, "Width of the agent network.", low=1, high=8_192)
    layers: int = setting(1, "Dense layers between the encoder and the core.", low=1, high=16)
    layer_norm: bool = setting(False, "Normalise the output of each of those layers.")
    head_layers: int = setting(0, "Hidden layers of the head.", low=0, high=16)
    shared: bool = setting(True, "All agents use one set of weights.")
    agent_id: bool = setting(True, "Tell each agent its index.")
    id_scale: float = setting(
        1.0, "Initial strength of the ID; a one-hot input has 1/√inputs.", above=0, static=True
    )
    last_action: bool = setting(False, "Add each agent's previous action to its observation.")
    auxiliary: Auxiliary = part("none", "A further loss, or module:Class.", AUXILIARIES)
    reward_term: RewardTerm = part("none", "What changes the learned reward, or module:Class.", REWARD_TERMS)
    tasks: Tasks = part("given", "What is trained on, or module:Class.", TASKS)

    @property
    def privileges(self) -> tuple[str, ...]:
        identity = ("its own ID",) if self.agent_id or not self.shared else ()
        return (*identity, *self.network_privileges)

    @property
    def network_privileges(self) -> tuple[str, ...]:
        of_head = self.head.privileges or ("the other agents' actions",) * self.head.joint
        return (*self.encoder.privileges, *self.network.privileges, *of_head)

    @property
    def reads(self) -> tuple[str, ...]:
        return self.reward_term.reads

    @property
    def reads_state(self) -> bool:
        return self.reward_term.reads_state

    @property
    def forgets(self) -> bool:
        return True

    @property
    def settles(self) -> bool:
        return isinstance(self.encoder, ChannelEncoder)

    @property
    def min_steps(self) -> int:
        return self.n_envs * self.rollout_length

    def check(self) -> None:
        self.reward_term.check()
        self.reward_term.check_method(self)
        self.tasks.check()
        self.auxiliary.check()
        self.auxiliary.check_method(self)
        phrases = [(each, each.privileges) for each in (self.encoder, self.network, self.head)]
        for each, value in (*phrases, (self.reward_term, self.reward_term.reads)):
            if isinstance(value, str):
                raise ConfigError(f"{type(each).__name__} needs a tuple in place of {value!r}: ({value!r},).")
        if self.network_privileges and not self.shared:
            raise ConfigError("With shared=false each agent's parts see only that agent. Use shared=true.")

    def check_task(self, env: Env) -> None:
        spec = self.network_spec(env)
        for each in (self.encoder, self.network, self.head):
            spec.sized(each).check()
        if self.encoder.remembers:
            jax.eval_shape(lambda: self.inputs(env, blank_view(env)))

    def check_training(self, env: Env) -> None:
        self.reward_term.check_task(env)
        played = self.training_task(env, _ANY_BUDGET)
        if played is env:
            return
        self.check_task(played)
        key = jax.random.key(0)
        ours, theirs = (jax.eval_shape(lambda e=e: self.init_agents(key, e)[0]) for e in (env, played))
        if ours != theirs:
            raise ConfigError(
                "To train on other sizes than the task's, the weights must fit any. That takes "
                "encoder=channels and head=per_channel, and rules out agent_id, shared=false, last_action "
                "and known_band. To keep to the task's sizes, set vary_from=none."
            )

    def training_task(self, env: Env, steps: int) -> Env:
        return self.tasks(env, steps, self.n_envs)

    def check_given(self, names: Collection[str]) -> None:
        idle = [name for name in _NEED_A_DISCOUNT if name in names]
        if idle and self.gamma == 0 and "gamma" not in names:
            raise ConfigError(
                f"{idle[0]} can have no effect while gamma is 0, as it is in this preset. "
                "Set gamma too, such as gamma=0.5."
            )

    def network_spec(self, env: Env) -> NetworkSpec:
        return NetworkSpec(
            n_agents=env.n_agents,
            n_actions=env.n_actions,
            hidden=self.hidden,
            encoder=self.encoder,
            core=self.network,
            head=self.head,
            layers=self.layers,
            head_layers=self.head_layers,
            layer_norm=self.layer_norm,
            shared=self.shared,
            id_scale=self.id_scale if self.agent_id else 0.0,
        )

    def agents(self, env: Env) -> AgentNetwork:
        return AgentNetwork(self.network_spec(env), parent=None)

    def inputs(self, env: Env, view: View) -> AgentInputs:
        """All that the agents see, for views [T, ...]."""
        if self.encoder.remembers:
            observed = self.recalled(env, view).extras[REMEMBERED]
        else:
            observed = self.network_spec(env).sized(self.encoder).inputs(env, view)
        return AgentInputs(
            observed=observed,
            first=jnp.broadcast_to(view.age[..., None] == 0, view.alive.shape),
            alive=view.alive,
            last_action=one_hot(env, view.last_action) if self.last_action else None,
        )

    def remember(self, env: Env, memory: Any, view: View) -> tuple[Any, View]:
        """The encoder's memory after one step, with any batch axes, and the view with what it recalls."""
        encoder = self.network_spec(env).sized(self.encoder)

        def cleared(memory: Any, where: Array) -> Any:
            return jax.tree.map(
                lambda start, now: jnp.where(
                    where.reshape(*where.shape, *[1] * (start.ndim - 1)), start, now
                ),
                encoder.initial_memory(env.n_agents),
                memory,
            )

        memory = cleared(memory, view.age[..., None] == 0)
        memory, recalled = returned(
            encoder, encoder.remember(memory, encoder.inputs(env, view)), "memory", "inputs"
        )
        return cleared(memory, ~view.alive), _with_recalled(view, recalled)

    def recalled(self, env: Env, view: View) -> View:
        """Views [T, ...] with what the encoder recalls. Unless they bring it, its memory starts with them."""
        if not self.encoder.remembers or REMEMBERED in view.extras:
            return view
        blank = self.network_spec(env).sized(self.encoder).initial_memory(env.n_agents)
        first = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (*view.age.shape[1:], *leaf.shape)), blank)
        return jax.lax.scan(lambda memory, view: self.remember(env, memory, view), first, view)[1]

    def init_agents(self, key: Array, env: Env) -> tuple[Any, Array, Array]:
        """The agent network's weights, and its features and scores for `blank_view`."""
        view, agents = blank_view(env), self.agents(env)
        inputs = self.inputs(env, view)
        (_, features, scores), params = agents.init_with_output(
            key, agents.initial_carry(1), inputs, view.last_action
        )
        if self.normalize_inputs:
            params = agents.with_blank_statistics(params, inputs)
        return params, features, scores

    def with_statistics_of(self, env: Env, params: Any, view: View) -> Any:
        """The agents' `params`, with their inputs in these views added to their moments."""
        if not self.normalize_inputs:
            return params
        return self.agents(env).with_statistics_of(params, self.inputs(env, view))

    def central_inputs(self, env: Env, view: View) -> dict[str, CentralInput]:
        """What a mixer or a critic reads of the task."""
        return {"state": CentralInput(view.global_state, True, view.global_state.shape[-1:])}

    def init_statistics(self, env: Env) -> Statistics:
        central = self.central_inputs(env, blank_view(env)) if self.normalize_inputs else {}
        moments = {name: Moments.blank(*each.shape) for name, each in central.items()}
        return Statistics(moments, RewardUnits.blank() if self.normalize_rewards else None)

    def statistics_after(self, env: Env, statistics: Statistics, trajectory: Trajectory) -> Statistics:
        central, units = statistics
        inputs = self.central_inputs(env, trajectory.view)
        central = {name: moments.including(*inputs[name][:2]) for name, moments in central.items()}
        if units is not None:
            units = units.including(
                self.learning_reward(trajectory.reward), trajectory.terminated, self.gamma
            )
        return Statistics(central, units)

    def with_normalized(self, env: Env, statistics: Statistics, view: View) -> View:
        """Views in which `normalized_input` finds its values. Their own arrays stay in the task's units."""
        if not statistics.central:
            return view
        inputs = self.central_inputs(env, view)
        # From a state of nothing but zeros, QMIX would get weights of 0 and no gradient to leave them by.
        found = {
            name: jnp.where(each.gain.any(), each.normalized(inputs[name].values), 1)
            for name, each in statistics.central.items()
        }
        return view._replace(extras=view.extras | {_NORMALIZED: found})

    def normalized_rewards(self, statistics: Statistics, rewards: Array, terminated: Array) -> Array:
        """From those of `learning_reward`."""
        if statistics.rewards is None:
            return rewards
        return self.reward_scale * statistics.rewards.learned(rewards, terminated, self.gamma)

    def begin(self, key: Array, env: Env, steps: int) -> Any:
        carry = self.agents(env).initial_carry()
        if not self.encoder.remembers:
            return carry
        return Memories(self.network_spec(env).sized(self.encoder).initial_memory(env.n_agents), carry)

    def act(
        self, draws: Any, env: Env, params: Any, memory: Any, view: View, clock: Clock | None
    ) -> Decision:
        if not self.encoder.remembers:
            return self.decide(draws, env, params, memory, view, clock)
        remembered, view = self.remember(env, memory.encoder, view)
        carry, actions, notes = self.decide(draws, env, params, memory.core, view, clock)
        return Decision(Memories(remembered, carry), actions, (notes, view.extras[REMEMBERED]))

    def decide(
        self, draws: Any, env: Env, params: Any, carry: Any, view: View, clock: Clock | None
    ) -> Decision:
        """As `act`, with the core's carry for a memory."""
        raise NotImplementedError

    def as_decided(self, env: Env, trajectory: Trajectory) -> Trajectory:
        """The rollout as `decide` met it, with what the encoder recalled in its views."""
        if not self.encoder.remembers:
            return trajectory._replace(last_memories=None)
        notes, recalled = trajectory.notes
        return trajectory._replace(
            view=_with_recalled(trajectory.view, recalled),
            notes=notes,
            last_successors=self.remember(env, trajectory.last_memories.encoder, trajectory.last_successors)[
                1
            ],
            first_memory=trajectory.first_memory.core,
            last_memories=None,
        )

    def probabilities(self, scores: Array, mask: Array, clock: Clock | None) -> Array:
        """The chance of each action, given the network's scores."""
        raise NotImplementedError

    def step_network(
        self,
        env: Env,
        params: Any,
        carry: Any,
        view: View,
        uniforms: Array,
        clock: Clock | None,
        noise: Array | None = None,
    ) -> tuple[Any, Array, Array]:
        """One step in one environment: the next carry, the actions [N] and the scores [N, A]."""
        inputs = self.inputs(env, jax.tree.map(lambda leaf: leaf[None], view))

        observed = jax.tree.map(lambda leaf: leaf[0], inputs.observed) if self.head.reads_inputs else None

        def rule(scores: Array, mask: Array) -> Array:
            return sample(uniforms, self.probabilities(scores, mask, clock))

        def run(agents: AgentNetwork) -> tuple[Any, Array, Array]:
            next_carry, features = jax.tree.map(lambda leaf: leaf[0], agents.features(carry, inputs))
            return next_carry, *agents.choose(features, view.action_mask, rule, observed)

        return apply(self.agents(env), params, method=run, noise=noise)

    def at_step(self, step: Array) -> Self:
        return dataclasses.replace(self, auxiliary=self.auxiliary.at_step(step))

    def with_auxiliary(self, loss: Array, params: Any, inputs: LossInputs) -> tuple[Array, Logs]:
        """The learner's `loss` and the further loss together, and the latter's diagnostics."""
        result, logged = apply_and_log(self.auxiliary, params, inputs)
        further, logs = returned(self.auxiliary, result, "loss", "logs")
        if jnp.shape(further):
            raise ConfigError(
                f"{type(self.auxiliary).__name__} must give a scalar loss, as inputs.mean does."
            )
        return self.auxiliary.main_weight * loss + further, merged(logs, logged)

    def with_reward_term(
        self, term: RewardTerm, env: Env, state: Any, trajectory: Trajectory, clock: Clock
    ) -> tuple[Any, Trajectory, Logs]:
        state, rewards, logs = returned(term, term(env, state, trajectory, clock), "state", "rewards", "logs")
        if jnp.shape(rewards) != trajectory.reward.shape:
            raise ConfigError(f"{type(term).__name__} must give rewards [T, E, N], as in trajectory.reward.")
        return state, trajectory._replace(reward=rewards, state=None), logs

    def learning_reward(self, rewards: Array) -> Array:
        """[..., N] if each agent has its own, otherwise [..., 1]."""
        if self.reward != "own":
            rewards = (jnp.mean if self.reward == "team" else jnp.sum)(rewards, axis=-1, keepdims=True)
        return self.reward_scale * rewards

    @property
    def transformation(self) -> optax.GradientTransformation:
        """The optimiser without its learning rate. It works on one flat vector, which takes fewer kernels."""
        if self.optimizer == "adam":
            scale = optax.scale_by_adam(eps=1e-8)
        else:
            scale = optax.scale_by_rms(decay=0.99, eps=1e-5, eps_in_sqrt=False)
        return optax.chain(optax.clip_by_global_norm(self.max_grad_norm), scale)

    def init_optimizer(self, params: Any) -> Any:
        return self.transformation.init(ravel_pytree(params)[0])

    def apply_gradients(
        self, params: Any, optimizer: Any, gradient: Any, lr: float, clock: Clock
    ) -> tuple[Any, Any, Array]:
        """The weights and the optimiser's state after one step, and the gradient's norm before clipping."""
        rate = lr * (1 - self.lr_decay * clock.progress(lag=self.n_envs * self.rollout_length))
        flat, unflatten = ravel_pytree(gradient)
        steps, optimizer = self.transformation.update(flat, optimizer)
        params = jax.tree.map(lambda weight, step: weight - rate * step, params, unflatten(steps))
        return params, optimizer, optax.tree.norm(flat)


def blank_view(env: Env) -> View:
    """A view [1, 1, ...] of zeros, for sizing networks."""
    ts = jax.tree.map(lambda leaf: jnp.zeros((1, 1, *leaf.shape), leaf.dtype), blank_time_step(env))
    actions, age = jnp.zeros(ts.alive.shape, jnp.int32), jnp.zeros((1, 1), jnp.int32)
    return View(ts.obs, ts.global_state, ts.action_mask, ts.alive, actions, age, {})


def normalized_input(view: View, name: str, raw: Array) -> Array:
    return view.extras.get(_NORMALIZED, {}).get(name, raw)


def _with_recalled(view: View, recalled: Any) -> View:
    return view._replace(extras=view.extras | {REMEMBERED: recalled})


def one_hot(env: Env, actions: Array) -> Array:
    return jax.nn.one_hot(actions, env.n_actions, dtype=jnp.float32)


def time_slice(sequence: Any, start: int | None, stop: int | None = None) -> Any:
    return jax.tree.map(lambda leaf: leaf[start:stop], sequence)

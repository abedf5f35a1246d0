"""One step of one deployed agent, as a function from an exported model's inputs to its outputs."""

import dataclasses
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from jaxdsa.envs import Env, View
from jaxdsa.experiments.policies.convert import ACTIONS, Port
from jaxdsa.experiments.policies.simplify import simplify
from jaxdsa.methods.learner import Learner, Memories
from jaxdsa.methods.protocol import REMEMBERED
from jaxdsa.methods.q_learning import QLearner
from jaxdsa.methods.sampling import sample
from jaxdsa.networks.agent import AgentInputs, AgentNetwork
from jaxdsa.networks.encoders import SeenEntities
from jaxdsa.networks.part import apply

_BELOW_ONE = np.nextafter(np.float32(1), np.float32(0))


@dataclasses.dataclass(frozen=True)
class AgentStep:
    env: Env
    method: Learner
    params: Any
    example: View  # of one step of the whole team, for its shapes
    sampled: bool
    indexed: bool  # the agent is told its index
    copies: int = 1  # the encoder's `inputs` gets a team of this many agents, all with this agent's view
    entities: SeenEntities | None = None  # an example, if the model takes these in place of `obs`
    counts: bool = False  # the last column of `hidden` counts the episode's steps
    any_band: bool = False  # the number of actions is left open, which only a RadioStep can do

    def __call__(self, row: dict[str, Any]) -> dict[str, Array]:
        row = self._defaults() | row
        mask = row["action_mask"]
        network, params = self._network(mask.shape[0]).of_agent(self.params, row["agent"])
        initial = initial_memory(network)
        remembered, carry = self._unpacked(row, initial)
        age = row["hidden"][-1].astype(jnp.int32) if self.counts else row["age"]
        inputs = self._agent_inputs(row | {"age": age})
        if not self.counts:  # zeros in `hidden` then stand for the core's own reset
            inputs = inputs._replace(first=jnp.zeros((1, 1), bool))
        if (encoder := network.spec.sized(network.spec.encoder)).remembers:
            if self.counts:
                remembered = jax.tree.map(partial(jnp.where, age == 0), initial.encoder, remembered)
            remembered, recalled = encoder.remember(remembered, jax.tree.map(itemgetter(0), inputs.observed))
            inputs = inputs._replace(observed=jax.tree.map(lambda leaf: leaf[None], recalled))
        drawn_from = []

        def rule(scores: Array, mask: Array) -> Array:
            # A runtime's exponential need not reach 0, and a float64 just below 1 becomes 1 as a float32.
            drawn_from.append(jnp.where(mask, self.method.probabilities(scores, mask, None), 0))
            return sample(jnp.minimum(row["uniform"], _BELOW_ONE)[None], drawn_from[-1])

        def run(agents: AgentNetwork) -> tuple[Any, Array, Array]:
            carries, features = agents.features(carry, inputs)
            return carries, *agents.choose(features, mask[None, None], rule, inputs.observed)

        carries, actions, scores = apply(network, params, method=run)
        chances = drawn_from[-1] if drawn_from else jax.nn.one_hot(actions, mask.shape[0], dtype=jnp.float32)
        own = jax.tree.map(itemgetter(0), Memories(remembered, jax.tree.map(itemgetter(0), carries)))
        kept = {f"next_{name}": array for name, array in self.packed(own, age + 1).items()}
        return {"action": actions[0, 0], "scores": scores[0, 0], "probabilities": chances[0, 0]} | kept

    def _network(self, n_actions: int) -> AgentNetwork:
        spec = dataclasses.replace(self.method.network_spec(self.env), n_actions=n_actions)
        return self.method.agents(self.env).clone(spec=spec)

    def packed(self, memory: Any, age: ArrayLike) -> dict[str, Array]:
        """One agent's memory, without an axis of agents, as the model's inputs."""
        return {"hidden": jnp.append(flat(memory), jnp.full(int(self.counts), age, jnp.float32))}

    def _unpacked(self, row: dict[str, Any], like: Any) -> Any:
        return unflat(row["hidden"], like)

    def _agent_inputs(self, row: dict[str, Any]) -> AgentInputs:
        """The network's inputs [1, 1, ...]: one step of a team of one."""
        own = row["obs"], row["action_mask"], np.True_, row["last_action"]
        obs, mask, alive, last_action = (jnp.broadcast_to(x, (self.copies, *x.shape)) for x in own)
        view = View(obs, row["global_state"], mask, alive, last_action, row["age"], row["extras"])
        view = jax.tree.map(lambda leaf: leaf[None], view)
        if self.method.encoder.remembers:  # it does so later, once its inputs are this agent's alone
            view = view._replace(extras=view.extras | {REMEMBERED: observed(self.env, self.method, view)})
        inputs = self.method.inputs(self.env, view)
        index = row["agent"] if self.copies > 1 else 0
        inputs = jax.tree.map(lambda leaf: jnp.asarray(leaf)[:, index, None], inputs)
        if self.entities is None:
            return inputs
        return inputs._replace(observed=SeenEntities(row["entities"][None, None], row["visible"][None, None]))

    def _defaults(self) -> dict[str, Any]:
        """All that a row can hold, for where the model has no such input."""
        view = self.example
        return {
            "obs": view.obs[0],
            "action_mask": view.action_mask[0],
            "agent": np.int32(0),
            "last_action": np.int32(-1),
            "uniform": np.float32(0),
            "age": view.age,
            "global_state": view.global_state,
            "extras": view.extras,
            **dict(zip(("entities", "visible"), self.entities or (), strict=False)),
            "hidden": np.zeros(0, np.float32),
        }

    def reads(self) -> set[str]:
        """The entries of a row on which the outputs depend."""
        ports = {port.name: port.in_jax() for port in self.inputs(set())}
        leaves, structure = jax.tree.flatten(self._defaults() | ports)
        program = simplify(lambda *arrays: self(jax.tree.unflatten(structure, arrays)), leaves)
        return {
            name
            for name, flags in jax.tree.unflatten(structure, program.reads).items()
            if any(jax.tree.leaves(flags))
        }

    @property
    def _actions(self) -> int | str:
        return ACTIONS if self.any_band else self.env.n_actions

    def _blank_memory(self, n_actions: int) -> Memories:
        """The shapes of one agent's memory."""
        return jax.eval_shape(lambda: jax.tree.map(itemgetter(0), initial_memory(self._network(n_actions))))

    def _memory_ports(self) -> list[Port]:
        shapes = jax.eval_shape(self.packed, self._blank_memory(self.env.n_actions), np.int32(0))
        return [
            Port(
                name,
                "float32",
                (*[self._actions] * (array.ndim - 1), array.shape[-1]),
                f"Its last next_{name}; zeros at the start of an episode.",
            )
            for name, array in sorted(shapes.items(), reverse=True)
            if array.size
        ]

    def _observed_ports(self) -> list[Port]:
        if self.entities is None:
            return [Port("obs", "float32", self.example.obs.shape[1:], "The agent's observation.")]
        features, visible = self.entities
        return [
            Port("entities", "float32", features.shape, "Its picture of each entity, itself first."),
            Port("visible", "bool", visible.shape, "True for each of those that it sees."),
        ]

    def inputs(self, reads: set[str]) -> list[Port]:
        ports = self._observed_ports()
        ports.append(
            Port("action_mask", "bool", (self._actions,), "True for each legal action; at least one.")
        )
        if self.indexed:
            ports.append(Port("agent", "int64", (), f"The agent's index, 0 to {self.env.n_agents - 1}."))
        if "last_action" in reads - {port.name for port in ports}:
            ports.append(Port("last_action", "int64", (), "Its last action; -1 at the start of an episode."))
        ports += self._memory_ports()
        if self.sampled:
            ports.append(Port("uniform", "float32", (), "A fresh random number in [0, 1) for each agent."))
        return ports

    def outputs(self) -> list[Port]:
        actions, kind = (self._actions,), "Logits"
        if isinstance(self.method, QLearner):
            kind = "Q-values in learned units" if self.method.normalize_rewards else "Q-values"
        ports = [
            Port(
                "action", "int64", (), "Drawn from probabilities." if self.sampled else "The greedy choice."
            ),
            Port("scores", "float32", actions, f"{kind}, before the mask."),
        ]
        if self.sampled:
            ports.append(
                Port("probabilities", "float32", actions, "The chance of each action; 0 if illegal.")
            )
        return ports + [
            port._replace(name=f"next_{port.name}", meaning=f"The {port.name} input of the next step.")
            for port in self._memory_ports()
        ]


def observed(env: Env, method: Learner, view: View) -> Any:
    """What the encoder takes from views [T, ...], before any memory of its own."""
    return method.network_spec(env).sized(method.encoder).inputs(env, view)


def initial_memory(network: AgentNetwork) -> Memories:
    spec = network.spec
    remembered = spec.sized(spec.encoder).initial_memory(spec.n_agents) if spec.encoder.remembers else None
    return Memories(remembered, network.initial_carry())


def flat(memory: Any) -> Array:
    return ravel_pytree(memory)[0].astype(jnp.float32)


def unflat(numbers: Array, like: Any) -> Any:
    """The first of `numbers` in the arrays of `like`."""
    example, unflatten = ravel_pytree(like)
    return unflatten(numbers[: example.size].astype(example.dtype))

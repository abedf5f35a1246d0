"""One step of one deployed agent, as a function from an exported model's inputs to its outputs."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jaxdsa.envs import Env, View
from jaxdsa.experiments.policies.convert import Port
from jaxdsa.experiments.policies.simplify import simplify
from jaxdsa.methods.learner import Learner, one_hot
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

    def __call__(self, row: dict[str, Any]) -> dict[str, Array]:
        row = self._defaults() | row
        network, params = self.method.agents(self.env).of_agent(self.params, row["agent"])
        flat, unflatten = ravel_pytree(network.initial_carry())
        carry = unflatten(row["hidden"][: flat.size].astype(flat.dtype))
        age = row["hidden"][-1].astype(jnp.int32) if self.counts else row["age"]
        inputs = self._agent_inputs(row | {"age": age})
        if not self.counts:  # zeros in `hidden` then stand for the core's own reset
            inputs = inputs._replace(first=jnp.zeros((1, 1), bool))
        drawn_from = []

        def rule(scores: Array, mask: Array) -> Array:
            # A runtime's exponential need not reach 0, and a float64 just below 1 becomes 1 as a float32.
            drawn_from.append(jnp.where(mask, self.method.probabilities(scores, mask, None), 0))
            return sample(jnp.minimum(row["uniform"], _BELOW_ONE)[None], drawn_from[-1])

        def run(agents: AgentNetwork) -> tuple[Any, Array, Array]:
            carries, features = agents.features(carry, inputs)
            return carries, *agents.choose(features, row["action_mask"][None, None], rule)

        carries, actions, scores = apply(network, params, method=run)
        return {
            "action": actions[0, 0],
            "scores": scores[0, 0],
            "probabilities": (drawn_from[-1] if drawn_from else one_hot(self.env, actions))[0, 0],
            "next_hidden": jnp.append(flat_carry(carries), jnp.full(int(self.counts), age + 1, jnp.float32)),
        }

    def _agent_inputs(self, row: dict[str, Any]) -> AgentInputs:
        """The network's inputs [1, 1, ...]: one step of a team of one."""
        own = row["obs"], row["action_mask"], np.True_, row["last_action"]
        obs, mask, alive, last_action = (jnp.broadcast_to(x, (self.copies, *x.shape)) for x in own)
        view = View(obs, row["global_state"], mask, alive, last_action, row["age"], row["extras"])
        inputs = self.method.inputs(self.env, jax.tree.map(lambda leaf: leaf[None], view))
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
            "hidden": np.zeros(self._width, np.float32),
            "uniform": np.float32(0),
            "age": view.age,
            "global_state": view.global_state,
            "extras": view.extras,
        } | dict(zip(("entities", "visible"), self.entities or (), strict=False))

    def reads(self) -> set[str]:
        """The entries of a row on which the outputs depend."""
        leaves, structure = jax.tree.flatten(self._defaults())
        program = simplify(lambda *arrays: self(jax.tree.unflatten(structure, arrays)), leaves)
        return {
            name
            for name, flags in jax.tree.unflatten(structure, program.reads).items()
            if any(jax.tree.leaves(flags))
        }

    @property
    def _width(self) -> int:
        carry = jax.eval_shape(self.method.agents(self.env).initial_carry)
        return sum(leaf.size for leaf in jax.tree.leaves(carry)) // self.env.n_agents + self.counts

    def inputs(self, reads: set[str]) -> list[Port]:
        if self.entities is None:
            ports = [Port("obs", "float32", self.example.obs.shape[1:], "The agent's observation.")]
        else:
            features, visible = self.entities
            ports = [
                Port("entities", "float32", features.shape, "Its picture of each entity, itself first."),
                Port("visible", "bool", visible.shape, "True for each of those that it sees."),
            ]
        ports.append(
            Port("action_mask", "bool", (self.env.n_actions,), "True for each legal action; at least one.")
        )
        if self.indexed:
            ports.append(Port("agent", "int64", (), f"The agent's index, 0 to {self.env.n_agents - 1}."))
        if "last_action" in reads:
            ports.append(Port("last_action", "int64", (), "Its last action; -1 at the start of an episode."))
        if self._width:
            meaning = "Its last next_hidden; zeros at the start of an episode."
            ports.append(Port("hidden", "float32", (self._width,), meaning))
        if self.sampled:
            ports.append(Port("uniform", "float32", (), "A fresh random number in [0, 1) for each agent."))
        return ports

    def outputs(self) -> list[Port]:
        actions, kind = (self.env.n_actions,), "Q-values" if isinstance(self.method, QLearner) else "Logits"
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
        if self._width:
            ports.append(Port("next_hidden", "float32", (self._width,), "The hidden input of the next step."))
        return ports


def flat_carry(carry: Any) -> Array:
    """One agent's carry as it stands in `hidden`."""
    return ravel_pytree(carry)[0].astype(jnp.float32)

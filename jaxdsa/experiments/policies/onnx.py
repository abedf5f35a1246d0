"""A deployed learner's `act` as an ONNX model."""

from typing import Any, NamedTuple

import jax
import numpy as np
import onnx

from jaxdsa.envs import Env, blank_time_step
from jaxdsa.errors import ConfigError
from jaxdsa.methods.actor_critic import ActorCritic
from jaxdsa.methods.learner import Learner
from jaxdsa.methods.parts.exploration import Boltzmann, EpsilonGreedy
from jaxdsa.methods.protocol import Method
from jaxdsa.methods.q_learning import QLearner
from jaxdsa.methods.sampling import COLDEST
from jaxdsa.networks.onnx_graph import AgentNodes, Graph, Port

# What the graph repeats. A subclass that replaces one of these acts in a way that the graph does not.
_ACTING = ("act", "step_network", "inputs", "agents", "begin", "draw", "observe")
_MAX_BYTES = 2**31 - 2**24  # Protobuf's limit, less room for the nodes


class OnnxPolicy(NamedTuple):
    model: onnx.ModelProto
    inputs: list[Port]
    outputs: list[Port]


def require_exportable(method: Method, label: str) -> None:
    base = next((cls for cls in (QLearner, ActorCritic) if isinstance(method, cls)), None)
    if hasattr(getattr(method, "encoder", None), "heads"):
        reason = "its agents read the task's table of entities, and not an observation"
    elif base is None:
        reason = "it acts by code of its own, and not by jaxdsa's agent network"
    elif own := [name for name in _ACTING if getattr(type(method), name) is not getattr(base, name)]:
        reason = f"it acts by its own `{own[0]}`"
    elif isinstance(method, QLearner) and not any(_chooses_as(method, r) for r in (EpsilonGreedy, Boltzmann)):
        reason = "its exploration rule chooses by its own `probabilities`"
    else:
        return
    raise ConfigError(
        f"{label} cannot be exported: {reason}. "
        "Choose a learner with an MLP or a GRU, such as mappo or qmix, with any mixer or critic."
    )


def _chooses_as(method: QLearner, rule: type[EpsilonGreedy | Boltzmann]) -> bool:
    return type(method.exploration).probabilities is rule.probabilities


def _temperature(method: Any) -> float | None:
    """What the scores are divided by before the softmax, or None for a greedy policy."""
    if isinstance(method, ActorCritic):
        return 1.0
    return float(method.exploration.temperature_end) if _chooses_as(method, Boltzmann) else None


def onnx_policy(env: Env, method: Learner, params: Any) -> OnnxPolicy:
    """`method` must have passed `require_exportable`."""
    weights = jax.tree.map(np.asarray, params["params"])
    if sum(leaf.nbytes for leaf in jax.tree.leaves(weights)) > _MAX_BYTES:
        raise ConfigError("The weights pass the 2 GiB that an ONNX file holds. Train with a lower `hidden`.")
    graph, temperature = Graph(), _temperature(method)
    network = AgentNodes(graph, weights, "agent", method.shared)
    x = "obs"
    if method.last_action:
        x = graph("Concat", x, graph.one_hot("last_action", env.n_actions), axis=1)
    x = network.body(x)
    if method.network.recurrent:
        x = network.gru(x, "hidden", name="next_hidden")
    scores = graph("Identity", network.head(x), name="scores")
    legal = graph("Where", "action_mask", scores, -np.inf)
    if temperature is None:
        graph("ArgMax", legal, axis=1, keepdims=0, name="action")
    else:
        below_top = graph("Sub", legal, graph("ReduceMax", legal, axes=[1]))
        _sample(graph, graph("Div", below_top, max(temperature, COLDEST)))
    inputs, outputs = _inputs(env, method, temperature), _outputs(env, method, temperature)
    return OnnxPolicy(graph.model(inputs, outputs), inputs, outputs)


def _sample(node: Graph, logits: str) -> None:
    """As `sampling.sample`: the first action whose cumulative probability passes the uniform number."""
    softmax = node("Softmax", node("Max", logits, -1e9), axis=1)  # the top is 0; runtimes differ on -inf
    # A runtime's exponential need not reach exactly 0.
    chances = node("Where", "action_mask", softmax, 0.0, name="probabilities")
    cumulative = node("Where", node("Greater", chances, 0.0), node("CumSum", chances, 1), 0.0)
    total = node("ReduceMax", cumulative, axes=[1])
    passed = node("Greater", cumulative, node("Mul", node.column("uniform"), total))
    # A float64 just below 1 becomes 1 as a float32, and must still give a legal action.
    passed = node("Or", passed, node("Equal", cumulative, total))
    node("ArgMax", node.floats(passed), axis=1, keepdims=0, name="action")


def _inputs(env: Env, method: Learner, temperature: float | None) -> list[Port]:
    ports = [
        Port("obs", "float32", blank_time_step(env).obs.shape[1:], "The agent's observation."),
        Port("action_mask", "bool", (env.n_actions,), "True for each legal action; at least one."),
    ]
    if method.agent_id or not method.shared:
        ports.append(Port("agent", "int64", (), f"The agent's index, 0 to {env.n_agents - 1}."))
    if method.last_action:
        ports.append(Port("last_action", "int64", (), "Its last action; -1 at the start of an episode."))
    if method.network.recurrent:
        meaning = "Its last next_hidden; zeros at the start of an episode."
        ports.append(Port("hidden", "float32", (method.hidden,), meaning))
    if temperature is not None:
        ports.append(Port("uniform", "float32", (), "A fresh random number in [0, 1) for each agent."))
    return ports


def _outputs(env: Env, method: Learner, temperature: float | None) -> list[Port]:
    how = "The legal action with the top score." if temperature is None else "Drawn from probabilities."
    scores = "Q-values" if isinstance(method, QLearner) else "Logits"
    ports = [
        Port("action", "int64", (), how),
        Port("scores", "float32", (env.n_actions,), f"{scores}, before the mask."),
    ]
    if temperature is not None:
        divided = "" if temperature == 1 else f" / {temperature:.6g}"
        meaning = f"softmax(scores{divided}) over the legal actions."
        ports.append(Port("probabilities", "float32", (env.n_actions,), meaning))
    if method.network.recurrent:
        ports.append(Port("next_hidden", "float32", (method.hidden,), "The hidden input of the next step."))
    return ports

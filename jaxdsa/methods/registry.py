"""The named learners: which parts make each one, and its presets."""

from typing import Any

from jaxdsa.methods.actor_critic import ActorCritic
from jaxdsa.methods.presets import presets_of
from jaxdsa.methods.protocol import Method, Recipe
from jaxdsa.methods.q_learning import QLearner
from jaxdsa.methods.refil import Refil

_BOLTZMANN = {"exploration": "boltzmann"}
_LEARNERS: dict[str, tuple[type[Method], str, dict[str, Any]]] = {
    "idqn": (QLearner, "Independent DQN", {"mixer": "none", "reward": "own"}),
    "idrqn": (QLearner, "Independent recurrent DQN", {"mixer": "none", "reward": "own", "network": "gru"}),
    "vdn": (QLearner, "Additive value decomposition", {"mixer": "vdn"}),
    "qmix": (QLearner, "Monotonic value decomposition", {"mixer": "qmix"}),
    "qplex": (QLearner, "Duplex dueling value decomposition", {"mixer": "qplex"}),
    "vdn_boltzmann": (QLearner, "VDN that samples from softmax(Q / τ)", {"mixer": "vdn", **_BOLTZMANN}),
    "qmix_boltzmann": (QLearner, "QMIX that samples from softmax(Q / τ)", {"mixer": "qmix", **_BOLTZMANN}),
    "qplex_boltzmann": (QLearner, "QPLEX that samples from softmax(Q / τ)", {"mixer": "qplex", **_BOLTZMANN}),
    "qtran": (QLearner, "A free joint value that the utilities are tied to", {"mixer": "qtran"}),
    "refil": (Refil, "Attention QMIX with imagined groups of entities", {"mixer": "attention"}),
    "qdn": (QLearner, "Noisy dueling value decomposition", {"mixer": "qdn"}),
    "ippo": (
        ActorCritic,
        "PPO with a critic on each agent's own history",
        {"critic": "local", "reward": "own"},
    ),
    "mappo": (ActorCritic, "PPO with a critic on the global state", {"critic": "central"}),
    "coma_lite": (
        ActorCritic,
        "COMA with a one-sample baseline",
        {"critic": "own_action", "baseline": "sampled"},
    ),
    "coma_full": (
        ActorCritic,
        "COMA with the exact baseline",
        {"critic": "own_action", "baseline": "counterfactual"},
    ),
    "coma_full_joint": (
        ActorCritic,
        "COMA with the exact baseline and a critic on the joint action",
        {"critic": "joint_action", "baseline": "counterfactual"},
    ),
}

RECIPES = {
    name: Recipe(cls, summary, settings, presets_of(name, issubclass(cls, QLearner)))
    for name, (cls, summary, settings) in _LEARNERS.items()
}

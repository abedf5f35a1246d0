"""The table of methods: each is a class, and the parts that make it that method."""

from typing import Any, NamedTuple

from jaxdsa.methods.access.baselines import Greedy, Random
from jaxdsa.methods.access.contention import PersistentCsma, SlottedAloha
from jaxdsa.methods.access.hold_and_probe import HoldAndProbe
from jaxdsa.methods.access.musical_chairs import MusicalChairs
from jaxdsa.methods.access.sic_mmab import SicMmab
from jaxdsa.methods.access.tdma import Tdma
from jaxdsa.methods.access.ucb import McTopM, SelfishUcb
from jaxdsa.methods.actor_critic import ActorCritic
from jaxdsa.methods.protocol import Method
from jaxdsa.methods.q_learning import QLearner


class Recipe(NamedTuple):
    cls: type[Method]
    summary: str
    settings: dict[str, Any] = {}  # noqa: RUF012


_BOLTZMANN = {"exploration": "boltzmann"}
_REFIL = {"encoder": "entities", "mixer": "attention", "auxiliary": "imagined_groups"}
_PQN = {"mixer": "vdn", "replay": "last_rollout", "target_period": None, "layer_norm": True}
_ADHOC = {
    **{"encoder": "channels", "head": "per_channel", "agent_id": False, "critic": "local", "reward": "own"},
    **{"reward_term": "difference", "auxiliary": "imitation", "tasks": "varied"},
}
_ROWS: dict[str, tuple] = {
    "random": (Random, "Uniform choice among the legal actions"),
    "greedy": (Greedy, "ε-greedy on a moving average of each channel's rate"),
    "s_aloha": (SlottedAloha, "Slotted ALOHA on a random channel"),
    "p_csma": (PersistentCsma, "Slotted ALOHA that senses PUs first"),
    "musical_chairs": (MusicalChairs, "Explore, estimate N, then keep the first free good channel"),
    "sic_mmab": (SicMmab, "Pool estimates by signalling through collisions; only seats if N > K"),
    "mctopm": (McTopM, "Musical chairs among the N highest confidence bounds"),
    "selfish_ucb": (SelfishUcb, "A one-player UCB bandit in each radio"),
    "tdma": (Tdma, "A fixed rota of channels and turns"),
    "hold_and_probe": (
        HoldAndProbe,
        "Keep the channel that gave an ACK; without one, probe ever more rarely",
    ),
    "idqn": (QLearner, "Independent DQN", {"mixer": "none", "reward": "own"}),
    "idrqn": (QLearner, "Independent recurrent DQN", {"mixer": "none", "reward": "own", "network": "gru"}),
    "vdn": (QLearner, "Additive value decomposition", {"mixer": "vdn"}),
    "qmix": (QLearner, "Monotonic value decomposition", {"mixer": "qmix"}),
    "qplex": (QLearner, "Duplex dueling value decomposition", {"mixer": "qplex"}),
    "vdn_boltzmann": (QLearner, "VDN that samples from softmax(Q / τ)", {"mixer": "vdn", **_BOLTZMANN}),
    "qmix_boltzmann": (QLearner, "QMIX that samples from softmax(Q / τ)", {"mixer": "qmix", **_BOLTZMANN}),
    "qplex_boltzmann": (QLearner, "QPLEX that samples from softmax(Q / τ)", {"mixer": "qplex", **_BOLTZMANN}),
    "qtran": (QLearner, "A free joint value that the utilities are tied to", {"mixer": "qtran"}),
    "refil": (QLearner, "Attention QMIX with imagined groups of entities", _REFIL),
    "qdn": (QLearner, "Noisy dueling value decomposition", {"mixer": "qdn"}),
    "pqn": (QLearner, "VDN with no replay and no target network", _PQN),
    "adhoc": (ActorCritic, "One policy without IDs, for any number of radios and any band", _ADHOC),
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
METHODS = {name: Recipe(*row) for name, row in _ROWS.items()}

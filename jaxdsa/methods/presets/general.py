"""The learners' settings for a task that has no preset. docs/defaults.md says how they were tuned.

Those that depend on the budget, or that have to fit settings which the user chose, are in methods/sizing.py.
"""

from typing import Any

from jaxdsa.envs import Env
from jaxdsa.methods.actor_critic import ActorCritic
from jaxdsa.methods.learner import Learner
from jaxdsa.methods.presets.published import RAW_UNITS, Preset, Table
from jaxdsa.methods.q_learning import QLearner


def _discount(env: Env, below: Any) -> float:
    """A reward at the end of an episode keeps an eighth of its worth at the start."""
    return round(min(max(1 - 2 / env.episode_length, 0.9), 0.99), 3)


def _epsilon(env: Env, below: Any) -> float:
    """So that the whole team plays its greedy action in most steps."""
    return round(min(0.05, 0.15 / env.n_agents), 6)


_COMA: Preset = {"lr": 5e-4, "critic_lr_ratio": 6.0, "entropy": 0.03}

GENERAL: Table = {
    # Nobody has said that an observation is enough, so the agents get a memory.
    Learner: {"network": "min_gru", "layers": 2, "layer_norm": True, "id_scale": 0.5, "gamma": _discount},
    QLearner: {
        **{"lr": 2e-3, "lr_decay": 0.9, "anneal": 0.15, "epsilon_end": _epsilon},
        **{"temperature_start": 1.0, "temperature_end": 0.02, "mixer_hidden": 32, "mixing_units": 16},
    },
    ActorCritic: {
        **{"lr": 3e-3, "lr_decay": 0.95, "max_grad_norm": 0.5, "clip_values": False},
        **{"td_lambda": 0.8, "entropy": 0.02, "entropy_decay": 1.0},
    },
    "idqn": {"network": "mlp"},
    "idrqn": {"network": "gru"},
    "refil": {"hidden": 32, "layers": 1, "heads": 2, "mixer_hidden": 16, "mixer_heads": 1},
    **dict.fromkeys(("coma_lite", "coma_full", "coma_full_joint"), _COMA),
}
UNADAPTED: Table = {
    Learner: RAW_UNITS,
    "pqn": {"n_envs": 8, "batch_size": 4, "replay_ratio": 4, "td_lambda": 0.7},
}

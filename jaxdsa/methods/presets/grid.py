"""The learners' presets for the grid tasks. configs/tuning/grid.yaml chose the learning rates."""

from jaxdsa.methods.actor_critic import ActorCritic
from jaxdsa.methods.learner import Learner
from jaxdsa.methods.presets.published import NO_REPLAY, QDN_PAPER, Preset, Table, in_tuned_units
from jaxdsa.methods.q_learning import QLearner

# Until the first reward every target is 0. With 64 units, QDN often did not recover from that.
_NETWORK: Preset = {"n_envs": 16, "hidden": 128, "id_scale": 0.3, "gamma": 0.95, "reward_scale": 0.1}
_Q: Preset = {
    "lr": 1e-3,
    "anneal": 0.75,
    "rollout_length": 1,
    "window": 8,
    "td_lambda": 0.7,
    "batch_size": 8,
    "buffer": 400_000,
    "target_period": 160,
    "mixer_hidden": 32,
    "mixing_units": 8,
}
_PPO: Preset = {"lr": 1e-3, "rollout_length": 32, "minibatches": 2, "critic_hidden": (64,)}
TUNED: Table = {
    Learner: in_tuned_units(_NETWORK),
    QLearner: _Q,
    ActorCritic: _PPO,
    "pqn": {**NO_REPLAY, "rollout_length": 16, "batch_size": 4, "replay_ratio": 8},
    "refil": {"hidden": 32, "heads": 2, "mixer_hidden": 16, "mixer_heads": 1, "batch_size": 4},
}
PAPER: Table = QDN_PAPER

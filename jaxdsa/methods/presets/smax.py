"""The learners' presets for SMAX. configs/tuning/smax.yaml chose the learning rates."""

from jaxdsa.methods.actor_critic import ActorCritic
from jaxdsa.methods.learner import Learner
from jaxdsa.methods.presets.published import NO_REPLAY, QDN_PAPER, Preset, Table, in_tuned_units
from jaxdsa.methods.q_learning import QLearner

_NETWORK: Preset = {"n_envs": 32, "hidden": 64, "layers": 2, "id_scale": 0.3}
_Q: Preset = {
    "lr": 1e-3,
    "lr_decay": 0.9,
    "reward_scale": 10.0,  # a won episode returns 2, and SMAC's about 20
    "rollout_length": 2,
    "window": 8,
    "td_lambda": 0.7,
    "batch_size": 16,
    "buffer": 100_000,
    "warmup": 5_000,
    "target_period": 6_400,
    "anneal": 0.2,
    "mixer_hidden": 32,
    "mixing_units": 16,
}
_PPO: Preset = {
    "lr": 3e-3,
    "lr_decay": 1.0,
    "max_grad_norm": 0.5,
    "rollout_length": 64,
    "epochs": 2,
    "minibatches": 4,
    "entropy": 0.005,
}
_FASTER: Preset = {"lr": 3e-3}
TUNED: Table = {
    Learner: in_tuned_units(_NETWORK),
    QLearner: in_tuned_units(_Q),
    ActorCritic: _PPO,
    **dict.fromkeys(("qmix", "vdn"), _FASTER),
    "pqn": {**NO_REPLAY, **_FASTER, "rollout_length": 32, "batch_size": 8, "replay_ratio": 8},
    # Attention runs for every pair of units, three times over, so these are narrower.
    "refil": {**_FASTER, "hidden": 32, "heads": 2, "mixer_hidden": 16, "mixer_heads": 1, "batch_size": 8},
}
PAPER: Table = {name: preset | {"reward_scale": _Q["reward_scale"]} for name, preset in QDN_PAPER.items()}

"""The learners' tuned presets for the grid tasks. configs/tuning/grid.yaml chose the learning rates."""

from jaxdsa.methods.presets.published import Preset

_NETWORK: Preset = {"n_envs": 16, "hidden": 64, "id_scale": 0.3, "gamma": 0.9, "reward_scale": 0.01}
Q: Preset = {
    **_NETWORK,
    "lr": 1e-3,
    "rollout_length": 1,
    "window": 1,
    "batch_size": 64,
    "buffer": 400_000,
    "target_period": 1_600,
    "mixer_hidden": 32,
    "mixing_units": 8,
}
PPO: Preset = {**_NETWORK, "lr": 2e-3, "rollout_length": 32, "minibatches": 2, "critic_hidden": (64,)}
CHANGES: dict[str, Preset] = {
    "refil": {"hidden": 32, "heads": 2, "mixer_hidden": 16, "mixer_heads": 1, "batch_size": 32},
}

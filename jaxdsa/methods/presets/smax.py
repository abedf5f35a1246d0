"""The learners' tuned presets for SMAX. configs/tuning/smax.yaml chose the learning rates."""

from jaxdsa.methods.presets.published import Preset

_NETWORK: Preset = {"n_envs": 32, "hidden": 64, "layers": 2, "id_scale": 0.3}
Q: Preset = {
    **_NETWORK,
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
PPO: Preset = {
    **_NETWORK,
    "lr": 3e-3,
    "lr_decay": 1.0,
    "max_grad_norm": 0.5,
    "rollout_length": 64,
    "epochs": 2,
    "minibatches": 4,
    "entropy": 0.005,
}
_FASTER: Preset = {"lr": 3e-3}
CHANGES: dict[str, Preset] = {
    **dict.fromkeys(("qmix", "vdn"), _FASTER),
    # Attention runs for every pair of units, three times over, so these are narrower.
    "refil": {**_FASTER, "hidden": 32, "heads": 2, "mixer_hidden": 16, "mixer_heads": 1, "batch_size": 8},
}
PAPER: Preset = {"reward_scale": Q["reward_scale"]}

"""The learners' presets for spectrum access.

`paper` follows the DSA paper (Tables 7 to 9), or the method's own paper where that lacks the method. A line
marked "not stated" is our choice, made once on its merits and never fitted to a published result.
"""

from jaxdsa.methods.presets.published import PYMARL, QDN, REFIL, Preset

_PAPER: Preset = {
    "network": "gru",
    "hidden": 48,
    "gamma": 0.99,
    "agent_id": False,  # the paper lists IDs as an ablation
    "id_scale": 0.13,  # when they are on, that of a one-hot among 60 inputs
    "rollout_length": 120,  # not stated: an update after each episode
}
_PAPER_Q: Preset = {
    **_PAPER,
    "lr": 1e-3,
    "buffer": 20_000,
    "batch_size": 32,
    "window": None,  # not stated: whole episodes, as in PyMARL
    "warmup": 3_840,  # not stated: until there are 32 episodes, as in PyMARL
    "target_period": 80,  # unit not stated: environment steps
    "anneal_curve": "geometric",
    "anneal": 997.0,  # ε falls by 0.997 to 0.05; unit not stated: each environment step
}
_PAPER_BOLTZMANN: Preset = {**_PAPER_Q, "anneal": 459.0}  # τ falls by 0.995 to 0.1
_PAPER_IDQN: Preset = {
    **_PAPER_Q,
    "network": "mlp",
    "hidden": 64,  # not stated: two layers of 64
    "layers": 2,
    "window": 1,
    "rollout_length": 4,  # not stated: 32 transitions every four steps, as in DQN
    "warmup": 32,
}
_PAPER_PPO: Preset = {
    **_PAPER,
    "lr": 3e-4,
    "critic_lr_ratio": 10 / 3,  # 1e-3
    "epochs": 3,
    "entropy": 0.02,
    "max_grad_norm": 0.5,  # stated for COMA only
}
_PAPER_COMA: Preset = {**_PAPER_PPO, "critic_hidden": (128, 64)}  # stated for Full-Joint only

# The DSA paper lacks these three, so they have their authors' settings, for episodes of 120 steps.
_OWN_QDN: Preset = {**QDN, "agent_id": False}  # not stated: as the DSA paper's baselines

# An action here affects one slot, so γ = 0 removes only noise. A strong ID lets agents part ways at once,
# and the team's reward makes it pay for spare users to give way. Tuned on seeds from 1,000.
_TUNED: Preset = {"network": "mlp", "hidden": 32, "gamma": 0.0, "id_scale": 3.0}
_TUNED_Q: Preset = {
    **_TUNED,
    "lr": 3e-3,
    "lr_decay": 0.9,
    "anneal": 0.25,
    "epsilon_end": 0.04,
    "rollout_length": 20,
    "window": 1,
    "batch_size": 64,
    "buffer": 2_000,
    "warmup": 100,
    "mixer_hidden": 32,
    "mixing_units": 8,
}
_TUNED_BOLTZMANN: Preset = {**_TUNED_Q, "temperature_start": 0.3, "temperature_end": 0.01}
_TUNED_IDRQN: Preset = {**_TUNED_Q, "network": "gru", "window": 8, "batch_size": 8, "rollout_length": 40}
_TUNED_REFIL: Preset = {
    **_TUNED_Q,
    "heads": 1,
    "mixer_heads": 1,
    "mixer_hidden": 16,
    "batch_size": 32,
    "rollout_length": 60,
}
_TUNED_PPO: Preset = {
    **_TUNED,
    "lr": 2e-3,
    "lr_decay": 0.5,
    "entropy": 0.003,
    "entropy_decay": 1.0,
    "rollout_length": 20,
    "reward": "team",
}
# COMA's actor follows its critic alone, so it must move slowly and keep exploring while that critic is wrong.
_TUNED_COMA: Preset = {
    **_TUNED_PPO,
    "lr": 3e-4,
    "critic_lr_ratio": 5.0,
    "entropy": 0.2,
    "clip_values": False,
    "critic_hidden": (32,),
}

DSA: dict[str, dict[str, Preset]] = {
    "idqn": {"paper": _PAPER_IDQN, "tuned": _TUNED_Q},
    "idrqn": {"paper": _PAPER_Q, "tuned": _TUNED_IDRQN},
    "vdn": {"paper": _PAPER_Q, "tuned": _TUNED_Q},
    "qmix": {"paper": _PAPER_Q, "tuned": _TUNED_Q},
    "qplex": {"paper": _PAPER_Q, "tuned": _TUNED_Q},
    "vdn_boltzmann": {"paper": _PAPER_BOLTZMANN, "tuned": _TUNED_BOLTZMANN},
    "qmix_boltzmann": {"paper": _PAPER_BOLTZMANN, "tuned": _TUNED_BOLTZMANN},
    "qplex_boltzmann": {"paper": _PAPER_BOLTZMANN, "tuned": _TUNED_BOLTZMANN},
    "qtran": {"paper": PYMARL, "tuned": _TUNED_Q},
    "refil": {"paper": REFIL, "tuned": _TUNED_REFIL},
    "qdn": {"paper": _OWN_QDN, "tuned": _TUNED_Q},
    "ippo": {"paper": _PAPER_PPO, "tuned": _TUNED_PPO},
    "mappo": {"paper": {**_PAPER_PPO, "entropy": 0.03}, "tuned": {**_TUNED_PPO, "critic_hidden": (32,)}},
    "coma_lite": {"paper": _PAPER_COMA, "tuned": _TUNED_COMA},
    "coma_full": {"paper": _PAPER_COMA, "tuned": _TUNED_COMA},
    "coma_full_joint": {"paper": _PAPER_COMA, "tuned": _TUNED_COMA},
}


def recorded(name: str) -> Preset:
    """On a trace. Real PUs stay long, so an actor must explore until it learns to leave a busy channel."""
    return {"entropy": 0.03} if name in ("ippo", "mappo") else {}


def lasting(name: str) -> Preset:
    """With queues or switching costs, where an action reaches a few slots ahead."""
    if name in ("ippo", "mappo"):  # an actor that stops trying switches never learns that they pay
        return {"gamma": 0.8, "entropy": lambda env: round(0.003 + 0.15 * (env.switch_cost or 0), 6)}
    return {"gamma": 0.8} | ({} if name.startswith("coma") else {"id_scale": 0.6})  # or QDN stays put


def turns(name: str) -> Preset:
    """With a slot counter or the fair reward. A weaker ID lets the counter change who gives way."""
    wider = {"hidden": 64, "id_scale": 1.0}
    if name in ("ippo", "mappo"):
        return wider | {"lr": 1e-3, "rollout_length": 60}
    return wider | ({} if name.startswith("coma") else {"anneal": 0.05, "epsilon_end": 0.003})

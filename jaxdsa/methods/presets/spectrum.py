"""The presets for spectrum access.

`paper` follows the DSA paper (Tables 7 to 9), or the method's own paper where that lacks the method. A line
marked "not stated" is our choice, made once on its merits and never fitted to a published result.
"""

from typing import Any

import jax
import numpy as np

from jaxdsa.envs.spectrum import SpectrumAccess
from jaxdsa.methods.access.baselines import Greedy, Random
from jaxdsa.methods.access.contention import PersistentCsma, SlottedAloha
from jaxdsa.methods.access.hold_and_probe import HoldAndProbe
from jaxdsa.methods.access.radio import Radio
from jaxdsa.methods.access.ucb import McTopM, SelfishUcb
from jaxdsa.methods.actor_critic import ActorCritic
from jaxdsa.methods.learner import Learner
from jaxdsa.methods.presets.adhoc import adhoc, taking_turns
from jaxdsa.methods.presets.published import NO_REPLAY, PYMARL, QDN, RAW_UNITS, REFIL, Preset, Table
from jaxdsa.methods.q_learning import QLearner
from jaxdsa.settings import has_users_code

_PROTOCOLS: Table = {Random: {}, Greedy: {}, Radio: {}, HoldAndProbe: taking_turns}
_BOLTZMANN = "vdn_boltzmann", "qmix_boltzmann", "qplex_boltzmann"
_COMA = "coma_lite", "coma_full", "coma_full_joint"
_PQN = {**NO_REPLAY, "network": "mlp", "n_envs": 4, "rollout_length": 10, "batch_size": 4, "replay_ratio": 2}
# An action here affects one slot, so γ = 0 removes only noise. A strong ID lets agents part ways at once.
_NETWORK = {"hidden": 32, "gamma": 0.0, "id_scale": 3.0, "rollout_length": 20}
_TUNED_SNRS = 1, 1e6


def _in_tuned_units(env: Any) -> Preset:
    """Normalising costs time, so it is left out where the task's units are known to be the tuned ones."""
    if any(getattr(type(env), name) is not getattr(SpectrumAccess, name) for name in ("reset", "step")):
        return _NETWORK
    try:
        snr = np.asarray(env.mean_gain).max() / np.asarray(env.noise).max()
        usual_rates = _TUNED_SNRS[0] <= snr <= _TUNED_SNRS[1]
    except jax.errors.TracerArrayConversionError:  # the method is being made under `jit` or `vmap`
        usual_rates = False
    return _NETWORK | RAW_UNITS | {"normalize_rewards": has_users_code(env.reward) or not usual_rates}


PAPER: Table = {
    **_PROTOCOLS,
    # The DSA paper has no idle action and so no back-off. These are usual values that need no N.
    SlottedAloha: {"p_send": 1.0, "backoff": 3},
    PersistentCsma: {"p_send": 0.5, "backoff": 3},
    Learner: {
        **RAW_UNITS,
        "network": "gru",
        "hidden": 48,
        "gamma": 0.99,
        "agent_id": False,  # the paper lists IDs as an ablation
        "id_scale": 0.13,  # when they are on, that of a one-hot among 60 inputs
        "rollout_length": 120,  # not stated: an update after each episode
    },
    QLearner: {
        "lr": 1e-3,
        "buffer": 20_000,
        "batch_size": 32,
        "window": None,  # not stated: whole episodes, as in PyMARL
        "warmup": 3_840,  # not stated: until there are 32 episodes, as in PyMARL
        "target_period": 80,  # unit not stated: environment steps
        "anneal_curve": "geometric",
        "anneal": 997.0,  # ε falls by 0.997 to 0.05; unit not stated: each environment step
    },
    ActorCritic: {
        "lr": 3e-4,
        "critic_lr_ratio": 10 / 3,  # 1e-3
        "epochs": 3,
        "entropy": 0.02,
        "max_grad_norm": 0.5,  # stated for COMA only
    },
    "idqn": {
        "network": "mlp",
        "hidden": 64,  # not stated: two layers of 64
        "layers": 2,
        "window": 1,
        "rollout_length": 4,  # not stated: 32 transitions every four steps, as in DQN
        "warmup": 32,
    },
    **{name: {"anneal": 459.0} for name in _BOLTZMANN},  # τ falls by 0.995 to 0.1
    "mappo": {"entropy": 0.03},
    **{name: {"critic_hidden": (128, 64)} for name in _COMA},  # stated for Full-Joint only
    # The DSA paper lacks these three, so they have their authors' settings, for episodes of 120 steps.
    "qtran": PYMARL,
    "refil": REFIL,
    "qdn": {**QDN, "agent_id": False},  # not stated: as the DSA paper's baselines
    "pqn": _PQN,  # not stated: as tuned
    "adhoc": adhoc,  # no paper has it
}

# Tuned on seeds from 1,000.
TUNED: Table = {
    **_PROTOCOLS,
    # Where channels are alike, trying another one gains little and risks a collision.
    McTopM: {"exploration": 0.1},
    SelfishUcb: {"exploration": 0.1},
    Learner: _in_tuned_units,
    QLearner: {
        "lr": 3e-3,
        "lr_decay": 0.9,
        "anneal": 0.25,
        "epsilon_end": 0.04,
        "window": 1,
        "batch_size": 64,
        "buffer": 2_000,
        "warmup": 100,
        "mixer_hidden": 32,
        "mixing_units": 8,
    },
    # The team's reward makes it pay for spare users to give way.
    ActorCritic: {"lr": 2e-3, "lr_decay": 0.5, "entropy": 0.003, "entropy_decay": 1.0, "reward": "team"},
    # Real PUs stay long, so an actor must explore until it learns to leave a busy channel.
    (ActorCritic, "recorded"): {"entropy": 0.03},
    # With a slot counter or the fair reward. A weaker ID lets the counter change who gives way.
    (Learner, "turns"): {"hidden": 64, "id_scale": 1.0},
    (QLearner, "turns"): {"anneal": 0.05, "epsilon_end": 0.003},
    (ActorCritic, "turns"): {"lr": 1e-3, "rollout_length": 60},
    # With queues or switching costs, an action reaches a few slots ahead.
    (Learner, "lasting"): {"gamma": 0.8},
    # With a strong ID, QDN's agents never leave their channels. Normalised inputs would drown a weak one.
    (QLearner, "lasting"): {
        "id_scale": lambda env, below: 6.0 if below.get("normalize_inputs", True) else 0.6
    },
    # An actor that stops trying switches never learns that they pay.
    (ActorCritic, "lasting"): {
        "entropy": lambda env, below: round(
            below["entropy"] + 0.15 * (getattr(env, "switch_cost", 0) or 0), 6
        )
    },
    "adhoc": adhoc,
    "pqn": _PQN,
    "idrqn": {"window": 8, "batch_size": 8, "rollout_length": 40},
    **{name: {"temperature_start": 0.3, "temperature_end": 0.01} for name in _BOLTZMANN},
    "refil": {"heads": 1, "mixer_heads": 1, "mixer_hidden": 16, "batch_size": 32, "rollout_length": 60},
    "mappo": {"critic_hidden": (32,)},
    # COMA's actor follows its critic alone, so it must move slowly and keep exploring while that is wrong.
    **{
        name: {
            "lr": 3e-4,
            "critic_lr_ratio": 5.0,
            "entropy": 0.2,
            "rollout_length": 20,
            "clip_values": False,
            "critic_hidden": (32,),
        }
        for name in _COMA
    },
}

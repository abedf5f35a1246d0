"""The presets of `adhoc`, and of the rule that it starts from. They were tuned on seeds from 1,000."""

import math
from typing import Any

import numpy as np

from jaxdsa.envs.spectrum.propagation import Rayleigh
from jaxdsa.envs.spectrum.rewards import Fair
from jaxdsa.envs.spectrum.sensing import Detector
from jaxdsa.methods.presets.published import Preset

_PATIENCE = 14
_FALSE_ALARMS = 5e-5  # a slot: how often PUs alone may make a radio give up its turn


def _takes_turns(env: Any) -> bool:
    return isinstance(getattr(env, "reward", None), Fair)


def _outlasting_pus(env: Any) -> int:
    """So many failures in a row mean that another radio wants the channel."""
    if not env.pus.uses_chain:
        return _PATIENCE
    p_on, p_off = np.max(env.final_chain()[0]), np.clip(np.min(env.final_chain()[1]), 0.01, 0.99)
    return 1 + math.ceil(math.log(_FALSE_ALARMS / max(p_on, _FALSE_ALARMS)) / math.log1p(-p_off))


def _plain(env: Any) -> bool:
    """Whether the range of bands stands for the task. One with a further model gets all of the budget."""
    further = env.switch_cost is not None or env.propagation != Rayleigh() or env.sensing != Detector()
    return env.can_vary and not further and not _takes_turns(env)


TAKING_TURNS: Preset = {
    "patience": lambda env, below: _outlasting_pus(env) if _takes_turns(env) else None,
    "turn": lambda env, below: max(150, 10 * _outlasting_pus(env)) if _takes_turns(env) else None,
}

ADHOC: Preset = {
    **{"network": "mlp", "hidden": 32, "layers": 2, "reward": "own", "id_scale": 1.0},
    **{"n_envs": 32, "rollout_length": 30, "epochs": None, "minibatches": 4, "clip_values": False},
    **{"lr": 1.5e-3, "critic_lr_ratio": 2.0, "lr_decay": 0.95, "max_grad_norm": 1.0},
    **{"gamma": 0.97, "td_lambda": 0.85, "entropy": 0.0, "entropy_decay": 0.0},
    "patience": lambda env, below: _outlasting_pus(env) if _takes_turns(env) else _PATIENCE,
    "turn": TAKING_TURNS["turn"],
    "probe_floor": lambda env, below: 0.0 if _takes_turns(env) else 0.01,
    "novelty": lambda env, below: 8.0 if _plain(env) else None,
    "vary_from": lambda env, below: 1_000_000 if _plain(env) else None,
}

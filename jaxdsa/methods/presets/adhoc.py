"""The presets of `adhoc`, and of the rule that it starts from. They were tuned on seeds from 1,000."""

import math
from typing import Any

import numpy as np

from jaxdsa.envs.spectrum import SpectrumAccess
from jaxdsa.envs.spectrum.propagation import Rayleigh
from jaxdsa.envs.spectrum.rewards import Fair
from jaxdsa.envs.spectrum.sensing import Detector
from jaxdsa.envs.spectrum.traffic import Queues
from jaxdsa.methods.presets.published import Preset

_PATIENCE = 14
_FALSE_ALARMS = 5e-5  # a slot: how often PUs alone may make a radio give up its turn

_USUAL = {
    **{"network": "mlp", "hidden": 32, "layers": 2, "reward": "own", "id_scale": 1.0},
    **{"n_envs": 32, "rollout_length": 30, "epochs": None, "minibatches": 4, "clip_values": False},
    **{"lr": 1.5e-3, "critic_lr_ratio": 2.0, "lr_decay": 0.95, "max_grad_norm": 1.0},
    **{"gamma": 0.97, "td_lambda": 0.85, "entropy": 0.0, "entropy_decay": 0.0},
    **{"patience": _PATIENCE, "eagerness": 7.0, "probe_floor": 0.01, "vary_from": None},
}
# Where the range of bands stands for the task. One with a further model gets all of the budget.
_PLAIN = {"vary_from": 1_000_000, "novelty": 9.5, "probe_floor": 0.004, "waiting_floor": 0.5}
# With less of the rule, some seeds stop probing while a channel is still empty.
_FURTHER_MODEL = {"imitation_floor": 0.3, "eagerness": 9.0}
# A lone radio needs no convention to start from, and its rollouts hold few samples.
_ALONE = {
    **{"n_envs": 8, "epochs": 4, "minibatches": 2, "gamma": 0.9, "td_lambda": 0.5, "lr": 3e-3},
    **{"imitation": 0.0, "imitation_floor": 0.0},
}
# A radio's reward in one slot does not show what its claim takes from the holder, so imitation has to last.
_TURNS = {"lr": 6e-3, "imitation_floor": 10.0, "barrier": 0.0, "probe_floor": 0.0}


def _outlasting_pus(env: Any) -> int:
    """So many failures in a row mean that another radio wants the channel."""
    if not env.pus.uses_chain:
        return _PATIENCE
    p_on, p_off = np.max(env.final_chain()[0]), np.clip(np.min(env.final_chain()[1]), 0.01, 0.99)
    return 1 + math.ceil(math.log(_FALSE_ALARMS / max(p_on, _FALSE_ALARMS)) / math.log1p(-p_off))


def taking_turns(env: Any) -> Preset:
    """The rule's settings under the fair reward."""
    if not isinstance(getattr(env, "reward", None), Fair):
        return {}
    patience = _outlasting_pus(env)
    # Where one failure hands a channel over, every probe unseats its holder.
    return {"patience": patience, "turn": max(200, 12 * patience), "eagerness": min(10.0, patience)}


def adhoc(env: Any) -> Preset:
    if not isinstance(env, SpectrumAccess):  # a task of the user's that has joined the family
        return _USUAL
    chosen = _USUAL | {"known_band": not env.pus.uses_chain}
    if env.n_agents == 1:
        return chosen | _ALONE | ({"lr": 1e-3} if env.trace else {})
    if turns := taking_turns(env):
        return chosen | _TURNS | turns
    if env.traffic != Queues():  # radios that pause or leave open up channels, and the rule has no answer
        return chosen
    further = env.switch_cost is not None or env.propagation != Rayleigh() or env.sensing != Detector()
    return chosen | (_PLAIN if env.can_vary and not further else _FURTHER_MODEL)

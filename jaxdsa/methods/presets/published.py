"""The settings that methods' own authors use, and the `paper` presets on the QDN paper's tasks."""

from collections.abc import Callable
from typing import Any

from jaxdsa.settings import has_users_code

Preset = dict[str, Any]
Table = dict[Any, Any]  # of layers: presets, or functions from a task to one

RAW_UNITS: Preset = {"normalize_inputs": False, "normalize_rewards": False}
# What `pqn` undoes of a preset for learners with replay.
NO_REPLAY: Preset = {"window": None, "target_period": None, "warmup": 0}

# PyMARL counts in episodes. Here one is 120 steps.
PYMARL: Preset = {
    **RAW_UNITS,
    "network": "gru",
    "hidden": 64,
    "gamma": 0.99,
    "last_action": True,
    "agent_id": True,
    "id_scale": 0.13,
    "optimizer": "rmsprop",
    "lr": 5e-4,
    "rollout_length": 120,
    "buffer": 600_000,  # 5,000 episodes
    "batch_size": 32,
    "window": None,
    "warmup": 3_840,
    "target_period": 24_000,  # 200 episodes
    "anneal": 50_000.0,
    "anneal_curve": "linear",
}
REFIL: Preset = {**PYMARL, "mixer_hidden": 128, "anneal": 500_000.0}
QDN: Preset = {
    **PYMARL,  # the optimiser, the ε schedule and the unit of buffer and batch are not stated
    "hidden": 32,
    "gamma": 0.98,
    "lr": 5e-3,
    "target_period": 60_000,  # 500 updates
}


def in_tuned_units(preset: Preset) -> Callable[[Any], Preset]:
    """For a family whose own tasks need no normalising. A user's subclass may have any units."""
    return lambda env: preset | ({"reward_scale": 1.0} if has_users_code(env) else RAW_UNITS)


# The QDN paper gives one set of values, and none for its baselines, so they share it. Shared weights need
# an ID on the grid tasks, where both agents see the same.
QDN_PAPER: Table = {
    **dict.fromkeys(("qdn", "vdn", "qmix", "qtran", "refil"), QDN),
    "qplex": PYMARL,
}

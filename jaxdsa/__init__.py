"""Multi-agent reinforcement learning for dynamic spectrum access, in JAX.

Exports load on first use, so importing the package starts no device and changes no setting.
"""

import importlib
from typing import Any

__version__ = "0.2.0"

_EXPORTS = {
    "ConfigError": "errors",
    "setting": "settings",
    "Env": "envs",
    "TimeStep": "envs",
    "make_env": "envs",
    "check_env": "envs.checker",
    **dict.fromkeys(("Occupancy", "Propagation", "Sensing", "Traffic", "Reward"), "envs.spectrum"),
    "Mixer": "networks.mixers",
    "Team": "networks.mixers",
    "Encoder": "networks.encoders",
    "Core": "networks.cores",
    "Head": "networks.heads",
    "Critic": "networks.critics",
    "Exploration": "methods.parts.exploration",
    "Replay": "methods.parts.replay",
    "Advantage": "methods.parts.advantages",
    "Auxiliary": "methods.parts.auxiliary",
    "RewardTerm": "methods.parts.rewards",
    "Tasks": "methods.parts.tasks",
    "QLearner": "methods.q_learning",
    "ActorCritic": "methods.actor_critic",
    "Method": "methods",
    "Decision": "methods.protocol",
    "Update": "methods.protocol",
    "Trajectory": "methods.protocol",
    "Outcome": "training.rollout",
    "make_method": "methods",
    "train": "training.loop",
    "init": "training.loop",
    "step": "training.loop",
    "collect": "training.loop",
    "learn": "training.loop",
    "finish": "training.loop",
    "evaluate": "training.evaluation",
    "pbt": "training.population",
    "setup": "compute.devices",
    "run": "experiments.api",
    "report": "experiments.tabulate",
    "load": "experiments.reading",
    "load_policy": "experiments.policies.deploy",
    "export": "experiments.policies.export",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'jaxdsa' has no attribute {name!r}")
    return getattr(importlib.import_module(f"jaxdsa.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

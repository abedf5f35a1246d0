"""What the adapters share."""

import importlib.util
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jaxdsa.envs.protocol import Env
from jaxdsa.errors import ConfigError
from jaxdsa.settings import Options, setting


class OutsideTask(Env):
    options: Options = setting(Options(), "Arguments of the task's constructor, such as {N: 4}.")
    horizon: int | None = setting(
        None, "Episodes are cut off after these steps; by default the task's own limit.", low=1, high=100_000
    )

    default_steps: ClassVar[int] = 300_000
    table_metrics: ClassVar[tuple[str, ...]] = ("return", "team_return", "length")
    episode_metrics: ClassVar[tuple[str, ...]] = ("team_return", "length")
    units: ClassVar[dict[str, str]] = {
        "return": "mean over agents",
        "team_return": "sum over agents",
        "length": "steps",
    }

    def describe_sizes(self, name: str) -> str:
        return f"{name}, {super().describe()}, up to {self.episode_length:,} steps"


def require(package: str, task: str) -> None:
    """The extra that installs it has the task's name."""
    if importlib.util.find_spec(package) is None:
        raise ConfigError(f'env={task} needs {package}. In the jaxdsa folder, run: pip install ".[{task}]"')


def with_one_legal(mask: Array) -> Array:
    """An agent without a legal action gets the first."""
    return mask | (~mask.any(axis=-1, keepdims=True) & (jnp.arange(mask.shape[-1]) == 0))

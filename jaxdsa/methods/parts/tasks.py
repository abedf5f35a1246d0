"""What a learner trains on. It is always scored on the task as it was given."""

from jaxdsa.envs import Env
from jaxdsa.errors import ConfigError
from jaxdsa.settings import Settings, setting

_FEWEST_EPISODES = 6  # of the longest kind, in each environment


class Tasks(Settings):
    """The task as it is. Subclass it and define `__call__`."""

    def __call__(self, env: Env, steps: int, n_envs: int) -> Env:
        """The task for a run of `steps`. If it has other sizes, the agents' weights must fit both."""
        return env


class Varied(Tasks):
    """Episodes of many lengths and, if the budget allows, of many sizes and bands."""

    vary_from: int | None = setting(
        1_000_000, "The least budget at which sizes and PUs vary too; none for never.", low=0, high=10**9
    )
    max_agents: int = setting(16, "The most users in a varied episode.", low=1, high=10_000)
    max_channels: int = setting(10, "The most channels in one.", low=1, high=4_096)
    max_length: int = setting(2_400, "The most slots in an episode of training.", low=120, high=1_000_000)

    def __call__(self, env: Env, steps: int, n_envs: int) -> Env:
        if not hasattr(env, "varied"):
            raise ConfigError(f"tasks=varied needs a spectrum task, which {type(env).__name__} is not.")
        bands = self.vary_from is not None and steps >= self.vary_from
        longest = min(self.max_length, steps // (n_envs * _FEWEST_EPISODES))
        return env.varied(longest, (self.max_agents, self.max_channels) if bands else None)


TASKS: dict[str, type[Tasks]] = {"given": Tasks, "varied": Varied}

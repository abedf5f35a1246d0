"""StarCraft II through SMAC."""

from collections.abc import Mapping
from typing import Any

from jaxdsa.simulators.protocol import Refusal, Report, Simulator, Sizes


class Smac(Simulator):
    def __init__(self, task: str, options: Mapping[str, Any]) -> None:
        try:
            from smac.env import StarCraft2Env
        except ModuleNotFoundError as error:
            raise Refusal(
                f"it needs StarCraft II and SMAC ({error}). Install SMAC from its repository, oxwhirl/smac. "
                "The package that pip calls smac is an unrelated optimiser."
            ) from None
        self.make = lambda seed: StarCraft2Env(**{"map_name": task, "seed": seed, **options})
        try:
            info = self.make(0).get_env_info()  # which starts no game
        except KeyError:
            raise Refusal(f"SMAC has no map {task!r}. Its names differ in letter case, as in MMM2.") from None
        sizes = ("n_agents", "n_actions", "obs_shape", "state_shape", "episode_limit")
        self.sizes = Sizes(*(int(info[name]) for name in sizes))
        self.limit = info["episode_limit"]
        self.game: Any = None
        self.has_ended_one = False

    def reset(self, seed: int, report: Report) -> None:
        # Until an episode has ended, each reset would launch another game and change the rewards' scale.
        if not self.has_ended_one:
            self.close()
            self.game = self.make(seed)  # a seed acts only at the launch
        self.game.reset()
        self.age = 0
        self._show(report)

    def step(self, actions: list[int], report: Report) -> None:
        reward, done, info = self.game.step(actions)
        if done and not info:
            raise RuntimeError("The game crashed.")
        self.age, self.has_ended_one = self.age + 1, self.has_ended_one or done
        self._show(report)
        report.reward[:], report.won[0] = reward, info.get("battle_won", False)
        timed_out = self.age >= self.limit and report.alive.any() and not report.won[0]
        report.truncated[0], report.terminated[0] = done and timed_out, done and not timed_out

    def _show(self, report: Report) -> None:
        report.obs[:], report.state[:] = self.game.get_obs(), self.game.get_state()
        report.action_mask[:] = self.game.get_avail_actions()
        report.alive[:] = 1 - report.action_mask[:, 0]  # only the dead may do nothing

    def close(self) -> None:
        if self.game is not None:
            self.game.close()

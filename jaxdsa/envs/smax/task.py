"""The adapter: JaxMARL moves the units and plays the enemy, and this gives the result as a time step."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxdsa.envs.protocol import Entities, Env, Scene, TimeStep
from jaxdsa.envs.smax.maps import MAPS
from jaxdsa.envs.smax.scene import FIRST_TARGET, OTHER_WIDTH, OWN_WIDTH, Armies, Units
from jaxdsa.envs.smax.simulator import require_jaxmarl, simulator
from jaxdsa.keys import unrolled
from jaxdsa.settings import setting


class Smax(Env):
    """A team of units fights a scripted enemy in SMAX. Scores are not comparable with StarCraft II's."""

    map: str = setting("2s3z", "The armies.", choices=tuple(MAPS))
    horizon: int | None = setting(None, "Steps in an episode; by default SMAC's.", low=1, high=100_000)

    family: ClassVar[str] = "smax"
    default_steps: ClassVar[int] = 1_000_000
    main_metric: ClassVar[str] = "win_rate"
    table_metrics: ClassVar[tuple[str, ...]] = ("win_rate", "return")
    episode_metrics: ClassVar[tuple[str, ...]] = ("win_rate", "length")
    units: ClassVar[dict[str, str]] = {"win_rate": "SMAX", "return": "SMAX", "length": "SMAX steps"}

    @property
    def n_agents(self) -> int:
        return len(MAPS[self.map].allies)

    @property
    def n_actions(self) -> int:
        return FIRST_TARGET + len(MAPS[self.map].enemies)

    @property
    def episode_length(self) -> int:
        return self.horizon or MAPS[self.map].limit

    @property
    def armies(self) -> Armies:
        return simulator(self.map).armies

    def check(self) -> None:
        require_jaxmarl()

    def reset(self, key: Array) -> tuple[Any, TimeStep]:
        _, state = simulator(self.map).reset(unrolled(key))
        return self._outcome(state, state)

    def step(self, key: Array, state: Any, actions: Array) -> tuple[Any, TimeStep]:
        battle = simulator(self.map)
        # `step` would reset, and sorted names would put ally_10 before ally_2.
        _, after, *_ = battle.step_env(unrolled(key), state, dict(zip(battle.agents, actions, strict=True)))
        return self._outcome(state, after)

    def _outcome(self, before: Any, after: Any) -> tuple[Any, TimeStep]:
        """SMAX's own `done` merges the time limit with defeat, and its reward would pay for enemy healing."""
        after = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.asarray(leaf).dtype), after)
        n, world = self.n_agents, after.state
        allies_left, enemies_left = world.unit_alive[:n].any(), world.unit_alive[n:].any()
        won, terminated = (allies_left & ~enemies_left).astype(jnp.float32), ~(allies_left & enemies_left)
        damage = ((before.state.unit_health - world.unit_health) / self.armies.health)[n:].mean()
        return after, TimeStep(
            *self.armies.scene(_units(world)),
            reward=jnp.full(n, damage + won),
            terminated=terminated,
            truncated=(world.step >= self.episode_length) & ~terminated,
            metrics={"win_rate": won, "length": world.step.astype(jnp.float32)},
        )

    def record(self, state: Any, ts: TimeStep) -> Units:
        return _units(state.state)

    def recall(self, records: Units) -> Scene:
        return self.armies.scene(jax.tree.map(lambda leaf: leaf[-1], records))

    def entities(self, scene: Scene) -> Entities:
        return self.armies.entities(scene)

    def describe_observation(self) -> list[tuple[int, str]]:
        n, row = self.n_agents, "health, dx, dy, last move (2), last target, cooldown and type (6)"
        return [
            ((n - 1) * OTHER_WIDTH, f"for each other ally: {row}; zeros if unseen"),
            ((self.n_actions - FIRST_TARGET) * OTHER_WIDTH, "for each enemy: the same"),
            (OWN_WIDTH, "own health, x, y, cooldown and type (6)"),
        ]

    def describe(self) -> str:
        armies = f"{self.n_agents} units against {self.n_actions - FIRST_TARGET}"
        return f"SMAX {self.map}, {armies}, up to {self.episode_length} steps"


def _units(world: Any) -> Units:
    floats = world.unit_positions, world.unit_health, world.unit_weapon_cooldowns, world.prev_movement_actions
    return Units(*(leaf.astype(jnp.float32) for leaf in floats), world.prev_attack_actions.astype(jnp.uint8))  # type: ignore[call-arg]

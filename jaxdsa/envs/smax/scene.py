"""SMAX's observations, masks and state, from seven numbers a unit.

Replay stores those numbers, which is a tenth of the observations or less. The tests compare every array
with JaxMARL's own.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdsa.envs.protocol import Entities, Scene
from jaxdsa.envs.smax.maps import MARAUDER, MEDIVAC, N_TYPES, NEW, Map

STOP, FIRST_TARGET = 4, 5
FIELD = 32.0
OTHER_WIDTH, OWN_WIDTH = 7 + N_TYPES, 4 + N_TYPES


class Units(NamedTuple):
    """Arrays over all U units, allies first."""

    places: Array  # [U, 2]
    health: Array
    cooldown: Array
    last_move: Array  # [U, 2]
    last_target: Array


class Armies(NamedTuple):
    """What is fixed for a map, as NumPy arrays over its units."""

    n_allies: int
    types: np.ndarray
    health: np.ndarray
    cooldown: np.ndarray
    range: np.ndarray
    sight: np.ndarray
    radius: np.ndarray
    opposed: np.ndarray  # bool [U, U]
    target_action: np.ndarray  # [U, U]: the action by which a unit names another, or 0
    can_target: np.ndarray  # bool [U, U]

    @classmethod
    def of(cls, plan: Map, table: Any) -> "Armies":
        types, n = np.array(plan.allies + plan.enemies), len(plan.allies)
        columns = "health", "weapon_cooldowns", "attack_ranges", "sight_ranges", "radiuses"
        index = np.arange(len(types))
        enemy, heals = index >= n, (types == NEW) & (plan.new is MEDIVAC)
        opposed = enemy[:, None] != enemy
        named = opposed != heals[:, None]
        # Allies count a side's units forwards, and enemies backwards.
        place = np.where(enemy[:, None], np.where(enemy, len(types), n) - 1 - index, index - n * enemy)
        return cls(
            n,
            types,
            *(np.asarray(getattr(table, f"unit_type_{column}"), np.float32)[types] for column in columns),
            opposed=opposed,
            target_action=np.where(named, FIRST_TARGET + place, 0).astype(np.int32),
            can_target=named & ~((heals | (types == MARAUDER))[:, None] & heals),
        )  # type: ignore[misc]

    @property
    def others(self) -> np.ndarray:
        """[N, U - 1]: the unit in each row of an ally's observation."""
        rows = np.arange(len(self.types) - 1, dtype=np.int32)
        return rows + (rows >= np.arange(self.n_allies)[:, None])

    @property
    def is_enemy(self) -> np.ndarray:
        return self.opposed[0].astype(np.float32)

    def in_reach(self, places: Array, alive: Array) -> Array:
        """bool [U, U]: whom each unit could attack or heal now."""
        distance = jnp.linalg.norm(places[:, None] - places, axis=-1)
        return self.can_target & (distance < self.range[:, None]) & alive[:, None] & alive

    def scene(self, units: Units) -> Scene:
        n, total, others = self.n_allies, len(self.types), self.others
        alive, kind = units.health > 0, np.eye(N_TYPES, dtype=np.float32)[self.types]
        health, cooldown = units.health / self.health, jnp.clip(units.cooldown / self.cooldown, 0, 1)
        own = jnp.column_stack([health, units.places / FIELD, cooldown, kind]) * alive[:, None]

        highest_action = (STOP + self.opposed.sum(axis=1)).astype(np.float32)
        rest = jnp.column_stack([units.last_move, units.last_target / highest_action, cooldown, kind])
        offsets = units.places[others] - units.places[:n, None]
        visible = (jnp.linalg.norm(offsets, axis=-1) < self.sight[:n, None]) & alive[others] & alive[:n, None]
        columns = [health[others, None], offsets / self.sight[:n, None, None], rest[others]]
        rows = jnp.where(visible[..., None], jnp.concatenate(columns, axis=-1), 0)

        names = self.target_action[:n, None] == FIRST_TARGET + np.arange(total - n)[:, None]
        targets = jnp.take_along_axis(self.in_reach(units.places, alive)[:n], names.argmax(axis=-1), axis=1)
        moves = alive[:n, None] | (np.arange(FIRST_TARGET) == STOP)
        return Scene(
            obs=jnp.concatenate([rows.reshape(n, -1), own[:n]], axis=1),
            global_state=jnp.concatenate(
                [own.ravel(), self.is_enemy, np.float32(self.types / (N_TYPES - 1))]
            ),
            action_mask=jnp.concatenate([moves, targets], axis=1),
            alive=alive[:n],
        )

    def entities(self, scene: Scene) -> Entities:
        """Every row carries its unit's index, since actions name their targets by it."""
        n, total = self.n_allies, len(self.types)
        tags = np.column_stack([self.is_enemy, np.eye(total, dtype=np.float32)])
        table = scene.global_state[: total * OWN_WIDTH].reshape(total, OWN_WIDTH)
        rows, own = scene.obs[:, :-OWN_WIDTH].reshape(n, total - 1, OTHER_WIDTH), scene.obs[:, -OWN_WIDTH:]
        itself = jnp.column_stack([own[:, :1], jnp.zeros((n, 5), own.dtype), own[:, 3:], own[:, 1:3]])
        seen = jnp.concatenate([itself[:, None], jnp.pad(rows, ((0, 0), (0, 0), (0, 2)))], axis=1)
        index = np.column_stack([np.arange(n), self.others]).astype(np.int32)
        return Entities(
            table=jnp.concatenate([table, tags], axis=1),
            present=table[:, 0] > 0,
            seen=jnp.concatenate([seen, tags[index]], axis=-1),
            seen_index=jnp.where((seen[..., 0] > 0) | (np.arange(total) == 0), index, -1),
        )

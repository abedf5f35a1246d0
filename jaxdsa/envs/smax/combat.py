"""Splash, healing and suicide attacks, added around SMAX's own tick. Importing this imports JaxMARL."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxmarl.environments.smax import SMAX, HeuristicEnemySMAX
from jaxmarl.environments.smax.smax_env import Scenario, State

from jaxdsa.envs.smax import maps
from jaxdsa.envs.smax.maps import MAPS, MARAUDER, NEW
from jaxdsa.envs.smax.scene import FIRST_TARGET, STOP, Armies

STRIP = 2.8, 0.3  # a colossus's beam: its length across the line of fire, and its depth
BLAST_RADIUS = 2.2
HEALTH_PER_SECOND, HEALTH_PER_ENERGY = 9.0, 3.0
FIRST_ENERGY, ENERGY_PER_SECOND = 50.0, 0.5625

Orders = tuple[Array, Array]  # each unit's direction, and its target action or 0


class Battle(SMAX):
    """SMAX's own rules, with the map's new unit in the table."""

    def __init__(self, name: str) -> None:
        plan = MAPS[name]
        types = jnp.array(plan.allies + plan.enemies, jnp.uint8)
        super().__init__(scenario=Scenario(types, len(plan.allies), len(plan.enemies), False, False))
        for column, value in (plan.new._asdict() if plan.new else {}).items():
            setattr(self, f"unit_type_{column}", getattr(self, f"unit_type_{column}").at[NEW].set(value))
        self.armies = Armies.of(plan, self)
        self.special = self.armies.types == NEW

    def aims(self, orders: Orders) -> Array:
        """bool [U, U]: whom each unit's order names."""
        return (orders[1][:, None] == self.armies.target_action) & (self.armies.target_action >= FIRST_TARGET)

    def hurt(self, state: State, damage: Array) -> State:
        return state.replace(unit_health=jnp.maximum(state.unit_health - damage, 0.0))


def _fired(before: State, after: State) -> Array:
    return after.unit_weapon_cooldowns > before.unit_weapon_cooldowns


class Splash(Battle):
    """A colossus also hits every opponent that touches a strip across its line of fire."""

    def _world_step(self, key: Array, state: State, actions: Orders) -> State:
        after, shooters = super()._world_step(key, state, actions), np.flatnonzero(self.special)
        places, aims = state.unit_positions, self.aims(actions)[shooters]
        centre = (aims[..., None] * places).sum(axis=1)
        line = centre - places[shooters]
        line /= jnp.linalg.norm(line, axis=-1, keepdims=True) + 1e-9
        offset = places - centre[:, None]
        along = (offset * line[:, None]).sum(axis=-1)
        across = offset[..., 0] * line[:, 1:] - offset[..., 1] * line[:, :1]
        outside = jnp.maximum(jnp.abs(jnp.stack([across, along], axis=-1)) - np.array(STRIP, "f4") / 2, 0)
        touched = jnp.linalg.norm(outside, axis=-1) <= self.armies.radius
        hit = _fired(state, after)[shooters, None] & touched & self.armies.opposed[shooters] & ~aims
        return self.hurt(after, maps.COLOSSUS.attacks * hit.sum(axis=0, dtype=jnp.float32))


class Suicide(Battle):
    """A baneling that attacks or dies explodes, and hurts every opponent whose centre is in the blast."""

    def _world_step(self, key: Array, state: State, actions: Orders) -> State:
        after = super()._world_step(key, state, actions)
        attacked = self.special & _fired(state, after)
        explodes = attacked | (self.special & state.unit_alive & (after.unit_health <= 0))
        distance = jnp.linalg.norm(state.unit_positions[:, None] - state.unit_positions, axis=-1)
        already_hit = attacked[:, None] & self.aims(actions)
        hit = explodes[:, None] & self.armies.opposed & (distance <= BLAST_RADIUS) & ~already_hit
        damage = maps.BANELING.attacks * hit.sum(axis=0, dtype=jnp.float32)
        return self.hurt(after, jnp.where(explodes, jnp.inf, damage))


class Healing(Battle):
    """A medivac heals its own side for energy, flies over collisions and marauders, and cannot win alone."""

    def reset(self, key: Array) -> tuple[Any, State]:
        obs, state = super().reset(key)
        return obs, state.replace(unit_weapon_cooldowns=jnp.float32(FIRST_ENERGY) * self.special)

    def _push_units_away(self, state: State, firmness: float = 1.0) -> State:
        grounded = state.replace(unit_alive=state.unit_alive & ~self.special)
        return super()._push_units_away(grounded, firmness).replace(unit_alive=state.unit_alive)

    def _world_step(self, key: Array, state: State, actions: Orders) -> State:
        valid = self.aims(actions) & self.armies.in_reach(state.unit_positions, state.unit_alive)
        shots = jnp.where(valid.any(axis=1) & ~self.special, actions[1], 0)
        after = super()._world_step(key, state, (actions[0], shots))

        energy, health = state.unit_weapon_cooldowns, after.unit_health
        most = jnp.minimum(HEALTH_PER_SECOND * self.time_per_step, HEALTH_PER_ENERGY * energy)
        treated = valid & self.special[:, None] & (health > 0)
        healed = treated * jnp.minimum(most[:, None], self.armies.health - health)
        energy += ENERGY_PER_SECOND * self.time_per_step - healed.sum(axis=1) / HEALTH_PER_ENERGY
        energy = jnp.minimum(energy, maps.MEDIVAC.weapon_cooldowns)
        cooldowns = jnp.where(self.special, energy, after.unit_weapon_cooldowns)
        return after.replace(unit_health=health + healed.sum(axis=0), unit_weapon_cooldowns=cooldowns)

    def _update_dead_agents(self, state: State) -> State:
        can_fight = (~self.armies.opposed & ~self.special & (state.unit_health > 0)).any(axis=1)
        return super()._update_dead_agents(state.replace(unit_health=state.unit_health * can_fight))


class ScriptWithMedivac(HeuristicEnemySMAX):
    """Marauders ignore what flies. The medivac goes to the most hurt unit that it sees, and heals it."""

    def get_enemy_actions(self, key: Array, policy_state: Any, enemy_obs: Array) -> tuple[dict, Any]:
        n, types = self.num_enemies, self.armies.types[self.num_allies :]
        rows = enemy_obs[:, : -len(self.own_features)].reshape(n, -1, len(self.unit_features))
        flies = rows[..., NEW - maps.N_TYPES] > 0
        ignored = ((types == MARAUDER)[:, None] & flies) | (types == NEW)[:, None]
        shown = jnp.where(ignored[..., None], 0, rows).reshape(n, -1)
        shown = jnp.concatenate([shown, enemy_obs[:, -len(self.own_features) :]], axis=1)
        actions, policy_state = super().get_enemy_actions(key, policy_state, shown)

        # The medivac is its army's first unit, and that side counts backwards: row r is target action r.
        name, friends = self.enemy_agents[0], rows[0, : n - 1]
        offsets = friends[:, 1:3] * maps.MEDIVAC.sight_ranges
        distance, seen = jnp.linalg.norm(offsets, axis=-1), friends[:, 0] > 0
        patient = jnp.argmin(jnp.where(seen, friends[:, 0] + 1e-3 * distance, jnp.inf))
        dx, dy = offsets[patient]
        care = jnp.where(friends[patient, 0] < 1, FIRST_TARGET + patient, STOP)
        approach = jnp.argmax(jnp.stack([dy, dx, -dy, -dx]))
        action = jnp.where(distance[patient] < maps.MEDIVAC.attack_ranges, care, approach)
        return actions | {name: jnp.where(seen.any(), action, actions[name])}, policy_state


def against_script(name: str) -> HeuristicEnemySMAX:
    new = MAPS[name].new
    rules: dict[Any, type[Battle]] = {maps.COLOSSUS: Splash, maps.BANELING: Suicide, maps.MEDIVAC: Healing}
    battle = rules.get(new, Battle)(name)
    # JaxMARL's wrapper takes no simulator, so it builds a plain one with the same table, which is replaced.
    wrapper = (ScriptWithMedivac if new is maps.MEDIVAC else HeuristicEnemySMAX)(
        scenario=Scenario(battle.scenario, battle.num_allies, battle.num_enemies, False, False),
        **{f"unit_type_{column}": getattr(battle, f"unit_type_{column}") for column in maps.Unit._fields},
    )
    wrapper._env = battle
    return wrapper

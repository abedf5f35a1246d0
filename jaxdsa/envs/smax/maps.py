"""The twelve maps, and the units that SMAX lacks."""

from typing import NamedTuple

# SMAX has six types. A map's new unit takes the zergling's row, so that no observation changes its width.
MARINE, MARAUDER, STALKER, ZEALOT, NEW = range(5)
N_TYPES = 6


class Unit(NamedTuple):
    """The fields are the ends of SMAX's `unit_type_*` names. Distances are from centre to centre."""

    health: float
    attacks: float
    weapon_cooldowns: float
    attack_ranges: float
    velocities: float
    radiuses: float
    sight_ranges: float = 9.0


# SMAX has no shields to recharge. With StarCraft's 30 damage every 1.32 s, no scripted policy won.
SPINE_CRAWLER = Unit(300, 25, 1.85, 7, 0, 0.5)
COLOSSUS = Unit(350, 20, 1.07, 7, 3.15, 1)
MEDIVAC = Unit(150, 0, 200, 4, 3.5, 0.75)  # as in SMAC, its energy stands where others have a cooldown
BANELING = Unit(30, 35, 1, 2, 3.5, 0.375)  # 2 is SMAX's range for melee


class Map(NamedTuple):
    allies: tuple[int, ...]
    enemies: tuple[int, ...]
    limit: int  # SMAC's steps in an episode
    new: Unit | None = None


def _mirrored(army: tuple[int, ...], limit: int, new: Unit | None = None) -> Map:
    return Map(army, army, limit, new)


_M, _S, _Z = (MARINE,), (STALKER,), (ZEALOT,)
MAPS = {
    "2s3z": _mirrored(2 * _S + 3 * _Z, 120),
    "3s5z": _mirrored(3 * _S + 5 * _Z, 150),
    "5s10z": _mirrored(5 * _S + 10 * _Z, 200),
    "3s_vs_5z": Map(3 * _S, 5 * _Z, 250),
    "8m": _mirrored(8 * _M, 120),
    "25m": _mirrored(25 * _M, 150),
    "5m_vs_6m": Map(5 * _M, 6 * _M, 70),
    "10m_vs_11m": Map(10 * _M, 11 * _M, 150),
    "2s_vs_1sc": Map(2 * _S, (NEW,), 300, SPINE_CRAWLER),
    "1c3s5z": _mirrored((NEW, *3 * _S, *5 * _Z), 180, COLOSSUS),
    "mmm": _mirrored((NEW, MARAUDER, MARAUDER, *7 * _M), 150, MEDIVAC),
    "so_many_baneling": Map(7 * _Z, 32 * (NEW,), 100, BANELING),
}

"""Closed forms, from each channel's share of free slots and mean rate. Metrics are per user and slot."""

import math

import numpy as np


def mean_rate(mean_snr: float) -> float:
    """The mean of log2(1 + SNR) under Rayleigh fading, exp(x) E1(x) / ln 2 with x = 1 / mean SNR."""
    from scipy.special import exp1  # slow to import, and training does not need it

    x = 1 / mean_snr
    scaled = math.exp(x) * exp1(x) if x < 700 else 1 / (x + 1 - 1 / (x + 3))
    return float(scaled / math.log(2))


def _metrics(
    free: np.ndarray,
    rates: np.ndarray,
    n_agents: int,
    senders: np.ndarray,
    alone: np.ndarray,
    used: np.ndarray,
) -> dict[str, float]:
    """For a policy that ignores the PUs, from each channel's mean senders, lone senders and chance of use."""
    pu_collision, su_collision = senders @ (1 - free) / n_agents, (senders - alone) @ free / n_agents
    return {
        "throughput": float(alone @ (free * rates) / n_agents),
        "ack_rate": float(alone @ free / n_agents),
        "collision": float(su_collision + pu_collision),
        "su_collision": float(su_collision),
        "pu_collision": float(pu_collision),
        "pu_hit": float(used @ (1 - free) / max((1 - free).sum(), 1e-300)),
    }


def _utilization(free: np.ndarray, alone: np.ndarray, independent: bool) -> dict[str, float]:
    """Known only for identical, independent channels."""
    return {"utilization": float(alone.mean() * (1 - np.prod(1 - free)))} if independent else {}


def seats(n_channels: int, n_agents: int, idle: bool) -> int:
    """How many users can be alone at once. Spare users who cannot idle spoil one channel."""
    return min(n_agents, n_channels) - (n_agents > n_channels and not idle)


def random_choice(
    free: np.ndarray, rates: np.ndarray, n_agents: int, idle: bool, independent: bool
) -> dict[str, float]:
    """Every user picks uniformly among its actions."""
    chance = np.full(len(free), 1 / (len(free) + idle))
    alone = n_agents * chance * (1 - chance) ** (n_agents - 1)
    found = _metrics(free, rates, n_agents, n_agents * chance, alone, 1 - (1 - chance) ** n_agents)
    return found | _utilization(free, alone, independent)


def best_fixed_assignment(
    free: np.ndarray, rates: np.ndarray, n_agents: int, idle: bool, independent: bool
) -> dict[str, float]:
    """As many users as possible keep one of the best channels each; the rest idle or share the worst."""
    rank = np.argsort(np.argsort(-free * rates, kind="stable"))
    alone = (rank < seats(len(free), n_agents, idle)).astype(float)
    senders = alone + (0 if idle else n_agents - alone.sum()) * (rank == len(free) - 1)
    return _metrics(free, rates, n_agents, senders, alone, senders > 0) | _utilization(
        free, alone, independent
    )


def most_successes(n_channels: int, p_on: float, p_off: float, n_seats: int, sensing: bool) -> float:
    """A scheduler that knows the last slot's PUs (with sensing, this slot's) fills the likeliest channels."""
    from scipy.special import bdtrc

    free = p_off / (p_on + p_off)
    if_free, if_busy = (1.0, 0.0) if sensing else (1 - p_on, p_off)
    # E min(X, seats) = sum of P(X > j), for X channels of the better kind.
    better = float(bdtrc(np.arange(n_seats), n_channels, free if if_free >= if_busy else 1 - free).sum())
    return better * max(if_free, if_busy) + (n_seats - better) * min(if_free, if_busy)

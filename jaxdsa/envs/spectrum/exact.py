"""Closed forms for identical, independent Markov channels. Throughput is per user and slot."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Band:
    n_channels: int
    p_on: float
    p_off: float
    mean_snr: float

    @property
    def free(self) -> float:
        """The long-run share of slots without a PU."""
        return self.p_off / (self.p_on + self.p_off)

    @property
    def rate(self) -> float:
        """The mean of log2(1 + SNR) under Rayleigh fading, exp(x) E1(x) / ln 2 with x = 1 / mean SNR."""
        from scipy.special import exp1  # slow to import, and training does not need it

        x = 1 / self.mean_snr
        scaled = math.exp(x) * exp1(x) if x < 700 else 1 / (x + 1 - 1 / (x + 3))
        return float(scaled / math.log(2))


def _metrics(band: Band, n_agents: int, sending: float, alone: float) -> dict[str, float]:
    """For a policy that ignores the PUs, from the shares of users who send and who send alone."""
    pu_collision, su_collision = sending * (1 - band.free), (sending - alone) * band.free
    some_free = 1 - (1 - band.free) ** band.n_channels
    return {
        "throughput": alone * band.free * band.rate,
        "collision": su_collision + pu_collision,
        "su_collision": su_collision,
        "pu_collision": pu_collision,
        "utilization": alone * n_agents / band.n_channels * some_free,
    }


def _seats(band: Band, n_agents: int, idle: bool) -> int:
    """How many users can be alone at once. Spare users who cannot idle spoil one channel."""
    crowded = n_agents > band.n_channels and not idle
    return min(n_agents, band.n_channels) - crowded


def random_choice(band: Band, n_agents: int, idle: bool) -> dict[str, float]:
    """Every user picks uniformly among its actions."""
    n_actions = band.n_channels + idle
    sending = band.n_channels / n_actions
    return _metrics(band, n_agents, sending, sending * (1 - 1 / n_actions) ** (n_agents - 1))


def best_fixed_assignment(band: Band, n_agents: int, idle: bool) -> dict[str, float]:
    """As many users as possible keep a channel each; the rest idle or share the last one."""
    alone = _seats(band, n_agents, idle) / n_agents
    return _metrics(band, n_agents, alone if idle else 1.0, alone)


def upper_bound(band: Band, n_agents: int, idle: bool, sensing: bool) -> dict[str, float]:
    """A scheduler that knows the last slot's PUs (with sensing, this slot's) fills the likeliest channels."""
    from scipy.special import bdtrc

    seats = _seats(band, n_agents, idle)
    if_free, if_busy = (1.0, 0.0) if sensing else (1 - band.p_on, band.p_off)
    share_better = band.free if if_free >= if_busy else 1 - band.free
    # E min(X, seats) = sum of P(X > j), for X channels of the better kind.
    better = float(bdtrc(np.arange(seats), band.n_channels, share_better).sum())
    successes = better * max(if_free, if_busy) + (seats - better) * min(if_free, if_busy)
    return {"throughput": successes * band.rate / n_agents}

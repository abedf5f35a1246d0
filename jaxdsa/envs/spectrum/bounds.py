"""Which closed forms hold for a spectrum task. One that a setting breaks is left out."""

from typing import Any

import numpy as np

from jaxdsa.envs.spectrum import exact
from jaxdsa.envs.spectrum.occupancy import FixedPattern, Markov
from jaxdsa.envs.spectrum.propagation import Rayleigh
from jaxdsa.envs.spectrum.traffic import Queues


def _each(env: Any, setting: Any) -> np.ndarray:
    return np.broadcast_to(np.asarray(setting, float), env.n_channels)


def exact_values(env: Any) -> dict[str, dict[str, float]]:
    occupancy, fading = env.occupancy, env.propagation
    if (
        type(occupancy) is not Markov
        or type(fading) is not Rayleigh
        or fading.per_user
        or env.traffic != Queues()
    ):
        return {}
    n, idle = env.n_agents, env.idle_action
    p_on, p_off, snr = (_each(env, x) for x in (*env.final_chain(), np.divide(env.mean_gain, env.noise)))
    alike = np.ptp(p_on) == np.ptp(p_off) == np.ptp(snr) == 0
    if occupancy.correlation is not None and not alike:
        return {}
    recorded = env.trace.flags(env.stretch) if env.trace else None
    free = p_off / (p_on + p_off) if recorded is None else 1 - recorded.mean(axis=0)
    rates = np.array([exact.mean_rate(each) for each in snr])
    independent = alike and recorded is None and occupancy.correlation is None
    found = {
        "Random": exact.random_choice(free, rates, n, idle, independent),
        "Best fixed assignment": exact.best_fixed_assignment(free, rates, n, idle, independent),
    }
    if env.switch_cost is not None:
        del found["Random"]
    # Correlated fading would let a scheduler pick the strong moments too.
    if alike and fading.fading_correlation is None and occupancy.correlation is None:
        seats = exact.seats(env.n_channels, n, idle)
        if recorded is None:
            successes = exact.most_successes(env.n_channels, p_on[0], p_off[0], seats, env.pu_sensing)
        else:
            successes = np.minimum((~recorded).sum(axis=1), seats).mean()
        found["Upper bound"] = {
            "throughput": float(successes * rates[0] / n),
            "ack_rate": float(successes / n),
        }
    return found


def least_pu_collision(env: Any) -> float:
    """No policy has less. It is 0 where users can idle, and for a part that is not known here."""
    if env.idle_action or type(env.traffic) is not Queues:
        return 0.0
    if (rate := env.traffic.arrival_rate) is None:
        return _least_risk(env)
    # A user sends at least in each slot that follows an arrival.
    arrives = np.asarray(rate) if env.traffic.arrivals == "bernoulli" else -np.expm1(-np.asarray(rate))
    return float(arrives.mean()) * (1 - 1 / env.episode_length) * _least_risk(env)


def _least_risk(env: Any) -> float:
    """That of the channel least likely to be busy, for one who knows the last slot's PUs."""
    if (
        type(env.occupancy) is FixedPattern
        and not env.pu_sensing
        and env.occupancy.group_size < env.n_channels
    ):
        return min(env.occupancy.p_switch, 1 - env.occupancy.p_switch) * (1 - 1 / env.episode_length)
    if type(env.occupancy) is not Markov:
        return 0.0
    if env.trace:
        stretches = env.stretch, env.for_evaluation().stretch
        return float(max(env.trace.flags(slots).all(axis=1).mean() for slots in stretches))
    p_on, p_off = (_each(env, x) for x in env.final_chain())
    busy = p_on / (p_on + p_off)
    if_busy, if_free = (np.ones_like(busy), np.zeros_like(busy)) if env.pu_sensing else (1 - p_off, p_on)
    if env.occupancy.correlation is not None:
        return float(np.minimum(if_busy, if_free).min())
    # The mean of the least risk is the integral of the chance that every channel's risk is above x.
    levels = np.unique([0, *if_busy, *if_free])
    above = busy * (if_busy > levels[:-1, None]) + (1 - busy) * (if_free > levels[:-1, None])
    return float(np.diff(levels) @ above.prod(axis=1))

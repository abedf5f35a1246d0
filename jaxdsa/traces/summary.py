"""What `jaxdsa trace` prints."""

import math
import re
import shlex
from pathlib import Path

from jaxdsa.text import printable
from jaxdsa.traces.occupancy import Occupancy, fit_chain, share

MAX_LISTED_CHANNELS = 32
# Under its default episode of 120 slots, `env.trace` needs one episode in the quarter that it holds out.
MIN_SLOTS_TO_TRAIN = 480
_MAX_SUGGESTED_AGENTS = 10


def describe(facts: dict[str, str], occupancy: Occupancy, names: tuple[str, ...]) -> list[str]:
    n_busy, n_free = occupancy.n_busy.sum(axis=0), occupancy.n_free.sum(axis=0)
    n_missing = occupancy.n_missing.sum(axis=0)
    p_on, p_off = fit_chain(occupancy.transitions.sum(axis=2))
    missing = f"{n_missing.sum():,.0f} of {occupancy.busy.size:,} readings"
    if n_missing.any():
        missing += "; saved as busy, and left out of the occupancy and the chain"
    always, never = ((n_free == 0) & (n_busy > 0)).sum(), ((n_busy == 0) & (n_free > 0)).sum()
    facts = facts | {
        "Missing": missing,
        "Occupancy": f"{_figure(share(n_busy.sum(), n_free.sum()))}; channels always busy: {always:,}, "
        f"always free: {never:,}, changing: {((n_busy > 0) & (n_free > 0)).sum():,}",
        "Markov chain": f"p_on = {_figure(p_on)} (free to busy), p_off = {_figure(p_off)} (busy to free)",
    }
    lines = [f"{key:<14}{value}" for key, value in facts.items()]
    if 1 < len(names) <= MAX_LISTED_CHANNELS:
        width = max(map(len, ("Channel", *names)))
        lines += ["", f"{'Channel':<{width}}  Occupancy     p_on    p_off  Missing"]
        for channel, name in enumerate(names):
            busy = _figure(share(n_busy[channel], n_free[channel]))
            on, off = map(_figure, fit_chain(occupancy.transitions[..., channel]))
            lines.append(f"{name:<{width}}  {busy:>9}  {on:>7}  {off:>7}  {n_missing[channel]:>7,.0f}")
    return lines


def next_step(path: Path, n_slots: int, n_channels: int) -> list[str]:
    setting = shlex.quote(f"env.trace={_as_yaml(str(path))}")
    command = f"  jaxdsa run {setting} env.n_agents={min(n_channels, _MAX_SUGGESTED_AGENTS)}"
    if n_slots >= MIN_SLOTS_TO_TRAIN:
        return ["Train on it with:", command]
    return [
        f"Note: too short to train on. Episodes of the default length need {MIN_SLOTS_TO_TRAIN} slots, "
        f"and it has {n_slots}. With a longer recording, train with:",
        command,
    ]


def _as_yaml(text: str) -> str:
    """`jaxdsa run` reads a value as YAML, in which a comma sweeps and brackets make a list."""
    if re.fullmatch(r"[\w./][\w./+-]*", text):
        return text
    return '"' + printable(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def _figure(value: float) -> str:
    return "unknown" if math.isnan(value) else f"{value:.5f}"

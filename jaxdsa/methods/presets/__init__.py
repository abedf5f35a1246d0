"""The learners' presets, as {family of task: {preset: settings}}. A value may be a function of the task."""

from types import ModuleType

from jaxdsa.methods.presets import grid, smax, spectrum
from jaxdsa.methods.presets.published import QDN_PAPER, Preset


def presets_of(name: str, learns_q: bool) -> dict[str, dict[str, Preset]]:
    def on(family: ModuleType) -> dict[str, Preset]:
        paper = {"paper": QDN_PAPER[name] | family.PAPER} if name in QDN_PAPER else {}
        return {"tuned": (family.Q if learns_q else family.PPO) | family.CHANGES.get(name, {}), **paper}

    on_dsa = spectrum.DSA[name]
    return {
        "dsa": on_dsa,
        "dsa_recorded": on_dsa | {"tuned": on_dsa["tuned"] | spectrum.recorded(name)},
        "dsa_lasting": on_dsa | {"tuned": on_dsa["tuned"] | spectrum.lasting(name)},
        "dsa_turns": on_dsa | {"tuned": on_dsa["tuned"] | spectrum.turns(name)},
        "grid": on(grid),
        "smax": on(smax),
    }

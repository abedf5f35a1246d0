"""Access protocols and multi-player bandits: methods without networks."""

from typing import Any

from jaxdsa.envs.spectrum import FAMILIES
from jaxdsa.methods.access.baselines import Greedy, Random
from jaxdsa.methods.access.contention import PersistentCsma, SlottedAloha
from jaxdsa.methods.access.musical_chairs import MusicalChairs
from jaxdsa.methods.access.sic_mmab import SicMmab
from jaxdsa.methods.access.tdma import Tdma
from jaxdsa.methods.access.ucb import McTopM, SelfishUcb
from jaxdsa.methods.protocol import Method, Recipe

# Where channels are alike, trying another one gains little and risks a collision.
_EXPLORE_LESS = {"exploration": 0.1}


def _recipe(cls: type[Method], summary: str, **presets: dict[str, Any]) -> Recipe:
    """A preset that is not given is the class's defaults."""
    return Recipe(
        cls, summary, presets={family: {"paper": {}, "tuned": {}, **presets} for family in FAMILIES}
    )


RECIPES = {
    "random": _recipe(Random, "Uniform choice among the legal actions"),
    "greedy": _recipe(Greedy, "ε-greedy on a moving average of each channel's rate"),
    # The DSA paper has no idle action and so no back-off. Its presets here are usual ones that need no N.
    "s_aloha": _recipe(
        SlottedAloha, "Slotted ALOHA on a random channel", paper={"p_send": 1.0, "backoff": 3}
    ),
    "p_csma": _recipe(
        PersistentCsma, "Slotted ALOHA that senses PUs first", paper={"p_send": 0.5, "backoff": 3}
    ),
    "musical_chairs": _recipe(MusicalChairs, "Explore, estimate N, then keep the first free good channel"),
    "sic_mmab": _recipe(SicMmab, "Pool estimates by signalling through collisions; only seats if N > K"),
    "mctopm": _recipe(McTopM, "Musical chairs among the N highest confidence bounds", tuned=_EXPLORE_LESS),
    "selfish_ucb": _recipe(SelfishUcb, "A one-player UCB bandit in each radio", tuned=_EXPLORE_LESS),
    "tdma": _recipe(Tdma, "A fixed rota of channels and turns"),
}

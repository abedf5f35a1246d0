"""Access protocols and multi-player bandits: methods without networks."""

from jaxdsa.methods.access.baselines import Greedy, Random
from jaxdsa.methods.protocol import Recipe

RECIPES = {
    "random": Recipe(Random, "Uniform choice among the legal actions"),
    "greedy": Recipe(Greedy, "ε-greedy on a moving average of each channel's rate"),
}
